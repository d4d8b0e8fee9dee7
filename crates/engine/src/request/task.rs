//! What an operation of several steps must provide to be a request.

use std::any::Any;

use rankwire_diagnose::Need;
use rankwire_protocol::TransferId;

use super::Core;
use crate::base::{Awaited, Error, RequestId, Result, Status, TaskKey};

/// How a request has ended.
pub(crate) type Outcome = (Status, Option<Error>);

/// What a task has done in its turn.
pub(crate) enum Step {
    /// Nothing.
    Blocked,
    /// Something, and there is more to do.
    Moved,
    Over(Outcome),
}

/// The program's own code, which must run while the engine is not borrowed. What it returns runs once it is again.
pub(crate) type Callback<T> = Box<dyn FnOnce() -> Box<dyn FnOnce(&mut Core<T>)>>;

/// An operation that progress advances.
pub(crate) trait Task<T>: Any {
    /// Takes the steps that it can take now. Unless it is over, it must see to its next turn, with
    /// [`Core::wake_after`] or its kin. It may get other turns besides.
    fn advance(&mut self, core: &mut Core<T>, key: TaskKey) -> Step;

    /// What it waits for.
    fn explain(&self, core: &mut Core<T>, key: TaskKey) -> Awaited;

    /// The transfer that it waits for first, whose peer is then polled first.
    fn first_transfer(&self) -> Option<TransferId> {
        None
    }

    /// The requests that it consists of, which are cancelled and excused with it.
    fn parts(&self) -> &[RequestId] {
        &[]
    }

    /// Refuses, if the standard does not allow it to be cancelled.
    fn allow_cancel(&self) -> Result<()> {
        Ok(())
    }

    /// For the search for deadlocks: a number that changes with each step.
    fn steps_taken(&self) -> usize {
        0
    }

    /// For the same: what its next step needs, if other ranks may wait for that step.
    fn next_step(&self, _core: &mut Core<T>) -> Option<Need> {
        None
    }

    /// For the same: what it needs to go on, if it may then do what a program would, such as send or unlock.
    fn acts_for_program(&self, _core: &mut Core<T>) -> Option<Need> {
        None
    }
}
