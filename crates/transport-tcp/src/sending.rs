//! Writing frames: short ones are gathered, and long ones go through a staging buffer.

pub(crate) mod burst;
pub(crate) mod flusher;
pub(crate) mod loans;
pub(crate) mod outbox;
#[allow(unsafe_code)]
mod staging_buffer;
