//! Memory for the program that other processes can map later. Each file is dealt out from its start to its end, and
//! is used again once all of it has been freed.

use std::alloc::Layout;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{io, process};

use rustix::fs::{FallocateFlags, fallocate};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Address, Key, Mapping, SharedFile, file};

/// Each takes one of the program's descriptors, of which there are often only 1,024.
const MOST_FILES: usize = 32;
/// Small allocations share a file of this size.
const LEAST_FILE_BYTES: usize = 4 << 20;
/// One empty file up to this size is kept, so that allocating in a loop faults no pages. glibc keeps as much.
const MOST_SPARE_BYTES: usize = 32 << 20;

struct Block {
    /// It comes first, so that it has gone before the addresses can be used again.
    alive: Arc<()>,
    file: Arc<File>,
    mapping: Mapping,
    bytes: usize,
    dealt: usize,
    allocations: usize,
    /// No other block of this process has had it.
    serial: u64,
    /// A forked child has a copy of the memory, and so nothing to do with the file.
    maker: u32,
}

impl Drop for Block {
    fn drop(&mut self) {
        // A peer that has read a message from it may keep it mapped for long, but not its pages.
        if self.maker == process::id() {
            let _ = fallocate(&self.file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, self.bytes as u64);
        }
    }
}

static BLOCKS_MADE: AtomicU64 = AtomicU64::new(0);

static BLOCKS: Mutex<Vec<Block>> = Mutex::new(Vec::new());

fn blocks() -> MutexGuard<'static, Vec<Block>> {
    BLOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Block {
    fn new(layout: Layout) -> io::Result<Self> {
        let bytes = layout.size().max(LEAST_FILE_BYTES);
        let file = file::dense(bytes)?;
        let mut mapping = Mapping::shared(&file, 0..bytes, layout.align())?;
        mapping.copy_on_fork(0..bytes);
        let (serial, maker) = (BLOCKS_MADE.fetch_add(1, Relaxed) + 1, process::id());
        Ok(Self { alive: Arc::new(()), mapping, file, bytes, dealt: 0, allocations: 0, serial, maker })
    }

    fn deal(&mut self, layout: Layout) -> Option<*mut u8> {
        let start = self.mapping.start();
        let offset = (start.addr() + self.dealt).checked_next_multiple_of(layout.align())? - start.addr();
        self.dealt = offset.checked_add(layout.size().max(1)).filter(|&end| end <= self.bytes)?;
        self.allocations += 1;
        Some(start.wrapping_add(offset))
    }

    /// The offsets of `size` bytes at `start`, if they have been dealt from this block.
    fn offsets(&self, start: *const u8, size: usize) -> Option<Range<usize>> {
        let offset = start.addr().checked_sub(self.mapping.start().addr())?;
        Some(offset..offset.checked_add(size)?).filter(|offsets| !offsets.is_empty() && offsets.end <= self.dealt)
    }
}

/// Memory that stays until it is given to [`free`]. A forked child gets a copy. With `None`, the caller makes do with the ordinary heap.
pub fn allocate(layout: Layout) -> Option<*mut u8> {
    let mut blocks = blocks();
    if let Some(start) = blocks.iter_mut().find_map(|block| block.deal(layout)) {
        return Some(start);
    }
    blocks.retain(|block| block.allocations > 0);
    let mut block = (blocks.len() < MOST_FILES).then(|| Block::new(layout).ok())??;
    let start = block.deal(layout);
    blocks.push(block);
    start
}

/// Gives back an allocation, which must be freed only once. Says `false` if it is not from [`allocate`].
pub fn free(start: *mut u8) -> bool {
    let mut blocks = blocks();
    let Some(index) = blocks.iter().position(|block| block.offsets(start, 1).is_some()) else { return false };
    let has_spare = blocks.iter().any(|block| block.allocations == 0);
    let block = &mut blocks[index];
    block.allocations -= 1;
    if block.allocations == 0 {
        block.dealt = 0;
        if has_spare || block.bytes > MOST_SPARE_BYTES {
            blocks.swap_remove(index);
        }
    }
    true
}

/// What another process needs to map memory from [`allocate`]. The default names none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Location {
    file: Address,
    start: usize,
    end: usize,
}

/// Where `size` bytes at `start` are, if they are from [`allocate`]. Others can map them while the file is kept.
pub fn locate(start: *const u8, size: usize) -> Option<(Location, SharedFile)> {
    let find = |block: &Block| Some((block.offsets(start, size)?, Arc::clone(&block.file)));
    let (Range { start, end }, file) = blocks().iter().find_map(find)?;
    let file = SharedFile::offer(file).ok()?;
    Some((Location { file: file.address(), start, end }, file))
}

impl Location {
    /// Maps the bytes, which their owner must not have freed yet.
    pub fn map(&self) -> io::Result<Mapping> {
        self.file.map(self.start..self.end, 1)
    }
}

/// What lets a peer [read](crate::PeerHeaps) `size` bytes at `start`, if they are from [`allocate`].
pub fn key(start: *const u8, size: usize) -> Option<Key> {
    let find = |block: &Block| Key::new(block.file.as_raw_fd(), block.serial, block.offsets(start, size)?.start);
    (BLOCKS_MADE.load(Relaxed) > 0).then(|| blocks().iter().find_map(find))?
}

/// One of the mappings that [`allocate`] deals from. Its pages stay the same until it has gone.
#[derive(Debug)]
pub struct HeapMapping {
    /// Where it is, or was.
    pub addresses: Range<usize>,
    alive: Weak<()>,
}

impl HeapMapping {
    /// Whether its addresses may hold something else.
    pub fn is_gone(&self) -> bool {
        self.alive.strong_count() == 0
    }
}

/// The mapping that `size` bytes at `start` lie in, if they are from [`allocate`].
pub fn heap_mapping(start: *const u8, size: usize) -> Option<HeapMapping> {
    blocks().iter().find(|block| block.offsets(start, size).is_some()).map(|block| {
        let first = block.mapping.start().addr();
        HeapMapping { addresses: first..first + block.bytes, alive: Arc::downgrade(&block.alive) }
    })
}
