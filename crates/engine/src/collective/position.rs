//! How far a rank has got in a schedule, and in the rounds of the shared slots.

use std::ops::Range;

use rankwire_collective::{Round, SLOT_LEVELS};

use super::setup::SetupRef;
use crate::comm::SharedSlots;

pub(super) struct Position {
    /// The index of the next step.
    pub next: usize,
    /// At each level, the last round that has been begun, or else the one before the schedule's first.
    pub rounds: [u64; SLOT_LEVELS],
    /// The level of the latest round, and how many of its notes are still to be read.
    pub level: u8,
    unread: u32,
}

impl Position {
    /// Claims the schedule's rounds, so this must be called in the order of the collectives.
    #[inline(always)]
    pub fn at_start(setup: SetupRef) -> Self {
        let mut rounds = [0; SLOT_LEVELS];
        for (level, &count) in setup.plan.rounds.iter().enumerate().take(setup.plan.levels) {
            setup.slots(level as u8).into_iter().for_each(|slots| rounds[level] = slots.claim(count));
        }
        Self { next: 0, rounds, level: 0, unread: 0 }
    }

    /// The latest round.
    #[inline(always)]
    pub fn round(&self) -> u64 {
        self.rounds[usize::from(self.level)]
    }

    /// Whether the round before the next has been finished, which may be another collective's.
    #[inline(always)]
    pub fn may_signal(&self, slots: &SharedSlots, level: u8) -> bool {
        slots.has_finished(self.rounds[usize::from(level)])
    }

    /// Begins the next round. `publish` is given that and the readers of this member's note, if there are any.
    #[inline(always)]
    pub fn signal(&mut self, slots: &SharedSlots, level: u8, kind: Round, publish: impl FnOnce(u64, Range<u32>)) {
        let (readers, reads) = kind.part_of(slots.me(), slots.members());
        self.rounds[usize::from(level)] += 1;
        (self.level, self.unread) = (level, reads);
        if !readers.is_empty() {
            publish(self.round(), readers);
        }
        if reads == 0 {
            slots.finish(self.round());
        }
    }

    /// One more note of the latest round needs no reading.
    #[inline(always)]
    pub fn count_note(&mut self, slots: &SharedSlots) {
        self.unread -= 1;
        if self.unread == 0 {
            slots.finish(self.round());
        }
    }
}
