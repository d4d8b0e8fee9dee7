//! Lets the processes of a host reach each other's memory on their GPUs.
//!
//! Mapping another process's allocation is slow, so mappings are kept. But memory that its owner has freed stays taken
//! until every mapping of it is closed. So the owner lists its exported allocations in a table in shared memory. A
//! thread in each process strikes its own freed allocations off, and closes its mappings of those struck off by others.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use rankwire_datatype::{Kernel, Operation, Primitive};
use rankwire_shared_memory::{Address, SharedFile};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::driver::{self, Allocation, Driver, IpcHandle};
use crate::gpu::{Gpu, lock};
use crate::layout::Layout;
use crate::{Destination, Memory};

/// How many allocations a process can have exported at once.
const SLOTS: usize = 1024;
/// Freed memory comes back within two of these.
const SWEEP_INTERVAL: Duration = Duration::from_millis(10);
/// The program's exported allocations take at most this part of a GPU's memory, so that one which frees much and at
/// once allocates it again finds room.
const EXPORTED_SHARE: u64 = 4;

/// An exported allocation, and some bytes in it.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Place {
    handle: IpcHandle,
    id: u64,
    slot: u64,
    /// From the allocation's start.
    layout: Layout,
}

/// What lets another process of the host reach some memory, or a [`Destination`]. It travels as its bytes.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Description {
    table: Address,
    gpu: [u8; 16],
    length: u64,
    place: Place,
    /// 0, or one more than the operation's number.
    operation: u16,
    primitive: u16,
    incoming_first: u32,
    operand: Place,
}

/// Each slot has the id of an exported allocation, or 0.
struct Table(SharedFile);

struct Export {
    start: u64,
    handle: IpcHandle,
    slot: usize,
    /// How much of which GPU's share it takes.
    charge: ([u8; 16], u64),
}

/// Another process's allocation, mapped here.
struct Import {
    gpu: &'static Gpu,
    start: u64,
}

/// Another process that has exported to this one.
struct Exporter {
    table: Table,
    /// By id: the slot, and the mapping unless it was refused.
    imports: HashMap<u64, (usize, Option<Arc<Import>>)>,
}

#[derive(Default)]
struct Sharing {
    own: Option<Table>,
    exports: HashMap<u64, Export>,
    exporters: Vec<Exporter>,
    has_sweeper: bool,
    is_exiting: bool,
}

static SHARING: LazyLock<Mutex<Sharing>> = LazyLock::new(Mutex::default);
/// The process that has the sweeper. A forked child has not.
static SWEEPING_PROCESS: AtomicU32 = AtomicU32::new(0);

impl Table {
    fn read(&self) -> Option<Vec<u64>> {
        let mut slots = vec![0; SLOTS];
        self.0.as_file().read_exact_at(slots.as_mut_bytes(), 0).ok().map(|()| slots)
    }

    fn write(&self, slot: usize, id: u64) -> Option<()> {
        self.0.as_file().write_all_at(id.as_bytes(), (slot * size_of::<u64>()) as u64).ok()
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        _ = self.gpu.enter_if_alive().map(|_context| self.gpu.driver.close_import(self.start));
    }
}

impl Exporter {
    fn close_freed(&mut self) {
        if !self.imports.is_empty() {
            let slots = self.table.read().unwrap_or_default();
            self.imports.retain(|id, (slot, _)| slots.get(*slot) == Some(id));
        }
    }
}

impl Sharing {
    fn strike_freed(&mut self, driver: &Driver) {
        let Some(table) = &self.own else { return };
        self.exports.retain(|&id, export| {
            let is_alive = driver.allocation(export.start).is_some_and(|allocation| allocation.id == id);
            is_alive || table.write(export.slot, 0).is_none()
        });
    }

    fn start_sweeper(&mut self, driver: &'static Driver) -> Option<()> {
        extern "C" fn stop() {
            if SWEEPING_PROCESS.load(Ordering::Relaxed) == std::process::id() {
                let mut sharing = lock(&SHARING);
                sharing.is_exiting = true;
                // The others would otherwise keep this process's memory for as long as they run.
                sharing.exports.values().for_each(|it| _ = sharing.own.as_ref().map(|table| table.write(it.slot, 0)));
            }
        }
        let sweep = move || {
            _ = driver.ignore_captures();
            loop {
                std::thread::sleep(SWEEP_INTERVAL);
                let mut sharing = lock(&SHARING);
                if sharing.is_exiting {
                    return;
                }
                sharing.strike_freed(driver);
                sharing.exporters.iter_mut().for_each(Exporter::close_freed);
            }
        };
        if !self.has_sweeper {
            rankwire_transport::spawn_background("rankwire-gpu", sweep).ok()?;
            self.has_sweeper = true;
            SWEEPING_PROCESS.store(std::process::id(), Ordering::Relaxed);
            driver::at_exit(stop);
        }
        Some(())
    }

