//! What the library keeps for one CUDA context: a stream, on which all its work runs in order, and its kernels.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rankwire_datatype::Datatype;
use zerocopy::IntoBytes;

use crate::Memory;
use crate::driver::{Allocation, DEFAULT_STREAM, Driver, Entered, Handle, Result};
use crate::layout::Layout;
use crate::pool::{Block, Pool};
use crate::ptx::Program;

const THREADS_A_BLOCK: u64 = 256;
/// Enough to fill the largest GPU many times over. Each thread of a longer kernel takes several items.
const MOST_BLOCKS: u64 = 1 << 16;
/// So many derived datatypes keep their layouts: a 3-D halo exchange has 52.
const KEPT_LAYOUTS: usize = 128;

/// They are never dropped: the program may reset a context at any time, and the driver then frees what it had.
static GPUS: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For memory that belongs to no context. Each is retained once, and for good.
fn primary_context(driver: &Driver, ordinal: i32) -> Result<Handle> {
    static RETAINED: Mutex<BTreeMap<i32, Handle>> = Mutex::new(BTreeMap::new());
    match lock(&RETAINED).entry(ordinal) {
        Entry::Occupied(known) => Ok(*known.get()),
        Entry::Vacant(place) => driver.primary_context(ordinal).map(|context| *place.insert(context)),
    }
}

/// The layout of a datatype at address 0, and the memory of its stripes.
type KeptLayout = (Datatype, Layout, Option<Memory>);

pub(crate) struct Gpu {
    pub driver: &'static Driver,
    context: Handle,
    id: u64,
    /// The same in every process.
    pub uuid: [u8; 16],
    pub bytes: u64,
    stream: Handle,
    pub pool: Pool,
    kernels: Mutex<HashMap<Program, Handle>>,
    /// The one used last comes last.
    layouts: Mutex<Vec<KeptLayout>>,
    spare_events: Mutex<Vec<Handle>>,
}

/// Work that has been given to a GPU. Dropping it waits for that.
#[must_use = "dropping it waits, and ignores a failure"]
pub struct Pending {
    gpu: &'static Gpu,
    event: Option<Handle>,
    /// What the work uses.
    _memory: Vec<Memory>,
}

/// Gives a GPU steps that run in their order.
pub(crate) struct Queue {
    pub gpu: &'static Gpu,
    used: Vec<Memory>,
    _context: Entered,
}

