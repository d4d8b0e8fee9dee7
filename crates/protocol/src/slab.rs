//! A table whose entries are reused in place, so that taking one moves nothing.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::ops::{Index, IndexMut};

const END: u32 = u32::MAX;

/// A generation in the high half, odd so that it never names a vacant entry, and an index in the low.
pub(crate) trait Key: Copy {
    fn from_bits(bits: u64) -> Self;
    fn to_bits(self) -> u64;
}

/// Declares a public [`Key`].
macro_rules! key {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(core::num::NonZeroU64);

        impl $name {
            /// The id as a number: a generation, always odd, in the high half and a small index in the low.
            #[inline(always)]
            pub fn to_bits(self) -> u64 {
                self.0.get()
            }

            /// The inverse of [`Self::to_bits`]. Any number is safe.
            #[inline(always)]
            pub fn from_bits(bits: u64) -> Self {
                Self(const { core::num::NonZeroU64::new(1 << 32).unwrap() } | bits)
            }
        }

        impl $crate::slab::Key for $name {
            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                Self::from_bits(bits)
            }

            #[inline(always)]
            fn to_bits(self) -> u64 {
                self.to_bits()
            }
        }
    };
}
pub(crate) use key;

#[repr(C)]
struct Entry<T> {
    generation: u32,
    next_vacant: u32,
    value: T,
}

pub(crate) struct Slab<K, T> {
    entries: Vec<Entry<T>>,
    vacant: u32,
    _key: PhantomData<K>,
}

impl<K: Key, T: Default> Slab<K, T> {
    pub fn new() -> Self {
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

    #[inline(always)]
    pub fn get(&self, key: K) -> Option<&T> {
        let (index, generation) = Self::place(key);
        self.entries.get(index).filter(|entry| entry.generation == generation).map(|entry| &entry.value)
    }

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

    pub fn iter(&self) -> impl Iterator<Item = (K, &T)> {
        let live = (0u64..).zip(&self.entries).filter(|(_, entry)| entry.generation % 2 == 1);
        live.map(|(index, entry)| (K::from_bits(u64::from(entry.generation) << 32 | index), &entry.value))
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
