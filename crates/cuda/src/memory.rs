//! Bytes that a GPU can reach, seen as a packed stream.

use std::ops::Range;
use std::sync::Arc;
use std::{ptr, slice};

use rankwire_datatype::Datatype;

use crate::driver::{Allocation, Driver, Error, Result, driver};
use crate::gpu::Gpu;
use crate::layout::Layout;
use crate::pool::Block;

/// Packed bytes that a GPU can reach. Clones and parts name the same bytes.
#[derive(Clone)]
pub struct Memory {
    pub(crate) gpu: &'static Gpu,
    pub(crate) layout: Layout,
    length: usize,
    /// The program's allocation, if one holds all the bytes.
    pub(crate) allocation: Option<Allocation>,
    /// What the bytes or their layout lie in, if that is the library's.
    _kept: Option<Arc<dyn Send + Sync>>,
}

/// Memory of the host that a GPU can reach.
pub struct Pinned(Memory);

fn holds(allocation: &Allocation, span: &Range<u64>) -> bool {
    allocation.start <= span.start && span.start <= span.end && span.end - allocation.start <= allocation.size
}

/// The GPU of an allocation of the program's, whose copies into it have ended.
fn adopt(driver: &'static Driver, allocation: &Allocation) -> Result<&'static Gpu> {
    let gpu = Gpu::of(driver, allocation)?;
    // `cudaMemcpy` and `cudaMemset` may return early, and programs do not expect that. Only an ordinary allocation can
    // be told not to, so for the others each call waits for the default stream.
    if !allocation.has_synchronous_copies {
        if allocation.is_shareable {
            gpu.enter().and_then(|_context| driver.make_copies_synchronous(allocation.start))?;
        }
        gpu.await_default_stream()?;
    }
    Ok(gpu)
}

impl Memory {
    /// Whether the byte at `address` is on a GPU, or is managed memory.
    pub fn is_at(address: *const u8) -> bool {
        driver().is_some_and(|driver| driver.allocation(address.addr() as u64).is_some())
    }

    /// `length` bytes at `start`, if they are on a GPU or are managed memory. It is an error if they leave their
    /// allocation.
    ///
    /// # Safety
    /// While the result or any work on it exists, the bytes stay allocated and nothing else writes them. If they are
    /// written, nothing else reads them either.
    #[inline]
    pub unsafe fn find(start: *const u8, length: usize) -> Option<Result<Self>> {
        let (driver, start) = (driver()?, start.addr() as u64);
        let allocation = driver.allocation(start).filter(|_| length > 0)?;
        let last = start.saturating_add(length as u64 - 1);
        // Memory that is mapped by hand may go on in the next range of addresses.
        if !holds(&allocation, &(start..last.saturating_add(1)))
            && (allocation.is_shareable || driver.allocation(last).is_none())
        {
            let (offset, size) = (start - allocation.start, allocation.size);
            let cause = format!("{length} bytes at offset {offset} overrun an allocation of {size} on the GPU");
            return Some(Err(Error(cause)));
        }
        let gpu = adopt(driver, &allocation);
        Some(gpu.map(|gpu| Self { gpu, layout: Layout::run(start), length, allocation: Some(allocation), _kept: None }))
    }

    /// The same for `count` elements at `base`, which may lie in several allocations. It is an error if only some of
    /// their bytes are on the GPU.
    ///
    /// # Safety
    /// As for [`Memory::find`].
    pub unsafe fn find_elements(base: *const u8, count: usize, datatype: &Datatype) -> Option<Result<Self>> {
        let (driver, base) = (driver()?, base.addr() as u64);
        let span = datatype.span(count).ok().filter(|span| !span.is_empty())?;
        let span = base.wrapping_add(span.start as u64)..base.wrapping_add(span.end as u64);
        let whole = driver.allocation(span.start);
        // Only absolute addresses, which have no base, lead from one variable to another.
        if whole.is_none() && base != 0 {
            return None;
        }
        let whole = whole.filter(|allocation| holds(allocation, &span));
        let (mut allocations, mut has_others) = (Vec::from_iter(whole), false);
        datatype.stripes(if whole.is_some() { 0 } else { count }, |offset, length, times, stride| {
            let first = base.wrapping_add(offset as u64);
            let last = first.wrapping_add(((times - 1) as u64).wrapping_mul(stride as u64));
            for start in [first, last] {
                let run = start..start.wrapping_add(length as u64);
                if !allocations.last().is_some_and(|allocation| holds(allocation, &run)) {
                    let found = driver.allocation(start).filter(|allocation| holds(allocation, &run));
                    has_others |= found.is_none();
                    allocations.extend(found);
                }
            }
        });
        let first = allocations.first()?;
        Some(adopt(driver, first).and_then(|gpu| {
            let is_here = |allocation| adopt(driver, allocation).is_ok_and(|other| other.is(gpu));
            if has_others || !allocations[1..].iter().all(is_here) {
                return Err(Error("the datatype leads outside the memory of the GPU that has some of its data".into()));
            }
            let (layout, table) = gpu.layout(datatype)?;
            let (layout, length) = (layout.shifted(base), count * datatype.size());
            Ok(Self { gpu, layout, length, allocation: whole, _kept: table.and_then(|table| table._kept) })
        }))
    }

    pub(crate) fn new(gpu: &'static Gpu, layout: Layout, length: usize, kept: Arc<dyn Send + Sync>) -> Self {
        Self { gpu, layout, length, allocation: None, _kept: Some(kept) }
    }

    /// Waits for the program's `cudaMemcpy` and `cudaMemset` since the bytes were [found](Memory::find).
    pub fn await_copies(&self) -> Result<()> {
        if self.allocation.is_some_and(|it| it.is_shareable) { Ok(()) } else { self.gpu.await_default_stream() }
    }

    /// The number of packed bytes.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The address of its first byte, if all lie in one piece.
    pub fn start(&self) -> Option<*mut u8> {
        self.layout.start().map(|start| ptr::with_exposed_provenance_mut(start as usize))
    }

    /// `length` of the bytes, from `offset`.
    ///
    /// # Panics
    /// If they are not all there.
    #[must_use]
    pub fn part(&self, offset: usize, length: usize) -> Self {
        assert!(offset <= self.length && length <= self.length - offset, "access outside a GPU's buffer");
        let mut part = Self { length, ..self.clone() };
        part.layout.skip += offset as u64;
        part
    }

    /// New memory on the same GPU, which holds anything.
    pub fn scratch(&self, length: usize) -> Result<Self> {
        self.gpu.scratch(length)
    }

    /// New memory of the host for copies to and from this, which holds anything.
    pub fn pinned(&self, length: usize) -> Result<Pinned> {
        Block::take(self.gpu, length, true).map(Pinned)
    }
}

impl Pinned {
    /// As the GPU sees it. The host may use the address too.
    pub fn memory(&self) -> &Memory {
        &self.0
    }

    /// The bytes, unless a part of them or work on them exists.
    pub fn bytes(&mut self) -> Option<&mut [u8]> {
        let start = self.0.start().filter(|_| self.0._kept.as_mut().and_then(Arc::get_mut).is_some())?;
        // SAFETY: the block has this many bytes, to which the kernel has given values, and nothing else refers to it.
        Some(unsafe { slice::from_raw_parts_mut(start, self.0.length) })
    }
}
