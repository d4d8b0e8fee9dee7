//! The transport itself: setting it up, and its trait.

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rankwire_shared_memory::{Key, PeerHeaps, pid_namespace};
use rankwire_transport::{
    Capabilities, Direction, LinkError, MAX_HEADER, PeerDown, PeerId, Progress, Sink, Slots, Source, Transport,
    Urgency, copy_slice,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::doorbell::{Doorbell, Sleeper};
use crate::help::Help;
use crate::inbox::Inbox;
use crate::memory::heap::Heap;
use crate::memory::layout::{Fact, LINE, Layout, MAX_PROCESSES};
use crate::memory::region::Region;
use crate::memory::segment::{Segment, SegmentServer};
use crate::migrating::MigratingBuffers;
use crate::occasional::Occasional;
use crate::peer::Peer;
use crate::pool::Pool;
use crate::remote;
use crate::ring::{Place, Record, WORD, after_header};
use crate::senders::Senders;
use crate::sending::Buffers;
use crate::slots::LongNotes;

/// Above this, the copy of an unexpected message costs far more than asking first.
const EAGER_LIMIT: usize = 64 << 10;

/// Two migrating buffers of this length leave room in a second-level cache. With twice as much, 6 MiB took a quarter longer.
const SEGMENT: usize = 256 << 10;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Address {
    processes: u64,
    segment: rankwire_shared_memory::Address,
}

/// A transport once it has the segment.
pub(crate) struct Mapped {
    pub me: usize,
    pub layout: Layout,
    pub tables: Region,
    pub peers: Vec<Option<Box<Peer>>>,
    pub buffers: Buffers,
    pub occasional: Occasional,
    /// How many peers this process has a ring to.
    pub rings: usize,
    pub long_notes: LongNotes,
    pub inbox: Inbox,
    /// Room for the cells that are taken from the inbox at once.
    pub taken_cells: Vec<usize>,
    pub senders: Senders,
    pub polls: u32,
    /// How many frames have been taken without a poll.
    pub taken: u32,
    pub help: Help,
    sleeper: Sleeper,
}

/// One process's end of the shared memory. The processes are peers 0 to n - 1, and peer 0 must stay alive until
/// all the others have added it.
pub struct ShmTransport {
    me: PeerId,
    layout: Layout,
    /// The peers whose memory the kernel has refused to read.
    unreadable: BTreeSet<PeerId>,
    /// Likewise to map.
    unmappable: BTreeSet<PeerId>,
    peer_heaps: PeerHeaps,
    numa_node: Option<u16>,
    pub(crate) mapped: Option<Mapped>,
    server: Option<SegmentServer>,
}

impl Mapped {
    fn new(mut segment: Segment, layout: Layout, me: usize) -> io::Result<Self> {
        let tables = segment.map(0..layout.tables())?;
        tables.word(Layout::fact(me, Fact::Pid)).store(std::process::id().into(), Relaxed);
        tables.word(Layout::fact(me, Fact::PidNamespace)).store(pid_namespace(), Relaxed);
        Ok(Self {
            me,
            layout,
            tables,
            peers: (0..layout.processes).map(|_| None).collect(),
            buffers: Buffers {
                heap: Heap::new(segment, layout, tables),
                pool: Pool::new(),
                migrating: MigratingBuffers::new(tables, me),
                staging: Vec::new(),
            },
            occasional: Occasional::new(layout.processes),
            rings: 0,
            long_notes: LongNotes::default(),
            inbox: Inbox(tables.part(Layout::inbox(me), WORD)),
            taken_cells: Vec::new(),
            senders: Senders::default(),
            polls: 0,
            taken: 0,
            help: Help::new(tables, me),
            sleeper: Sleeper::new(Doorbell(tables.part(Layout::doorbell(me), WORD))),
        })
    }

    #[inline(always)]
    pub fn doorbell(&self, owner: usize) -> Doorbell {
        Doorbell(self.tables.part(Layout::doorbell(owner), WORD))
    }

    /// It is 0 until its owner has the segment.
    fn fact(&self, owner: usize, fact: Fact) -> u64 {
        self.tables.word(Layout::fact(owner, fact)).load(Relaxed)
    }

    pub fn numa_node(&self, owner: usize) -> Option<u16> {
        self.fact(owner, Fact::NumaNode).checked_sub(1).map(|node| node as u16)
    }

    /// The peer's process id, if that means the same here.
    pub fn pid(&self, peer: usize) -> Option<u32> {
        let namespace = self.fact(peer, Fact::PidNamespace);
        (namespace != 0 && namespace == self.fact(self.me, Fact::PidNamespace))
            .then(|| self.fact(peer, Fact::Pid) as u32)
    }
}

impl ShmTransport {
    /// The end of peer `me` among `processes`.
    pub fn new(me: PeerId, processes: u32) -> Result<Self, LinkError> {
        Self::open(me, processes, false)
    }

    /// The same for processes that have nothing to do but add each other, in order. Peer 0 then needs no thread to give
    /// out the memory: each time that it adds a peer, it waits until one more has added it.
    pub fn starting_together(me: PeerId, processes: u32) -> Result<Self, LinkError> {
        Self::open(me, processes, true)
    }

    fn open(me: PeerId, processes: u32, may_wait: bool) -> Result<Self, LinkError> {
        if me.0 >= processes || processes > MAX_PROCESSES {
            let limit = format!("shared memory serves at most {MAX_PROCESSES}");
            return Err(LinkError(format!("cannot be process {} of {processes}; {limit}", me.0)));
        }
        let layout = Layout::new(processes as usize);
        let create = || -> io::Result<_> {
            let (segment, server) = Segment::create(layout, may_wait)?;
            Ok((Some(Mapped::new(segment, layout, 0)?), server))
        };
        let refused =
            |cause| LinkError(format!("cannot create {} bytes of shared memory: {cause}", layout.least_bytes()));
        let (mapped, server) = if me.0 == 0 { create().map_err(refused)? } else { (None, None) };
        let (unreadable, unmappable, peer_heaps) = Default::default();
        Ok(Self { me, layout, unreadable, unmappable, peer_heaps, numa_node: None, mapped, server })
    }

    /// Says which NUMA node this process keeps to, so that the rings that it reads are put there.
    pub fn on_numa_node(mut self, node: Option<u16>) -> Self {
        self.numa_node = node;
        self.publish_numa_node();
        self
    }

    fn publish_numa_node(&self) {
        if let (Some(mapped), Some(node)) = (&self.mapped, self.numa_node) {
            mapped.tables.word(Layout::fact(mapped.me, Fact::NumaNode)).store(u64::from(node) + 1, Relaxed);
        }
    }

    /// What the peers pass to [`Transport::add_peer`].
    pub fn address(&self) -> Vec<u8> {
        let segment = self.server.as_ref().map(SegmentServer::address).unwrap_or_default();
        Address { processes: self.layout.processes as u64, segment }.as_bytes().to_vec()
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
        let (Ok(Address { processes, segment }), true) =
            (Address::read_from_bytes(address), peer.index() < self.layout.processes)
        else {
            return Err(LinkError(format!("peer {} has no place in this shared memory", peer.0)));
        };
        if processes as usize != self.layout.processes {
            return Err(LinkError("its shared memory is for another number of processes".into()));
        }
        if let Some(SegmentServer::Caller(file_server)) = &self.server {
            file_server.give_one().map_err(|cause| LinkError(format!("cannot give out the shared memory: {cause}")))?;
            self.server.take_if(|_| peer.index() + 1 == self.layout.processes);
        }
        if peer.0 == 0 && self.mapped.is_none() {
            let mapped = Segment::open(segment).and_then(|segment| Mapped::new(segment, self.layout, self.me.index()));
            self.mapped = Some(mapped.map_err(|cause| {
                LinkError(format!("cannot open its shared memory, {segment}: {cause}; try RANKWIRE_TRANSPORT=tcp"))
            })?);
            self.publish_numa_node();
        }
        Ok(())
    }

    fn segment(&self, _: PeerId) -> usize {
        SEGMENT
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
        let Some(mapped) = &mut self.mapped else { return false };
        let Some(Some(peer)) = mapped.peers.get_mut(peer.index()) else { return false };
        let length = payload.len();
        if length > LINE - WORD - header.len() {
            // A copy, so that the shorter frames need not put their header in memory.
            let mut copy = [0; MAX_HEADER];
            copy[..header.len()].copy_from_slice(header);
            return length <= peer.longest_in_ring
                && mapped.buffers.send_one_record(peer, &copy[..header.len()], payload);
        }
        let channel = &mut peer.channel;
        let record = Record::new(header.len(), length, length, Place::Whole);
        let fill = after_header(
            header,
            #[inline(always)]
            |rest| copy_slice(payload, &mut rest[..length]),
        );
        if channel.may_use_reply_line() {
            channel.publish_on_reply_line(record, fill);
        } else if channel.writer.has_room(LINE) {
            channel.writer.publish(record, fill);
        } else {
            return false;
        }
        peer.notify();
        peer.channel.writer.continue_burst();
        true
    }

    #[inline(always)]
    fn take_next(&mut self, peer: PeerId, take: impl FnOnce(&[u8], &[u8]) -> bool) -> bool {
        match &mut self.mapped {
            Some(mapped) => mapped.take_next(peer, take),
            None => false,
        }
    }

    #[inline(always)]
    fn watch(&mut self, peer: PeerId) {
        if let Some(mapped) = &mut self.mapped {
            mapped.watch(peer);
        }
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
            mapped.senders.look_at_next(&mut mapped.peers);
        }
    }

    fn read_remote(&mut self, peer: PeerId, address: u64, into: &mut [u8]) -> bool {
        let pid = self.reaching(peer).ok().and_then(|mapped| mapped.pid(peer.index()));
        let Some(pid) = pid.filter(|_| !self.unreadable.contains(&peer)) else { return false };
        let Err(cause) = remote::read(pid, address, into) else { return true };
        // A bad address only means that the sender has freed its buffer. A sandbox will not change its mind.
        if cause.raw_os_error() != Some(libc::EFAULT) {
            self.unreadable.insert(peer);
        }
        false
    }

    fn mapping_key(&mut self, _: PeerId, bytes: &[u8]) -> Option<u64> {
        rankwire_shared_memory::key(bytes.as_ptr(), bytes.len()).map(|key| key.0)
    }

    #[allow(unsafe_code)]
    unsafe fn map_remote(&mut self, peer: PeerId, source: rankwire_transport::Region, length: usize) -> Option<&[u8]> {
        let pid = self.reaching(peer).ok()?.pid(peer.index()).filter(|_| !self.unmappable.contains(&peer))?;
        let found = self.peer_heaps.find(pid, Key(source.key), source.address, length);
        let start = found.inspect_err(|_| _ = self.unmappable.insert(peer)).ok()??;
        // SAFETY: they stay mapped while `self` is borrowed, and the caller vouches for the peer.
        Some(unsafe { std::slice::from_raw_parts(start, length) })
    }

    #[allow(unsafe_code)]
    unsafe fn copy_with_help(
        &mut self,
        peer: PeerId,
        direction: Direction,
        runs: &[[u64; 2]],
        packed: *mut u8,
    ) -> bool {
        // SAFETY: passed on to the caller.
        self.reaching(peer).is_ok_and(|mapped| unsafe { mapped.copy_with_help(peer.index(), direction, runs, packed) })
    }

    #[inline(always)]
    fn slots(&mut self) -> Option<&mut dyn Slots> {
        self.mapped.as_mut().map(|mapped| mapped as &mut dyn Slots)
    }
}
