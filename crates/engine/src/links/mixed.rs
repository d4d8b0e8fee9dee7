//! Several transports as one: each peer is reached through one of them, under that one's own number for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rankwire_transport::{
    Capabilities, Flow, LinkError, Operation, PeerDown, PeerId, Progress, Region, RemoteMemory, Rights, Sink, Slots,
    Source, Transport, Urgency,
};
use tinyvec::TinyVec;

use super::Single;

/// While a peer of one transport is awaited, the others, which may cost a system call, get one poll in this many.
const OTHERS_EVERY: u32 = 16;
/// A process cannot sleep in two transports. It naps in one for this part of the silence so far, which bounds what
/// a message in another loses.
const NAP_DIVISOR: u32 = 16;
const SHORTEST_NAP: Duration = Duration::from_micros(100);
const LONGEST_NAP: Duration = Duration::from_millis(10);

struct Part {
    link: Single,
    /// The engine's number for each of the link's.
    peers: Vec<PeerId>,
    /// It leads to other jobs.
    is_tie: bool,
}

#[derive(Clone)]
struct Way {
    part: usize,
    peer: PeerId,
    host: Arc<str>,
}

/// Transports side by side. The first is the one that may have slots.
#[derive(Default)]
pub struct Mixed {
    parts: Vec<Part>,
    ways: Vec<Option<Way>>,
    /// The part that was last awaited.
    awaited: usize,
    /// The part and peer whose remote memory was last asked for.
    lent: (usize, PeerId),
    polls: u32,
    silent_since: Option<Instant>,
    /// But for ties, the first part would be used on its own.
    is_temporary: bool,
}

impl Mixed {
    /// Adds a link whose peer `i` is `peers[i]`, on the host of that name. It serves those that have no link yet.
    pub(super) fn add(&mut self, link: Single, peers: Vec<(PeerId, Arc<str>)>) {
        for (own, (peer, host)) in (0..).zip(&peers) {
            self.ways.resize(self.ways.len().max(peer.index() + 1), None);
            self.ways[peer.index()].get_or_insert(Way {
                part: self.parts.len(),
                peer: PeerId(own),
                host: host.clone(),
            });
        }
        self.parts.push(Part { link, peers: peers.into_iter().map(|(peer, _)| peer).collect(), is_tie: false });
    }

    /// Makes room for ties beside a job's one link.
    pub(super) fn around(link: Single, peers: Vec<(PeerId, Arc<str>)>) -> Self {
        let mut mixed = Self { is_temporary: true, ..Self::default() };
        mixed.add(link, peers);
        mixed
    }

    pub(super) fn add_tie(&mut self, link: Single, peers: Vec<(PeerId, Arc<str>)>) {
        self.add(link, peers);
        self.parts.last_mut().into_iter().for_each(|part| part.is_tie = true);
    }

    /// Closes the link that serves `peer`. Returns the job's own, if that is all that is left and can stand alone.
    pub(super) fn remove(&mut self, peer: PeerId) -> Option<Single> {
        let (gone, _) = self.way(peer)?;
        self.parts.remove(gone);
        for way in &mut self.ways {
            way.take_if(|way| way.part == gone);
            way.iter_mut().for_each(|way| way.part -= usize::from(way.part > gone));
        }
        self.awaited = 0;
        (self.is_temporary && self.parts.len() == 1).then(|| self.parts.remove(0).link)
    }

    #[inline]
    fn way(&self, peer: PeerId) -> Option<(usize, PeerId)> {
        self.ways.get(peer.index())?.as_ref().map(|way| (way.part, way.peer))
    }

    #[inline]
    fn link(&mut self, peer: PeerId) -> Result<(&mut Single, PeerId), PeerDown> {
        let (part, peer) = self.way(peer).ok_or(PeerDown)?;
        Ok((&mut self.parts[part].link, peer))
    }

    /// The name of the transport that carries the frames for `peer`.
    pub(super) fn transport_to(&self, peer: PeerId) -> Option<&'static str> {
        self.way(peer).map(|(part, _)| self.parts[part].link.capabilities().name)
    }
}

/// Passes on what one link delivers, under the engine's numbers.
struct Renumbered<'a, S> {
    sink: &'a mut S,
    peers: &'a [PeerId],
    ways: &'a [Option<Way>],
}

impl<S: Sink> Sink for Renumbered<'_, S> {
    #[inline]
    fn begin(&mut self, peer: PeerId, header: &[u8], length: usize, first: &[u8]) -> Flow {
        self.sink.begin(self.peers[peer.index()], header, length, first)
    }

    fn more(&mut self, peer: PeerId, piece: &[u8]) -> Flow {
        self.sink.more(self.peers[peer.index()], piece)
    }

    fn landing(&mut self, peer: PeerId) -> Option<&mut [u8]> {
        self.sink.landing(self.peers[peer.index()])
    }

    fn landed(&mut self, peer: PeerId, bytes: usize) -> Flow {
        self.sink.landed(self.peers[peer.index()], bytes)
    }

    fn completed(&mut self, peer: PeerId, token: u64) -> Flow {
        self.sink.completed(self.peers[peer.index()], token)
    }

    fn down(&mut self, peer: PeerId, cause: LinkError) {
        let peer = self.peers[peer.index()];
        let host = self.ways[peer.index()].as_ref().map_or("", |way| &way.host);
        self.sink.down(peer, LinkError(format!("{cause} (its host is {host})")));
    }
}

