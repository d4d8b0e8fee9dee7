//! Forwards each call to the transport that reaches the peer.
//!
//! The job's shared memory is called inline. All other transports make system calls or serve other jobs, and their code
//! is kept out of line.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rankwire_transport::{
    Capabilities, Direction, LinkError, PeerDown, PeerId, Progress, RemoteMemory, Sink, Source, Transport, Urgency,
};
#[cfg(feature = "shm")]
use rankwire_transport_shm::ShmTransport;

use crate::lookup::Lookups;
use crate::routes::{Carrier, Member, Members, Renumbered, Routes};

/// While a peer of one transport is awaited, the others, which may cost a system call, get one poll in this many.
const OTHERS_EVERY: u32 = 16;
/// A process cannot sleep in two transports at once. It sleeps in one for this fraction of the silence so far, which
/// bounds how late it sees a message in another.
const NAP_DIVISOR: u32 = 16;
const SHORTEST_NAP: Duration = Duration::from_micros(100);
const LONGEST_NAP: Duration = Duration::from_millis(10);
/// The arrival of an address wakes no transport. This is about what a trip to `mpiexec` and back takes.
const NAP_FOR_ADDRESS: Duration = Duration::from_micros(500);

/// Any one transport of this build, ready to be given to a [`Multiplexer`].
pub struct OpenTransport(pub(crate) Kind);

pub(crate) enum Kind {
    #[cfg(feature = "shm")]
    Shm(Box<ShmTransport>),
    #[cfg(feature = "tcp")]
    Tcp(Box<rankwire_transport_tcp::TcpTransport>),
    #[cfg(feature = "verbs")]
    Verbs(Box<rankwire_transport_verbs::VerbsTransport>),
    #[cfg(feature = "ofi")]
    Ofi(Box<rankwire_transport_ofi::OfiTransport>),
    #[cfg(feature = "roce")]
    Roce(Box<rankwire_transport_roce::RoceTransport>),
}

/// Runs `$call` on whichever transport `$kind` holds. `Transport` has generic methods, so it cannot be `dyn`.
macro_rules! dispatch {
    ($kind:expr, $transport:ident => $call:expr) => {
        match $kind {
            #[cfg(feature = "shm")]
            Kind::Shm($transport) => $call,
            #[cfg(feature = "tcp")]
            Kind::Tcp($transport) => $call,
            #[cfg(feature = "verbs")]
            Kind::Verbs($transport) => $call,
            #[cfg(feature = "ofi")]
            Kind::Ofi($transport) => $call,
            #[cfg(feature = "roce")]
            Kind::Roce($transport) => $call,
        }
    };
}

/// Runs `$call` on the transport of `$peer`, which inside it is that transport's number. `None` if there is none.
macro_rules! forward {
    ($self:ident, $peer:ident, $transport:ident => $call:expr) => {
        match $self.local_number($peer) {
            #[cfg(feature = "shm")]
            Some($peer) if let Some($transport) = &mut $self.local => Some($call),
            _ => out_of_line(move || {
                let (Carrier::Other(index), $peer) = $self.routes.get($peer)? else { return None };
                Some(dispatch!(&mut $self.others[index as usize].transport.0, $transport => $call))
            }),
        }
    };
}

#[inline(never)]
fn out_of_line<R>(call: impl FnOnce() -> R) -> R {
    call()
}

impl OpenTransport {
    pub(crate) fn address(&self) -> Vec<u8> {
        dispatch!(&self.0, transport => transport.address())
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        dispatch!(&self.0, transport => transport.capabilities())
    }

    pub(crate) fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        dispatch!(&mut self.0, transport => transport.add_peer(peer, address))
    }

    pub(crate) fn needs_address(&self, peer: PeerId) -> bool {
        dispatch!(&self.0, transport => transport.needs_address(peer))
    }

    fn flush(&mut self) -> bool {
        dispatch!(&mut self.0, transport => transport.flush())
    }
}

/// A transport other than the job's shared memory.
struct Other {
    transport: OpenTransport,
    members: Members,
}

impl Other {
    /// Whether the transport can reach `peer`, after waiting at most `wait` for its address.
    #[inline]
    fn prepare(&mut self, peer: PeerId, wait: Duration) -> Result<bool, PeerDown> {
        match &mut self.members {
            Members::Job(lookups) => lookups.prepare(&mut self.transport, peer, wait),
            _ => Ok(true),
        }
    }
}

