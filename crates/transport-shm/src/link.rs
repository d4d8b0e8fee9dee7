//! The transport itself: setting up, and polling.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use rankwire_transport::{
    Capabilities, Flow, LinkError, PeerDown, PeerId, Progress, Sink, Slots, Source, Stores, Transport, Urgency,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::doorbell::{Doorbell, Sleeper};
use crate::layout::{CHUNK, CHUNKS, LINE, LONGEST_PIECE, Layout, MAX_PROCESSES};
use crate::pool::{Loans, Pool};
use crate::region::Region;
use crate::remote;
use crate::ring::{CHUNK_FIELD, Place, Reader, Record, WORD, Writer};
use crate::segment::Segment;
use crate::sending::LONGEST_IN_RING;

/// Above this, the copy of an unexpected message costs far more than asking first.
const EAGER_LIMIT: usize = 64 << 10;
/// The most records taken from one ring in one poll, so that a flood starves nothing else.
const BURST: usize = 64;
/// While the awaited peer keeps delivering, the others are looked at once in this many polls.
const FAIRNESS: u32 = 64;
/// How often the shortcut for a short frame looks for it: a few microseconds, several round trips.
const SHORT_SPINS: u32 = 128;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Address {
    pid_namespace: u64,
    pid: u64,
    segment: rankwire_shared_memory::Address,
}

pub(crate) struct Peer {
    pub writer: Writer,
    pub doorbell: Doorbell,
    /// This process is in the peer's set of senders.
    pub introduced: bool,
    /// The length of the pieces of the payload that is being sent.
    pub piece: usize,
    pub loans: Loans,
    pub stores: Stores,
    reader: Reader,
    /// The peer is in this process's set of senders.
    heard: bool,
    pool: Region,
}

/// A transport once it has the segment.
pub(crate) struct Mapped {
    pub me: usize,
    pub layout: Layout,
    pub whole: Region,
    pub peers: Vec<Peer>,
    pub pool: Pool,
    pub staging: Vec<u8>,
    pub longest_in_ring: usize,
    senders: Vec<u32>,
    sender_count: Region,
    polls: u32,
    sleeper: Sleeper,
    segment: Segment,
}

/// One process's end of the shared memory. The processes are peers 0 to n - 1, and peer 0 must stay alive until
/// all the others have added it.
pub struct ShmTransport {
    me: PeerId,
    layout: Layout,
    pid_namespace: u64,
    /// The peers' process ids, while their memory may be readable.
    readable: Vec<Option<u32>>,
    mapped: Option<Mapped>,
}

impl Mapped {
    fn new(segment: Segment, layout: Layout, me: usize) -> Self {
        let (whole, ring_bytes) = (segment.whole(), layout.ring_bytes);
        let ring = |from, to| whole.part(layout.ring(from, to), ring_bytes);
        let consumed = |from, to| whole.part(layout.consumed(from, to), WORD);
        let doorbell = |owner| Doorbell(whole.part(layout.doorbell(owner), WORD));
        let pool = |owner| whole.part(layout.pool(owner), CHUNKS * CHUNK);
        let peer = |other| Peer {
            writer: Writer::new(ring(me, other), consumed(me, other)),
            doorbell: doorbell(other),
            introduced: false,
            piece: LONGEST_PIECE,
            loans: Loans::new(),
            stores: Stores::default(),
            reader: Reader::new(ring(other, me), consumed(other, me)),
            heard: false,
            pool: pool(other),
        };
        Self {
            me,
            layout,
            whole,
            peers: (0..layout.processes).map(peer).collect(),
            pool: Pool::new(pool(me)),
            staging: Vec::new(),
            longest_in_ring: LONGEST_IN_RING.min(ring_bytes / 4),
            senders: Vec::new(),
            sender_count: whole.part(layout.sender_count(me), WORD),
            polls: 0,
            sleeper: Sleeper::new(doorbell(me)),
            segment,
        }
    }

