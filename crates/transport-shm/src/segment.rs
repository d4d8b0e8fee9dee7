//! The memory that a host's processes share, which the first of them makes.

use std::io;
use std::ptr::NonNull;

use rankwire_shared_memory::{Address, FileServer, Mapping, SharedFile};

use crate::layout::Layout;
use crate::region::Region;

pub(crate) struct Segment {
    whole: Region,
    _mapping: Mapping,
}

/// How the maker gives the segment to the others.
pub(crate) enum SegmentServer {
    Thread(SharedFile),
    Caller(FileServer),
}

impl SegmentServer {
    pub fn address(&self) -> Address {
        match self {
            Self::Thread(file) => file.address(),
            Self::Caller(file_server) => file_server.address(),
        }
    }
}

impl Segment {
    pub fn create(layout: Layout, may_wait: bool) -> io::Result<(Self, Option<SegmentServer>)> {
        let bytes = layout.bytes();
        let (mapping, server) = if layout.processes == 1 {
            (Mapping::private(bytes, 1)?, None)
        } else if may_wait {
            FileServer::create(bytes)
                .map(|(file_server, mapping)| (mapping, Some(SegmentServer::Caller(file_server))))?
        } else {
            let file = SharedFile::create_sparse(bytes)?;
            (file.map(0..bytes, 1)?, Some(SegmentServer::Thread(file)))
        };
        Ok((Self::new(mapping, bytes)?, server))
    }

    pub fn open(address: Address, bytes: usize) -> io::Result<Self> {
        Self::new(address.map(0..bytes, 1)?, bytes)
    }

    fn new(mapping: Mapping, bytes: usize) -> io::Result<Self> {
        mapping.leave_out_of_dumps();
        let start = NonNull::new(mapping.start()).ok_or_else(|| io::Error::other("it was mapped at address 0"))?;
        // SAFETY: the mapping lasts as long as the segment.
        Ok(Self { whole: unsafe { Region::new(start, bytes) }, _mapping: mapping })
    }

    #[inline]
    pub fn whole(&self) -> Region {
        self.whole
    }
}
