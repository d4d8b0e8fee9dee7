//! Keeps bytes at the same place in a cache line in memory and in the stream.
//!
//! The kernel lays what a thread writes end to end in its pages, starting afresh whenever all were freed, and copies
//! with the processor's string instruction. On AMD EPYC, a ping-pong of 1 MiB on loopback took 480 µs when source and
//! page disagreed within a line, and 135 µs when they agreed. So filler between frames makes each write end on a
//! line, and puts a long payload where its address wants it.

use crate::frame::FILLER;

/// A buffer needs this much to spare for [`shifted`].
pub(crate) const LINE: usize = 64;

/// The filler that takes a stream from `position` to the place that `target` has in its line.
#[inline]
pub(crate) fn filler(position: usize, target: usize) -> &'static [u8] {
    &[FILLER; LINE][..target.wrapping_sub(position) % LINE]
}

/// The part of `buffer` that agrees with a stream at `position`.
#[inline]
pub(crate) fn shifted(buffer: &mut [u8], position: usize) -> &mut [u8] {
    let (skipped, length) = (filler(buffer.as_ptr().addr(), position).len(), buffer.len() - LINE);
    &mut buffer[skipped..][..length]
}
