//! The connections through one port. A process has a second rail if it has a second port for long transfers.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use rankwire_transport::{LinkError, PeerId, PeerTable};

use super::link::{Link, Pair, SEND_COMPLETIONS, SendResources};
use super::transfer::Transfer;
use crate::layer::{Completion, CompletionChannel, CompletionQueue, Device, ProtectionDomain};

pub(super) struct Rail {
    links: PeerTable<Option<Link>>,
    by_queue_pair: BTreeMap<u32, PeerId>,
    /// The peers that may not have all that was sent to them.
    unsettled: Vec<PeerId>,
    /// Those with operations or credits that found no room.
    backlog: BTreeSet<PeerId>,
    /// Those whose connections have broken, until the transport takes them.
    pub(super) failures: Vec<(PeerId, String)>,
    /// There may be room that a sender has not seen, so the next sleep must not block.
    pub(super) may_have_room: bool,
    completions: Vec<Completion>,
    pub(super) resources: SendResources,
    pub(super) channel: CompletionChannel,
    pub(super) domain: ProtectionDomain,
}

impl Rail {
    pub(super) fn new(device: &Device) -> Result<Self, LinkError> {
        let (domain, channel) = (ProtectionDomain::new(device)?, CompletionChannel::new(device)?);
        Ok(Self {
            links: PeerTable::default(),
            by_queue_pair: BTreeMap::new(),
            unsettled: Vec::new(),
            backlog: BTreeSet::new(),
            failures: Vec::new(),
            may_have_room: false,
            completions: Vec::new(),
            resources: SendResources::new(&domain, &CompletionQueue::new(device, SEND_COMPLETIONS, Some(&channel))?),
            channel,
            domain,
        })
    }

    pub(super) fn add(&mut self, peer: PeerId, pair: Pair) {
        self.by_queue_pair.insert(pair.number(), peer);
        *self.links.record(peer) = Some(Link::new(peer, pair));
    }

    pub(super) fn link(&mut self, peer: PeerId) -> Option<&mut Link> {
        self.links.get_mut(peer)?.as_mut()
    }

    pub(super) fn by_queue_pair(&self, number: u32) -> Option<PeerId> {
        self.by_queue_pair.get(&number).copied()
    }

    pub(super) fn connections(&self) -> usize {
        self.by_queue_pair.len()
    }

    fn connected(&self) -> Vec<PeerId> {
        self.by_queue_pair.values().copied().collect()
    }

    pub(super) fn can_send(&self, peer: PeerId) -> bool {
        self.links.get(peer).and_then(Option::as_ref).is_some_and(|link| link.can_send(&self.resources))
    }

    /// Works on a link, unless there is none or it has broken. If the work fails, it breaks.
    pub(super) fn with_link<R>(
        &mut self,
        peer: PeerId,
        work: impl FnOnce(&mut Link, &mut SendResources) -> Result<R, LinkError>,
    ) -> Option<R> {
        let link = self.links.get_mut(peer)?.as_mut().filter(|link| !link.is_halted)?;
        let result = work(link, &mut self.resources);
        if !link.is_settled() && !mem::replace(&mut link.is_listed, true) {
            self.unsettled.push(peer);
        }
        result.map_err(|why| self.fail(peer, &why)).ok()
    }

    /// Stops the link, and says whether it was running.
    pub(super) fn halt(&mut self, peer: PeerId) -> bool {
        self.backlog.remove(&peer);
        let link = self.links.get_mut(peer).and_then(Option::as_mut).filter(|link| !link.is_halted);
        link.map(|link| link.halt(&mut self.resources)).is_some()
    }

    pub(super) fn fail(&mut self, peer: PeerId, why: &dyn std::fmt::Display) {
        if self.halt(peer) {
            self.failures.push((peer, why.to_string()));
        }
    }

    pub(super) fn fail_all(&mut self, why: &LinkError) {
        self.connected().into_iter().for_each(|peer| self.fail(peer, why));
    }

    /// Takes in finished requests, and posts what waited for their room.
    pub(super) fn reap(&mut self) {
        let mut completions = mem::take(&mut self.completions);
        if let Err(why) = self.resources.completions.poll(&mut completions) {
            self.fail_all(&why);
        }
        for Completion { id, outcome, .. } in &completions {
            let peer = PeerId(*id as u32);
            match (outcome, self.links.get_mut(peer).and_then(Option::as_mut)) {
                (Ok(_), Some(link)) => link.complete(&mut self.resources, true),
                (Ok(_), None) => {}
                (Err(why), _) => self.fail(peer, why),
            }
        }
        if !completions.is_empty() {
            self.may_have_room = true;
            mem::take(&mut self.backlog).into_iter().for_each(|peer| self.post_due(peer));
        }
        completions.clear();
        self.completions = completions;
    }

    pub(super) fn enqueue(&mut self, peer: PeerId, transfer: Transfer) {
        if let Some(link) = self.link(peer).filter(|link| !link.is_halted) {
            link.transfers.push_back(transfer);
            self.post_due(peer);
        }
    }

    /// Posts the credits and operations that are due, as far as there is room.
    pub(super) fn post_due(&mut self, peer: PeerId) {
        let is_done = self.with_link(peer, |link, resources| {
            Ok(link.return_credits(resources)? & Transfer::post_some(link, resources)?)
        });
        self.backlog.extend((is_done == Some(false)).then_some(peer));
    }

    /// Says whether every peer has all that was meant for it, and asks those that may not.
    pub(super) fn settle(&mut self, insists: bool) -> bool {
        let mut unsettled = mem::take(&mut self.unsettled);
        unsettled.retain(|&peer| {
            let stays = self.with_link(peer, |link, resources| {
                link.settle(resources, insists)?;
                link.is_listed = !link.is_settled();
                Ok(link.is_listed)
            });
            stays == Some(true)
        });
        self.unsettled = unsettled;
        self.unsettled.is_empty() && self.backlog.is_empty()
    }

    pub(super) fn probe_all(&mut self) {
        for peer in self.connected() {
            self.with_link(peer, Link::probe);
        }
    }

    /// Forgets the operations that have not begun.
    pub(super) fn abandon_backlog(&mut self) {
        for peer in mem::take(&mut self.backlog) {
            self.link(peer).into_iter().for_each(|link| link.transfers.retain(|it| it.has_begun));
            self.post_due(peer);
        }
    }
}
