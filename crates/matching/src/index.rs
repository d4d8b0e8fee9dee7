//! A hash table over the older part of a list, from match bits to their oldest entry.
//!
//! Entries with the same match bits form a *ring* in order of age, and a bucket chains only the oldest of each ring. So a
//! thousand equal messages cost a search for other bits one step, not a thousand.

use crate::list::{Entry, List, NONE, Slot};
use crate::match_bits::{Class, MatchBits};
use crate::storage::{Array, Storage};

/// Buckets for each slot of the list, where there is room. At two, consecutive tags rarely share one.
const BUCKETS_PER_SLOT: usize = 2;

#[derive(Clone, Copy)]
struct Links {
    /// In the oldest of a ring, the oldest of the bucket's next ring.
    chain: Slot,
    older: Slot,
    newer: Slot,
}

pub(crate) struct Index<S: Storage> {
    /// Entries are filed under their match bits widened by this.
    class: Class,
    buckets: S::Array<Slot>,
    /// Parallel to the list's slab.
    links: S::Array<Links>,
    /// The newest entry that is filed. All older ones are, too.
    newest: Slot,
    /// An entry is filed if its serial number is below this.
    pub(crate) horizon: u64,
    /// A bit for each class that filed entries may have.
    pub(crate) classes: u32,
}

impl<S: Storage> Index<S> {
    pub(crate) fn new(class: Class) -> Self {
        Self { class, buckets: Default::default(), links: Default::default(), newest: NONE, horizon: 0, classes: 0 }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.newest == NONE
    }

    /// Files the entries that were pushed since the last call.
    #[inline]
    pub(crate) fn catch_up<T>(&mut self, list: &List<T, S>) {
        if self.horizon != list.pushed {
            self.file_newer(list);
        }
    }

    #[inline(never)]
    fn file_newer<T>(&mut self, list: &List<T, S>) {
        if self.links.len() < list.entries.len() {
            self.enlarge(list.entries.len());
        }
        if self.is_empty() {
            self.classes = 0;
        }
        let (buckets, links) = (&mut *self.buckets, &mut *self.links);
        let mut slot = list.get(self.newest).map_or(list.oldest, |entry| entry.newer);
        while let Some(entry) = list.get(slot) {
            let bits = entry.bits.widened(self.class);
            let bucket = &mut buckets[bits.bucket(buckets.len())];
            let oldest = search(&list.entries, links, *bucket, self.class, bits);
            if oldest == NONE {
                links[slot as usize] = Links { chain: *bucket, older: slot, newer: slot };
                *bucket = slot;
            } else {
                let older = core::mem::replace(&mut links[oldest as usize].older, slot);
                links[older as usize].newer = slot;
                links[slot as usize] = Links { chain: NONE, older, newer: oldest };
            }
            self.classes |= 1 << bits.class();
            self.newest = slot;
            slot = entry.newer;
        }
        self.horizon = list.pushed;
    }

    /// Makes room for at least `slots` entries, and forgets those that were filed.
    #[cold]
    fn enlarge(&mut self, slots: usize) {
        let slots = slots.next_power_of_two().min(S::Array::<Links>::LIMIT);
        for _ in self.links.len()..slots {
            self.links.append(Links { chain: NONE, older: NONE, newer: NONE });
        }
        self.buckets.fill(NONE);
        for _ in self.buckets.len()..(slots * BUCKETS_PER_SLOT).min(S::Array::<Slot>::LIMIT) {
            self.buckets.append(NONE);
        }
        self.newest = NONE;
    }

    /// The oldest entry filed under `bits`, or [`NONE`]. Something must have been filed before.
    #[inline]
    pub(crate) fn find<T>(&self, entries: &[Entry<T>], bits: MatchBits) -> Slot {
        search(entries, &self.links, self.buckets[bits.bucket(self.buckets.len())], self.class, bits)
    }

    /// Forgets a filed entry, which is still in the list.
    #[inline]
    pub(crate) fn remove<T>(&mut self, entries: &[Entry<T>], slot: Slot) {
        let (buckets, links) = (&mut *self.buckets, &mut *self.links);
        let entry = &entries[slot as usize];
        if self.newest == slot {
            self.newest = entry.older;
        }
        let Links { chain, older, newer } = links[slot as usize];
        let mut successor = chain;
        if newer != slot {
            links[older as usize].newer = newer;
            links[newer as usize].older = older;
            if entries[older as usize].serial < entry.serial {
                return;
            }
            links[newer as usize].chain = chain;
            successor = newer;
        }
        let mut link = &mut buckets[entry.bits.widened(self.class).bucket(buckets.len())];
        while *link != slot {
            let next = *link as usize;
            link = &mut links[next].chain;
        }
        *link = successor;
    }
}

/// Follows a bucket's chain from `slot` to the ring of `bits`, or to [`NONE`].
#[inline]
fn search<T>(entries: &[Entry<T>], links: &[Links], mut slot: Slot, class: Class, bits: MatchBits) -> Slot {
    while entries.get(slot as usize).is_some_and(|entry| entry.bits.widened(class) != bits) {
        slot = links[slot as usize].chain;
    }
    slot
}
