//! Frames between the processes of one host, through shared memory.
//!
//! Each ordered pair has a small ring, touched only once it is used. A short frame is one cache line: of the ring, or the
//! *reply line* that the pair hands back and forth. A long payload goes in pieces, which the receiver copies out while the
//! sender fills the next: in a *migrating buffer*, which stays with the receiver for its own next payload, or else in
//! chunks of the sender's pool.
//!
//! Invariant: all that a frame of one line touches has one writer at a time, so one to a peer that is awake takes no atomic
//! read-modify-write and no fence.
//! The memory has no name, so nothing outlives the processes.
//!
//! ```
//! use rankwire_transport::{PeerId, Transport, Urgency, kit::Recorder};
//! use rankwire_transport_shm::ShmTransport;
//!
//! let (mut first, mut second) = (ShmTransport::new(PeerId(0), 2)?, ShmTransport::new(PeerId(1), 2)?);
//! first.add_peer(PeerId(1), &second.address())?;
//! second.add_peer(PeerId(0), &first.address())?;
//!
//! first.send(PeerId(1), b"header", &mut &b"payload"[..], Urgency::Now)?;
//! let mut recorder = Recorder::default();
//! second.poll(None, &mut recorder);
//! assert_eq!(recorder.frames[0].payload, b"payload");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod channel;
mod doorbell;
mod layout;
mod link;
mod migrating;
mod pool;
mod receiving;
#[allow(unsafe_code)]
mod region;
#[allow(unsafe_code)]
mod remote;
mod ring;
#[allow(unsafe_code)]
mod segment;
mod sending;
mod slots;

pub use link::ShmTransport;
pub use remote::allow_reads_by_descendants_of;
