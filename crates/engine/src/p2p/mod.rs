//! Point-to-point communication: sends, receives and probes, in all their forms.

mod buffered;
mod exchange;
mod partitioned;
mod persistent;
mod receive;
mod send;

pub use buffered::{BufferOwner, BufferSize, SendBuffers};