/// The transports of a job and of its connections to other jobs, as one.
#[derive(Default)]
pub struct Multiplexer {
    /// The shared memory of the job's ranks on this host.
    #[cfg(feature = "shm")]
    pub(crate) local: Option<ShmTransport>,
    #[cfg(feature = "shm")]
    local_members: Members,
    /// The job's network transport, if it has one, and then one for each connection. While there are none, peers have
    /// the same numbers as in `local`.
    others: Vec<Other>,
    routes: Routes,
    /// Where to sleep: the carrier of the peer that was last awaited.
    awaited: Option<Carrier>,
    polls: u32,
    /// The first sleep since a frame or a note of the shared slots has come.
    pub(crate) silent_since: Cell<Option<Instant>>,
}

impl Multiplexer {
    /// Adds the shared memory of a job of `size`, whose peer `i` is `ranks[i]`.
    pub(crate) fn add_shared_memory(&mut self, transport: OpenTransport, size: u32, ranks: Vec<u32>) {
        self.routes.add_local(size, &ranks);
        match transport.0 {
            #[cfg(feature = "shm")]
            Kind::Shm(local) => (self.local, self.local_members) = (Some(*local), Members::Host(ranks)),
            #[allow(unreachable_patterns, reason = "shared memory may be the only transport")]
            _ => unreachable!("only shared memory is opened for a host"),
        }
    }

    /// Adds the transport for the other ranks of a job of `size`. It must come before any connection.
    pub(crate) fn add_network(&mut self, transport: OpenTransport, size: u32, lookups: Lookups) {
        self.routes.add_network(size);
        self.others.push(Other { transport, members: Members::Job(lookups) });
    }

    /// Adds the transport of a connection to other jobs, whose peer `i` is `members[i]`. The ranks of this job keep
    /// the transports that they have.
    pub fn add_connection(&mut self, transport: OpenTransport, members: Vec<Member>) {
        self.routes.add_connection(self.others.len() as u32, &members);
        self.others.push(Other { transport, members: Members::Connection(members) });
    }

    /// Closes the transport of the connection that `peer`, a process of another job, belongs to.
    pub fn remove_connection(&mut self, peer: PeerId) {
        if let Some((Carrier::Other(index), _)) = self.routes.get(peer) {
            self.others.remove(index as usize);
            self.routes.remove(index);
            self.awaited = None;
        }
    }

    /// Whether a transport must be dropped before the process exits. Some of libfabric's providers otherwise leave files.
    pub fn needs_closing(&self) -> bool {
        self.all_capabilities().any(|it| it.name == crate::opening::OFI)
    }

    /// Whether a transport may run threads until it is dropped.
    pub fn has_threads(&self) -> bool {
        self.all_capabilities().any(|it| ![crate::opening::SHM, crate::opening::TCP].contains(&it.name))
    }

