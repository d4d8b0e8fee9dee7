//! Memory that the adapter may use.

use std::ops::Range;
use std::{ptr, slice};

use memmap2::{MmapMut, MmapRaw};
use rankwire_transport::LinkError;
use rdma_sys as sys;
use sys::ibv_access_flags;

use super::ProtectionDomain;
use super::handle::Handle;
use super::library::library;

bitflags::bitflags! {
    /// What may be done to memory, or through a queue pair. The adapter may always read it for this process.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u32 {
        /// It takes receives and the results of reads. Remote writes and atomic operations need this too.
        const LOCAL_WRITE = ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0;
        /// Peers may write it.
        const REMOTE_WRITE = ibv_access_flags::IBV_ACCESS_REMOTE_WRITE.0;
        /// Peers may read it.
        const REMOTE_READ = ibv_access_flags::IBV_ACCESS_REMOTE_READ.0;
        /// Peers may operate on its words.
        const REMOTE_ATOMIC = ibv_access_flags::IBV_ACCESS_REMOTE_ATOMIC.0;
    }
}

impl Access {
    /// Writes may reach the memory in any order, which some processors need for full speed. It suits only memory that is
    /// read after a completion. It is not a right, and so not part of [`Access::all`].
    pub const RELAXED_ORDERING: Self = Self::from_bits_retain(ibv_access_flags::IBV_ACCESS_RELAXED_ORDERING.0);
}

/// Some registered bytes of this process. The adapter checks them against their registration when it uses them.
#[derive(Clone, Copy)]
pub struct Slice(pub(super) sys::ibv_sge);

/// A place in a peer's registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// Its address there.
    pub address: u64,
    /// Its R_Key.
    pub key: u32,
}

/// The adapter's leave to use memory that something else owns. Dropping it ends all access.
pub struct Registration {
    handle: Handle<sys::ibv_mr>,
    _domain: ProtectionDomain,
}

impl Registration {
    /// Pins `length` bytes at `start`.
    ///
    /// # Safety
    /// They must stay valid for what `access` allows, and bear being changed by it, until this is dropped.
    pub unsafe fn new(
        domain: &ProtectionDomain,
        start: *mut u8,
        length: usize,
        access: Access,
    ) -> Result<Self, LinkError> {
        // SAFETY: the domain is alive, and is kept with the result. The caller answers for the memory.
        let handle = unsafe {
            // Unlike `ibv_reg_mr`, it drops the optional flags that the kernel does not know.
            let region =
                (library().ibv_reg_mr_iova2)(domain.raw(), start.cast(), length, start.addr() as u64, access.bits());
            Handle::new("register memory", region, library().ibv_dereg_mr)
        };
        Ok(Self { handle: handle?, _domain: domain.clone() })
    }

    fn keys(&self) -> (u32, u32) {
        // SAFETY: the region is alive, and its keys never change.
        unsafe { ((*self.handle.raw()).lkey, (*self.handle.raw()).rkey) }
    }

    /// The `length` bytes at `start`.
    pub fn slice(&self, start: *const u8, length: u32) -> Slice {
        Slice(sys::ibv_sge { addr: start.expose_provenance() as u64, length, lkey: self.keys().0 })
    }

    /// How peers name the byte at `place`.
    pub fn target(&self, place: *const u8) -> Target {
        Target { address: place.expose_provenance() as u64, key: self.keys().1 }
    }
}

/// Registered memory that starts as zeros. Its safe methods only copy, as the adapter may change them at any time.
///
/// Its methods panic if given a place outside it, as indexing does.
pub struct Buffer {
    registration: Registration,
    /// Whole pages, so that a fork that leaves them out takes nothing else from the child.
    pages: MmapRaw,
}

impl Buffer {
    /// Allocates and registers `length` bytes, aligned to a page.
    pub fn new(domain: &ProtectionDomain, length: u32, access: Access) -> Result<Self, LinkError> {
        let pages = MmapMut::map_anon(length as usize).map(MmapRaw::from);
        let pages = pages.map_err(|error| LinkError(format!("cannot allocate {length} bytes: {error}")))?;
        // SAFETY: the pages are dropped after the registration, and no safe method lends them out.
        Ok(Self { registration: unsafe { Registration::new(domain, pages.as_mut_ptr(), pages.len(), access) }?, pages })
    }

    fn at(&self, offset: usize, length: usize) -> *mut u8 {
        let size = self.pages.len();
        assert!(offset <= size && length <= size - offset, "{length} bytes at {offset} are outside a buffer of {size}");
        self.pages.as_mut_ptr().wrapping_add(offset)
    }

    /// Copies the bytes at `offset` out.
    pub fn read(&self, offset: usize, into: &mut [u8]) {
        // SAFETY: the place is inside the pages, which `into` is not.
        unsafe { ptr::copy_nonoverlapping(self.at(offset, into.len()), into.as_mut_ptr(), into.len()) }
    }

    /// Copies bytes in, to `offset`.
    pub fn write(&mut self, offset: usize, from: &[u8]) {
        // SAFETY: the place is inside the pages, which `from` is not.
        unsafe { ptr::copy_nonoverlapping(from.as_ptr(), self.at(offset, from.len()), from.len()) }
    }

    /// Some of it, with no copy.
    ///
    /// # Safety
    /// Neither a request nor a peer may use these bytes while the result lives.
    pub unsafe fn bytes(&mut self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: the place is inside the pages; the caller answers for the adapter.
        unsafe { slice::from_raw_parts_mut(self.at(range.start, range.len()), range.len()) }
    }

    /// Some of it, for a request.
    pub fn slice(&self, range: Range<usize>) -> Slice {
        self.registration.slice(self.at(range.start, range.len()), range.len() as u32)
    }

    /// How peers name the byte at `offset`.
    pub fn target(&self, offset: usize) -> Target {
        self.registration.target(self.at(offset, 0))
    }
}
