//! The file that a host's processes share, which the first of them makes.

use std::io;
use std::ops::Range;
use std::ptr::NonNull;

use rankwire_shared_memory::{Address, FileServer, Mapping, SharedFile, largest_file};

use super::layout::Layout;
use super::region::Region;

pub(crate) struct Segment {
    /// A process that is alone shares nothing.
    file: Option<SharedFile>,
    bytes: usize,
    mappings: Vec<Mapping>,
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
        let bytes = largest_file().clamp(layout.least_bytes(), layout.most_bytes());
        let (file, server) = if layout.processes == 1 {
            (None, None)
        } else if may_wait {
            let (file_server, file) = FileServer::create(bytes)?;
            (Some(file), Some(SegmentServer::Caller(file_server)))
        } else {
            let file = SharedFile::create_sparse(bytes)?;
            (Some(file.without_offer()), Some(SegmentServer::Thread(file)))
        };
        Ok((Self { file, bytes, mappings: Vec::new() }, server))
    }

    pub fn open(address: Address) -> io::Result<Self> {
        let file = SharedFile::receive(address)?;
        Ok(Self { bytes: file.as_file().metadata()?.len() as usize, file: Some(file), mappings: Vec::new() })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Maps some of its pages, for as long as it lasts.
    pub fn map(&mut self, bytes: Range<usize>) -> io::Result<Region> {
        let length = bytes.len();
        let mapping = self.file.as_ref().map_or_else(|| Mapping::private(length, 1), |file| file.map(bytes, 1))?;
        mapping.leave_out_of_dumps();
        let start = NonNull::new(mapping.start()).ok_or_else(|| io::Error::other("it was mapped at address 0"))?;
        self.mappings.push(mapping);
        // SAFETY: the mapping lasts as long as the segment.
        Ok(unsafe { Region::new(start, length) })
    }
}