impl Transport for Mixed {
    fn capabilities(&self) -> Capabilities {
        let eager_limit = self.parts.iter().map(|part| part.link.capabilities().eager_limit).min();
        Capabilities::new("mixed", eager_limit.unwrap_or(0))
    }

    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        let (link, own) = self.link(peer).map_err(|_| LinkError(format!("no transport has a place for {peer:?}")))?;
        link.add_peer(own, address)
    }

    fn send(
        &mut self,
        to: PeerId,
        head: &[u8],
        body: &mut impl Source,
        urgency: Urgency,
    ) -> Result<Progress, PeerDown> {
        let (link, to) = self.link(to)?;
        link.send(to, head, body, urgency)
    }

    fn send_short(&mut self, peer: PeerId, header: &[u8], payload: &[u8]) -> bool {
        self.link(peer).is_ok_and(|(link, peer)| link.send_short(peer, header, payload))
    }

    #[inline(always)]
    fn watch(&mut self, peer: PeerId) {
        if let Ok((link, peer)) = self.link(peer) {
            link.watch(peer);
        }
    }

    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        let (link, peer) = self.link(peer)?;
        link.resume(peer, payload)
    }

    fn flush(&mut self) -> bool {
        self.parts.iter_mut().fold(true, |flushed, part| part.link.flush() & flushed)
    }

    fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        let awaited = awaited.and_then(|peer| self.way(peer));
        self.awaited = awaited.map_or(self.parts.len() - 1, |(part, _)| part);
        let polls_all = awaited.is_none() || self.polls.is_multiple_of(OTHERS_EVERY);
        self.polls = self.polls.wrapping_add(1);
        let mut arrived = false;
        for (index, Part { link, peers, .. }) in self.parts.iter_mut().enumerate() {
            let awaited = awaited.filter(|&(part, _)| part == index).map(|(_, peer)| peer);
            // Shared memory costs next to nothing to look at.
            if polls_all || awaited.is_some() || link.slots().is_some() {
                arrived |= link.poll(awaited, &mut Renumbered { sink, peers, ways: &self.ways });
            } else {
                link.flush();
            }
        }
        if arrived {
            self.silent_since = None;
        }
        arrived
    }

    fn sleep(&mut self, limit: Duration) {
        let nap = (self.silent_since.get_or_insert_with(Instant::now).elapsed() / NAP_DIVISOR).max(SHORTEST_NAP);
        let limit = if self.parts.len() == 1 { limit } else { limit.min(nap).min(LONGEST_NAP) };
        self.parts[self.awaited].link.sleep(limit);
        self.polls = 0;
    }

    fn read_remote(&mut self, peer: PeerId, address: u64, into: &mut [u8]) -> bool {
        self.link(peer).is_ok_and(|(link, peer)| link.read_remote(peer, address, into))
    }

    fn remote_memory(&mut self, peer: PeerId) -> Option<&mut dyn RemoteMemory> {
        // A window is exposed through one link, which is the job's own.
        let (part, peer) = self.way(peer).filter(|&(part, _)| !self.parts[part].is_tie)?;
        self.parts[part].link.remote_memory(peer)?;
        self.lent = (part, peer);
        Some(self)
    }

    fn slots(&mut self) -> Option<&mut dyn Slots> {
        self.parts.first_mut()?.link.slots()?;
        Some(self)
    }
}

impl Mixed {
    fn lent(&mut self) -> Option<&mut dyn RemoteMemory> {
        let (part, peer) = self.lent;
        self.parts[part].link.remote_memory(peer)
    }

    fn shared(&self) -> Option<&dyn Slots> {
        self.parts[0].link.shared_slots()
    }
}

#[allow(unsafe_code, reason = "it only passes calls on")]
impl RemoteMemory for Mixed {
    unsafe fn expose(&mut self, start: *mut u8, length: usize, rights: Rights) -> Option<Region> {
        // SAFETY: passed on to the caller.
        unsafe { self.lent()?.expose(start, length, rights) }
    }

    fn withdraw(&mut self, region: Region) {
        self.lent().into_iter().for_each(|memory| memory.withdraw(region));
    }

    fn abandon(&mut self, peer: PeerId) {
        if let Ok((link, peer)) = self.link(peer) {
            link.remote_memory(peer).into_iter().for_each(|memory| memory.abandon(peer));
        }
    }

    fn shares_atomics(&mut self) -> bool {
        self.lent().is_some_and(|memory| memory.shares_atomics())
    }

    unsafe fn start(&mut self, peer: PeerId, target: Region, operation: Operation, token: u64) -> bool {
        let Ok((link, peer)) = self.link(peer) else { return false };
        // SAFETY: passed on to the caller.
        link.remote_memory(peer).is_some_and(|memory| unsafe { memory.start(peer, target, operation, token) })
    }
}

impl Slots for Mixed {
    fn count(&self) -> u32 {
        self.shared().map_or(0, Slots::count)
    }

    fn reaches(&self, peer: PeerId) -> bool {
        matches!(self.way(peer), Some((0, _)))
    }

    fn bytes(&self) -> usize {
        self.shared().map_or(0, Slots::bytes)
    }

    fn publish(&mut self, slot: u32, stamp: u64, note: &mut dyn Source, readers: &[PeerId]) {
        let readers: TinyVec<[PeerId; 32]> = readers.iter().filter_map(|&peer| Some(self.way(peer)?.1)).collect();
        if let Some(slots) = self.parts[0].link.slots() {
            slots.publish(slot, stamp, note, &readers);
        }
    }

    fn wake(&mut self, peer: PeerId) {
        if let (Some((_, peer)), Some(slots)) = (self.way(peer), self.parts[0].link.slots()) {
            slots.wake(peer);
        }
    }

    fn read(&self, peer: PeerId, slot: u32, stamp: u64) -> Option<&[u8]> {
        self.shared()?.read(self.way(peer)?.1, slot, stamp)
    }
}
