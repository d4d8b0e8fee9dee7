//! Stands in for memory on a GPU, where each short access takes microseconds.

use rankwire_engine::{Buffer, Result};

use crate::Direction;
use crate::team::writable;

/// Has `work` move `memory`, or a copy on the host if it is on a GPU. `work` says how many bytes it moved.
pub(crate) fn on_host(
    memory: &Buffer,
    direction: Direction,
    work: impl FnOnce(&Buffer) -> Result<usize>,
) -> Result<usize> {
    if !memory.is_on_device() {
        return work(memory);
    }
    let mut copy = if direction == Direction::Write { memory.to_vec() } else { vec![0; memory.len()] };
    // SAFETY: the copy is left alone until the work is done.
    let moved = work(&unsafe { writable(&mut copy[..]) })?;
    if direction == Direction::Read {
        memory.write(0, &copy[..moved]);
    }
    Ok(moved)
}
