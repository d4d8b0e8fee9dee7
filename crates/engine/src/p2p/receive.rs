//! Receives and probes. Every form of receive is posted by [`post`].

use rankwire_protocol::TransferId;

use crate::base::hooks::Event;
use crate::base::{Buffer, CommId, Completion, Form, MessageId, Party, RequestId, Result, Status, Tag, refuse};
use crate::comm::Incoming;
use crate::peers::lost;
use crate::request::{Core, Link};
use crate::wait::{Caller, Holder};

#[inline(always)]
fn post<T: Link>(core: &mut Core<T>, comm: CommId, (pattern, peer): Incoming, form: Form, into: Buffer) -> TransferId {
    if core.is_observed() {
        // Built anew, so that a receive that is not observed need not put the original in memory.
        return post_and_report(core, comm, (rankwire_matching::Pattern { ..pattern }, peer), form, into);
    }
    core.endpoint.receive_labelled(pattern, peer, into, comm.to_bits())
}

#[cold]
#[inline(never)]
fn post_and_report<T: Link>(core: &mut Core<T>, comm: CommId, from: Incoming, form: Form, into: Buffer) -> TransferId {
    core.report(Event::Receiving { comm, pattern: from.0, bytes: into.len() });
    let receive = core.endpoint.receive_labelled(from.0, from.1, into.clone(), comm.to_bits());
    report_posted(core, comm, receive, form, &into);
    receive
}

fn report_posted<T: Link>(core: &mut Core<T>, comm: CommId, receive: TransferId, form: Form, like: &Buffer) {
    let request = receive.into();
    core.report(Event::Began { request, form, sent: None });
    core.report(Event::Writes(request, like));
    core.report(Event::Expects { request, comm, receive, like });
}

/// Begins a receive as a request. `from` is `None` for [`Party::Nobody`].
#[inline(always)]
pub(super) fn start<T: Link>(
    core: &mut Core<T>,
    comm: CommId,
    from: Option<Incoming>,
    form: Form,
    into: Buffer,
) -> RequestId {
    match from {
        Some(from) => post(core, comm, from, form, into).into(),
        None => from_nobody(core, comm, form),
    }
}

#[inline(never)]
fn from_nobody<T: Link>(core: &mut Core<T>, comm: CommId, form: Form) -> RequestId {
    let request = core.requests.add_ended(comm, (Status::NOBODY, None));
    if core.is_observed() {
        core.report(Event::Began { request, form, sent: None });
    }
    request
}

impl<H: Holder> Caller<H> {
    /// Receives. A `tag` of `None` matches any. A message that does not fit is an error inside the completion, beside
    /// its status.
    #[inline(always)]
    pub fn receive(&mut self, comm: CommId, from: Party, tag: Option<Tag>, buffer: Buffer) -> Result<Completion> {
        let Some(from) = self.comms.incoming(comm, from, tag)? else {
            return Ok(Completion::new(comm, Status::NOBODY));
        };
        let receive = post(self, comm, from, Form::Blocking, buffer);
        self.wait_for_transfer(comm, receive)
    }

    /// Starts a receive.
    #[inline(always)]
    pub fn start_receive(&mut self, comm: CommId, from: Party, tag: Option<Tag>, buffer: Buffer) -> Result<RequestId> {
        let from = self.comms.incoming(comm, from, tag)?;
        Ok(start(self, comm, from, Form::Nonblocking, buffer))
    }

    /// The status of the message that this receive would take, if it has arrived. It makes no progress.
    pub fn probe(&mut self, comm: CommId, from: Party, tag: Option<Tag>) -> Result<Option<Status>> {
        let Some((pattern, peer)) = self.comms.incoming(comm, from, tag)? else { return Ok(Some(Status::NOBODY)) };
        let gone = match (self.endpoint.probe(&pattern), peer) {
            (Some((envelope, bytes)), _) => return Ok(Some(Status::of(envelope, bytes))),
            (None, Some(peer)) => self.endpoint.loss(peer).map(|_| peer),
            (None, None) => self.comms.lost_sender(comm, &self.endpoint),
        };
        gone.map_or(Ok(None), |peer| Err(lost(peer, &self.endpoint)))
    }

    /// Like [`Self::probe`], but keeps the message for [`Self::start_claimed_receive`]. From [`Party::Nobody`] there is
    /// a status but no message.
    pub fn claim(
        &mut self,
        comm: CommId,
        from: Party,
        tag: Option<Tag>,
    ) -> Result<Option<(Option<MessageId>, Status)>> {
        let Some(status) = self.probe(comm, from, tag)? else { return Ok(None) };
        let pattern = self.comms.incoming(comm, from, tag)?.map(|(pattern, _)| pattern);
        let message = pattern.and_then(|pattern| self.endpoint.claim(&pattern, comm.to_bits()));
        message.into_iter().for_each(|message| self.report(Event::Claimed(message)));
        Ok(Some((message, status)))
    }

    /// Starts to receive what [`Self::claim`] kept.
    pub fn start_claimed_receive(&mut self, message: Option<MessageId>, buffer: Buffer) -> Result<RequestId> {
        let Some(message) = message else { return Ok(from_nobody(self, CommId::SELF, Form::Nonblocking)) };
        let Some((receive, comm)) = self.endpoint.receive_claimed(message, buffer.clone()) else {
            refuse!(Request, "the message has been received already, or never was one");
        };
        if self.is_observed() {
            report_posted(self, CommId::from_bits(comm), receive, Form::Nonblocking, &buffer);
        }
        Ok(receive.into())
    }
}
