//! Requests whose work belongs to a layer above the engine, and is resumed by progress.

use rankwire_transport::Transport;

use crate::reduction::Job;
use crate::request::{Kind, TaskKey, Work};
use crate::{CommId, Engine, RequestId, RequestState, Result, Status};

/// How far a procedure has come.
#[derive(Debug)]
pub enum Stage {
    /// It goes on once this request is not pending.
    After(RequestId),
    /// It has ended, with the number of bytes for its status.
    Over(Result<usize>),
}

type Body = Box<dyn FnMut() -> Stage + Send>;

pub(crate) struct Procedure {
    pub awaited: RequestId,
    /// Absent while it is a chore.
    body: Option<Body>,
}

/// What runs while the engine is not borrowed.
pub(crate) enum Chore {
    Reduce(Job),
    Resume(Body),
}

pub(crate) enum Done {
    Reduced(Result<()>),
    Resumed(Stage, Body),
}

impl From<Job> for Chore {
    fn from(job: Job) -> Self {
        Self::Reduce(job)
    }
}

impl Chore {
    pub fn run(self) -> Done {
        match self {
            Self::Reduce(job) => Done::Reduced(job.run()),
            Self::Resume(mut body) => Done::Resumed(body(), body),
        }
    }
}

impl<T: Transport> Engine<T> {
    /// A request for work that has reached `stage`, and that `resume` takes to its next one. `resume` runs inside any
    /// thread's call that makes progress. It may take an [`Access`](crate::Access), but must not wait with it.
    pub fn start_procedure(
        &mut self,
        comm: CommId,
        stage: Stage,
        resume: impl FnMut() -> Stage + Send + 'static,
    ) -> RequestId {
        let key = self.add_task(comm, Work::Generalized);
        self.reach(key, stage, Box::new(resume));
        self.launch(key);
        key.into()
    }

    fn reach(&mut self, key: TaskKey, stage: Stage, body: Body) {
        match stage {
            Stage::After(awaited) => self.tasks[key].work = Work::Procedure(Procedure { awaited, body: Some(body) }),
            Stage::Over(Ok(bytes)) => self.end_task(key, Status { bytes, ..Status::EMPTY }, None),
            Stage::Over(Err(error)) => self.end_task(key, Status::EMPTY, Some(error)),
        }
        self.advanced_at = None;
        self.endpoint.link().flush();
    }

    /// Queues the next stage if it is due, and says whether the task has more.
    pub(crate) fn advance_procedure(&mut self, key: TaskKey, moved: &mut bool) -> bool {
        let Work::Procedure(Procedure { awaited, .. }) = self.tasks[key].work else { return false };
        if self.state(awaited) == Ok(RequestState::Pending) {
            // A task can end with no transfer ending.
            if let Kind::Task(_) = awaited.kind() {
                self.advanced_at = None;
            }
        } else if let Work::Procedure(Procedure { body, .. }) = &mut self.tasks[key].work
            && let Some(body) = body.take()
        {
            self.jobs.push_back((key, Chore::Resume(body)));
            *moved = true;
        }
        true
    }

    pub(crate) fn chore_done(&mut self, key: TaskKey, done: Done) {
        match done {
            Done::Reduced(result) => self.job_done(key, result),
            Done::Resumed(stage, body) => self.reach(key, stage, body),
        }
    }
}
