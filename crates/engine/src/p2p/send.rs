//! Sends. Every form and mode, observed or not, hands its message to the endpoint in [`transmit`].

use rankwire_protocol::{Outgoing, TransferId};
use rankwire_transport::Urgency;

use super::SendBuffers;
use crate::base::hooks::{Counted, Event, Label};
use crate::base::{Buffer, CommId, Form, Party, RequestId, Result, SendMode, Tag};
use crate::request::{Core, Link};
use crate::wait::{Caller, Holds};

/// A send whose arguments have been checked.
#[derive(Clone, Copy)]
pub(super) struct Send {
    pub comm: CommId,
    /// `None` for [`Party::Nobody`].
    pub outgoing: Option<Outgoing>,
    pub mode: SendMode,
    is_watched: bool,
}

/// Returns the transfer to wait for, unless the message has left already. Its label is its communicator.
#[inline(always)]
pub(super) fn transmit<T: Link>(
    core: &mut Core<T>,
    comm: CommId,
    outgoing: Outgoing,
    buffer: Buffer,
    label: Option<Vec<u8>>,
) -> Option<TransferId> {
    let transfer = match label {
        None => core.endpoint.send(outgoing, buffer),
        Some(label) => core.endpoint.send_annotated(outgoing, buffer, label),
    }?;
    core.endpoint.label(transfer, comm.to_bits());
    Some(transfer)
}

impl Send {
    #[inline(always)]
    pub fn new<T: Link>(core: &Core<T>, comm: CommId, to: Party, tag: Tag, mode: SendMode) -> Result<Self> {
        Ok(Self { is_watched: core.is_watched(), comm, outgoing: core.comms.outgoing(comm, to, tag, mode)?, mode })
    }

    /// Returns the transfer to wait for, unless the send is complete already.
    #[inline(always)]
    pub fn begin<T: Link>(
        self,
        core: &mut Core<T>,
        buffers: &SendBuffers,
        form: Form,
        buffer: Buffer,
    ) -> Result<Option<TransferId>> {
        match self.is_watched {
            true => self.begin_watched(core, buffers, form, buffer),
            false => self.begin_with(core, buffers, buffer, None),
        }
    }

    #[cold]
    #[inline(never)]
    fn begin_watched<T: Link>(
        self,
        core: &mut Core<T>,
        buffers: &SendBuffers,
        form: Form,
        buffer: Buffer,
    ) -> Result<Option<TransferId>> {
        if core.is_observed() {
            return self.begin_and_report(core, buffers, form, buffer.clone(), &buffer).map(Some);
        }
        self.count_in_profile(core, &buffer);
        self.begin_with(core, buffers, buffer, None)
    }

    fn count_in_profile<T: Link>(self, core: &Core<T>, buffer: &Buffer) {
        core.count_in_profile(|| Some(Counted::Send { to: self.outgoing?.peer, bytes: buffer.len() }));
    }

    #[inline(always)]
    fn begin_with<T: Link>(
        self,
        core: &mut Core<T>,
        buffers: &SendBuffers,
        buffer: Buffer,
        label: Option<Vec<u8>>,
    ) -> Result<Option<TransferId>> {
        match (self.outgoing, self.mode) {
            (Some(to), SendMode::Buffered) => buffers.send(core, self.comm, to, &buffer, label).map(|()| None),
            (Some(to), _) => Ok(transmit(core, self.comm, to, buffer, label)),
            (None, _) => Ok(None),
        }
    }

    /// The tool is told that `buffer` has the types of `like`.
    #[cold]
    #[inline(never)]
    pub fn begin_and_report<T: Link>(
        mut self,
        core: &mut Core<T>,
        buffers: &SendBuffers,
        form: Form,
        buffer: Buffer,
        like: &Buffer,
    ) -> Result<TransferId> {
        self.count_in_profile(core, &buffer);
        let label = |to| core.with_tool(|tool, core| tool.label(core, self.comm, to, self.mode, like));
        let (label, sent) = self.outgoing.as_mut().and_then(label).map(|Label { bytes, sent }| (bytes, sent)).unzip();
        let transfer = self.begin_with(core, buffers, buffer.clone(), label)?;
        let transfer = self.or_ended(core, transfer);
        core.report(Event::Began { request: transfer.into(), form, sent });
        // What is sent to nobody is not read, and may be received into meanwhile.
        if self.outgoing.is_some() {
            core.report(Event::Reads(transfer.into(), &buffer));
        }
        Ok(transfer)
    }

    /// Begins it as a request.
    #[inline(always)]
    pub fn start<T: Link>(mut self, core: &mut Core<T>, buffers: &SendBuffers, buffer: Buffer) -> Result<RequestId> {
        self.outgoing.iter_mut().for_each(|outgoing| outgoing.urgency = Urgency::Soon);
        let (length, transfer) = (buffer.len(), self.begin(core, buffers, Form::Nonblocking, buffer)?);
        // A short synchronous send that has left needs only its receiver.
        if let Some(transfer) =
            transfer.filter(|_| length > core.endpoint.limits().eager || core.endpoint.has_backlog())
        {
            core.move_in_background(transfer);
        }
        Ok(self.or_ended(core, transfer).into())
    }

    #[inline(always)]
    fn or_ended<T: Link>(self, core: &mut Core<T>, transfer: Option<TransferId>) -> TransferId {
        transfer.unwrap_or_else(|| core.endpoint.ended_send(self.comm.to_bits()))
    }
}

impl<H: Holds<SendBuffers>> Caller<H> {
    /// Sends, and returns when the buffer can be reused.
    #[inline(always)]
    pub fn send(&mut self, comm: CommId, to: Party, tag: Tag, mode: SendMode, buffer: Buffer) -> Result<()> {
        inline_unless_observed!(self, {
            let (buffers, core) = self.part::<SendBuffers>();
            match Send::new(core, comm, to, tag, mode)?.begin(core, buffers, Form::Blocking, buffer)? {
                Some(transfer) => self.complete_send(comm, transfer),
                None => Ok(()),
            }
        })
    }

    #[inline(never)]
    fn complete_send(&mut self, comm: CommId, transfer: TransferId) -> Result<()> {
        self.wait_for_transfer(comm, transfer)?.into_result().map(drop)
    }

    /// Starts a send.
    #[inline(always)]
    pub fn start_send(
        &mut self,
        comm: CommId,
        to: Party,
        tag: Tag,
        mode: SendMode,
        buffer: Buffer,
    ) -> Result<RequestId> {
        inline_unless_observed!(self, {
            let (buffers, core) = self.part::<SendBuffers>();
            Send::new(core, comm, to, tag, mode)?.start(core, buffers, buffer)
        })
    }
}
