//! MPI's point-to-point protocols, as state machines with no I/O and no clock.
//!
//! An [`Endpoint`] turns sends and receives into frames for any [`rankwire_transport::Transport`]. A short message
//! goes *eagerly*, with its envelope. A long one, or any one once the receiver's credit is spent, is only announced
//! and moves when a receive has matched it (*rendezvous*).
//!
//! Invariant: whatever arrives is taken at once, so no link ever waits for the user, and a program that would not
//! deadlock with synchronous sends does not deadlock.
//!
//! ```
//! use rankwire_matching::{ContextId, Envelope, Pattern, Rank, Tag};
//! use rankwire_protocol::{Buffer, Endpoint, Limits, Outgoing};
//! use rankwire_transport::{PeerId, simulated::Network};
//!
//! let network = Network::new(2, 1);
//! let endpoint = |me| Endpoint::new(network.link(PeerId(me)), PeerId(me), 2, Limits::new(64, 2));
//! let (mut sender, mut receiver) = (endpoint(0), endpoint(1));
//! let (text, mut copy) = (*b"hello", [0u8; 5]);
//! // SAFETY: both arrays outlive the transfers and are left alone until those end.
//! let (from, into) = unsafe { (Buffer::bytes(text.as_ptr(), 5), Buffer::bytes(copy.as_mut_ptr(), 5)) };
//!
//! let envelope = Envelope { context: ContextId(0), source: Rank(0), tag: Tag(7) };
//! sender.send(Outgoing::new(PeerId(1), envelope), from);
//! let receive = receiver.receive(Pattern { context: ContextId(0), source: None, tag: None }, None, into);
//! while receiver.is_done(receive) == Some(false) {
//!     sender.progress(None);
//!     receiver.progress(None);
//! }
//! assert_eq!(&copy, b"hello");
//! ```
#![no_std]

extern crate alloc;

mod arrival;
mod credit;
mod endpoint;
mod frame;
mod handshake;
mod memory;
mod message;
mod outbox;
mod receiving;
mod receiving_at_once;
mod rendezvous;
mod retraction;
mod sending;
mod tools;
mod transfer;

pub use credit::Limits;
pub use endpoint::Endpoint;
pub use handshake::{HandshakeError, VERSION, greeting, read_greeting};
pub use memory::buffer::Buffer;
pub use memory::combine::Combiner;
pub use memory::device::{DeviceMemory, DeviceTransfer, Fetch};
pub use message::MessageId;
pub use sending::{BY_PEER, Outgoing};
pub use tools::annotation::Event;
pub use tools::inspection::{MessageInfo, Stage, Traffic};
pub use transfer::{Ending, Outcome, TransferId};
