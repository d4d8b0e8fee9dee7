//! Makes and frees windows. The members gather each other's cards, then the hosts' files, then how it all went.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::{io, ptr};

use rankwire_shared_memory::{Address, Location, Mapping, SharedFile, locate, pid_namespace};
use rankwire_transport::{PeerId, Region, Rights, Transport};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::carried::Carried;
use super::control::Control;
use super::errands::contents;
use super::memory::{Direction, cross_once};
use super::{Epoch, Hold, Member, Way, Window, WindowId};
use crate::collective::{Form, Scope};
use crate::error::refuse;
use crate::owned::Owned;
use crate::{
    Access, Blocks, Collective, CommId, Engine, Error, ErrorClass, Operands, RequestId, RequestState, Result, device,
};

/// Where a rank's part of a new window comes from. All ranks give the same kind.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum WindowMemory {
    /// The program's own `size` bytes at `base`. The host's ranks map them if they are from
    /// [`rankwire_shared_memory::allocate`].
    Given { base: *mut u8, size: usize },
    /// `size` new bytes, all zero, at a multiple of `alignment`, which is a power of two.
    Allocated { size: usize, alignment: usize },
    /// The same, for all ranks to load and store. With an `alignment` of 1 each part starts where the last ended.
    Shared { size: usize, alignment: usize },
    /// What is attached later.
    Dynamic,
}