    #[inline(always)]
    fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        let mut arrived = false;
        // A ring that was never written is left untouched, so that it takes no memory.
        if let Some(from) = awaited
            && let Some(peer) = self.peers.get_mut(from.index()).filter(|peer| peer.heard)
        {
            let flow;
            (arrived, flow) = peer.drain(from, sink);
            self.polls = self.polls.wrapping_add(1);
            let served = flow == Flow::Enough && !self.polls.is_multiple_of(FAIRNESS);
            if served || (self.senders.len() == 1 && !self.has_new_senders()) {
                return arrived;
            }
        }
        self.poll_all(sink) | arrived
    }

    #[inline(always)]
    fn take_short<R>(
        &mut self,
        from: Option<PeerId>,
        take: impl FnOnce(PeerId, &[u8], &[u8]) -> Option<R>,
    ) -> Option<R> {
        let from = match (from, &self.senders[..]) {
            (Some(from), _) => from,
            (None, &[only]) => PeerId(only),
            (None, _) => return None,
        };
        self.polls = self.polls.wrapping_add(1);
        if self.polls.is_multiple_of(FAIRNESS) && (self.senders.len() > 1 || self.has_new_senders()) {
            // The poll that follows must be the fair one.
            self.polls = self.polls.wrapping_sub(1);
            return None;
        }
        let peer = self.peers.get_mut(from.index()).filter(|peer| peer.heard)?;
        let (record, line) = peer.reader.watch(SHORT_SPINS, peer.writer.has_just_replied_twice())?;
        if record.place() != Place::Whole {
            return peer.take_long(from, record, line, take);
        }
        peer.writer.expect_reply();
        let (header, payload) = record.whole(&line);
        let taken = take(from, header, payload)?;
        peer.consume(LINE, false);
        Some(taken)
    }

    #[inline(always)]
    fn has_new_senders(&self) -> bool {
        self.sender_count.word(0).load(Acquire) > self.senders.len() as u64
    }

    #[inline(never)]
    fn poll_all(&mut self, sink: &mut impl Sink) -> bool {
        if self.has_new_senders() {
            self.find_senders();
        }
        let mut arrived = false;
        for &sender in &self.senders {
            arrived |= self.peers[sender as usize].drain(PeerId(sender), sink).0;
        }
        arrived
    }

    #[cold]
    fn find_senders(&mut self) {
        for (sender, peer) in self.peers.iter_mut().enumerate().filter(|(_, peer)| !peer.heard) {
            peer.heard =
                self.whole.word(self.layout.sender_set(self.me, sender)).load(Relaxed) >> (sender % 64) & 1 == 1;
            self.senders.extend(peer.heard.then_some(sender as u32));
        }
    }
}

impl Peer {
    /// Says whether anything had arrived, and whether the sink wants more.
    #[inline(always)]
    fn drain(&mut self, from: PeerId, sink: &mut impl Sink) -> (bool, Flow) {
        for taken in 0..BURST {
            let Some((record, line)) = self.reader.peek() else { return (taken > 0, Flow::Continue) };
            let flow = if record.place() == Place::Whole {
                if taken == 0 {
                    self.writer.expect_reply();
                }
                let (header, payload) = record.whole(&line);
                let flow = sink.begin(from, header, payload.len(), payload);
                self.consume(LINE, false);
                flow
            } else {
                self.deliver_long(from, record, line, sink)
            };
            if flow == Flow::Enough {
                return (true, flow);
            }
        }
        (true, Flow::Continue)
    }

    #[inline(never)]
    fn deliver_long(&mut self, from: PeerId, record: Record, line: Region, sink: &mut impl Sink) -> Flow {
        if record.place() == Place::Chunk {
            // It is then here when this chunk has been copied.
            self.reader.fetch_next();
        }
        let (memory, offset) = self.piece_of(record, line);
        let piece = memory.bytes(offset, record.piece());
        let flow = match record.header() {
            0 => sink.more(from, piece),
            header => sink.begin(from, line.bytes(WORD, header), record.total(), piece),
        };
        self.consume_long(record);
        flow
    }

    #[inline(always)]
    fn take_long<R>(
        &mut self,
        from: PeerId,
        record: Record,
        line: Region,
        take: impl FnOnce(PeerId, &[u8], &[u8]) -> Option<R>,
    ) -> Option<R> {
        if record.header() == 0 || record.piece() != record.total() {
            return None;
        }
        let (memory, offset) = self.piece_of(record, line);
        let taken = take(from, line.bytes(WORD, record.header()), memory.bytes(offset, record.piece()))?;
        self.consume_long(record);
        Some(taken)
    }

    #[inline(always)]
    fn piece_of(&self, record: Record, line: Region) -> (Region, usize) {
        match record.place() {
            Place::Whole | Place::FirstLine => (line, WORD + record.header()),
            Place::OwnLines => (self.reader.body(record.piece()), 0),
            Place::Chunk => (self.pool, line.word(CHUNK_FIELD).load(Relaxed) as usize),
        }
    }

    /// The writer is told at once of a chunk that is free again. A reply's line is claimed only now: while the payload
    /// was copied, the reader would have taken it back.
    #[inline(always)]
    fn consume_long(&mut self, record: Record) {
        if record.place() == Place::OwnLines {
            self.writer.expect_reply();
        }
        self.consume(record.span(), record.place() == Place::Chunk);
    }

