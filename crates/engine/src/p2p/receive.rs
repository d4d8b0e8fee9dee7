//! Receives. Every form is posted by [`Receive::post`].

use rankwire_collective::LONGEST_AWAITED;
use rankwire_protocol::TransferId;

use crate::base::hooks::{Counted, Event};
use crate::base::{Buffer, CommId, Completion, Form, MessageId, Party, RequestId, Result, Status, Tag, cold, refuse};
use crate::comm::Incoming;
use crate::request::{Core, Link};
use crate::wait::{Caller, Holder};

/// A receive whose arguments have been checked.
#[derive(Clone, Copy)]
pub(super) struct Receive {
    comm: CommId,
    /// `None` for [`Party::Nobody`].
    incoming: Option<Incoming>,
    is_watched: bool,
}

impl Receive {
    #[inline(always)]
    pub fn new<T: Link>(core: &Core<T>, comm: CommId, from: Party, tag: Option<Tag>) -> Result<Self> {
        Ok(Self { is_watched: core.is_watched(), comm, incoming: core.comms.incoming(comm, from, tag)? })
    }

    /// Whether a tool must see it posted. A profile has then counted it.
    #[inline(always)]
    fn needs_report<T: Link>(self, core: &Core<T>, into: &Buffer) -> bool {
        let (from, bytes) = (self.incoming.map(|(_, peer)| peer), into.len());
        self.is_watched
            && cold(move || {
                core.count_in_profile(|| Some(Counted::Receive { from: from?, bytes }));
                core.is_observed()
            })
    }

    /// Posts it, unless it is from nobody.
    #[inline(always)]
    fn post<T: Link>(self, core: &mut Core<T>, form: Form, into: Buffer) -> Option<TransferId> {
        let (comm, wanted, like) = (self.comm, self.incoming?, self.needs_report(core, &into).then(|| into.clone()));
        let (pattern, peer) = if like.is_some() { report_receiving(core, comm, wanted, into.len()) } else { wanted };
        let receive = core.endpoint.receive_labelled(pattern, peer, into, comm.to_bits());
        like.inspect(|like| report_posted(core, comm, receive, form, like));
        Some(receive)
    }

    /// Begins it as a request.
    #[inline(always)]
    pub fn start<T: Link>(self, core: &mut Core<T>, into: Buffer) -> RequestId {
        let is_long = into.len() > core.endpoint.limits().eager;
        let Some(transfer) = self.post(core, Form::Nonblocking, into) else { return from_nobody(core, self.comm) };
        if is_long {
            core.move_in_background(transfer);
        }
        transfer.into()
    }
}

/// Gives what the tool wants posted.
#[cold]
#[inline(never)]
fn report_receiving<T: Link>(core: &mut Core<T>, comm: CommId, wanted: Incoming, bytes: usize) -> Incoming {
    core.report(Event::Receiving { comm, pattern: wanted.0, bytes });
    core.with_chooser(|chooser, core| chooser.receive(core, comm, wanted)).unwrap_or(wanted)
}

#[cold]
#[inline(never)]
fn report_posted<T: Link>(core: &mut Core<T>, comm: CommId, receive: TransferId, form: Form, like: &Buffer) {
    let request = receive.into();
    core.report(Event::Began { request, form, sent: None });
    core.report(Event::Writes(request, like));
    core.report(Event::Expects { request, comm, receive, like });
}

#[inline(never)]
fn from_nobody<T: Link>(core: &mut Core<T>, comm: CommId) -> RequestId {
    let request = core.requests.add_ended(comm, (Status::NOBODY, None));
    if core.is_observed() {
        core.report(Event::Began { request, form: Form::Nonblocking, sent: None });
    }
    request
}

impl<H: Holder> Caller<H> {
    /// Posts a receive and waits for it, unless its message can be [taken at once](rankwire_protocol::Endpoint::receive_at_once).
    #[inline(always)]
    pub(super) fn complete_receive(&mut self, receive: Receive, form: Form, buffer: Buffer) -> Result<Completion> {
        if let (Some((pattern, Some(peer))), false, true) = (
            receive.incoming,
            receive.needs_report(self, &buffer),
            buffer.len() <= LONGEST_AWAITED && buffer.start().is_some(),
        ) {
            let spins = self.may_spin();
            let taken = self.endpoint.receive_at_once(
                &pattern,
                peer,
                spins,
                0..=buffer.len(),
                #[inline(always)]
                |data| buffer.write(0, data),
            );
            if let Some((envelope, bytes)) = taken {
                self.keep_progress_now_and_then();
                return Ok(Completion::new(receive.comm, Status::of(envelope, bytes)));
            }
        }
        match receive.post(self, form, buffer) {
            Some(transfer) => self.wait_for_transfer(receive.comm, transfer),
            None => Ok(Completion::new(receive.comm, Status::NOBODY)),
        }
    }

    /// Receives. A `tag` of `None` matches any. A message that does not fit is an error inside the completion, beside
    /// its status.
    #[inline(always)]
    pub fn receive(&mut self, comm: CommId, from: Party, tag: Option<Tag>, buffer: Buffer) -> Result<Completion> {
        inline_unless_observed!(self, {
            let receive = Receive::new(self, comm, from, tag)?;
            self.complete_receive(receive, Form::Blocking, buffer)
        })
    }

    /// Starts a receive.
    #[inline(always)]
    pub fn start_receive(&mut self, comm: CommId, from: Party, tag: Option<Tag>, buffer: Buffer) -> Result<RequestId> {
        inline_unless_observed!(self, Ok(Receive::new(self, comm, from, tag)?.start(self, buffer)))
    }
}

impl<T: Link> Core<T> {
    /// Starts to receive what [`Caller::claim`] kept.
    pub fn start_claimed_receive(&mut self, message: Option<MessageId>, buffer: Buffer) -> Result<RequestId> {
        let Some(message) = message else { return Ok(from_nobody(self, CommId::SELF)) };
        let Some((receive, comm)) = self.endpoint.receive_claimed(message, buffer.clone()) else {
            refuse!(Request, "the message has been received already, or never was one");
        };
        if buffer.len() > self.endpoint.limits().eager {
            self.move_in_background(receive);
        }
        if self.is_observed() {
            report_posted(self, CommId::from_bits(comm), receive, Form::Nonblocking, &buffer);
        }
        Ok(receive.into())
    }
}
