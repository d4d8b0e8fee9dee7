//! Shared slots on the simulated network.
//!
//! A note reaches the other processes of its host after a seeded delay. As in real shared memory, all see the notes in
//! one order, and nothing that a process sends overtakes a note that it has published.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::rc::Rc;
use alloc::vec;
use core::ops::Range;

use super::{LONGEST_DELAY, Network, State};
use crate::{PeerId, Slots, Source};

const SLOTS: u32 = 128;
/// Small, so that test data of modest length is too long for a slot.
const LONGEST_NOTE: usize = 4096;
/// A note replaces the one that is this many stamps older, so a reader that is too late sees the wrong one.
const NOTES_KEPT: u64 = 4;

#[derive(Clone)]
struct Note {
    writer: PeerId,
    slot: u32,
    stamp: u64,
    bytes: Rc<[u8]>,
}

/// The notes that their readers have not seen yet.
#[derive(Default)]
pub(super) struct NotesInFlight {
    /// By reader, each with the time from which it can be seen.
    unseen: BTreeMap<PeerId, VecDeque<(u64, Note)>>,
    /// When the latest can be seen.
    pub last_due: u64,
}

/// The slots of a host, as one of its processes sees them.
pub(super) struct View {
    network: Network,
    me: PeerId,
    host: Range<u32>,
    notes: BTreeMap<(PeerId, u32, u64), Note>,
}

impl View {
    pub fn new(network: Network, me: PeerId, host: Range<u32>) -> Self {
        Self { network, me, host, notes: BTreeMap::new() }
    }

    /// Lets time pass, and takes in the notes that are due.
    pub fn refresh(&mut self) {
        let network = self.network.clone();
        let State { clock, notes, .. } = &mut *network.0.borrow_mut();
        *clock += 1;
        let unseen = notes.unseen.entry(self.me).or_default();
        while let Some((_, note)) = unseen.pop_front_if(|(due, _)| due <= clock) {
            self.keep(note);
        }
    }

    fn keep(&mut self, note: Note) {
        self.notes.insert((note.writer, note.slot, note.stamp % NOTES_KEPT), note);
    }
}

impl Slots for View {
    fn count(&self) -> u32 {
        SLOTS
    }

    fn reaches(&self, peer: PeerId) -> bool {
        self.host.contains(&peer.0)
    }

    fn bytes(&self) -> usize {
        LONGEST_NOTE
    }

    fn publish(&mut self, slot: u32, stamp: u64, note: &mut dyn Source, _readers: &[PeerId]) {
        assert!(slot < SLOTS && note.remaining() <= LONGEST_NOTE, "the note does not fit slot {slot}");
        let mut bytes = vec![0; note.remaining()];
        note.fill(&mut bytes);
        let note = Note { writer: self.me, slot, stamp, bytes: bytes.into() };
        self.keep(note.clone());

        let State { rng, clock, notes, .. } = &mut *self.network.0.borrow_mut();
        notes.last_due = notes.last_due.max(*clock + rng.u64(..LONGEST_DELAY));
        for reader in self.host.clone().map(PeerId).filter(|&reader| reader != self.me) {
            notes.unseen.entry(reader).or_default().push_back((notes.last_due, note.clone()));
        }
    }

    fn read(&self, peer: PeerId, slot: u32, stamp: u64) -> Option<&[u8]> {
        assert!(self.reaches(peer), "peer {} is on another host", peer.0);
        let note = self.notes.get(&(peer, slot, stamp % NOTES_KEPT))?;
        (note.stamp >= stamp).then_some(&note.bytes)
    }
}
