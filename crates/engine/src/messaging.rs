//! Starts sends and receives, and probes.

use rankwire_matching::{Envelope, Pattern};
use rankwire_protocol::{Outgoing, TransferId};
use rankwire_transport::{PeerId, Transport, Urgency};

use crate::collective::Form;
use crate::communicator::Lane;
use crate::error::refuse;
use crate::owned::Owned;
use crate::request::Work;
use crate::{Buffer, CommId, Engine, MessageId, Party, RequestId, Result, Status, Tag, status};

/// `MPI_TAG_UB`.
pub const MAX_TAG: Tag = Tag(i32::MAX as u32);

/// When a send may complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// Once its buffer can be reused, which may or may not need the receiver.
    Standard,
    /// Once a receive has matched it.
    Synchronous,
    /// At once, by a copy that counts against the attached buffer.
    Buffered,
    /// Like a standard one; the caller promises that the receive has been posted.
    Ready,
}

/// A checked source: what to match, and the peer that it names unless that is a wildcard.
pub(crate) type Incoming = (Pattern, Option<PeerId>);

#[inline]
pub(crate) fn check_tag(tag: Tag) -> Result<Tag> {
    if tag > MAX_TAG {
        refuse!(Tag, "tag {} is not from 0 to {MAX_TAG}", tag.0 as i32);
    }
    Ok(tag)
}

impl<T: Transport> Engine<T> {
    /// `None` for [`Party::Nobody`].
    #[inline(always)]
    pub(crate) fn outgoing(&self, comm: CommId, to: Party, tag: Tag, mode: SendMode) -> Result<Option<Outgoing>> {
        let (route, tag) = (self.route(comm)?, check_tag(tag)?);
        let member = match to {
            Party::Rank(rank) => route.target(rank)?,
            Party::Any => refuse!(Rank, "MPI_ANY_SOURCE is not a rank that can be sent to"),
            Party::Nobody => return Ok(None),
        };
        let envelope = Envelope { context: route.context(member, Lane::Messages), source: route.rank(), tag };
        let mut outgoing = Outgoing::new(route.members.peer(member), envelope);
        outgoing.synchronous = mode == SendMode::Synchronous;
        Ok(Some(outgoing))
    }

    /// `None` for [`Party::Nobody`].
    #[inline(always)]
    pub(crate) fn incoming(&self, comm: CommId, from: Party, tag: Option<Tag>) -> Result<Option<Incoming>> {
        let (route, tag) = (self.route(comm)?, tag.map(check_tag).transpose()?);
        let (source, peer) = match from {
            Party::Rank(rank) => (Some(rank), Some(route.members.peer(route.target(rank)?))),
            Party::Any => (None, None),
            Party::Nobody => return Ok(None),
        };
        Ok(Some((Pattern { context: route.context(route.me, Lane::Messages), source, tag }, peer)))
    }

    /// Lets the next message on a live communicator skip its route.
    #[inline(always)]
    pub(crate) fn keep_recent(&mut self, comm: CommId) {
        if let (Some(communicator), None) = (self.communicators.get(comm.key()), &self.observer) {
            self.recent.keep(comm, &communicator.route);
        }
    }

    /// Returns the transfer to wait for, if the send is not complete already.
    #[inline(always)]
    pub(crate) fn launch_send(
        &mut self,
        comm: CommId,
        outgoing: Option<Outgoing>,
        mode: SendMode,
        buffer: Buffer,
    ) -> Result<Option<TransferId>> {
        match outgoing {
            Some(outgoing) if mode == SendMode::Buffered => self.send_buffered(comm, outgoing, buffer).map(|()| None),
            Some(outgoing) => Ok(self.endpoint.send(outgoing, buffer)),
            None => Ok(None),
        }
    }

    #[inline(always)]
    pub(crate) fn request_send(
        &mut self,
        comm: CommId,
        mut outgoing: Option<Outgoing>,
        mode: SendMode,
        buffer: Buffer,
    ) -> Result<RequestId> {
        if self.is_observed() {
            return self.observe_send(comm, outgoing, (mode, Form::Nonblocking), buffer, None);
        }
        if let Some(outgoing) = &mut outgoing {
            outgoing.urgency = Urgency::Soon;
        }
        let transfer = self.launch_send(comm, outgoing, mode, buffer)?;
        Ok(self.request_of(comm, transfer))
    }

    #[inline(always)]
    pub(crate) fn request_receive(&mut self, comm: CommId, incoming: Option<Incoming>, buffer: Buffer) -> RequestId {
        if self.is_observed() {
            return self.observe_receive(comm, incoming, buffer, Form::Nonblocking);
        }
        self.post_receive(comm, incoming, buffer)
    }

    /// For an engine that is not observed.
    #[inline(always)]
    pub(crate) fn post_receive(&mut self, comm: CommId, incoming: Option<Incoming>, buffer: Buffer) -> RequestId {
        let Some((pattern, peer)) = incoming else {
            return self.add_task(comm, Work::Over(Status::NOBODY, None)).into();
        };
        self.endpoint.receive_labelled(pattern, peer, buffer, comm.to_bits()).into()
    }

    /// The request of a send, which has no transfer if it is complete already.
    #[inline(always)]
    fn request_of(&mut self, comm: CommId, transfer: Option<TransferId>) -> RequestId {
        let Some(transfer) = transfer else { return self.endpoint.ended_send(comm.to_bits()).into() };
        self.endpoint.label(transfer, comm.to_bits());
        transfer.into()
    }