    /// The name of the transport that carries the frames for `peer`.
    pub fn transport_to(&self, peer: PeerId) -> &'static str {
        let carrier = self.routes.get(peer).and_then(|(carrier, _)| self.capabilities_of(carrier));
        carrier.unwrap_or_else(|| self.capabilities()).name
    }

    /// The transport that reaches every rank of the job, and the adapter or interface that it has chosen here.
    pub fn describe_network(&self) -> String {
        let name = self.job_capabilities().name;
        match self.others.first().filter(|_| self.routes.has_network).map(|other| &other.transport.0) {
            #[cfg(feature = "tcp")]
            Some(Kind::Tcp(tcp)) => {
                format!("{name} on {}", rankwire_transport::interfaces::describe(tcp.local_addr().ip()))
            }
            #[cfg(feature = "verbs")]
            Some(Kind::Verbs(verbs)) => format!("{name} on {}", verbs.selection().port),
            #[cfg(feature = "ofi")]
            Some(Kind::Ofi(ofi)) => format!("{name} with {}", ofi.provider()),
            _ => name.into(),
        }
    }

    /// The capabilities of the transport that reaches every rank of the job. They are the same on all ranks.
    pub fn job_capabilities(&self) -> Capabilities {
        let carrier = if self.routes.has_network { Carrier::Other(0) } else { Carrier::Local };
        self.capabilities_of(carrier).unwrap_or_else(|| self.capabilities())
    }

    fn capabilities_of(&self, carrier: Carrier) -> Option<Capabilities> {
        match carrier {
            #[cfg(feature = "shm")]
            Carrier::Local => self.local.as_ref().map(Transport::capabilities),
            #[cfg(not(feature = "shm"))]
            Carrier::Local => None,
            Carrier::Other(index) => Some(self.others[index as usize].transport.capabilities()),
        }
    }

    /// The number of `peer` in the job's shared memory, if that is what reaches it.
    #[inline(always)]
    pub(crate) fn local_number(&self, peer: PeerId) -> Option<PeerId> {
        if self.others.is_empty() { Some(peer) } else { self.routes.local_number(peer) }
    }

    #[inline(never)]
    fn poll_several(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        let route = awaited.and_then(|peer| self.routes.get(peer));
        let awaited_on = |carrier| route.and_then(|(its, peer)| (its == carrier).then_some(peer));
        let polls_all = route.is_none() || self.polls.is_multiple_of(OTHERS_EVERY);
        self.awaited = route.map(|(carrier, _)| carrier);
        self.polls = self.polls.wrapping_add(1);

        let mut arrived = false;
        #[cfg(feature = "shm")]
        if let Some(local) = &mut self.local {
            arrived =
                local.poll(awaited_on(Carrier::Local), &mut Renumbered { sink, members: &mut self.local_members });
        }
        for (index, Other { transport, members }) in (0..).zip(&mut self.others) {
            let awaited = awaited_on(Carrier::Other(index));
            // Only shared memory has slots, and it costs next to nothing to poll.
            if polls_all || awaited.is_some() || dispatch!(&mut transport.0, it => it.slots().is_some()) {
                arrived |= dispatch!(&mut transport.0, it => it.poll(awaited, &mut Renumbered { sink, members }));
            } else {
                transport.flush();
            }
            while let Members::Job(lookups) = members
                && let Some((peer, cause)) = lookups.unreported.pop()
            {
                sink.down(peer, cause);
                arrived = true;
            }
        }
        if arrived {
            self.silent_since.set(None);
        }
        arrived
    }

    fn all_capabilities(&self) -> impl Iterator<Item = Capabilities> {
        let others = self.others.iter().map(|other| other.transport.capabilities());
        self.capabilities_of(Carrier::Local).into_iter().chain(others)
    }
}

