//! Many engines in one thread, against serial oracles. Every choice follows from a seed.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "every buffer outlives the requests on it")]

mod cluster;
mod collectives;
mod construction;
mod deadlocks;
mod failures;
mod hardware;
mod hierarchy;
mod losses;
mod messages;
mod nonblocking;
mod oracle;
mod pending;
mod scheduler;
mod shortcuts;
mod windows;

use rankwire_engine::{Buffer, CommId, Party, Rank};

const WORLD: CommId = CommId::WORLD;

fn buffer(words: &mut [u64]) -> Buffer {
    unsafe { Buffer::bytes(words.as_mut_ptr().cast(), size_of_val(words)) }
}

/// A buffer that is only read.
fn source(words: &[u64]) -> Buffer {
    unsafe { Buffer::bytes(words.as_ptr().cast(), size_of_val(words)) }
}

fn rank(number: usize) -> Rank {
    Rank(number as u32)
}

fn party(number: usize) -> Party {
    Party::Rank(rank(number))
}
