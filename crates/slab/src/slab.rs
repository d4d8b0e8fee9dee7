//! A table whose entries are reused in place, so that taking one moves nothing.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::ops::{Index, IndexMut};

use crate::Key;

const END: u32 = u32::MAX;

#[repr(C)]
struct Entry<T> {
    generation: u32,
    next_vacant: u32,
    value: T,
}

/// A table whose vacant entries keep their values. Only keys with an odd generation may be given to it.
pub struct Slab<K, T> {
    entries: Vec<Entry<T>>,
    vacant: u32,
    _key: PhantomData<K>,
}

impl<K: Key, T: Default> Slab<K, T> {
    /// An empty one.
    pub const fn new() -> Self {
        Self { entries: Vec::new(), vacant: END, _key: PhantomData }
    }

    /// An entry as its last user left it.
    #[inline(always)]
    pub fn occupy(&mut self) -> (K, &mut T) {
        if self.vacant == END {
            self.grow();
        }
        let index = self.vacant;
        let entry = &mut self.entries[index as usize];
        self.vacant = entry.next_vacant;
        entry.generation = entry.generation.wrapping_add(1);
        (K::from_bits(u64::from(entry.generation) << 32 | u64::from(index)), &mut entry.value)
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) {
        self.vacant = self.entries.len() as u32;
        self.entries.push(Entry { generation: 0, next_vacant: END, value: T::default() });
    }

    #[inline(always)]
    fn place(key: K) -> (usize, u32) {
        (key.to_bits() as u32 as usize, (key.to_bits() >> 32) as u32)
    }

    /// `key` must be live. The value stays as it is.
    #[inline(always)]
    pub fn vacate(&mut self, key: K) {
        let (index, generation) = Self::place(key);
        let entry = &mut self.entries[index];
        debug_assert_eq!(entry.generation, generation);
        (entry.generation, entry.next_vacant) = (generation.wrapping_add(1), self.vacant);
        self.vacant = index as u32;
    }

    /// The value of `key`, if that is live.
    #[inline(always)]
    pub fn get(&self, key: K) -> Option<&T> {
        let (index, generation) = Self::place(key);
        self.entries.get(index).filter(|entry| entry.generation == generation).map(|entry| &entry.value)
    }

    /// The value of `key`, if that is live.
    #[inline(always)]
    pub fn get_mut(&mut self, key: K) -> Option<&mut T> {
        let (index, generation) = Self::place(key);
        self.entries.get_mut(index).filter(|entry| entry.generation == generation).map(|entry| &mut entry.value)
    }

    /// Vacates the entry of `key` if `take` gives something for it.
    #[inline(always)]
    pub fn vacate_if<R>(&mut self, key: K, take: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        let (index, generation) = Self::place(key);
        let entry = self.entries.get_mut(index).filter(|entry| entry.generation == generation)?;
        let taken = take(&mut entry.value)?;
        (entry.generation, entry.next_vacant) = (generation.wrapping_add(1), self.vacant);
        self.vacant = index as u32;
        Some(taken)
    }

    /// The live entries.
    pub fn iter(&self) -> impl Iterator<Item = (K, &T)> {
        let live = (0u64..).zip(&self.entries).filter(|(_, entry)| entry.generation % 2 == 1);
        live.map(|(index, entry)| (K::from_bits(u64::from(entry.generation) << 32 | index), &entry.value))
    }
}

impl<K: Key, T: Default> Default for Slab<K, T> {
    fn default() -> Self {
        Self::new()
    }
}

/// For a key that is known to be live.
impl<K: Key, T: Default> Index<K> for Slab<K, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: K) -> &T {
        debug_assert!(self.get(key).is_some());
        &self.entries[Self::place(key).0].value
    }
}

impl<K: Key, T: Default> IndexMut<K> for Slab<K, T> {
    #[inline(always)]
    fn index_mut(&mut self, key: K) -> &mut T {
        debug_assert!(self.get(key).is_some());
        &mut self.entries[Self::place(key).0].value
    }
}