impl Transport for Multiplexer {
    fn capabilities(&self) -> Capabilities {
        let mix =
            |one: Capabilities, other: Capabilities| Capabilities::new("mixed", one.eager_limit.min(other.eager_limit));
        self.all_capabilities().reduce(mix).unwrap_or(Capabilities::new("none", 0))
    }

    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        forward!(self, peer, transport => transport.add_peer(peer, address))
            .unwrap_or_else(|| Err(LinkError(format!("no transport has a place for {peer:?}"))))
    }

    #[cfg(feature = "shm")]
    fn segment(&self, peer: PeerId) -> usize {
        let local = self.local.as_ref().zip(self.local_number(peer));
        local.map_or(rankwire_transport::USUAL_SEGMENT, |(local, peer)| local.segment(peer))
    }

    #[inline(always)]
    fn send(
        &mut self,
        peer: PeerId,
        header: &[u8],
        payload: &mut impl Source,
        urgency: Urgency,
    ) -> Result<Progress, PeerDown> {
        #[cfg(feature = "shm")]
        if let (Some(peer), Some(local)) = (self.local_number(peer), &mut self.local) {
            return local.send(peer, header, payload, urgency);
        }
        out_of_line(move || {
            let Some((Carrier::Other(index), peer)) = self.routes.get(peer) else { return Err(PeerDown) };
            let other = &mut self.others[index as usize];
            if !other.prepare(peer, Duration::ZERO)? {
                return Ok(Progress::Full);
            }
            dispatch!(&mut other.transport.0, transport => transport.send(peer, header, payload, urgency))
        })
    }

    #[inline(always)]
    #[cfg(feature = "shm")]
    fn send_short(&mut self, peer: PeerId, header: &[u8], payload: &[u8]) -> bool {
        match (self.local_number(peer), &mut self.local) {
            (Some(peer), Some(local)) => local.send_short(peer, header, payload),
            _ => false,
        }
    }

    /// The other transports are flushed first, as they would be by the poll that this replaces.
    #[inline(always)]
    #[cfg(feature = "shm")]
    fn take_next(&mut self, peer: PeerId, take: impl FnOnce(&[u8], &[u8]) -> bool) -> bool {
        let Some(peer) = self.local_number(peer) else { return false };
        self.flush();
        match &mut self.local {
            Some(local) => local.take_next(peer, take),
            None => false,
        }
    }

    #[inline(always)]
    #[cfg(feature = "shm")]
    fn watch(&mut self, peer: PeerId) {
        if let (Some(peer), Some(local)) = (self.local_number(peer), &mut self.local) {
            local.watch(peer);
        }
    }

    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        forward!(self, peer, transport => transport.resume(peer, payload)).unwrap_or(Err(PeerDown))
    }

    /// Shared memory holds nothing back, so only the others are flushed.
    #[inline(always)]
    fn flush(&mut self) -> bool {
        self.others.is_empty()
            || out_of_line(|| self.others.iter_mut().fold(true, |done, other| other.transport.flush() & done))
    }

    #[inline(always)]
    fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        #[cfg(feature = "shm")]
        if let (true, Some(local)) = (self.others.is_empty(), &mut self.local) {
            return local.poll(awaited, sink);
        }
        self.poll_several(awaited, sink)
    }

    fn sleep(&mut self, mut limit: Duration) {
        if self.all_capabilities().count() > 1 {
            let silence = self.silent_since.get_mut().get_or_insert_with(Instant::now).elapsed();
            limit = limit.min((silence / NAP_DIVISOR).clamp(SHORTEST_NAP, LONGEST_NAP));
        }
        if let Some(Other { members: Members::Job(lookups), .. }) = self.others.first_mut()
            && std::mem::take(&mut lookups.is_waiting)
        {
            limit = limit.min(NAP_FOR_ADDRESS);
        }
        self.polls = 0;
        let other = match self.awaited {
            Some(Carrier::Local) => None,
            Some(Carrier::Other(index)) => self.others.get_mut(index as usize),
            None => self.others.last_mut(),
        };
        match other {
            Some(other) => dispatch!(&mut other.transport.0, transport => transport.sleep(limit)),
            #[cfg(feature = "shm")]
            None if let Some(local) = &mut self.local => local.sleep(limit),
            None => {}
        }
    }

    fn read_remote(&mut self, peer: PeerId, address: u64, into: &mut [u8]) -> bool {
        forward!(self, peer, transport => transport.read_remote(peer, address, into)).unwrap_or(false)
    }

    #[cfg(feature = "shm")]
    fn mapping_key(&mut self, peer: PeerId, bytes: &[u8]) -> Option<u64> {
        let peer = self.local_number(peer)?;
        self.local.as_mut()?.mapping_key(peer, bytes)
    }

    #[cfg(feature = "shm")]
    #[allow(unsafe_code)]
    unsafe fn map_remote(&mut self, peer: PeerId, source: rankwire_transport::Region, length: usize) -> Option<&[u8]> {
        let peer = self.local_number(peer)?;
        // SAFETY: passed on to the caller.
        unsafe { self.local.as_mut()?.map_remote(peer, source, length) }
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
        forward!(self, peer, it => unsafe { it.copy_with_help(peer, direction, runs, packed) }).unwrap_or(false)
    }

    fn prepare_landing(memory: &mut [u8]) {
        rankwire_transport::fault_in(memory);
    }

    /// Only the job's network transport gives it, because a window is exposed through one transport. That one joins
    /// all the ranks in order, so its numbers need no translation.
    #[inline]
    fn remote_memory(&mut self, peer: PeerId) -> Option<&mut dyn RemoteMemory> {
        let network = self.others.first_mut().filter(|_| self.routes.has_network)?;
        self.routes.get(peer).filter(|&(carrier, _)| carrier == Carrier::Other(0))?;
        dispatch!(&mut network.transport.0, transport => transport.remote_memory(peer))?;
        // An operation on remote memory cannot be put off as a frame can. A failure shows when it is started.
        let _ = network.prepare(peer, Duration::MAX);
        dispatch!(&mut network.transport.0, transport => transport.remote_memory(peer))
    }

    #[inline(always)]
    #[cfg(feature = "shm")]
    fn slots(&mut self) -> Option<&mut dyn rankwire_transport::Slots> {
        if self.others.is_empty() {
            return self.local.as_mut()?.slots();
        }
        self.local.as_ref()?;
        Some(self)
    }
}
