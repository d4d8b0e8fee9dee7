//! The calls that wait, and the one policy by which they do.
//!
//! While a thread waits, others may use the engine. So a waiting call keeps no reference to it, but reaches it anew
//! each time through a [`Holder`].

mod choices;
mod core_use;
mod lists;
mod policy;
mod requests;

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

pub(crate) use policy::Patience;
pub use policy::Waiting;

use crate::base::{Awaited, Platform, Result};
use crate::request::{Core, Link};

/// How often a waiting rank [checks in](Holder::check_in). That costs two system calls, which at this rate are lost in
/// the noise.
pub(crate) const CHECK_IN_EVERY: Duration = Duration::from_millis(50);

/// Says what a wait is for.
pub(crate) type Explain<'a, H> = &'a dyn Fn(&mut Caller<H>) -> Awaited;

/// A wait that has lasted until a check-in.
pub struct LongWait<'a, H> {
    /// No other wait of this engine has had it.
    pub(crate) serial: u64,
    pub(crate) next_check_in: Instant,
    pub(crate) explain: Explain<'a, H>,
}

/// Gives one thread an engine. The defaults are for an engine that no other thread and no launcher knows.
pub trait Holder: Sized + 'static {
    /// The engine's transport.
    type Link: Link;
    /// Its clock and scheduler.
    type Platform: Platform;

    /// The engine's core.
    fn core(&self) -> &Core<Self::Link>;

    /// That, and the state of the policy of waiting.
    fn core_and_waiting(&mut self) -> (&mut Core<Self::Link>, &mut Waiting);

    /// Whether other threads of the program may use the engine.
    #[inline(always)]
    fn is_shared(&self) -> bool {
        false
    }

    /// Whether another thread is waiting for it now.
    #[inline(always)]
    fn is_contended(&self) -> bool {
        false
    }

    /// Runs `work` while other threads, and `work` itself, may use the engine.
    fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        work()
    }

    /// Has a thread make progress while the program computes, until the result is dropped.
    fn start_progress_thread(&mut self) -> Result<Box<dyn Any>> {
        Ok(Box::new(()))
    }

    /// Waits until the engine has its links to the job's other ranks. One that a session has started gets them late.
    fn reach_job(_caller: &mut Caller<Self>) -> Result<()> {
        Ok(())
    }

    /// Looks after what no message tells of, such as lost ranks and the launcher's questions. It is called now and then
    /// during a wait that is not over, or with no `wait` by a call that polls.
    fn check_in(caller: &mut Caller<Self>, wait: Option<&mut LongWait<'_, Self>>) {
        caller.react_to_losses();
        let next = caller.waiting().checked_in(Self::Platform::now());
        wait.into_iter().for_each(|wait| wait.next_check_in = next);
    }

    /// The wait with this serial number, which has checked in, is over.
    fn long_wait_ended(&mut self, _serial: u64) {}
}

/// A holder whose engine has this part.
pub trait Holds<Part>: Holder {
    /// The part, beside the core.
    fn part(&mut self) -> (&mut Part, &mut Core<Self::Link>);
}

/// One thread's use of an engine. Each part adds its calls of MPI to it.
pub struct Caller<H>(pub(crate) H);

impl<H: Holder> Caller<H> {
    #[inline(always)]
    pub(crate) fn part<Part>(&mut self) -> (&mut Part, &mut Core<H::Link>)
    where
        H: Holds<Part>,
    {
        self.0.part()
    }

    #[inline(always)]
    pub(crate) fn waiting(&mut self) -> &mut Waiting {
        self.0.core_and_waiting().1
    }
}

impl<H: Holder> Deref for Caller<H> {
    type Target = Core<H::Link>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        self.0.core()
    }
}

impl<H: Holder> DerefMut for Caller<H> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.0.core_and_waiting().0
    }
}
