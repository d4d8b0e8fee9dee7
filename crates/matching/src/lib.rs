//! Pairs MPI messages with receives.
//!
//! A matcher holds two queues: receives that wait for a message, and messages that no receive expected. It knows
//! nothing of bytes or transports; what a receive and a message are is the caller's choice. [`Matcher`] grows as
//! needed (feature `alloc`, on by default), and [`FixedMatcher`] needs no allocator.
//!
//! Invariant: of all the entries that match, the oldest is chosen, in amortised constant time at any depth and with
//! any wildcards.
//!
//! ```
//! use rankwire_matching::{ContextId, Envelope, FixedMatcher, Pattern, Rank, Tag};
//!
//! let mut matcher = FixedMatcher::<&str, &str, 8>::new();
//! let context = ContextId(0);
//! matcher.try_post(Pattern { context, source: None, tag: Some(Tag(7)) }, "from anyone").unwrap();
//! matcher.try_post(Pattern { context, source: Some(Rank(2)), tag: None }, "from rank 2").unwrap();
//!
//! let envelope = Envelope { context, source: Rank(2), tag: Tag(7) };
//! assert_eq!(matcher.take_receive(&envelope), Some("from anyone"));
//! assert_eq!(matcher.take_receive(&envelope), Some("from rank 2"));
//! assert_eq!(matcher.take_receive(&envelope), None);
//! ```
#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;

mod envelope;
mod index;
mod list;
mod match_bits;
mod matcher;
mod queue;
mod storage;

pub use envelope::{ContextId, Envelope, Pattern, Rank, Tag};
#[cfg(feature = "alloc")]
pub use matcher::Matcher;
pub use matcher::{FixedMatcher, MatcherIn, MessageKey, ReceiveKey};
#[cfg(feature = "alloc")]
pub use storage::Growing;
pub use storage::{Fixed, Storage};
