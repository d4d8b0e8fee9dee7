//! The part of the segment that is dealt out as it is needed. Nothing returns to it: each user recycles its own.
//!
//! What is in use lies close together, which keeps page tables small. A process maps a part of the heap only once it
//! touches that part, so its address space follows use too.

use std::cell::RefCell;
use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::layout::{APART, HEAP_PART, Layout, PAGE};
use super::region::Region;
use super::segment::Segment;

/// Memory of the heap, and the offset by which the other processes find it.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub offset: usize,
    pub memory: Region,
}

pub(crate) struct Heap {
    segment: RefCell<Segment>,
    /// Where the heap is in the segment. All other offsets count from its start.
    start: usize,
    bytes: usize,
    /// How much has been dealt out, to all processes.
    dealt: Region,
    parts: RefCell<Vec<Option<Region>>>,
    /// What is left of the page that this process cuts small blocks from.
    page: Range<usize>,
}

/// A message cannot fail halfway, so this ends the process, as the allocator does when it finds no memory.
#[cold]
fn give_up(cause: impl Display) -> ! {
    eprintln!("rankwire: out of shared memory: {cause}");
    std::process::abort()
}

impl Heap {
    pub fn new(segment: Segment, layout: Layout, tables: Region) -> Self {
        let start = layout.heap();
        let bytes = segment.bytes().saturating_sub(start) / HEAP_PART * HEAP_PART;
        let dealt = tables.part(Layout::HEAP_DEALT, 8);
        Self { segment: segment.into(), start, bytes, dealt, parts: RefCell::default(), page: 0..0 }
    }

    /// A block that any process has allocated, or some of one.
    #[inline]
    pub fn find(&self, offset: usize, bytes: usize) -> Region {
        let known = self.parts.borrow().get(offset / HEAP_PART).copied().flatten();
        known.unwrap_or_else(|| self.map_or_give_up(offset)).part(offset % HEAP_PART, bytes)
    }

    /// The same, for the process whose turn it is to read.
    #[inline]
    #[allow(unsafe_code)]
    pub fn bytes(&self, offset: usize, length: usize) -> &[u8] {
        // SAFETY: it stays mapped for as long as the heap lasts, and nobody writes it during this turn.
        unsafe { std::slice::from_raw_parts(self.find(offset, length).start(), length) }
    }

    #[cold]
    fn map_or_give_up(&self, offset: usize) -> Region {
        self.map(offset).unwrap_or_else(|cause| give_up(format!("cannot map more of it: {cause}; raise `ulimit -v`")))
    }

    /// The part that has `offset`.
    fn map(&self, offset: usize) -> io::Result<Region> {
        let (mut parts, index) = (self.parts.borrow_mut(), offset / HEAP_PART);
        if parts.len() <= index {
            parts.resize(index + 1, None);
        }
        if let Some(known) = parts[index] {
            return Ok(known);
        }
        let start = self.start + index * HEAP_PART;
        Ok(*parts[index].insert(self.segment.borrow_mut().map(start..start + HEAP_PART)?))
    }

    /// Whole pages within one part, and before `end`. No block has the offset 0.
    fn deal(&self, bytes: usize, end: usize) -> Option<usize> {
        let bytes = bytes.next_multiple_of(PAGE);
        let start = |dealt: u64| match (dealt as usize).max(PAGE) {
            next if next % HEAP_PART + bytes <= HEAP_PART => next,
            next => next.next_multiple_of(HEAP_PART),
        };
        let after = |dealt| Some((start(dealt) + bytes) as u64).filter(|&after| after <= end as u64);
        self.dealt.word(0).fetch_update(Relaxed, Relaxed, after).ok().map(start)
    }

    /// Zeroed pages that only make messages faster. They leave half of the heap for those that are needed.
    pub fn try_allocate(&self, bytes: usize) -> Option<Block> {
        let offset = self.deal(bytes, self.bytes / 2)?;
        Some(Block { offset, memory: self.map(offset).ok()?.part(offset % HEAP_PART, bytes) })
    }

    /// Zeroed lines. From a page up, a block has its pages to itself.
    pub fn allocate(&mut self, bytes: usize) -> Block {
        let deal = |bytes| {
            let full = || give_up(format!("the host's ranks have used all {} bytes; raise `ulimit -f`", self.bytes));
            self.deal(bytes, self.bytes).unwrap_or_else(full)
        };
        let offset = if bytes >= PAGE {
            deal(bytes)
        } else {
            if self.page.len() < bytes {
                let start = deal(PAGE);
                self.page = start..start + PAGE;
            }
            // From the end for a single line, so that longer blocks keep to pairs of lines.
            if bytes < APART {
                self.page.end -= bytes;
                self.page.end
            } else {
                self.page.start += bytes;
                self.page.start - bytes
            }
        };
        Block { offset, memory: self.find(offset, bytes) }
    }
}
