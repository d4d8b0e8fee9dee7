//! Requests whose work belongs to a crate that uses the engine, such as MPI-IO, and is resumed by progress.

use rankwire_diagnose::Need;

use super::{Core, Link, Step, Task};
use crate::base::{Awaited, CommId, RequestId, Result, Status, TaskKey};

/// How far a procedure has come.
#[derive(Debug)]
pub enum Stage {
    /// It goes on once this request is not pending.
    After(RequestId),
    /// It has ended, with the number of bytes for its status.
    Over(Result<usize>),
}

type Body = Box<dyn FnMut() -> Stage + Send>;

/// Empty while its body is a callback.
struct Procedure(Option<(Stage, Body)>);

impl<T: Link> Task<T> for Procedure {
    fn advance(&mut self, core: &mut Core<T>, key: TaskKey) -> Step {
        if let Some((Stage::After(awaited), _)) = self.0
            && core.is_pending(awaited)
        {
            core.wake_after(key, awaited);
            return Step::Blocked;
        }
        match self.0.take() {
            None => Step::Blocked,
            Some((Stage::Over(Ok(bytes)), _)) => Step::Over((Status { bytes, ..Status::EMPTY }, None)),
            Some((Stage::Over(Err(error)), _)) => Step::Over((Status::EMPTY, Some(error))),
            Some((Stage::After(_), mut body)) => {
                core.requests.call_back(Box::new(move || {
                    let stage = body();
                    Box::new(move |core| core.reach_stage(key, stage, body))
                }));
                Step::Moved
            }
        }
    }

    fn explain(&self, core: &mut Core<T>, _: TaskKey) -> Awaited {
        if let Some((Stage::After(awaited), _)) = self.0 { core.explain(awaited) } else { Awaited::default() }
    }

    fn acts_for_program(&self, core: &mut Core<T>) -> Option<Need> {
        Some(if let Some((Stage::After(awaited), _)) = self.0 { core.explain(awaited).need } else { Need::Nothing })
    }
}

impl<T: Link> Core<T> {
    /// A request for work that has reached `stage`, and that `resume` takes to its next one. `resume` runs inside any
    /// thread's call that makes progress. It may take the engine, but must not wait with it.
    pub fn start_procedure(
        &mut self,
        comm: CommId,
        stage: Stage,
        resume: impl FnMut() -> Stage + Send + 'static,
    ) -> RequestId {
        let key = self.requests.add_task(comm, Procedure(None));
        self.reach_stage(key, stage, Box::new(resume));
        self.launch(key)
    }

    fn reach_stage(&mut self, key: TaskKey, stage: Stage, body: Body) {
        if let Some(procedure) = self.requests.task_mut::<Procedure>(key) {
            procedure.0 = Some((stage, body));
        }
        self.requests.wake(key);
        self.endpoint.link().flush();
    }
}
