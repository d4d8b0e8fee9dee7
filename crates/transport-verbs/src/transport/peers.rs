//! The table of peers: each goes from an address to a connection, and at last is down.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rankwire_transport::{LinkError, PeerDown, PeerId, PeerTable};

use super::link::{Link, SendResources};
use super::remote::Transfer;
use super::setup::{Event, Setup};
use crate::address::Address;
use crate::layer::Completion;
use crate::wire::Kind;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum State {
    #[default]
    Unused,
    Connecting,
    Ready,
    /// Down, but what it sent before is still delivered.
    Lost,
    Reported,
}

#[derive(Default)]
pub(super) struct Peer {
    pub(super) address: Option<Address>,
    pub(super) state: State,
    pub(super) link: Option<Box<Link>>,
    /// Operations that wait for the connection, or for room on it.
    transfers: VecDeque<Transfer>,
    is_unsettled: bool,
}

pub(super) struct Peers {
    table: PeerTable<Peer>,
    by_queue_pair: BTreeMap<u32, PeerId>,
    /// Those that may not have all that was sent to them.
    unsettled: Vec<PeerId>,
    /// Those with operations or credits that found no room.
    backlog: BTreeSet<PeerId>,
    lost: Vec<(PeerId, LinkError)>,
    /// There may be room that a sender has not seen, so the next sleep must not block.
    pub(super) may_have_room: bool,
    completions: Vec<Completion>,
    pub(super) resources: SendResources,
}

impl Peers {
    pub(super) fn new(resources: SendResources) -> Self {
        Self {
            table: PeerTable::default(),
            by_queue_pair: BTreeMap::new(),
            unsettled: Vec::new(),
            backlog: BTreeSet::new(),
            lost: Vec::new(),
            may_have_room: false,
            completions: Vec::new(),
            resources,
        }
    }

    pub(super) fn get(&mut self, peer: PeerId) -> Option<&mut Peer> {
        self.table.get_mut(peer)
    }

    pub(super) fn add(&mut self, address: Address) -> Result<(), LinkError> {
        match self.table.record(address.rank()).address.get_or_insert(address) {
            known if *known == address => Ok(()),
            known => Err(LinkError(format!("{known} already has another verbs address"))),
        }
    }

    pub(super) fn by_queue_pair(&self, number: u32) -> Option<PeerId> {
        self.by_queue_pair.get(&number).copied()
    }

    /// Whether `peer` has neither been added nor dialed this process.
    pub(super) fn is_unknown(&self, peer: PeerId) -> bool {
        self.table.get(peer).is_none_or(|peer| peer.address.is_none())
    }

    pub(super) fn is_unused(&self, peer: PeerId) -> bool {
        self.table.get(peer).is_some_and(|peer| peer.state == State::Unused && peer.address.is_some())
    }

    pub(super) fn can_send(&self, peer: PeerId) -> bool {
        let ready = self.table.get(peer).filter(|peer| peer.state == State::Ready);
        ready.and_then(|peer| peer.link.as_ref()).is_some_and(|link| link.can_send(&self.resources))
    }

    /// Begins to connect, if that has not begun.
    pub(super) fn dial(&mut self, id: PeerId, setup: &Setup) -> Result<(), PeerDown> {
        let Some(Peer { address: Some(address), state, .. }) = self.get(id) else { return Err(PeerDown) };
        if *state == State::Unused {
            *state = State::Connecting;
            setup.dial(*address);
        }
        if matches!(state, State::Lost | State::Reported) { Err(PeerDown) } else { Ok(()) }
    }

    /// Works on a link, or gives `None` if it is not ready yet. If the work fails, the peer is down.
    pub(super) fn with_link<R>(
        &mut self,
        id: PeerId,
        work: impl FnOnce(&mut Link, &mut SendResources) -> Result<R, LinkError>,
    ) -> Result<Option<R>, PeerDown> {
        let peer = self.table.get_mut(id).ok_or(PeerDown)?;
        let link = match (peer.state, &mut peer.link) {
            (State::Ready, Some(link)) => link,
            (State::Lost | State::Reported, _) => return Err(PeerDown),
            _ => return Ok(None),
        };
        let result = work(link, &mut self.resources);
        if !link.is_settled() && !std::mem::replace(&mut peer.is_unsettled, true) {
            self.unsettled.push(id);
        }
        result.map(Some).map_err(|why| {
            self.lose(id, &why);
            PeerDown
        })
    }

    /// The connection has broken, or been closed.
    pub(super) fn lose(&mut self, id: PeerId, why: &dyn std::fmt::Display) {
        if let Some(address) = self.get(id).and_then(|peer| peer.address) {
            self.mark_down(id, LinkError(format!("lost {address}: {why}")));
        }
    }

    pub(super) fn lose_all(&mut self, why: &LinkError) {
        self.connected().into_iter().for_each(|peer| self.lose(peer, why));
    }

