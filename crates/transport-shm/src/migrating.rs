//! *Migrating buffers*: they go with their payload to the receiver, who fills them with its own next payload to anyone.
//!
//! The lines of a pool's chunk cross between the cores twice: the sender takes them back, and the receiver fetches them.
//! Those of a migrating buffer are still in the cache of the process that has just read them, so they cross once.
//!
//! Each process owns a few buffers of each size. It starts to use one only when it has received payloads of that size
//! without one, so a process that only sends uses none. A process that holds too many returns one to its owner.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::memory::heap::Heap;
use crate::memory::layout::{
    Fact, Layout, MIGRATING, MIGRATING_SIZES, SMALLEST_MIGRATING, migrating_buffer, migrating_of_size,
};
use crate::memory::region::Region;

/// Faulting a buffer's pages in costs as much as about so many uses save.
const TOLERATED_MISSES: u8 = 10;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct BufferId {
    owner: u16,
    size: u8,
    number: u8,
}

/// Where a piece lies, as its record says.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Location {
    pub buffer: BufferId,
    pub offset: u32,
}

/// The buffers of one size.
struct SizeClass {
    /// Those that have come here, the latest last, each with where its payload ended.
    warm: VecDeque<(BufferId, u32)>,
    /// A bit for each of this process's own that is known to be unused.
    unused: u64,
    /// How many payloads have come without a buffer, less the unused buffers taken for that.
    wanted: usize,
    /// How many more may come so before any is wanted.
    tolerated_misses: u8,
}

pub(crate) struct MigratingBuffers {
    me: usize,
    tables: Region,
    /// The buffers of each owner, once one of them has been here.
    owners: Vec<Option<Region>>,
    classes: [SizeClass; MIGRATING_SIZES],
}

/// The index of the smallest size that holds `bytes`.
#[inline(always)]
fn size_for(bytes: usize) -> usize {
    (usize::BITS - (bytes.saturating_sub(1) / SMALLEST_MIGRATING).leading_zeros()) as usize
}

impl MigratingBuffers {
    pub fn new(tables: Region, me: usize) -> Self {
        let class = |size| SizeClass {
            warm: VecDeque::new(),
            unused: (1 << migrating_of_size(size)) - 1,
            wanted: 0,
            tolerated_misses: TOLERATED_MISSES,
        };
        Self { me, tables, owners: Vec::new(), classes: std::array::from_fn(class) }
    }

    #[inline(always)]
    pub fn memory(&mut self, Location { buffer, offset }: &Location, bytes: usize, heap: &Heap) -> Region {
        let known = self.owners.get(usize::from(buffer.owner)).copied().flatten();
        let all = known.unwrap_or_else(|| self.find_owner(buffer.owner.into(), heap));
        all.part(migrating_buffer(buffer.size.into(), buffer.number.into()) + *offset as usize, bytes)
    }

    #[cold]
    fn find_owner(&mut self, owner: usize, heap: &Heap) -> Region {
        let offset = self.tables.word(Layout::fact(owner, Fact::MigratingBuffers)).load(Relaxed);
        self.owners.resize(self.owners.len().max(owner + 1), None);
        *self.owners[owner].insert(heap.find(offset as usize, MIGRATING))
    }

    /// A buffer for a payload of `bytes`, and how much of it is likely in this core's caches.
    #[inline(always)]
    pub fn take(&mut self, bytes: usize, heap: &Heap) -> Option<(BufferId, usize)> {
        let size = size_for(bytes);
        let class = self.classes.get_mut(size)?;
        let Some(mut taken) = class.warm.pop_back() else {
            return (class.wanted > 0).then(|| self.take_unused(size, heap))?.map(|buffer| (buffer, 0));
        };
        let is_warm_enough = |&(_, end): &(BufferId, u32)| end as usize >= bytes;
        if !is_warm_enough(&taken)
            && let Some(better) = class.warm.iter_mut().rfind(|other| is_warm_enough(other))
        {
            std::mem::swap(better, &mut taken);
        }
        Some((taken.0, taken.1 as usize))
    }

    #[inline(never)]
    fn take_unused(&mut self, size: usize, heap: &Heap) -> Option<BufferId> {
        let (class, returned) = (&mut self.classes[size], self.tables.word(Layout::returned(self.me, size)));
        class.wanted -= 1;
        let own = self.tables.word(Layout::fact(self.me, Fact::MigratingBuffers));
        if own.load(Relaxed) == 0 {
            own.store(heap.try_allocate(MIGRATING)?.offset as u64, Relaxed);
        }
        if class.unused == 0 && returned.load(Relaxed) != 0 {
            class.unused = returned.swap(0, Acquire);
        }
        let number = (class.unused != 0).then(|| class.unused.trailing_zeros())?;
        class.unused ^= 1 << number;
        Some(BufferId { owner: self.me as u16, size: size as u8, number: number as u8 })
    }

    /// A payload of `bytes` has come without a buffer.
    #[inline(always)]
    pub fn miss(&mut self, bytes: usize) {
        let size = size_for(bytes);
        if let Some(class) = self.classes.get_mut(size) {
            match class.tolerated_misses {
                0 => class.wanted = migrating_of_size(size).min(class.wanted + 1),
                _ => class.tolerated_misses -= 1,
            }
        }
    }

    /// Keeps a buffer whose last piece, of `bytes`, has been read.
    #[inline(always)]
    pub fn keep(&mut self, Location { buffer, offset }: Location, bytes: usize) {
        let size = usize::from(buffer.size);
        let warm = &mut self.classes[size].warm;
        // Its own stay, so that an unused one is always cold, and timing a write to it says how to write the next.
        if warm.len() == 2 * migrating_of_size(size)
            && let Some(oldest) = warm.iter().position(|(other, _)| usize::from(other.owner) != self.me)
            && let Some((BufferId { owner, number, .. }, _)) = warm.remove(oldest)
        {
            self.tables.word(Layout::returned(owner.into(), size)).fetch_or(1 << number, Release);
        }
        warm.push_back((buffer, offset + bytes as u32));
    }
}
