//! A nonblocking receive whose buffer is made once the length of its message is known.

use std::cell::Cell;

use crate::base::hooks::Event;
use crate::base::{Awaited, Buffer, CommId, Form, Party, RequestId, Result, Status, Tag, TaskKey};
use crate::request::{Core, Link, Step, Task};

/// It probes in every round of progress, and then receives what it has claimed.
struct AnyLength<F> {
    wanted: (CommId, Party, Option<Tag>),
    make_buffer: F,
    receive: Option<RequestId>,
    is_cancelled: Cell<bool>,
}

impl<F: FnMut(usize) -> Buffer> AnyLength<F> {
    fn step<T: Link>(&mut self, core: &mut Core<T>, key: TaskKey) -> Result<Step> {
        let (comm, from, tag) = self.wanted;
        Ok(match self.receive {
            Some(receive) if core.is_pending(receive) => {
                core.wake_after(key, receive);
                Step::Blocked
            }
            Some(receive) => core.finish(receive).map(|done| Step::Over((done.status, done.error)))?,
            None if self.is_cancelled.get() => Step::Over((Status { cancelled: true, ..Status::EMPTY }, None)),
            None => {
                core.requests.wake(key);
                let Some((message, status)) = core.claim_message(comm, from, tag)? else { return Ok(Step::Blocked) };
                self.receive = Some(core.start_claimed_receive(message, (self.make_buffer)(status.bytes))?);
                Step::Moved
            }
        })
    }
}

impl<T: Link, F: FnMut(usize) -> Buffer + 'static> Task<T> for AnyLength<F> {
    fn advance(&mut self, core: &mut Core<T>, key: TaskKey) -> Step {
        self.step(core, key).unwrap_or_else(|error| Step::Over((Status::EMPTY, Some(error))))
    }

    fn explain(&self, core: &mut Core<T>, _: TaskKey) -> Awaited {
        let (comm, from, tag) = self.wanted;
        match self.receive {
            Some(receive) => core.explain(receive),
            None if self.is_cancelled.get() => Awaited::default(),
            None => core.explain_probe(comm, from, tag),
        }
    }

    fn parts(&self) -> &[RequestId] {
        self.receive.as_slice()
    }

    fn allow_cancel(&self) -> Result<()> {
        self.is_cancelled.set(true);
        Ok(())
    }

    fn steps_taken(&self) -> usize {
        self.receive.iter().len()
    }
}

impl<T: Link> Core<T> {
    /// Starts a receive into the buffer that `make_buffer` gives for the bytes of the message. That runs inside the
    /// engine, on any thread.
    ///
    /// Such receives match in the order of their starts, but only messages that no posted receive takes.
    pub fn start_receive_of_any_length(
        &mut self,
        wanted @ (comm, from, tag): (CommId, Party, Option<Tag>),
        make_buffer: impl FnMut(usize) -> Buffer + Send + 'static,
    ) -> Result<RequestId> {
        self.comms.incoming(comm, from, tag)?;
        let task = AnyLength { wanted, make_buffer, receive: None, is_cancelled: Cell::new(false) };
        let key = self.requests.add_task(comm, task);
        self.report(Event::Began { request: key.into(), form: Form::Nonblocking, sent: None });
        // Its first turn comes after those of the earlier ones.
        self.requests.wake(key);
        Ok(key.into())
    }
}
