//! A list with lazy indexes, and the search for its oldest match.
//!
//! A search tries the oldest entry, then a few more, and only then brings an index up to date. Pushing never hashes,
//! and an entry is filed in each index at most once between two doublings of the list.

use crate::index::Index;
use crate::list::{Handle, List, NONE, Slot};
use crate::match_bits::{CLASSES, Class, MatchBits};
use crate::storage::Storage;

/// How many entries are tried in turn before an index is started: enough for a halo exchange in three dimensions.
const SCAN: usize = 8;

/// Index `n` files entries under their match bits widened by class `n`.
pub(crate) struct Queue<T, S: Storage, const INDEXES: usize> {
    pub(crate) list: List<T, S>,
    /// The greatest horizon of any index, so that removing an entry that none has filed costs one comparison.
    horizon: u64,
    indexes: [Index<S>; INDEXES],
}

/// Each receive is filed once, under its own pattern; a message looks up one pattern of each class in use.
pub(crate) type Receives<R, S> = Queue<R, S, 1>;

/// Each message is filed once for each class in use; a receive looks up its own pattern.
pub(crate) type Messages<M, S> = Queue<M, S, CLASSES>;

impl<T, S: Storage, const INDEXES: usize> Queue<T, S, INDEXES> {
    pub(crate) fn new() -> Self {
        Self { list: List::new(), horizon: 0, indexes: core::array::from_fn(|class| Index::new(class as Class)) }
    }

    /// Takes out the entry of an occupied slot.
    #[inline(always)]
    pub(crate) fn take(&mut self, slot: Slot) -> Option<T> {
        if self.list.get(slot)?.serial < self.horizon {
            self.unfile(slot);
        }
        self.list.remove(slot)
    }

    #[inline(never)]
    fn unfile(&mut self, slot: Slot) {
        let entries = &*self.list.entries;
        let serial = entries[slot as usize].serial;
        for index in &mut self.indexes {
            if serial < index.horizon {
                index.remove(entries, slot);
            }
        }
    }

    pub(crate) fn remove(&mut self, handle: Handle) -> Option<T> {
        self.take(self.list.locate(handle)?)
    }

    /// Settles a search without index `which` if that is idle and the first few entries suffice, giving the slot or
    /// [`NONE`]. Otherwise brings that index up to date.
    #[inline(always)]
    fn scan_or_index(&mut self, which: usize, wanted: impl Fn(MatchBits) -> bool) -> Option<Slot> {
        let index = &mut self.indexes[which];
        if index.is_empty() {
            let mut slot = self.list.oldest;
            for _ in 0..=SCAN {
                match self.list.get(slot) {
                    Some(entry) if !wanted(entry.bits) => slot = entry.newer,
                    _ => return Some(slot),
                }
            }
        }
        index.catch_up(&self.list);
        self.horizon = index.horizon;
        None
    }
}

impl<R, S: Storage> Receives<R, S> {
    /// The oldest receive that accepts the envelope, or [`NONE`].
    #[inline(always)]
    pub(crate) fn accepting(&mut self, envelope: MatchBits) -> Slot {
        match self.list.get(self.list.oldest) {
            Some(oldest) if oldest.bits.accepts(envelope) => self.list.oldest,
            Some(oldest) if oldest.newer != NONE => self.accepting_further(envelope),
            _ => NONE,
        }
    }

    #[inline(never)]
    fn accepting_further(&mut self, envelope: MatchBits) -> Slot {
        if let Some(slot) = self.scan_or_index(0, |pattern| pattern.accepts(envelope)) {
            return slot;
        }
        let [index] = &self.indexes;
        let (mut best, mut best_serial) = (NONE, u64::MAX);
        let mut classes = index.classes;
        while classes != 0 {
            let slot = index.find(&self.list.entries, envelope.widened(classes.trailing_zeros()));
            if let Some(entry) = self.list.get(slot).filter(|entry| entry.serial < best_serial) {
                (best, best_serial) = (slot, entry.serial);
            }
            classes &= classes - 1;
        }
        best
    }
}

impl<M, S: Storage> Messages<M, S> {
    /// The oldest message that the pattern accepts, or [`NONE`].
    #[inline(always)]
    pub(crate) fn accepted_by(&mut self, pattern: MatchBits) -> Slot {
        match self.list.get(self.list.oldest) {
            Some(oldest) if !pattern.accepts(oldest.bits) => self.accepted_further(pattern),
            _ => self.list.oldest,
        }
    }

    #[inline(never)]
    fn accepted_further(&mut self, pattern: MatchBits) -> Slot {
        let which = pattern.class() as usize;
        self.scan_or_index(which, |envelope| pattern.accepts(envelope))
            .unwrap_or_else(|| self.indexes[which].find(&self.list.entries, pattern))
    }
}
