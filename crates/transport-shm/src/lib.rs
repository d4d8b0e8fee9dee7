//! Frames between the processes of one host, through shared memory.
//!
//! A process's first and occasional frames to a peer go to that peer's *inbox*. Once it sends often, or a long payload, it
//! gets a ring of its own to the peer. A short frame is then one cache line: of the ring, or the *reply line* that the pair
//! hands back and forth. A long payload goes in pieces, which the receiver copies out while the sender fills the next: in a
//! *migrating buffer*, which stays with the receiver for its own next payload, or else in chunks of the sender's pool.
//!
//! Invariant: all that a ring's frame of one line touches has one writer at a time, so one to a peer that is awake and polls
//! the ring takes no atomic read-modify-write and no fence.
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
#[allow(unsafe_code)]
mod help;
mod inbox;
mod link;
mod memory;
mod migrating;
mod occasional;
mod peer;
mod pool;
mod receiving;
#[allow(unsafe_code)]
mod remote;
mod ring;
mod senders;
mod sending;
mod slots;
#[cfg(test)]
mod tests;

pub use link::ShmTransport;
pub use remote::allow_reads_by_descendants_of;
