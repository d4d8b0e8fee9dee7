//! A send and a receive as one call: `MPI_Sendrecv` and its kin.

use rankwire_protocol::TransferId;

use super::SendBuffers;
use super::receive::Receive;
use super::send::Send;
use crate::base::hooks::Event;
use crate::base::settings::accepts_overlap;
use crate::base::{
    Awaited, Buffer, CommId, Completion, Form, Kind, Owned, Party, RequestId, Result, SendMode, Tag, TaskKey, refuse,
};
use crate::request::{Core, Link, Step, Task};
use crate::wait::{Caller, Holds};

/// The send, under way, and the receive that is to follow.
struct Halves {
    send: Option<TransferId>,
    receive: (Receive, Buffer),
    /// What is sent, if that lay in the receive buffer.
    copy: Owned,
}

/// The receive, and the send if it has not ended at once.
struct Exchange(Vec<RequestId>, #[expect(dead_code, reason = "the send reads it")] Owned);

impl<T: Link> Task<T> for Exchange {
    fn advance(&mut self, core: &mut Core<T>, key: TaskKey) -> Step {
        if let Some(&half) = self.0.iter().find(|&&half| core.is_pending(half)) {
            core.wake_after(key, half);
            return Step::Blocked;
        }
        let halves = self.0.iter().filter_map(|&half| core.finish(half).ok()).map(|done| (done.status, done.error));
        halves.reduce(|received, sent| (received.0, received.1.or(sent.1))).map_or(Step::Blocked, Step::Over)
    }

    fn explain(&self, core: &mut Core<T>, _: TaskKey) -> Awaited {
        Awaited::all(self.0.iter().map(|&half| core.explain(half)))
    }

    fn first_transfer(&self) -> Option<TransferId> {
        if let Kind::Transfer(receive) = self.0[0].kind() { Some(receive) } else { None }
    }

    fn parts(&self) -> &[RequestId] {
        &self.0
    }
}

/// No other overlap is looked for: derived types may interleave, and a receive may offer more room than it will fill.
#[inline(always)]
fn start_together(one: &Buffer, other: &Buffer) -> bool {
    one.address() == other.address() && one.address().is_some() && !one.is_empty() && !other.is_empty()
}

impl<H: Holds<SendBuffers>> Caller<H> {
    #[inline(always)]
    fn begin_exchange(
        &mut self,
        comm: CommId,
        (to, send_tag, sent): (Party, Tag, Option<Buffer>),
        (from, receive_tag, received): (Party, Option<Tag>, Buffer),
    ) -> Result<Halves> {
        // Even in a blocking call, each half is pending while the other runs.
        let (form, (buffers, core)) = (Form::Nonblocking, self.part::<SendBuffers>());
        let send = Send::new(core, comm, to, send_tag, SendMode::Standard)?;
        let receive = Receive::new(core, comm, from, receive_tag)?;
        let original = match &sent {
            None => Some(&received),
            Some(sent) if start_together(sent, &received) && to != Party::Nobody && from != Party::Nobody => {
                if !accepts_overlap(false) {
                    refuse!(Buffer, "the send and receive buffers are the same memory: use MPI_Sendrecv_replace");
                }
                Some(sent)
            }
            Some(_) => None,
        };
        let copy = original.map_or(Ok(Owned::default()), Owned::copy_of)?;
        let send = match original {
            Some(like) if core.is_observed() => {
                Some(send.begin_and_report(core, buffers, form, copy.buffer(), like)?)
            }
            Some(_) => send.begin(core, buffers, form, copy.buffer())?,
            None => send.begin(core, buffers, form, sent.unwrap_or_default())?,
        };
        Ok(Halves { send, receive: (receive, received), copy })
    }

    /// Sends and receives. With no buffer to send, it sends what the other holds now.
    pub fn exchange(
        &mut self,
        comm: CommId,
        send: (Party, Tag, Option<Buffer>),
        receive: (Party, Option<Tag>, Buffer),
    ) -> Result<Completion> {
        let Halves { send, receive: (receive, buffer), copy: _copy } = self.begin_exchange(comm, send, receive)?;
        if send.is_none() {
            return self.complete_receive(receive, Form::Nonblocking, buffer);
        }
        let receive = receive.start(self, buffer);
        self.wait_for_both(send, receive)
    }

    /// Starts an [exchange](Self::exchange).
    pub fn start_exchange(
        &mut self,
        comm: CommId,
        send: (Party, Tag, Option<Buffer>),
        receive: (Party, Option<Tag>, Buffer),
    ) -> Result<RequestId> {
        let lent = send.2.clone().filter(|_| send.0 != Party::Nobody).unwrap_or_default();
        let Halves { send, receive: (receive, buffer), copy } = self.begin_exchange(comm, send, receive)?;
        let halves = std::iter::once(receive.start(self, buffer)).chain(send.map(RequestId::from)).collect();
        let key = self.requests.add_task(comm, Exchange(halves, copy));
        self.report(Event::Began { request: key.into(), form: Form::Nonblocking, sent: None });
        // The halves are finished before the program is told.
        self.report(Event::Reads(key.into(), &lent));
        Ok(self.launch(key))
    }
}