    #[inline(always)]
    fn consume(&mut self, span: usize, urgent: bool) {
        if self.reader.consume(span, urgent) {
            self.doorbell.ring();
        }
    }
}

impl ShmTransport {
    /// The end of peer `me` among `processes`.
    pub fn new(me: PeerId, processes: u32) -> Result<Self, LinkError> {
        if me.0 >= processes || processes > MAX_PROCESSES {
            let limit = format!("shared memory serves at most {MAX_PROCESSES}");
            return Err(LinkError(format!("cannot be process {} of {processes}; {limit}", me.0)));
        }
        let layout = Layout::new(processes as usize);
        let refused = |cause| LinkError(format!("cannot create {} bytes of shared memory: {cause}", layout.bytes()));
        let segment = (me.0 == 0).then(|| Segment::create(layout.bytes())).transpose().map_err(refused)?;
        let mapped = segment.map(|segment| Mapped::new(segment, layout, 0));
        Ok(Self { me, layout, pid_namespace: remote::pid_namespace(), readable: vec![None; layout.processes], mapped })
    }

    /// What the peers pass to [`Transport::add_peer`].
    pub fn address(&self) -> Vec<u8> {
        let segment = self.mapped.as_ref().map(|mapped| mapped.segment.address()).unwrap_or_default();
        Address { pid_namespace: self.pid_namespace, pid: std::process::id().into(), segment }.as_bytes().to_vec()
    }

    /// [`Transport::slots`], for reading only.
    pub fn shared_slots(&self) -> Option<&dyn Slots> {
        self.mapped.as_ref().map(|mapped| mapped as &dyn Slots)
    }

    #[inline(always)]
    fn reaching(&mut self, peer: PeerId) -> Result<&mut Mapped, PeerDown> {
        self.mapped.as_mut().filter(|mapped| peer.index() < mapped.peers.len()).ok_or(PeerDown)
    }
}

impl Transport for ShmTransport {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new("shm", EAGER_LIMIT)
    }

    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        let (Ok(address), Some(readable)) = (Address::read_from_bytes(address), self.readable.get_mut(peer.index()))
        else {
            return Err(LinkError(format!("peer {} has no place in this shared memory", peer.0)));
        };
        let Address { pid_namespace, pid, segment } = address;
        *readable = Some(pid as u32).filter(|_| pid_namespace != 0 && pid_namespace == self.pid_namespace);
        if peer.0 == 0 && self.mapped.is_none() {
            let segment = Segment::open(segment, self.layout.bytes()).map_err(|cause| {
                LinkError(format!("cannot open its shared memory, {segment}: {cause}; try --transport tcp"))
            })?;
            self.mapped = Some(Mapped::new(segment, self.layout, self.me.index()));
        }
        Ok(())
    }

    #[inline(always)]
    fn send(
        &mut self,
        peer: PeerId,
        header: &[u8],
        payload: &mut impl Source,
        _: Urgency,
    ) -> Result<Progress, PeerDown> {
        Ok(self.reaching(peer)?.send(peer.index(), header, payload))
    }

    #[inline(always)]
    fn send_short(&mut self, peer: PeerId, header: &[u8], payload: &[u8]) -> bool {
        match &mut self.mapped {
            Some(mapped) => mapped.send_short(peer.index(), header, payload),
            None => false,
        }
    }

    #[inline(always)]
    fn take_short<R>(
        &mut self,
        peer: Option<PeerId>,
        take: impl FnOnce(PeerId, &[u8], &[u8]) -> Option<R>,
    ) -> Option<R> {
        self.mapped.as_mut()?.take_short(peer, take)
    }

    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        Ok(self.reaching(peer)?.send(peer.index(), &[], payload))
    }

    #[inline(always)]
    fn flush(&mut self) -> bool {
        true
    }

    #[inline(always)]
    fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        match &mut self.mapped {
            Some(mapped) => mapped.poll(awaited, sink),
            None => false,
        }
    }

    fn sleep(&mut self, limit: Duration) {
        if let Some(mapped) = &mut self.mapped {
            mapped.sleeper.sleep(limit);
        }
    }

    fn read_remote(&mut self, peer: PeerId, address: u64, into: &mut [u8]) -> bool {
        let Some(&Some(pid)) = self.readable.get(peer.index()) else { return false };
        let Err(cause) = remote::read(pid, address, into) else { return true };
        // A bad address only means that the sender has freed its buffer. A sandbox will not change its mind.
        if cause.raw_os_error() != Some(libc::EFAULT) {
            self.readable[peer.index()] = None;
        }
        false
    }

    #[inline(always)]
    fn slots(&mut self) -> Option<&mut dyn Slots> {
        self.mapped.as_mut().map(|mapped| mapped as &mut dyn Slots)
    }
}