    fn mark_down(&mut self, id: PeerId, cause: LinkError) {
        let Some(peer) = self.table.get_mut(id) else { return };
        if !matches!(peer.state, State::Lost | State::Reported) {
            peer.state = State::Lost;
            peer.link.iter_mut().for_each(|link| link.halt(&mut self.resources));
            peer.transfers.clear();
            self.lost.push((id, cause));
        }
    }

    pub(super) fn connected(&self) -> Vec<PeerId> {
        self.by_queue_pair.values().copied().collect()
    }

    /// Takes in what the thread has done.
    pub(super) fn take_events(&mut self, setup: &Setup) {
        while let Some(event) = setup.events.take() {
            match event {
                Event::Connected(address, pair) => {
                    let (id, added) = (address.rank(), self.add(address));
                    self.by_queue_pair.insert(pair.number(), id);
                    let peer = self.table.record(id);
                    let link = peer.link.insert(Box::new(Link::new(id, pair)));
                    match peer.state {
                        State::Unused => peer.state = State::Connecting,
                        // Or the adapter would go on acknowledging what nobody reads.
                        State::Lost | State::Reported => link.halt(&mut self.resources),
                        _ => {}
                    }
                    added.unwrap_or_else(|why| self.mark_down(id, why));
                }
                Event::Ready(id) => self.set_ready(id),
                // A packet from the peer may have said what its last greeting would have.
                Event::Failed(id, _) if self.get(id).is_some_and(|peer| peer.state == State::Ready) => {}
                Event::Failed(id, why) => self.mark_down(id, why),
            }
        }
    }

    pub(super) fn set_ready(&mut self, id: PeerId) {
        if let Some(peer) = self.get(id).filter(|peer| peer.state == State::Connecting) {
            peer.state = State::Ready;
            self.may_have_room = true;
            self.post_due(id);
        }
    }

    /// Takes in finished requests, and posts what waited for their room.
    pub(super) fn reap(&mut self) {
        let mut completions = std::mem::take(&mut self.completions);
        if let Err(why) = self.resources.completions.poll(&mut completions) {
            self.lose_all(&why);
        }
        for Completion { id, outcome, .. } in &completions {
            let peer = PeerId(*id as u32);
            match (outcome, self.table.get_mut(peer).and_then(|peer| peer.link.as_mut())) {
                (Ok(_), Some(link)) => link.complete(&mut self.resources, true),
                (Ok(_), None) => {}
                (Err(why), _) => self.lose(peer, why),
            }
        }
        if !completions.is_empty() {
            self.may_have_room = true;
            std::mem::take(&mut self.backlog).into_iter().for_each(|peer| self.post_due(peer));
        }
        completions.clear();
        self.completions = completions;
    }

    /// Starts an operation on a peer that has been dialed.
    pub(super) fn enqueue(&mut self, id: PeerId, transfer: Transfer) {
        self.table.record(id).transfers.push_back(transfer);
        self.post_due(id);
    }

    /// Posts the credits and operations that are due, as far as there is room.
    pub(super) fn post_due(&mut self, id: PeerId) {
        let mut transfers = std::mem::take(&mut self.table.record(id).transfers);
        let is_done = self.with_link(id, |link, resources| {
            let has_returned = !link.must_return_credits() || link.send_control(resources, Kind::Credit)?;
            Ok(Transfer::post_some(&mut transfers, link, resources)? && has_returned)
        });
        if let Ok(is_done) = is_done {
            self.table.record(id).transfers = transfers;
            self.backlog.extend((is_done != Some(true)).then_some(id));
        }
    }

    /// Says whether every peer has all that was meant for it, and asks those that may not.
    pub(super) fn settle(&mut self, insists: bool) -> bool {
        let mut unsettled = std::mem::take(&mut self.unsettled);
        unsettled.retain(|&id| {
            let settled =
                self.with_link(id, |link, resources| link.settle(resources, insists).map(|()| link.is_settled()));
            self.table.record(id).is_unsettled = settled == Ok(Some(false));
            self.table.record(id).is_unsettled
        });
        self.unsettled = unsettled;
        self.backlog.retain(|&id| matches!(self.table.record(id).state, State::Connecting | State::Ready));
        self.unsettled.is_empty() && self.backlog.is_empty()
    }

    pub(super) fn probe_all(&mut self) {
        for peer in self.connected() {
            self.with_link(peer, Link::probe).ok();
        }
    }

    pub(super) fn has_lost(&self) -> bool {
        !self.lost.is_empty()
    }

    /// Whether a poll has something to tell besides frames.
    pub(super) fn has_news(&self) -> bool {
        self.has_lost() || !self.resources.finished.is_empty()
    }

    pub(super) fn take_lost(&mut self) -> impl Iterator<Item = (PeerId, LinkError)> {
        self.lost.drain(..).inspect(|&(peer, _)| self.table.record(peer).state = State::Reported)
    }

    /// Forgets the operations that have not begun.
    pub(super) fn abandon_backlog(&mut self) {
        for id in std::mem::take(&mut self.backlog) {
            self.table.record(id).transfers.retain(Transfer::has_begun);
            self.post_due(id);
        }
        self.backlog.retain(|&id| !self.table.record(id).transfers.is_empty());
    }
}
