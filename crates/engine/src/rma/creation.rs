//! Makes windows. The members gather the descriptions of their parts, then the hosts' files, then how it all went.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::{io, ptr};

use rankwire_shared_memory::{Address, Location, Mapping, SharedFile, locate, pid_namespace};
use rankwire_transport::{PeerId, Region, Rights, Transport};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::freeing::{release, release_abandoned};
use super::local::{Control, Direction, LocalMemory, kernel_copy};
use super::sync::{CarriedPuts, Epoch, Permission};
use super::{Member, Window, WindowId, Windows, checked, remote};
use crate::base::hooks::Event;
use crate::base::{CommId, Error, ErrorClass, Result, device, refuse};
use crate::comm::Sequence;
use crate::construct::Constructs;
use crate::request::{Core, Link};
use crate::wait::{Caller, Holds};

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

/// What a member tells the others of its part.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Description {
    window: u64,
    /// Stands for the type of its items, unless it is 0.
    item_type: u64,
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

/// What a member tells the others once it has made its side of the window, or has failed to.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Report {
    address: u64,
    key: u64,
    is_ready: u16,
    /// It reaches some member only by messages, or is reached so.
    has_remote: u16,
    takes_remote_atomics: u32,
}

impl WindowMemory {
    fn describe(
        self,
        id: WindowId,
        (unit, item_type): (usize, u64),
        location: Location,
        probe_value: u64,
    ) -> Description {
        let (kind, base, size, alignment) = match self {
            Self::Given { base, size } => (0, base.expose_provenance() as u64, size, 1),
            Self::Allocated { size, alignment } => (1, 0, size, alignment.max(align_of::<Control>())),
            Self::Shared { size, alignment } => (2, 0, size, alignment),
            Self::Dynamic => (3, 0, 0, 1),
        };
        PROBE.store(probe_value, std::sync::atomic::Ordering::Relaxed);
        let (window, probe) = (id.comm().to_bits(), PROBE.as_ptr().expose_provenance() as u64);
        let (pid_namespace, pid, on_gpu) = (pid_namespace(), std::process::id(), self.may_be_on_gpu().into());
        Description {
            window,
            item_type,
            base,
            location,
            size,
            unit,
            alignment,
            probe,
            probe_value,
            pid_namespace,
            pid,
            kind,
            on_gpu,
        }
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

impl Description {
    fn can_be_mapped(&self) -> bool {
        self.location != Location::default()
    }

    fn is_within_reach(&self, own: &Self) -> bool {
        let mut found = 0u64;
        // In another namespace its id names a stranger, or this very process.
        self.pid_namespace == own.pid_namespace
            && kernel_copy(Direction::Get, self.pid, self.probe, found.as_mut_bytes()).is_ok()
            && found == self.probe_value
            && kernel_copy(Direction::Put, self.pid, self.probe, found.as_mut_bytes()).is_ok()
    }

    fn own_memory(&self) -> LocalMemory {
        let base = ptr::with_exposed_provenance_mut(self.base as usize);
        if self.on_gpu == 0 { LocalMemory::Mapped(base) } else { LocalMemory::Gpu(base) }
    }

    /// The memory that another rank of this host has given, if this one can reach it.
    fn neighbors_memory(&self, own: &Self, mappings: &mut Vec<Mapping>) -> Option<LocalMemory> {
        if self.on_gpu != 0 {
            None
        } else if self.can_be_mapped() {
            // Others may update it with atomics, so if it cannot be mapped the kernel's copies are no way out.
            mappings.push(self.location.map().ok()?);
            mappings.last().map(|mapping| LocalMemory::Mapped(mapping.start()))
        } else {
            self.is_within_reach(own).then_some(LocalMemory::OtherProcess { pid: self.pid, base: self.base })
        }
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
    fn new(ranks: Vec<usize>, parts: &[Description], is_allocated: bool) -> Self {
        let (mut bytes, mut alignment) = (ranks.len() * size_of::<Control>(), align_of::<Control>());
        let place = |&rank: &usize| {
            let offset = bytes.checked_next_multiple_of(parts[rank].alignment).unwrap_or(usize::MAX);
            bytes = offset.saturating_add(if is_allocated { parts[rank].size } else { 0 });
            alignment = alignment.max(parts[rank].alignment);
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

/// Whether shared memory carries the traffic to `peer`.
fn is_near<T: Link>(core: &mut Core<T>, peer: PeerId) -> bool {
    peer == core.peers.me || core.endpoint.link().slots().is_some_and(|slots| slots.reaches(peer))
}

impl Window {
    /// `mapping` has this host's `layout`.
    fn new<T: Link>(
        core: &mut Core<T>,
        id: WindowId,
        memory: WindowMemory,
        parts: &[Description],
        (layout, mapping): (&Layout, Mapping),
    ) -> Result<Self> {
        let route = core.route(id.comm())?.clone();
        let (me, start, mut mappings) = (route.me(), mapping.start(), vec![mapping]);
        let to_member = |(rank, (peer, part)): (usize, (PeerId, &Description))| {
            let index = layout.ranks.binary_search(&rank).ok();
            let allocated = index.filter(|_| memory.is_allocated()).map(|it| start.wrapping_add(layout.offsets[it]));
            let local = match (index, allocated) {
                (None, _) => None,
                (_, Some(base)) => is_near(core, peer).then_some(LocalMemory::Mapped(base)),
                _ if rank == me as usize => Some(part.own_memory()),
                _ => part.neighbors_memory(&parts[me as usize], &mut mappings),
            };
            Member {
                base: match local {
                    Some(LocalMemory::Mapped(base) | LocalMemory::Gpu(base)) => base,
                    _ => allocated.unwrap_or_default(),
                },
                mapped_size: if let Some(LocalMemory::Mapped(_)) = local { part.size } else { 0 },
                unit: part.unit,
                // SAFETY: the mapping starts with these controls, for which zeros are valid, and goes with the members.
                control: local.and(index).map(|index| unsafe { &*start.cast::<Control>().add(index) }),
                permission: Permission::Nothing,
                local,
                allows_atomics: part.on_gpu == 0
                    && (memory.is_allocated() || part.can_be_mapped() || layout.ranks.len() == 1),
                size: part.size,
                peer,
                window: part.window,
                region: Default::default(),
                takes_remote_atomics: false,
                backlog: None,
            }
        };
        let members = route.members().peers().zip(parts).enumerate().map(to_member).collect();
        let is_dynamic = matches!(memory, WindowMemory::Dynamic);
        let may_carry = route.slots(Sequence::Blocking).is_some() && !is_dynamic;
        Ok(Self {
            id,
            members,
            epoch: Epoch::Closed,
            // Shared parts adjoin, so a program can find the others' without asking.
            carried: CarriedPuts::new(may_carry, matches!(memory, WindowMemory::Shared { .. })),
            me,
            is_dynamic,
            is_served: false,
            takes_shortcuts: true,
            checks: None,
            exposure: None,
            rdma_peer: None,
            attached: Default::default(),
            whole_lock: Default::default(),
            started: Vec::new(),
            unflushed: Vec::new(),
            refused: Default::default(),
            failure: None,
            _mappings: mappings,
        })
    }

    /// Opens this rank's part to the transport, if that reaches remote members' memory.
    fn expose(&mut self, link: &mut impl Transport, on_gpu: bool) -> Report {
        let mut remote = self.members.iter().filter(|it| it.local.is_none()).map(|member| member.peer).peekable();
        let mut report =
            Report { is_ready: 1, has_remote: (on_gpu || remote.peek().is_some()).into(), ..Report::default() };
        self.rdma_peer = remote.find(|&peer| !on_gpu && link.remote_memory(peer).is_some());
        if let Some(rdma) = self.rdma_peer.and_then(|peer| link.remote_memory(peer)) {
            let own = self.own();
            if own.size > 0 {
                // SAFETY: the memory is the window's until it is released, which withdraws it.
                own.region = unsafe { rdma.expose(own.base, own.size, Rights::All) }.unwrap_or_default();
            }
            (report.address, report.key) = (own.region.address, own.region.key);
            report.takes_remote_atomics = (own.allows_atomics && rdma.shares_atomics()).into();
        }
        report
    }
}

impl<H: Holds<Windows> + Constructs> Caller<H> {
    /// Makes a window, together with all of `comm`. Displacements into this rank's part count `unit` bytes each.
    ///
    /// # Safety
    /// Other ranks may read and write [given](WindowMemory::Given) memory until the window has been freed.
    pub unsafe fn create_window(&mut self, comm: CommId, memory: WindowMemory, unit: usize) -> Result<WindowId> {
        // SAFETY: passed on to the caller.
        unsafe { self.create_typed_window(comm, memory, unit, 0) }
    }

    /// The same, but it fails on all ranks if two give different numbers for `item_type`, of which neither is 0.
    ///
    /// # Safety
    /// As for [`Self::create_window`].
    pub unsafe fn create_typed_window(
        &mut self,
        comm: CommId,
        memory: WindowMemory,
        unit: usize,
        item_type: u64,
    ) -> Result<WindowId> {
        if self.remote_size(comm)?.is_some() {
            refuse!(Comm, "a window needs an intracommunicator, and was given an intercommunicator");
        }
        release_abandoned(self);
        let id = create(self, comm, memory, (unit, item_type))?;
        self.report(Event::MadeWindow);
        // Another job need not be under `--check`, and numbers the ranks otherwise.
        if self.is_checked() && !self.route(comm)?.spans_jobs() {
            let clock_memory = checked::clock_memory(memory, self.peers.of_job().len());
            let clocks = create(self, comm, clock_memory, (1, 0)).or_else(|error| release(self, id).and(Err(error)))?;
            checked::begin(self, id, clocks, matches!(memory, WindowMemory::Shared { .. }))?;
        }
        Ok(id)
    }
}

fn create<H: Holds<Windows> + Constructs>(
    caller: &mut Caller<H>,
    comm: CommId,
    memory: WindowMemory,
    items: (usize, u64),
) -> Result<WindowId> {
    let id = WindowId(caller.duplicate(comm)?);
    let name = format!("a window of {}", caller.name_of(comm));
    caller.set_name(id.comm(), &name);
    build(caller, id, memory, items).map(|()| id).or_else(|error| release(caller, id).and(Err(error)))
}

fn build<H: Holds<Windows> + Constructs>(
    caller: &mut Caller<H>,
    id: WindowId,
    memory: WindowMemory,
    items: (usize, u64),
) -> Result<()> {
    let (route, name) = (caller.route(id.comm())?.clone(), caller.peers.name());
    let has_neighbor = route.members().peers().any(|peer| peer != caller.peers.me && is_near(caller, peer));
    // The files stay on offer until the last round is over.
    let located = match memory {
        WindowMemory::Given { base, size } if has_neighbor => locate(base, size),
        _ => None,
    };
    let location = located.as_ref().map(|(location, _)| *location).unwrap_or_default();
    let own = memory.describe(id, items, location, name.job ^ u64::from(name.rank));
    let parts = caller.allgather_value(id.comm(), &own)?;
    if let Some(rank) = parts.iter().position(|part| part.kind != parts[0].kind) {
        refuse!(RmaFlavor, "ranks 0 and {rank} make windows of different kinds");
    }
    let mut typed = parts.iter().map(|part| part.item_type).enumerate().filter(|&(_, item_type)| item_type != 0);
    if let Some((first, expected)) = typed.next()
        && let Some((rank, _)) = typed.find(|&(_, item_type)| item_type != expected)
    {
        refuse!(Type, "ranks {first} and {rank} make the window for items of different types");
    }
    let is_shared = matches!(memory, WindowMemory::Shared { .. });
    if is_shared && !route.members().peers().all(|peer| caller.peers.is_on_this_host(peer)) {
        refuse!(RmaShared, "the ranks of a shared window must all be on one host");
    }
    let sharing = (0..parts.len()).filter(|&rank| is_shared || is_near(caller, route.peer(rank as u32)));
    let layout = Layout::new(sharing.collect(), &parts, memory.is_allocated());

    // Every rank goes through every round whatever has failed, so that all fail together.
    let (first, is_alone) = (layout.ranks[0], layout.ranks.len() == 1);
    let created = (first == route.me() as usize && !is_alone).then(|| SharedFile::create(layout.bytes));
    let offer = created.iter().flatten().map(SharedFile::address).next().unwrap_or_default();
    let offer = caller.allgather_value(id.comm(), &offer)?[first];
    let mapping = match &created {
        Some(Ok(file)) => file.map(0..layout.bytes, layout.alignment),
        Some(Err(cause)) => Err(io::Error::other(cause.to_string())),
        None if is_alone => Mapping::private(layout.bytes, layout.alignment),
        None if offer == Address::default() => Err(io::Error::other(format!("rank {first} could not allocate them"))),
        None => offer.map(0..layout.bytes, layout.alignment),
    };
    let no_memory = |cause: io::Error| {
        Error::new(ErrorClass::NoMem, format_args!("cannot get {} bytes for the window: {cause}", layout.bytes))
    };
    let report = mapping.map_err(no_memory).and_then(|mut mapping| {
        if matches!(memory, WindowMemory::Allocated { .. }) && !is_alone {
            mapping.copy_on_fork(layout.part(route.me() as usize, own.size));
        }
        let mut window = Window::new(caller, id, memory, &parts, (&layout, mapping))?;
        let report = window.expose(caller.endpoint.link(), own.on_gpu != 0);
        // Listed now, it can be served as soon as any rank has finished making it.
        *caller.windows().0.table.entry(id) = Some(window);
        Ok(report)
    });
    let reports = caller.allgather_value(id.comm(), &report.as_ref().copied().unwrap_or_default())?;
    report?;
    if let Some(rank) = reports.iter().position(|report| report.is_ready == 0) {
        refuse!(NoMem, "rank {rank} could not get the memory for its part of the window");
    }

    for (member, report) in caller.window(id)?.members.iter_mut().zip(&reports) {
        member.region = Region { address: report.address, key: report.key };
        member.takes_remote_atomics = report.takes_remote_atomics != 0;
    }
    if reports.iter().any(|report| report.has_remote != 0) {
        remote::start_serving(caller)?;
        caller.window(id).map(|mut window| (window.is_served, window.takes_shortcuts) = (true, false))?;
    }
    Ok(())
}
