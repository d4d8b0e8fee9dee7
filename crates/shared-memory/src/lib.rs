//! Memory that the processes of one host share: an anonymous file of one, which the others get over a socket.
//!
//! Invariant: it has no name in any file system, so nothing is left of it once its processes have ended.
//!
//! ```
//! use rankwire_shared_memory::SharedFile;
//!
//! let made = SharedFile::create(100)?;
//! let found = SharedFile::open(made.address())?;
//! let (first, second) = (made.map(0..100, 1)?, found.map(40..100, 1)?);
//! // SAFETY: both are byte 40 of the file, which nothing else uses.
//! unsafe {
//!     first.start().add(40).write(7);
//!     assert_eq!(second.start().read(), 7);
//! }
//! # Ok::<(), std::io::Error>(())
//! ```

mod file;
#[allow(unsafe_code)]
mod fork;
mod heap;
#[allow(unsafe_code)]
mod mapping;
mod offer;
#[allow(unsafe_code)]
mod peer;
mod peer_heaps;
mod socket;

pub use file::{FileServer, SharedFile, largest_file};
pub use heap::{HeapMapping, Location, allocate, free, heap_mapping, key, locate};
pub use mapping::Mapping;
pub use peer::pid_namespace;
pub use peer_heaps::{Key, PeerHeaps};
pub use socket::Address;
