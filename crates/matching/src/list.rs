//! Entries in order of age: a doubly linked list in a slab.

use crate::match_bits::MatchBits;
use crate::storage::{Array, Storage};

/// A position in the slab.
pub(crate) type Slot = u32;

/// No slot. It is out of bounds, so one comparison serves as both checks.
pub(crate) const NONE: Slot = Slot::MAX;

pub(crate) struct Entry<T> {
    pub(crate) bits: MatchBits,
    /// How many entries were pushed before it.
    pub(crate) serial: u64,
    pub(crate) older: Slot,
    /// In a vacant entry, the next vacant one.
    pub(crate) newer: Slot,
    pub(crate) item: Option<T>,
}

/// Names one entry, and no later user of its slot (until 2^32 more have been pushed).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Handle {
    slot: Slot,
    serial: u32,
}

pub(crate) struct List<T, S: Storage> {
    pub(crate) entries: S::Array<Entry<T>>,
    pub(crate) oldest: Slot,
    newest: Slot,
    vacant: Slot,
    pub(crate) pushed: u64,
}

impl<T, S: Storage> List<T, S> {
    pub(crate) fn new() -> Self {
        Self { entries: Default::default(), oldest: NONE, newest: NONE, vacant: NONE, pushed: 0 }
    }

    #[inline(always)]
    pub(crate) fn get(&self, slot: Slot) -> Option<&Entry<T>> {
        self.entries.get(slot as usize)
    }

    /// Appends an entry, or gives its item back for want of room.
    #[inline(always)]
    pub(crate) fn push(&mut self, bits: MatchBits, item: T) -> Result<Handle, T> {
        if self.vacant == NONE && !self.grow(bits) {
            return Err(item);
        }
        let (slot, serial, older) = (self.vacant, self.pushed, self.newest);
        let entries = &mut *self.entries;
        let entry = &mut entries[slot as usize];
        self.vacant = entry.newer;
        *entry = Entry { bits, serial, older, newer: NONE, item: Some(item) };
        match entries.get_mut(older as usize) {
            Some(older) => older.newer = slot,
            None => self.oldest = slot,
        }
        self.newest = slot;
        self.pushed += 1;
        Ok(Handle { slot, serial: serial as u32 })
    }

    #[cold]
    fn grow(&mut self, bits: MatchBits) -> bool {
        let slot = self.entries.len();
        let has_room = slot < S::Array::<Entry<T>>::LIMIT.min(NONE as usize);
        if has_room {
            self.entries.append(Entry { bits, serial: 0, older: NONE, newer: NONE, item: None });
            self.vacant = slot as Slot;
        }
        has_room
    }

    /// Takes out the entry of an occupied slot.
    #[inline(always)]
    pub(crate) fn remove(&mut self, slot: Slot) -> Option<T> {
        let entries = &mut *self.entries;
        let entry = &mut entries[slot as usize];
        let (older, newer, item) = (entry.older, entry.newer, entry.item.take());
        entry.newer = self.vacant;
        self.vacant = slot;
        match entries.get_mut(older as usize) {
            Some(older) => older.newer = newer,
            None => self.oldest = newer,
        }
        match entries.get_mut(newer as usize) {
            Some(newer) => newer.older = older,
            None => self.newest = older,
        }
        item
    }

    /// The slot of the entry, if it is still here.
    pub(crate) fn locate(&self, handle: Handle) -> Option<Slot> {
        let entry = self.get(handle.slot)?;
        (entry.item.is_some() && entry.serial as u32 == handle.serial).then_some(handle.slot)
    }

    /// The entries, oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Handle, MatchBits, &T)> {
        let mut next = self.oldest;
        core::iter::from_fn(move || {
            let entry = self.get(next)?;
            let handle = Handle { slot: next, serial: entry.serial as u32 };
            next = entry.newer;
            Some((handle, entry.bits, entry.item.as_ref()?))
        })
    }
}
