//! RoCE v2, InfiniBand's transport over UDP, for hosts with no adapter.
//!
//! [`packet`] is the wire format and [`queue`] the queue pairs. Both are `no_std`, do no I/O and take the time as
//! an argument. With the feature `std`, which is on by default, `RoceTransport` carries Rankwire's frames on them.
//!
//! Invariant: a packet touches memory only after its queue pair number, partition key, sequence number, remote
//! key, rights and bounds have all been checked.
//!
//! ```
//! use core::time::Duration;
//! use rankwire_transport_roce::packet::{Psn, Qpn};
//! use rankwire_transport_roce::queue::{Done, End, Memory, Reliable, Settings, Work};
//!
//! let (here, there) = (End::new(Qpn::new(17), Psn::new(5)), End::new(Qpn::new(18), Psn::new(9)));
//! let mut first = Reliable::new(Settings::new(here, there));
//! let mut second = Reliable::new(Settings::new(there, here));
//! second.post_receive(1, Vec::new(), 64)?;
//! first.post(2, Work::Send { data: b"x".to_vec(), immediate: None })?;
//!
//! let (now, first_memory, mut second_memory) = (Duration::ZERO, Memory::default(), Memory::default());
//! while let Some(packet) = first.transmit(now, &first_memory) {
//!     second.receive(now, &packet, &mut second_memory);
//! }
//! let arrived = second.completion().map(|completion| completion.outcome);
//! assert_eq!(arrived, Some(Ok(Done::Received { data: b"x".to_vec(), immediate: None, source: here.number })));
//! # Ok::<(), rankwire_transport_roce::queue::Refused>(())
//! ```
#![cfg_attr(not(feature = "std"), no_std)]

extern crate alloc;

#[allow(unsafe_code)]
mod copy;
pub mod packet;
pub mod queue;
#[cfg(feature = "std")]
mod udp;

#[cfg(feature = "std")]
pub use udp::{Config, RoceTransport};
