//! The memory that peers may reach.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::{Lent, Refused};
use crate::packet::Reth;

/// What peers may do to a region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// RDMA read.
    pub read: bool,
    /// RDMA write.
    pub write: bool,
    /// Compare-and-swap and fetch-and-add.
    pub atomic: bool,
}

impl Access {
    /// Everything.
    pub const ALL: Self = Self { read: true, write: true, atomic: true };
}

/// A place in registered memory, as a peer names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Remote {
    /// The R_Key of the region.
    pub key: u32,
    /// The address of a byte.
    pub address: u64,
}

impl From<Reth> for Remote {
    fn from(reth: Reth) -> Self {
        Self { key: reth.key.get(), address: reth.address.get() }
    }
}

#[derive(Debug)]
enum Bytes {
    Owned(Vec<u8>),
    Lent(Lent),
}

#[derive(Debug)]
struct Region {
    base: u64,
    length: usize,
    access: Access,
    bytes: Bytes,
}

impl Region {
    /// Where `length` bytes at `address` start, if all of them are inside.
    fn offset(&self, address: u64, length: usize) -> Option<usize> {
        let offset = usize::try_from(address.checked_sub(self.base)?).ok()?;
        (offset.checked_add(length)? <= self.length).then_some(offset)
    }
}

/// A protection domain: the regions that the queue pairs which are given it can reach.
#[derive(Debug, Default)]
pub struct Memory {
    regions: BTreeMap<u32, Region>,
}

impl Memory {
    /// Exposes `bytes`, the first of which peers will know as `start`. Its key should be hard to guess.
    pub fn register(&mut self, start: Remote, access: Access, bytes: Vec<u8>) -> Result<(), Refused> {
        self.insert(start.key, Region { base: start.address, length: bytes.len(), access, bytes: Bytes::Owned(bytes) })
    }

    /// Like [`Memory::register`], for bytes that stay the caller's. Atomics reach only words that are aligned here.
    pub fn lend(&mut self, start: Remote, access: Access, bytes: Lent) -> Result<(), Refused> {
        self.insert(
            start.key,
            Region { base: start.address, length: bytes.length(), access, bytes: Bytes::Lent(bytes) },
        )
    }

    fn insert(&mut self, key: u32, region: Region) -> Result<(), Refused> {
        if self.regions.contains_key(&key) {
            return Err(Refused::KeyInUse(key));
        }
        Refused::unless_within(region.length, usize::try_from(u64::MAX - region.base).unwrap_or(usize::MAX))?;
        self.regions.insert(key, region);
        Ok(())
    }

    /// Withdraws a region, even from requests that are under way, and gives back its bytes unless they were lent.
    pub fn deregister(&mut self, key: u32) -> Option<Vec<u8>> {
        match self.regions.remove(&key)?.bytes {
            Bytes::Owned(bytes) => Some(bytes),
            Bytes::Lent(_) => None,
        }
    }

    /// A region's bytes, for their owner, unless they were lent.
    pub fn region(&mut self, key: u32) -> Option<&mut [u8]> {
        match &mut self.regions.get_mut(&key)?.bytes {
            Bytes::Owned(bytes) => Some(bytes),
            Bytes::Lent(_) => None,
        }
    }

    /// The first `piece` bytes at `at`, if all `length` may be read. An access to no bytes needs no key.
    pub(super) fn readable(&self, at: Remote, length: usize, piece: usize) -> Option<&[u8]> {
        if length == 0 {
            return Some(&[]);
        }
        let region = self.regions.get(&at.key).filter(|region| region.access.read)?;
        let offset = region.offset(at.address, length)?;
        match &region.bytes {
            Bytes::Owned(bytes) => bytes[offset..].get(..piece),
            Bytes::Lent(bytes) => bytes.get(offset, piece),
        }
    }

    /// The first `piece` bytes at `at`, if all `length` may be written.
    pub(super) fn writable(&mut self, at: Remote, length: usize, piece: usize) -> Option<&mut [u8]> {
        if length == 0 {
            return Some(&mut []);
        }
        let region = self.regions.get_mut(&at.key).filter(|region| region.access.write)?;
        let offset = region.offset(at.address, length)?;
        match &mut region.bytes {
            Bytes::Owned(bytes) => bytes[offset..].get_mut(..piece),
            Bytes::Lent(bytes) => bytes.get_mut(offset, piece),
        }
    }

    /// Changes a word, and gives what it held.
    pub(super) fn update(&mut self, at: Remote, change: impl Fn(u64) -> u64) -> Option<u64> {
        let region = self.regions.get_mut(&at.key).filter(|region| region.access.atomic)?;
        let offset = region.offset(at.address, 8)?;
        match &mut region.bytes {
            Bytes::Owned(bytes) => {
                let word = bytes[offset..].first_chunk_mut()?;
                let original = u64::from_ne_bytes(*word);
                *word = change(original).to_ne_bytes();
                Some(original)
            }
            Bytes::Lent(bytes) => bytes.update(offset, change),
        }
    }
}