    fn export(&mut self, gpu: &'static Gpu, allocation: &Allocation, charge: u64) -> Option<()> {
        self.start_sweeper(gpu.driver)?;
        if self.own.is_none() {
            self.own = SharedFile::create(SLOTS * size_of::<u64>()).ok().map(Table);
        }
        // The new one may lie where a freed one did, and that must be closed before this can be mapped.
        self.strike_freed(gpu.driver);
        let charged = self.exports.values().filter(|it| it.charge.0 == gpu.uuid).map(|it| it.charge.1).sum::<u64>();
        let table = self.own.as_ref().filter(|_| charged + charge <= gpu.bytes / EXPORTED_SHARE)?;
        let slot = table.read()?.iter().position(|&id| id == 0)?;
        let handle = gpu.enter().and_then(|_context| gpu.driver.export(allocation.start)).ok()?;
        table.write(slot, allocation.id)?;
        self.exports
            .insert(allocation.id, Export { start: allocation.start, handle, slot, charge: (gpu.uuid, charge) });
        Some(())
    }

    fn place(&mut self, memory: &Memory) -> Option<Place> {
        let Memory { gpu, layout, .. } = *memory;
        // The library's own memory is not freed behind its back, and so takes nothing of the share.
        let allocation = memory.allocation.or_else(|| gpu.driver.allocation(layout.start()?));
        let allocation = allocation.filter(|allocation| allocation.is_shareable && layout.stripes == 0)?;
        if !self.exports.contains_key(&allocation.id) {
            self.export(gpu, &allocation, memory.allocation.map_or(0, |allocation| allocation.size))?;
        }
        let Export { handle, slot, start, .. } = self.exports[&allocation.id];
        Some(Place { handle, id: allocation.id, slot: slot as u64, layout: layout.shifted(start.wrapping_neg()) })
    }

    fn import(&mut self, gpu: &'static Gpu, from: &Description, place: &Place) -> Option<Memory> {
        self.start_sweeper(gpu.driver)?;
        if !self.exporters.iter().any(|exporter| exporter.table.0.address() == from.table) {
            let table = Table(SharedFile::open(from.table).ok()?);
            self.exporters.push(Exporter { table, imports: HashMap::new() });
        }
        let exporter = self.exporters.iter_mut().find(|exporter| exporter.table.0.address() == from.table)?;
        let is_usable = |import: &Arc<Import>| import.gpu.is(gpu) || import.gpu.enter_if_alive().is_some();
        if !exporter.imports.get(&place.id).is_some_and(|(_, import)| import.as_ref().is_none_or(is_usable)) {
            exporter.close_freed();
            let start = gpu.enter().and_then(|_context| gpu.driver.import(place.handle)).ok();
            let import = start.map(|start| Arc::new(Import { gpu, start }));
            exporter.imports.insert(place.id, (place.slot as usize, import));
        }
        // Only one context of a process can map an allocation.
        let import = exporter.imports[&place.id].1.clone()?;
        Some(Memory::new(import.gpu, place.layout.shifted(import.start), from.length as usize, import))
    }
}

impl Memory {
    /// Describes these bytes, or else a copy of them. The second part is what must be kept while others read.
    pub fn describe(&self) -> Option<(Description, Self)> {
        let describe = |memory: Self| Some((Destination::from(memory.clone()).describe()?, memory));
        describe(self.clone()).or_else(|| describe(self.packed().ok()?))
    }
}

impl Destination {
    /// Describes it, unless it is of a kind that no other process can reach.
    pub fn describe(&self) -> Option<Description> {
        let (mut sharing, mut description) = (lock(&SHARING), Description::new_zeroed());
        description.place = sharing.place(&self.into)?;
        if let Some(reduction) = &self.reduction {
            description.operand = sharing.place(&reduction.operand)?;
            description.operation = 1 + reduction.kernel.operation() as u16;
            description.primitive = reduction.kernel.primitive() as u16;
            description.incoming_first = reduction.incoming_first.into();
        }
        let table = sharing.own.as_ref()?.0.address();
        Some(Description { table, gpu: self.into.gpu.uuid, length: self.into.len() as u64, ..description })
    }
}

impl Description {
    /// The bytes, without the last ones if they are 0.
    pub fn to_bytes(&self) -> &[u8] {
        let bytes = self.as_bytes();
        &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
    }

    /// The reverse of [`Description::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut description = Self::new_zeroed();
        description.as_mut_bytes().get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(description)
    }

    /// Whether it is on the GPU that has `memory`.
    pub fn shares_gpu_with(&self, memory: &Memory) -> bool {
        self.gpu == memory.gpu.uuid
    }

    /// Puts the describers of two in an order that is always the same.
    pub fn precedes(&self, other: &Self) -> bool {
        self.table.as_bytes() < other.table.as_bytes()
    }

    /// Maps it for the GPU that has `near`, if that can reach it. Its describer must keep it while it is in use.
    pub fn open(&self, near: &Memory) -> Option<Destination> {
        let mut sharing = lock(&SHARING);
        let into = sharing.import(near.gpu, self, &self.place)?;
        let Some(operation) = self.operation.checked_sub(1) else { return Some(into.into()) };
        let kernel =
            Kernel::new(*Operation::ALL.get(operation as usize)?, *Primitive::ALL.get(self.primitive as usize)?)?;
        let operand = sharing.import(near.gpu, self, &self.operand)?;
        Some(Destination::reducing(into, kernel, operand, self.incoming_first != 0))
    }
}