impl Gpu {
    pub fn of(driver: &'static Driver, allocation: &Allocation) -> Result<&'static Self> {
        let context = if allocation.context == Handle::default() {
            primary_context(driver, allocation.ordinal)?
        } else {
            allocation.context
        };
        let mut gpus = lock(&GPUS);
        let id = driver.context_id(context)?;
        if let Some(gpu) = gpus.iter().find(|gpu| gpu.id == id) {
            return Ok(gpu);
        }
        let (_context, (uuid, bytes)) = (driver.enter(context)?, driver.device(allocation.ordinal)?);
        let gpu = Box::leak(Box::new(Self {
            driver,
            context,
            id,
            uuid,
            bytes,
            stream: driver.create_stream()?,
            pool: Pool::default(),
            kernels: Mutex::default(),
            layouts: Mutex::default(),
            spare_events: Mutex::default(),
        }));
        gpus.push(gpu);
        Ok(gpu)
    }

    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    /// Makes its context current, unless the program has destroyed that.
    pub fn enter_if_alive(&self) -> Option<Entered> {
        self.driver.enter(self.context).ok().filter(|_| self.driver.context_id(self.context) == Ok(self.id))
    }

    pub fn enter(&self) -> Result<Entered> {
        self.driver.enter(self.context)
    }

    /// Waits for the program's work on the default stream.
    pub fn await_default_stream(&self) -> Result<()> {
        let _context = self.enter()?;
        self.driver.synchronize(DEFAULT_STREAM)
    }

    pub fn queue(&'static self) -> Result<Queue> {
        Ok(Queue { gpu: self, used: Vec::new(), _context: self.enter()? })
    }

    /// The layout of elements at address 0, and what must be kept while it is in use.
    pub fn layout(&'static self, datatype: &Datatype) -> Result<(Layout, Option<Memory>)> {
        let mut layouts = lock(&self.layouts);
        // Clones of one type share their contents.
        match layouts.iter().rposition(|kept| std::ptr::eq(kept.0.contents(), datatype.contents())) {
            Some(index) => layouts[index..].rotate_left(1),
            None => {
                let (mut layout, stripes) = Layout::of(datatype);
                let table = (!stripes.is_empty()).then(|| self.upload(stripes.as_bytes())).transpose()?;
                layout.table = table.as_ref().map_or(0, |table| table.layout.base);
                let excess = layouts.len().saturating_sub(KEPT_LAYOUTS - 1);
                layouts.drain(..excess);
                layouts.push((datatype.clone(), layout, table));
            }
        }
        let (_, layout, table) = &layouts[layouts.len() - 1];
        Ok((*layout, table.clone()))
    }

    fn upload(&'static self, bytes: &[u8]) -> Result<Memory> {
        let memory = self.scratch(bytes.len())?;
        crate::Upload::new(memory.clone().into()).write(bytes)?;
        Ok(memory)
    }

    /// Memory of the library's own on the GPU.
    pub fn scratch(&'static self, length: usize) -> Result<Memory> {
        Block::take(self, length, false)
    }

    fn kernel(&self, program: Program) -> Result<Handle> {
        let mut kernels = lock(&self.kernels);
        if let Some(&kernel) = kernels.get(&program) {
            return Ok(kernel);
        }
        let kernel = self.driver.compile(&CString::new(program.text()).expect("PTX has no null byte"))?;
        Ok(*kernels.entry(program).or_insert(kernel))
    }
}

impl Queue {
    /// Both are in one piece, anywhere.
    pub fn copy(&mut self, from: &Memory, into: &Memory) -> Result<()> {
        self.used.extend([from.clone(), into.clone()]);
        let start = |memory: &Memory| memory.layout.start().expect("only a kernel follows a layout");
        self.gpu.driver.copy(self.gpu.stream, start(from), start(into), from.len())
    }

    /// Runs a kernel on `count` items. It takes the whole layouts of two operands, and only the starts of three.
    pub fn launch(&mut self, program: Program, count: u64, operands: &[&Memory]) -> Result<()> {
        self.used.extend(operands.iter().copied().cloned());
        let starts = [0, 1, 2].map(|index| operands.get(index).and_then(|it| it.layout.start()).unwrap_or(0));
        let arguments = match operands {
            [from, into] => [count.as_bytes(), from.layout.as_bytes(), into.layout.as_bytes(), &[]],
            _ => [count.as_bytes(), starts[0].as_bytes(), starts[1].as_bytes(), starts[2].as_bytes()],
        };
        let grid = (count.div_ceil(THREADS_A_BLOCK).min(MOST_BLOCKS) as u32, THREADS_A_BLOCK as u32);
        self.gpu.driver.launch(self.gpu.stream, self.gpu.kernel(program)?, grid, arguments)
    }

    pub fn submit(mut self) -> Result<Pending> {
        let gpu = self.gpu;
        let spare = lock(&gpu.spare_events).pop();
        let event = spare.map_or_else(|| gpu.driver.create_event(), Ok)?;
        gpu.driver.record(event, gpu.stream)?;
        Ok(Pending { gpu, event: Some(event), _memory: std::mem::take(&mut self.used) })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // After a failure, the steps before it may still run.
        if !self.used.is_empty() {
            _ = self.gpu.driver.synchronize(self.gpu.stream);
        }
    }
}

impl Pending {
    /// Whether the work has ended, so that the host and every stream see its results.
    pub fn is_done(&mut self) -> Result<bool> {
        let Some(event) = self.event else { return Ok(true) };
        let is_done = self.gpu.driver.has_happened(event)?;
        if is_done {
            lock(&self.gpu.spare_events).extend(self.event.take());
        }
        Ok(is_done)
    }

    /// Waits until it [is done](Pending::is_done).
    pub fn wait(&mut self) -> Result<()> {
        while !self.is_done()? {
            std::hint::spin_loop();
        }
        Ok(())
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        _ = self.wait();
    }
}
