//! Queue pairs. Packets and the time go in; packets, completions and a deadline come out.
//!
//! The time is any [`Duration`](core::time::Duration) that does not go back. Work owns its bytes, and its completion
//! hands them back, unless they are [`Lent`].

mod datagram;
mod inbound;
#[allow(unsafe_code)]
mod lent;
mod memory;
mod reliable;
mod requester;
mod responder;
mod settings;
mod unreliable;
mod window;
mod work;

pub use datagram::Datagram;
pub use lent::Lent;
pub use memory::{Access, Memory, Remote};
pub use reliable::Reliable;
pub use settings::{End, Mtu, Settings};
pub use unreliable::Unreliable;
pub use work::{Completion, Done, Fault, MAX_MESSAGE, Refused, Work};
