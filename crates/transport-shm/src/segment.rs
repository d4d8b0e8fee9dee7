//! The memory that a host's processes share, which the first of them makes.

use std::io;
use std::ptr::NonNull;

use rankwire_shared_memory::{Address, Mapping, SharedFile};

use crate::region::Region;

pub(crate) struct Segment {
    whole: Region,
    file: SharedFile,
    _mapping: Mapping,
}

impl Segment {
    pub fn create(bytes: usize) -> io::Result<Self> {
        Self::map(SharedFile::create_sparse(bytes)?, bytes)
    }

    pub fn open(address: Address, bytes: usize) -> io::Result<Self> {
        Self::map(SharedFile::open(address)?, bytes)
    }

    fn map(file: SharedFile, bytes: usize) -> io::Result<Self> {
        if file.as_file().metadata()?.len() != bytes as u64 {
            return Err(io::Error::other("it was made for another number of processes"));
        }
        let mapping = file.map(0..bytes, 1)?;
        mapping.leave_out_of_dumps();
        let start = NonNull::new(mapping.start()).ok_or_else(|| io::Error::other("it was mapped at address 0"))?;
        // SAFETY: the mapping lasts as long as the segment.
        Ok(Self { whole: unsafe { Region::new(start, bytes) }, file, _mapping: mapping })
    }

    pub fn address(&self) -> Address {
        self.file.address()
    }

    #[inline]
    pub fn whole(&self) -> Region {
        self.whole
    }
}
