//! From the buffers of a collective to what the engine needs to know of it.
//!
//! A [`Call`] works out the sizes of the blocks from buffers that are known, and refuses lengths that do not go
//! together. Bindings whose programs give addresses and counts come in through [`arguments`], which first decides which
//! of those this rank may read.

pub mod arguments;
mod call;
pub mod lists;
pub mod overlap;

pub use call::{Call, Lengths, Members, Reducing};
