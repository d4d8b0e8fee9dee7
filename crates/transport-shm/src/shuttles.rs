//! Buffers that go with their payload to the receiver, who fills them with its own next payload.
//!
//! The lines of a pool's chunk cross between the cores twice: the sender takes them back, and the receiver fetches them.
//! Those of a shuttle are still in the cache of the process that has just read them, so they cross once.
//!
//! Each process starts with a few shuttles of each size at *home*. It brings one out only when it has received payloads
//! of that size without one, so a mere source of traffic uses none. A process with too many sends another's home.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::layout::{Layout, SHUTTLE_SIZES, SMALLEST_SHUTTLE, shuttles_of_size};
use crate::region::Region;

/// Faulting a shuttle's pages in costs as much as about so many trips save.
const PATIENCE: u8 = 10;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Shuttle {
    home: u16,
    size: u8,
    number: u8,
}

/// Where a piece lies, as its record says.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Berth {
    pub shuttle: Shuttle,
    pub offset: u32,
}

/// The shuttles of one size.
struct Fleet {
    /// Those that have come here, the latest last, each with where its payload ended.
    warm: VecDeque<(Shuttle, u32)>,
    /// A bit for each of this process's own that is known to be at home.
    at_home: u64,
    /// How many payloads have come without a shuttle, less those brought out for that.
    wanted: usize,
    /// How many more may come so before any is wanted.
    patience: u8,
}

pub(crate) struct Shuttles {
    me: usize,
    layout: Layout,
    whole: Region,
    fleets: [Fleet; SHUTTLE_SIZES],
}

/// The index of the smallest size that holds `bytes`.
#[inline(always)]
fn size_for(bytes: usize) -> usize {
    (usize::BITS - (bytes.saturating_sub(1) / SMALLEST_SHUTTLE).leading_zeros()) as usize
}

impl Shuttles {
    pub fn new(whole: Region, layout: Layout, me: usize) -> Self {
        let fleet = |size| Fleet {
            warm: VecDeque::new(),
            at_home: (1 << shuttles_of_size(size)) - 1,
            wanted: 0,
            patience: PATIENCE,
        };
        Self { me, layout, whole, fleets: std::array::from_fn(fleet) }
    }

    #[inline(always)]
    pub fn memory(&self, Berth { shuttle, offset }: &Berth, bytes: usize) -> Region {
        let start = self.layout.shuttle(shuttle.home.into(), shuttle.size.into(), shuttle.number.into());
        self.whole.part(start + *offset as usize, bytes)
    }

    /// A shuttle for a payload of `bytes`, and how much of it is likely in this core's caches.
    #[inline(always)]
    pub fn take(&mut self, bytes: usize) -> Option<(Shuttle, usize)> {
        let size = size_for(bytes);
        let fleet = self.fleets.get_mut(size)?;
        let Some(mut taken) = fleet.warm.pop_back() else {
            return (fleet.wanted > 0).then(|| self.bring_out(size))?.map(|shuttle| (shuttle, 0));
        };
        let is_warm_enough = |&(_, end): &(Shuttle, u32)| end as usize >= bytes;
        if !is_warm_enough(&taken)
            && let Some(better) = fleet.warm.iter_mut().rfind(|other| is_warm_enough(other))
        {
            std::mem::swap(better, &mut taken);
        }
        Some((taken.0, taken.1 as usize))
    }

    #[inline(never)]
    fn bring_out(&mut self, size: usize) -> Option<Shuttle> {
        let (fleet, returned) = (&mut self.fleets[size], self.whole.word(self.layout.returned(self.me, size)));
        fleet.wanted -= 1;
        if fleet.at_home == 0 && returned.load(Relaxed) != 0 {
            fleet.at_home = returned.swap(0, Acquire);
        }
        let number = (fleet.at_home != 0).then(|| fleet.at_home.trailing_zeros())?;
        fleet.at_home ^= 1 << number;
        Some(Shuttle { home: self.me as u16, size: size as u8, number: number as u8 })
    }

    /// A payload of `bytes` has come without a shuttle.
    #[inline(always)]
    pub fn miss(&mut self, bytes: usize) {
        let size = size_for(bytes);
        if let Some(fleet) = self.fleets.get_mut(size) {
            match fleet.patience {
                0 => fleet.wanted = shuttles_of_size(size).min(fleet.wanted + 1),
                _ => fleet.patience -= 1,
            }
        }
    }

    /// Keeps a shuttle whose last piece, of `bytes`, has been read.
    #[inline(always)]
    pub fn keep(&mut self, Berth { shuttle, offset }: Berth, bytes: usize) {
        let size = usize::from(shuttle.size);
        let warm = &mut self.fleets[size].warm;
        // Its own stay, so that one from home is always cold, and timing a write to it says how to write the next.
        if warm.len() == 2 * shuttles_of_size(size)
            && let Some(oldest) = warm.iter().position(|(other, _)| usize::from(other.home) != self.me)
            && let Some((Shuttle { home, number, .. }, _)) = warm.remove(oldest)
        {
            self.whole.word(self.layout.returned(home.into(), size)).fetch_or(1 << number, Release);
        }
        warm.push_back((shuttle, offset + bytes as u32));
    }
}
