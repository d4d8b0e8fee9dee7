//! The transport itself: setting it up, and its trait.

use std::time::Duration;

use rankwire_shared_memory::pid_namespace;
use rankwire_transport::{
    Capabilities, LinkError, MAX_HEADER, PeerDown, PeerId, Progress, Sink, Slots, Source, Stores, Transport, Urgency,
    copy_slice,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::channel::Channel;
use crate::doorbell::{Doorbell, Sleeper};
use crate::layout::{CHUNK, CHUNKS, LINE, LONGEST_PIECE, Layout, MAX_PROCESSES};
use crate::migrating::MigratingBuffers;
use crate::pool::{Loans, Pool};
use crate::region::Region;
use crate::remote;
use crate::ring::{Place, Reader, Record, WORD, Writer, after_header};
use crate::segment::{Segment, SegmentServer};
use crate::sending::LONGEST_IN_RING;

/// Above this, the copy of an unexpected message costs far more than asking first.
const EAGER_LIMIT: usize = 64 << 10;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Address {
    pid_namespace: u64,
    pid: u32,
    processes: u32,
    segment: rankwire_shared_memory::Address,
}

pub(crate) struct Peer {
    pub channel: Channel,
    pub doorbell: Doorbell,
    /// This process is in the peer's set of senders.
    pub is_receiver: bool,
    /// The length of the pieces of the payload that is being sent.
    pub piece: usize,
    pub loans: Loans,
    pub stores: Stores,
    /// The peer is in this process's set of senders.
    pub is_sender: bool,
    pub pool: Region,
}

/// A transport once it has the segment.
pub(crate) struct Mapped {
    pub me: usize,
    pub layout: Layout,
    pub whole: Region,
    pub peers: Vec<Peer>,
    pub pool: Pool,
    pub migrating: MigratingBuffers,
    pub staging: Vec<u8>,
    pub longest_in_ring: usize,
    pub senders: Vec<u32>,
    pub sender_count: Region,
    pub polls: u32,
    sleeper: Sleeper,
    _segment: Segment,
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
    server: Option<SegmentServer>,
}

impl Mapped {
    fn new(segment: Segment, layout: Layout, me: usize) -> Self {
        let (whole, ring_bytes) = (segment.whole(), layout.ring_bytes);
        let ring = |from, to| whole.part(layout.ring(from, to), ring_bytes);
        let consumed = |from, to| whole.part(layout.consumed(from, to), WORD);
        let doorbell = |owner| Doorbell(whole.part(layout.doorbell(owner), WORD));
        let pool = |owner| whole.part(layout.pool(owner), CHUNKS * CHUNK);
        let peer = |other| Peer {
            channel: Channel::new(
                Writer::new(ring(me, other), consumed(me, other)),
                Reader::new(ring(other, me), consumed(other, me)),
                whole.part(layout.reply_line(me, other), LINE),
                me > other,
            ),
            doorbell: doorbell(other),
            is_receiver: false,
            piece: LONGEST_PIECE,
            loans: Loans::new(),
            stores: Stores::default(),
            is_sender: false,
            pool: pool(other),
        };
        Self {
            me,
            layout,
            whole,
            peers: (0..layout.processes).map(peer).collect(),
            pool: Pool::new(pool(me)),
            migrating: MigratingBuffers::new(whole, layout, me),
            staging: Vec::new(),
            longest_in_ring: LONGEST_IN_RING.min(ring_bytes / 4),
            senders: Vec::new(),
            sender_count: whole.part(layout.sender_count(me), WORD),
            polls: 0,
            sleeper: Sleeper::new(doorbell(me)),
            _segment: segment,
        }
    }

    /// Called when this process starts to poll for `other`, and when it has asked `other` to poll for it.
    pub fn open_reply_line_if_mutual(&mut self, other: usize) {
        let peer = &mut self.peers[other];
        if peer.is_receiver && peer.is_sender {
            peer.channel.open_reply_line();
        }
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
        let refused = |cause| LinkError(format!("cannot create {} bytes of shared memory: {cause}", layout.bytes()));
        let made = (me.0 == 0).then(|| Segment::create(layout, may_wait)).transpose().map_err(refused)?;
        let (mapped, server) =
            made.map_or((None, None), |(segment, server)| (Some(Mapped::new(segment, layout, 0)), server));
        Ok(Self { me, layout, pid_namespace: pid_namespace(), readable: vec![None; layout.processes], mapped, server })
    }

    /// What the peers pass to [`Transport::add_peer`].
    pub fn address(&self) -> Vec<u8> {
        let (pid, processes) = (std::process::id(), self.layout.processes as u32);
        let segment = self.server.as_ref().map(SegmentServer::address).unwrap_or_default();
        Address { pid_namespace: self.pid_namespace, pid, processes, segment }.as_bytes().to_vec()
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
        let Address { pid_namespace, pid, processes, segment } = address;
        if processes as usize != self.layout.processes {
            return Err(LinkError("its shared memory is for another number of processes".into()));
        }
        *readable = Some(pid).filter(|_| pid_namespace != 0 && pid_namespace == self.pid_namespace);
        if let Some(SegmentServer::Caller(file_server)) = &self.server {
            file_server.give_one().map_err(|cause| LinkError(format!("cannot give out the shared memory: {cause}")))?;
            self.server.take_if(|_| peer.0 + 1 == processes);
        }
        if peer.0 == 0 && self.mapped.is_none() {
            let segment = Segment::open(segment, self.layout.bytes()).map_err(|cause| {
                LinkError(format!("cannot open its shared memory, {segment}: {cause}; try RANKWIRE_TRANSPORT=tcp"))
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
        let Ok(mapped) = self.reaching(peer) else { return false };
        let length = payload.len();
        if length > LINE - WORD - header.len() {
            // A copy, so that the shorter frames need not put their header in memory.
            let mut copy = [0; MAX_HEADER];
            copy[..header.len()].copy_from_slice(header);
            return length <= mapped.longest_in_ring
                && mapped.send_one_record(peer.index(), &copy[..header.len()], payload);
        }
        let Peer { channel, doorbell, .. } = &mut mapped.peers[peer.index()];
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
        doorbell.ring();
        channel.writer.continue_burst();
        true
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
