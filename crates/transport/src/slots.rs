//! Memory in which the processes of one host leave notes for each other.

use crate::{PeerId, Source};

/// Each process has some numbered slots that it writes and all its peers read.
///
/// A note has a *stamp*, which is above 0 and rises with each note in that slot. A slot keeps its last two notes if
/// their stamps differ by 1 or 2, and a stamp that is left out has none. It is for the user to know that nobody still
/// reads the one that a new note replaces.
pub trait Slots {
    /// How many slots a process has.
    fn count(&self) -> u32;

    /// Whether `peer` shares them. Nothing else here may name one that does not.
    fn reaches(&self, _peer: PeerId) -> bool {
        true
    }

    /// The longest note.
    fn bytes(&self) -> usize;

    /// Publishes all of `note`, and wakes those of `readers` that sleep.
    fn publish(&mut self, slot: u32, stamp: u64, note: &mut dyn Source, readers: &[PeerId]);

    /// The same for a note in one piece.
    fn publish_bytes(&mut self, slot: u32, stamp: u64, mut note: &[u8], readers: &[PeerId]) {
        self.publish(slot, stamp, &mut note, readers);
    }

    /// Wakes `peer` if it sleeps, because something that it waits for has changed in memory that the two share.
    fn wake(&mut self, _peer: PeerId) {}

    /// A peer's note, once it has been published.
    fn read(&self, peer: PeerId, slot: u32, stamp: u64) -> Option<&[u8]>;
}
