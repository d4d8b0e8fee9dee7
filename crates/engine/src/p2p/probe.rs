//! Probes, with and without taking the message out of matching.

use rankwire_matching::Pattern;
use rankwire_replay::{Call, CallKind};

use crate::base::chooser::Question;
use crate::base::hooks::Event;
use crate::base::{CommId, MessageId, Party, Rank, Result, Status, Tag, cold};
use crate::peers::lost;
use crate::request::{Core, Link};
use crate::wait::{Caller, Holder};

/// What a probe looks for: a communicator, a sender and a tag.
type Wanted = (CommId, Party, Option<Tag>);

/// [`Caller::probe`] or [`Caller::claim`].
pub trait Find<H, R>: Fn(&mut Caller<H>, CommId, Party, Option<Tag>) -> Result<Option<R>> {}

impl<H, R, F: Fn(&mut Caller<H>, CommId, Party, Option<Tag>) -> Result<Option<R>>> Find<H, R> for F {}

impl<T: Link> Core<T> {
    #[inline(always)]
    fn find_message(&mut self, comm: CommId, from: Party, tag: Option<Tag>) -> Result<Option<Status>> {
        let Some((pattern, peer)) = self.comms.incoming(comm, from, tag)? else { return Ok(Some(Status::NOBODY)) };
        let gone = match (self.endpoint.probe(&pattern), peer) {
            (Some((envelope, bytes)), _) => return Ok(Some(Status::of(envelope, bytes))),
            (None, Some(peer)) => self.endpoint.loss(peer).map(|_| peer),
            (None, None) => self.comms.lost_sender(comm, &self.endpoint),
        };
        gone.map_or(Ok(None), |peer| Err(lost(peer, &self.endpoint)))
    }

    #[inline(always)]
    pub(super) fn claim_message(
        &mut self,
        comm: CommId,
        from: Party,
        tag: Option<Tag>,
    ) -> Result<Option<(Option<MessageId>, Status)>> {
        let Some(status) = self.find_message(comm, from, tag)? else { return Ok(None) };
        let pattern = self.comms.incoming(comm, from, tag)?.map(|(pattern, _)| pattern);
        let message = pattern.and_then(|pattern| self.endpoint.claim(&pattern, comm.to_bits()));
        message.into_iter().for_each(|message| self.report(Event::Claimed(message)));
        Ok(Some((message, status)))
    }
}

impl<H: Holder> Caller<H> {
    /// The status of the message that this receive would take, if it has arrived. It makes no progress, and tools
    /// learn of it only from [`Self::look_for_message`] and [`Self::await_message`].
    #[inline(always)]
    pub fn probe(&mut self, comm: CommId, from: Party, tag: Option<Tag>) -> Result<Option<Status>> {
        self.find_message(comm, from, tag)
    }

    /// Like [`Self::probe`], but keeps the message for [`Core::start_claimed_receive`]. From [`Party::Nobody`] there is
    /// a status but no message.
    pub fn claim(
        &mut self,
        comm: CommId,
        from: Party,
        tag: Option<Tag>,
    ) -> Result<Option<(Option<MessageId>, Status)>> {
        self.claim_message(comm, from, tag)
    }

    /// A nonblocking probe. It makes progress once, unless the message is here.
    #[inline(always)]
    pub fn look_for_message<R>(
        &mut self,
        wanted @ (comm, from, tag): Wanted,
        find: impl Find<H, R>,
    ) -> Result<Option<R>> {
        if self.is_observed() {
            return cold(move || {
                self.poll();
                self.show_probe(wanted, CallKind::Iprobe)?.map_or(Ok(None), |from| find(self, comm, from, tag))
            });
        }
        let found = find(self, comm, from, tag)?;
        if found.is_none() && self.poll_unobserved() { find(self, comm, from, tag) } else { Ok(found) }
    }

    /// A blocking probe.
    #[inline(always)]
    pub fn await_message<R>(&mut self, wanted @ (comm, from, tag): Wanted, find: impl Find<H, R>) -> Result<R> {
        let from = if self.is_observed() { self.await_shown_probe(wanted)? } else { from };
        self.wait_until(|it| it.explain_probe(comm, from, tag), |it| find(it, comm, from, tag).transpose())
    }

    #[cold]
    #[inline(never)]
    fn await_shown_probe(&mut self, wanted: Wanted) -> Result<Party> {
        loop {
            if let Some(sender) = self.show_probe(wanted, CallKind::Probe)? {
                return Ok(sender);
            }
        }
    }

    /// Does a probe for the tool to see, and gives the sender of the message that it finds.
    fn show_probe(&mut self, wanted @ (comm, from, tag): Wanted, kind: CallKind) -> Result<Option<Party>> {
        let Some((pattern, _)) = self.comms.incoming(comm, from, tag)? else { return Ok(Some(from)) };
        let party = |only: Option<u32>| only.map_or(from, |rank| Party::Rank(Rank(rank)));
        let look = |it: &mut Self, only| it.senders_in_sight((comm, party(only), tag), pattern);
        let explain = |it: &mut Self, only| it.explain_probe(comm, party(only), tag);
        let senders = if self.has_chooser() && (kind.polls() || from == Party::Any) {
            let ranks = self.route(comm)?.targets().len() as u32;
            let is_possible = |rank| pattern.source.map_or(rank < ranks, |source| source.0 == rank);
            let call = Call { kind, argument: tag.map(|tag| tag.0) };
            self.choose(Question { call, is_possible: &is_possible, pattern: Some(pattern) }, &look, &explain)?
        } else if kind.polls() {
            self.senders_in_sight(wanted, pattern)?
        } else {
            let found = |it: &mut Self| Some(look(it, None)).filter(|found| !found.as_ref().is_ok_and(Vec::is_empty));
            self.wait_until(|it| explain(it, None), found)?
        };
        let Some(source) = senders.first().copied().map(Rank) else { return Ok(None) };
        if let Some((envelope, _)) = self.endpoint.probe(&Pattern { source: Some(source), ..pattern }) {
            self.report(Event::Probed(envelope));
        }
        Ok(Some(Party::Rank(source)))
    }

    /// The sender that a probe finds, and for a chooser's wildcard then some others that it could have found.
    fn senders_in_sight(&mut self, (comm, from, tag): Wanted, pattern: Pattern) -> Result<Vec<u32>> {
        let is_preceded = |it: &mut Self| it.with_chooser(|chooser, _| chooser.precedes(&pattern)) == Some(true);
        if is_preceded(self) && self.probe(comm, from, tag)?.is_some() {
            self.await_exploration(|it| !is_preceded(it));
        }
        let Some(Status { source: Party::Rank(first), .. }) = self.probe(comm, from, tag)? else {
            return Ok(Vec::new());
        };
        let others = (from == Party::Any && self.has_chooser()).then(|| self.waiting_senders(&pattern));
        Ok(std::iter::once(first.0).chain(others.into_iter().flatten().filter(|&rank| rank != first.0)).collect())
    }
}