/// Others read and write it to learn whether the kernel lets them, and that they have the right process.
static PROBE: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Card {
    window: u64,
    base: u64,
    /// Where given memory can be mapped from, unless this is the default.
    location: Location,
    size: usize,
    unit: usize,
    alignment: usize,
    probe: u64,
    probe_value: u64,
    pid_namespace: u64,
    pid: u32,
    kind: u16,
    /// Some of its part is on a GPU, or may be once it is attached.
    on_gpu: u16,
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Report {
    address: u64,
    key: u64,
    is_ready: u16,
    /// It reaches some member only by messages, or is reached so.
    is_far: u16,
    takes_remote_atomics: u32,
}

impl WindowMemory {
    fn card(self, id: WindowId, unit: usize, location: Location, probe_value: u64) -> Card {
        let (kind, base, size, alignment) = match self {
            Self::Given { base, size } => (0, base.expose_provenance() as u64, size, 1),
            Self::Allocated { size, alignment } => (1, 0, size, alignment.max(align_of::<Control>())),
            Self::Shared { size, alignment } => (2, 0, size, alignment),
            Self::Dynamic => (3, 0, 0, 1),
        };
        PROBE.store(probe_value, std::sync::atomic::Ordering::Relaxed);
        let (window, probe) = (id.comm().to_bits(), PROBE.as_ptr().expose_provenance() as u64);
        let (pid_namespace, pid, on_gpu) = (pid_namespace(), std::process::id(), self.may_be_on_gpu().into());
        Card { window, base, location, size, unit, alignment, probe, probe_value, pid_namespace, pid, kind, on_gpu }
    }

    fn may_be_on_gpu(self) -> bool {
        match self {
            Self::Given { base, size } => size > 0 && device::holds(base),
            Self::Dynamic => device::is_in_use(),
            Self::Allocated { .. } | Self::Shared { .. } => false,
        }
    }

    fn is_allocated(self) -> bool {
        matches!(self, Self::Allocated { .. } | Self::Shared { .. })
    }
}

impl Card {
    fn can_be_mapped(&self) -> bool {
        self.location != Location::default()
    }

    fn is_within_reach(&self, own: &Self) -> bool {
        let mut found = 0u64;
        // In another namespace its id names a stranger, or this very process.
        self.pid_namespace == own.pid_namespace
            && cross_once(Direction::Get, self.pid, self.probe, found.as_mut_bytes()).is_ok()
            && found == self.probe_value
            && cross_once(Direction::Put, self.pid, self.probe, found.as_mut_bytes()).is_ok()
    }
}

/// The memory of the ranks that share some: their controls, then their parts.
struct Layout {
    ranks: Vec<usize>,
    offsets: Vec<usize>,
    bytes: usize,
    alignment: usize,
}

impl Layout {
    /// A sum that overflows stays at a size that no host has.
    fn new(ranks: Vec<usize>, cards: &[Card], is_allocated: bool) -> Self {
        let (mut bytes, mut alignment) = (ranks.len() * size_of::<Control>(), align_of::<Control>());
        let place = |&rank: &usize| {
            let offset = bytes.checked_next_multiple_of(cards[rank].alignment).unwrap_or(usize::MAX);
            bytes = offset.saturating_add(if is_allocated { cards[rank].size } else { 0 });
            alignment = alignment.max(cards[rank].alignment);
            offset
        };
        let offsets = ranks.iter().map(place).collect();
        Self { ranks, offsets, bytes, alignment }
    }

    /// The bytes of the part of `rank`, which must be one of these.
    fn part(&self, rank: usize, size: usize) -> Range<usize> {
        let start = self.offsets[self.ranks.partition_point(|&other| other < rank)];
        start..start + size
    }
}

impl<T: Transport> Engine<T> {
    /// Whether shared memory carries the traffic to `peer`.
    fn is_near(&mut self, peer: PeerId) -> bool {
        peer == self.me || self.endpoint.link().slots().is_some_and(|slots| slots.reaches(peer))
    }

    pub(super) fn withdraw(&mut self, lender: Option<PeerId>, region: Region) {
        if let Some(memory) =
            lender.filter(|_| region.key != 0).and_then(|peer| self.endpoint.link().remote_memory(peer))
        {
            memory.withdraw(region);
        }
    }

    /// The way to a member that shares this host's memory, and its part if that is mapped here.
    fn way_to(
        &mut self,
        memory: WindowMemory,
        (peer, card): (PeerId, &Card),
        own: &Card,
        allocated: *mut u8,
        mappings: &mut Vec<Mapping>,
    ) -> (Way, *mut u8) {
        match memory {
            _ if memory.is_allocated() => (if self.is_near(peer) { Way::Direct } else { Way::Far }, allocated),
            _ if peer == self.me => {
                let way = if card.on_gpu == 0 { Way::Direct } else { Way::Gpu };
                (way, ptr::with_exposed_provenance_mut(card.base as usize))
            }
            _ if card.on_gpu != 0 => (Way::Far, ptr::null_mut()),
            // Others may update it with atomics, so if it cannot be mapped the kernel's copies are no way out.
            _ if card.can_be_mapped() => card.location.map().map_or((Way::Far, ptr::null_mut()), |mapping| {
                let base = mapping.start();
                mappings.push(mapping);
                (Way::Direct, base)
            }),
            _ if card.is_within_reach(own) => (Way::Foreign { pid: card.pid, base: card.base }, ptr::null_mut()),
            _ => (Way::Far, ptr::null_mut()),
        }
    }

    /// Lists the window, so that it can be served as soon as any rank has finished making it.
    fn install(
        &mut self,
        id: WindowId,
        memory: WindowMemory,
        cards: &[Card],
        layout: &Layout,
        mapping: Mapping,
    ) -> Result<Report> {
        let route = self.route(id.comm())?.clone();
        let (start, mut mappings) = (mapping.start(), vec![mapping]);
        let mut members = Vec::with_capacity(cards.len());
        for (rank, (peer, card)) in route.members.peers().zip(cards).enumerate() {
            let index = layout.ranks.binary_search(&rank).ok();
            let (way, base) = index.map_or((Way::Far, ptr::null_mut()), |index| {
                let allocated = start.wrapping_add(layout.offsets[index]);
                self.way_to(memory, (peer, card), &cards[route.me as usize], allocated, &mut mappings)
            });
            // SAFETY: the mapping starts with these controls, for which zeros are valid, and goes with the members.
            let control =
                index.filter(|_| way != Way::Far).map(|index| unsafe { &*start.cast::<Control>().add(index) });
            members.push(Member {
                base,
                direct: if way == Way::Direct { card.size } else { 0 },
                unit: card.unit,
                control,
                hold: Hold::Nothing,
                way,
                allows_atomics: card.on_gpu == 0
                    && (memory.is_allocated() || card.can_be_mapped() || layout.ranks.len() == 1),
                size: card.size,
                peer,
                window: card.window,
                region: Default::default(),
                attached: Default::default(),
                far: Default::default(),
            });
        }
        let mut far = members.iter().filter(|member| member.way == Way::Far).map(|member| member.peer).peekable();
        let on_gpu = cards[route.me as usize].on_gpu != 0;
        let mut report = Report { is_ready: 1, is_far: (on_gpu || far.peek().is_some()).into(), ..Report::default() };
        let lender = far.find(|&peer| !on_gpu && self.endpoint.link().remote_memory(peer).is_some());
        if let Some(remote) = lender.and_then(|peer| self.endpoint.link().remote_memory(peer)) {
            let own = &mut members[route.me as usize];
            if own.size > 0 {
                // SAFETY: the memory is the window's until it is released, which withdraws it.
                own.region = unsafe { remote.expose(own.base, own.size, Rights::All) }.unwrap_or_default();
            }
            (report.address, report.key) = (own.region.address, own.region.key);
            report.takes_remote_atomics = (own.allows_atomics && remote.shares_atomics()).into();
        }
        let (table, index) = (&mut self.windows.table, id.comm().index());
        table.resize_with(table.len().max(index + 1), || None);
        table[index] = Some(Window {
            id,
            members: members.into(),
            epoch: Epoch::Closed,
            // The parts adjoin, so a program can find the others' without asking.
            carried: Carried::new(matches!(memory, WindowMemory::Shared { .. })),
            me: route.me,
            is_dynamic: matches!(memory, WindowMemory::Dynamic),
            is_served: false,
            exposure: None,
            lender,
            informed: Default::default(),
            refused: Default::default(),
            failure: None,
            _mappings: mappings,
        });
        Ok(report)
    }

    /// Gives back all that a window has, which no rank may use any more.
    fn release_window(&mut self, id: WindowId) -> Result<()> {
        if let Some(mut window) = self.windows.table.get_mut(id.comm().index()).and_then(Option::take) {
            let (lender, own) = (window.lender, window.own());
            let attached = own.attached.list.iter().map(|attachment| attachment.region());
            attached.chain([own.region]).for_each(|region| self.withdraw(lender, region));
            if window.is_served {
                self.stop_serving();
            }
        }
        self.free_communicator(id.comm())
    }

    fn release_abandoned(&mut self) {
        for (id, barrier, owner) in std::mem::take(&mut self.windows.abandoned) {
            if self.state(barrier) == Ok(RequestState::Pending) {
                self.windows.abandoned.push((id, barrier, owner));
            } else if self.finish(barrier).is_ok_and(|ended| ended.error.is_none()) {
                // Nobody is left to hear of an error.
                let _ = self.release_window(id);
            } else {
                // Some rank may still reach the memory.
                std::mem::forget(owner);
            }
        }
    }
}

impl Access {
    fn gather<C: FromBytes + IntoBytes + Immutable>(&mut self, id: WindowId, own: C) -> Result<Vec<C>> {
        let (route, bytes) = (self.route(id.comm())?, size_of::<C>());
        let all = Owned::new(bytes * route.members.size() as usize)?;
        all.buffer().write(bytes * route.me as usize, own.as_bytes());
        let operands = Operands { receive: Blocks::One(all.buffer()), ..Operands::default() };
        self.collective(id.comm(), &Collective::Allgather { send: bytes, receive: bytes, in_place: true }, operands)?;
        Ok(contents(&all).chunks(bytes).filter_map(|one| C::read_from_bytes(one).ok()).collect())
    }

    /// Makes a window, together with all of `comm`. Displacements into this rank's part count `unit` bytes each.
    ///
    /// # Safety
    /// Other ranks may read and write [given](WindowMemory::Given) memory until the window has been freed.
    pub unsafe fn create_window(&mut self, comm: CommId, memory: WindowMemory, unit: usize) -> Result<WindowId> {
        if self.remote_size(comm)?.is_some() {
            refuse!(Comm, "a window needs an intracommunicator, and was given an intercommunicator");
        }
        self.release_abandoned();
        let id = WindowId(self.duplicate(comm)?);
        let name = format!("a window of {}", self.name_of(comm));
        self.set_name(id.comm(), &name);
        self.build_window(id, memory, unit).map(|()| id).or_else(|error| self.release_window(id).and(Err(error)))
    }

    fn build_window(&mut self, id: WindowId, memory: WindowMemory, unit: usize) -> Result<()> {
        let route = self.route(id.comm())?.clone();
        let has_neighbour = route.members.peers().any(|peer| peer != self.me && self.is_near(peer));
        // The files stay on offer until the last round is over.
        let located = match memory {
            WindowMemory::Given { base, size } if has_neighbour => locate(base, size),
            _ => None,
        };
        let location = located.as_ref().map(|(location, _)| *location).unwrap_or_default();
        let own = memory.card(id, unit, location, self.job ^ u64::from(self.me.0));
        let cards = self.gather(id, own)?;
        if let Some(rank) = cards.iter().position(|card| card.kind != cards[0].kind) {
            refuse!(RmaFlavor, "ranks 0 and {rank} make windows of different kinds");
        }
        let is_shared = matches!(memory, WindowMemory::Shared { .. });
        if is_shared && !route.members.peers().all(|peer| self.is_on_this_host(peer)) {
            refuse!(RmaShared, "the ranks of a shared window must all be on one host");
        }
        let sharing = (0..cards.len()).filter(|&rank| is_shared || self.is_near(route.members.peer(rank as u32)));
        let layout = Layout::new(sharing.collect(), &cards, memory.is_allocated());

        // Every rank goes through every round whatever has failed, so that all fail together.
        let (first, is_alone) = (layout.ranks[0], layout.ranks.len() == 1);
        let created = (first == route.me as usize && !is_alone).then(|| SharedFile::create(layout.bytes));
        let offer = created.iter().flatten().map(SharedFile::address).next().unwrap_or_default();
        let offer = self.gather(id, offer)?[first];
        let mapping = match &created {
            Some(Ok(file)) => file.map(0..layout.bytes, layout.alignment),
            Some(Err(cause)) => Err(io::Error::other(cause.to_string())),
            None if is_alone => Mapping::private(layout.bytes, layout.alignment),
            None if offer == Address::default() => {
                Err(io::Error::other(format!("rank {first} could not allocate them")))
            }
            None => offer.map(0..layout.bytes, layout.alignment),
        };
        let no_memory = |cause: io::Error| {
            Error::new(ErrorClass::NoMem, format_args!("cannot get {} bytes for the window: {cause}", layout.bytes))
        };
        let report = mapping.map_err(no_memory).and_then(|mut mapping| {
            if matches!(memory, WindowMemory::Allocated { .. }) && !is_alone {
                mapping.copy_on_fork(layout.part(route.me as usize, own.size));
            }
            self.install(id, memory, &cards, &layout, mapping)
        });
        let reports = self.gather(id, report.as_ref().copied().unwrap_or_default())?;
        report?;
        if let Some(rank) = reports.iter().position(|report| report.is_ready == 0) {
            refuse!(NoMem, "rank {rank} could not get the memory for its part of the window");
        }

        for (member, report) in self.windows.get(id)?.members.iter_mut().zip(&reports) {
            member.region = Region { address: report.address, key: report.key };
            member.far.words = (report.takes_remote_atomics != 0).then_some(0..0);
        }
        if reports.iter().any(|report| report.is_far != 0) {
            self.start_serving()?;
            self.windows.get(id)?.is_served = true;
        }
        Ok(())
    }

    /// Completes this rank's accesses, and starts the barrier after which no rank makes any.
    fn start_closing(&mut self, id: WindowId) -> Result<(RequestId, Result<()>)> {
        let window = self.windows.get(id)?;
        window.check_idle("freed")?;
        window.epoch = Epoch::Closed;
        // An unlock has no answer, and must not arrive after the window has gone.
        window.members.iter_mut().for_each(|member| member.far.unconfirmed |= member.far.contacted);
        let ranks = 0..window.members.len() as u32;
        let completed = self.complete_accesses(id, ranks, true);
        // As a blocking one, it is no request that the program has to wait for.
        let barrier = self.set_up(id.comm(), Scope::Usual, &Collective::Barrier)?;
        Ok((self.start_run(id.comm(), barrier, Operands::default(), Form::Blocking, None)?, completed))
    }

    /// Fails unless the window can be freed: this rank has no epoch open but a fence's.
    pub fn check_window_idle(&mut self, id: WindowId) -> Result<()> {
        self.windows.get(id)?.check_idle("freed")
    }

    /// Frees a window, once all its ranks have come to free or abandon it.
    pub fn free_window(&mut self, id: WindowId) -> Result<()> {
        let (barrier, completed) = self.start_closing(id)?;
        let met = self.wait(barrier)?.into_result();
        self.release_abandoned();
        self.release_window(id).and(completed).and(met.map(drop))
    }

    /// Like [`Access::free_window`], but returns at once. Other ranks go on using the memory until they are done, and
    /// `owner` is dropped only then, inside the engine.
    pub fn abandon_window(&mut self, id: WindowId, owner: Box<dyn Send>) -> Result<()> {
        let owner = ManuallyDrop::new(owner);
        let (barrier, completed) = self.start_closing(id)?;
        self.windows.abandoned.push((id, barrier, ManuallyDrop::into_inner(owner)));
        self.release_abandoned();
        completed
    }
}
