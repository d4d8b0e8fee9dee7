//! The memory that peers may reach.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

use super::Refused;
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
struct Region {
    base: u64,
    access: Access,
    bytes: Vec<u8>,
}

impl Region {
    fn range(&self, address: u64, length: usize) -> Option<Range<usize>> {
        let start = usize::try_from(address.checked_sub(self.base)?).ok()?;
        Some(start..start.checked_add(length)?)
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
        if self.regions.contains_key(&start.key) {
            return Err(Refused::KeyInUse(start.key));
        }
        let limit = usize::try_from(u64::MAX - start.address).unwrap_or(usize::MAX);
        Refused::unless_within(bytes.len(), limit)?;
        self.regions.insert(start.key, Region { base: start.address, access, bytes });
        Ok(())
    }

    /// Withdraws a region, even from requests that are under way.
    pub fn deregister(&mut self, key: u32) -> Option<Vec<u8>> {
        self.regions.remove(&key).map(|region| region.bytes)
    }

    /// A region's bytes, for their owner.
    pub fn region(&mut self, key: u32) -> Option<&mut [u8]> {
        self.regions.get_mut(&key).map(|region| &mut region.bytes[..])
    }

    /// An access to no bytes needs no key.
    pub(super) fn readable(&self, at: Remote, length: usize) -> Option<&[u8]> {
        if length == 0 {
            return Some(&[]);
        }
        let region = self.regions.get(&at.key).filter(|region| region.access.read)?;
        region.bytes.get(region.range(at.address, length)?)
    }

    pub(super) fn writable(&mut self, at: Remote, length: usize) -> Option<&mut [u8]> {
        if length == 0 { Some(&mut []) } else { self.changeable(at, length, |access| access.write) }
    }

    pub(super) fn word(&mut self, at: Remote) -> Option<&mut [u8; 8]> {
        self.changeable(at, 8, |access| access.atomic)?.first_chunk_mut()
    }

    fn changeable(&mut self, at: Remote, length: usize, allows: fn(Access) -> bool) -> Option<&mut [u8]> {
        let region = self.regions.get_mut(&at.key).filter(|region| allows(region.access))?;
        let range = region.range(at.address, length)?;
        region.bytes.get_mut(range)
    }
}
