//! A table that owns its values.

use alloc::vec::Vec;
use core::ops::{Index, IndexMut};

use crate::{Key, Slab};

/// Values under keys. Any key may be given to it: one that it never made, or has removed, finds nothing.
pub struct Table<K, T>(Slab<K, Option<T>>);

impl<K: Key, T> Table<K, T> {
    /// An empty one. Its first keys are `1 << 32`, `1 << 32 | 1` and so on.
    pub const fn new() -> Self {
        Self(Slab::new())
    }

    /// Keeps `value`, and returns its key.
    #[inline]
    pub fn insert(&mut self, value: T) -> K {
        let (key, entry) = self.0.occupy();
        *entry = Some(value);
        key
    }

    /// The value of `key`.
    #[inline(always)]
    pub fn get(&self, key: K) -> Option<&T> {
        self.0.get(key)?.as_ref()
    }

    /// The value of `key`.
    #[inline(always)]
    pub fn get_mut(&mut self, key: K) -> Option<&mut T> {
        self.0.get_mut(key)?.as_mut()
    }

    /// Takes the value of `key` out.
    #[inline]
    pub fn remove(&mut self, key: K) -> Option<T> {
        self.0.vacate_if(key, Option::take)
    }

    /// Removes the values that are not `wanted`.
    pub fn retain(&mut self, wanted: impl Fn(&T) -> bool) {
        let unwanted: Vec<K> = self.iter().filter(|(_, value)| !wanted(value)).map(|(key, _)| key).collect();
        unwanted.into_iter().for_each(|key| drop(self.remove(key)));
    }

    /// The keys with their values.
    pub fn iter(&self) -> impl Iterator<Item = (K, &T)> {
        self.0.iter().filter_map(|(key, entry)| Some((key, entry.as_ref()?)))
    }

    /// The values.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.iter().map(|(_, value)| value)
    }
}

impl<K: Key, T> Default for Table<K, T> {
    fn default() -> Self {
        Self::new()
    }
}

/// For a key that is known to be live.
impl<K: Key, T> Index<K> for Table<K, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: K) -> &T {
        self.get(key).expect("the key is live")
    }
}

impl<K: Key, T> IndexMut<K> for Table<K, T> {
    #[inline(always)]
    fn index_mut(&mut self, key: K) -> &mut T {
        self.get_mut(key).expect("the key is live")
    }
}