    /// Sends the engine's own memory, which stands for the user's `original`.
    pub(crate) fn send_own_copy(&mut self, outgoing: Outgoing, copy: &Owned, original: &Buffer) -> Option<TransferId> {
        if self.is_observed() {
            return Some(self.send_labelled(outgoing, copy.buffer(), original, false));
        }
        self.endpoint.send(outgoing, copy.buffer())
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
        let Some(mut outgoing) = self.recent.outgoing(comm, to, tag, mode) else {
            return self.start_send_by_route(comm, to, tag, mode, buffer);
        };
        outgoing.urgency = Urgency::Soon;
        let transfer = self.endpoint.send(outgoing, buffer);
        Ok(self.request_of(comm, transfer))
    }

    #[inline(never)]
    fn start_send_by_route(
        &mut self,
        comm: CommId,
        to: Party,
        tag: Tag,
        mode: SendMode,
        buffer: Buffer,
    ) -> Result<RequestId> {
        let outgoing = self.outgoing(comm, to, tag, mode)?;
        self.keep_recent(comm);
        self.request_send(comm, outgoing, mode, buffer)
    }

    /// Starts a receive. A `tag` of `None` matches any.
    #[inline(always)]
    pub fn start_receive(&mut self, comm: CommId, from: Party, tag: Option<Tag>, buffer: Buffer) -> Result<RequestId> {
        match self.recent.incoming(comm, from, tag) {
            Some(incoming) => Ok(self.post_receive(comm, Some(incoming), buffer)),
            None => self.start_receive_by_route(comm, from, tag, buffer),
        }
    }

    #[inline(never)]
    fn start_receive_by_route(
        &mut self,
        comm: CommId,
        from: Party,
        tag: Option<Tag>,
        buffer: Buffer,
    ) -> Result<RequestId> {
        let incoming = self.incoming(comm, from, tag)?;
        self.keep_recent(comm);
        Ok(self.request_receive(comm, incoming, buffer))
    }

    /// Starts a send and a receive as one request. With no buffer to send, it sends what the other holds now.
    pub fn start_exchange(
        &mut self,
        comm: CommId,
        (to, send_tag, sent): (Party, Tag, Option<Buffer>),
        (from, receive_tag, received): (Party, Option<Tag>, Buffer),
    ) -> Result<RequestId> {
        let outgoing = self.outgoing(comm, to, send_tag, SendMode::Standard)?;
        let incoming = self.incoming(comm, from, receive_tag)?;
        let copy = if sent.is_none() { Owned::copy_of(&received)? } else { Owned::default() };
        if self.is_observed() {
            return self.observe_exchange(comm, (outgoing, sent, copy), (incoming, received));
        }
        let send = self.request_send(comm, outgoing, SendMode::Standard, sent.unwrap_or_else(|| copy.buffer()))?;
        let receive = self.post_receive(comm, incoming, received);
        let key = self.add_task(comm, Work::Exchange { send, receive, _copy: copy });
        self.launch(key);
        Ok(key.into())
    }

    /// The status of the message that this receive would take, if it has arrived. It makes no progress.
    pub fn probe(&mut self, comm: CommId, from: Party, tag: Option<Tag>) -> Result<Option<Status>> {
        let Some((pattern, peer)) = self.incoming(comm, from, tag)? else { return Ok(Some(Status::NOBODY)) };
        match (self.endpoint.probe(&pattern), peer) {
            (Some((envelope, bytes)), _) => Ok(Some(Status::of(envelope, bytes))),
            (None, Some(peer)) if self.endpoint.loss(peer).is_some() => Err(status::lost(peer, &self.endpoint)),
            (None, None) if self.has_losses => {
                self.lost_target(self.route(comm)?).map_or(Ok(None), |peer| Err(status::lost(peer, &self.endpoint)))
            }
            (None, _) => Ok(None),
        }
    }

    /// Like [`Engine::probe`], but keeps the message for [`Engine::start_claimed_receive`]. From
    /// [`Party::Nobody`] there is a status but no message.
    pub fn claim(
        &mut self,
        comm: CommId,
        from: Party,
        tag: Option<Tag>,
    ) -> Result<Option<(Option<MessageId>, Status)>> {
        let Some(status) = self.probe(comm, from, tag)? else { return Ok(None) };
        let pattern = self.incoming(comm, from, tag)?.map(|(pattern, _)| pattern);
        let message = pattern.and_then(|pattern| self.endpoint.claim(&pattern, comm.to_bits()));
        if let Some(message) = message.filter(|_| self.is_observed()) {
            self.observe_claim(message);
        }
        Ok(Some((message, status)))
    }

    /// Starts to receive what [`Engine::claim`] kept.
    pub fn start_claimed_receive(&mut self, message: Option<MessageId>, buffer: Buffer) -> Result<RequestId> {
        let Some(message) = message else { return Ok(self.request_receive(CommId::SELF, None, buffer)) };
        match self.endpoint.receive_claimed(message, buffer.clone()) {
            Some((transfer, comm)) if self.is_observed() => {
                Ok(self.observe_posted(CommId::from_bits(comm), transfer, &buffer, Form::Nonblocking))
            }
            Some((transfer, _)) => Ok(transfer.into()),
            None => refuse!(Request, "the message has been received already, or never was one"),
        }
    }
}
