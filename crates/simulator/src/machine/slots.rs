//! Shared slots on the simulated machine. A note can be seen a latency after it is whole.

use std::collections::BTreeMap;

use rankwire_transport::{PeerId, Slots, Source};

use super::{Event, Link, Machine, Payload, with};
use crate::costs::{CACHE, COPY};

// These are as in the transport `shm`.
const SLOTS: u32 = 128;
const NOTES_KEPT: u64 = 4;
const LONGEST_NOTE: usize = (132 << 10) - 64;

/// Stands for any bytes that are only counted.
pub(super) static ZEROS: [u8; LONGEST_NOTE] = [0; LONGEST_NOTE];

struct Note {
    stamp: u64,
    published: f64,
    payload: Payload,
}

/// A note's writer, slot and stamp.
type Name = (usize, u32, u64);

/// What the machine keeps for one rank.
#[derive(Default)]
pub(super) struct State {
    notes: BTreeMap<(u32, u64), Note>,
    /// The ranks that wait for a note of this one's.
    readers: Vec<usize>,
    /// The note that it has last read, which is in its cache.
    found: Option<Name>,
    /// The note that it will be woken for.
    pub missed: Option<Name>,
}

impl State {
    pub fn last_writer(&self) -> Option<usize> {
        self.found.map(|(writer, ..)| writer)
    }
}

impl Machine {
    fn publish(&mut self, slot: u32, stamp: u64, note: &mut dyn Source) {
        let (me, payload) = (self.running, self.payload(note));
        let writer = &mut self.ranks[me];
        writer.operations += 1;
        writer.clock += CACHE.gap + payload.length as f64 * COPY;
        let published = writer.clock;
        writer.slots.notes.insert((slot, stamp % NOTES_KEPT), Note { stamp, published, payload });
        for reader in std::mem::take(&mut writer.slots.readers) {
            self.schedule(published + self.cluster.between(me, reader).latency, Event::Wakes(reader));
        }
    }

    fn read(&mut self, name @ (writer, slot, stamp): Name) -> Option<*const [u8]> {
        let (me, level) = (self.running, self.cluster.between(self.running, writer));
        let note = self.ranks[writer].slots.notes.get(&(slot, stamp % NOTES_KEPT)).filter(|note| note.stamp >= stamp);
        let note = note.map(|Note { published, payload, .. }| {
            let bytes: *const [u8] = payload.bytes.as_deref().unwrap_or(&ZEROS[..payload.length]);
            (published + if writer == me { 0.0 } else { level.latency }, bytes)
        });
        let reader = &mut self.ranks[me];
        match note {
            Some((visible, bytes)) if visible <= reader.clock => {
                if reader.slots.found.replace(name) != Some(name) {
                    reader.operations += 1;
                    reader.clock += level.gap;
                    if writer != me {
                        reader.peers.push(writer as u32);
                        self.ranks[writer].peers.push(me as u32);
                    }
                }
                return Some(bytes);
            }
            _ if reader.slots.missed.replace(name) == Some(name) => {}
            Some((visible, _)) => self.schedule(visible, Event::Wakes(me)),
            None => self.ranks[writer].slots.readers.push(me),
        }
        None
    }
}

impl Slots for Link {
    fn count(&self) -> u32 {
        SLOTS
    }

    fn reaches(&self, peer: PeerId) -> bool {
        with(|machine| machine.cluster.host(peer.index()) == machine.cluster.host(machine.running))
    }

    fn bytes(&self) -> usize {
        LONGEST_NOTE
    }

    fn publish(&mut self, slot: u32, stamp: u64, note: &mut dyn Source, _: &[PeerId]) {
        with(|machine| machine.publish(slot, stamp, note));
    }

    fn read(&self, peer: PeerId, slot: u32, stamp: u64) -> Option<&[u8]> {
        // SAFETY: a note's bytes stay in place until a later note replaces it, which by the contract of `Slots` is only
        // once nobody reads it.
        with(|machine| machine.read((peer.index(), slot, stamp))).map(|bytes| unsafe { &*bytes })
    }
}
