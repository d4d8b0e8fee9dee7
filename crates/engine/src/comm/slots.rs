//! Lends the transport's shared slots to communicators, for their short collectives.
//!
//! In a *round*, each member publishes one note in its slot and reads the note of every other. A slot's stamps keep
//! rising from one communicator to the next. When a communicator is freed, each member publishes one last note; whoever
//! has seen all of those knows that nobody reads its slot any more.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::rc::Rc;

use rankwire_transport::{PeerId, Slots, Source};

use super::{Group, Route, Sequence};

/// In a round each member reads every other's note, so larger communicators do better with a tree of messages.
const MEMBERS: RangeInclusive<u32> = 2..=32;

/// How many live communicators get a slot. Having one changes how a reduction rounds, so it must follow from the
/// program alone; the other slots stand in for those that slower members have yet to let go of.
const MOST_LENT: u32 = 16;

/// The first of a process's two slots for a communicator, and a stamp that none of their notes has passed.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub index: u32,
    pub stamp: u64,
}

/// The members' slots for one [`Sequence`] of a communicator. Rounds count from 1.
pub(crate) struct SharedSlots {
    slots: Vec<Slot>,
    peers: Vec<PeerId>,
    /// The rounds that collectives have claimed, in their order of starting.
    claimed: Cell<u64>,
    /// The rounds in which this member has read every note.
    finished: Cell<u64>,
}

impl SharedSlots {
    /// One for each [`Sequence`]; `None` unless every member is on this host and has offered a slot.
    pub(super) fn pair(
        members: &Group,
        offered: impl Iterator<Item = Option<Slot>>,
        memory: &dyn Slots,
    ) -> Option<[Self; 2]> {
        let fits = MEMBERS.contains(&members.size()) && members.peers().all(|peer| memory.reaches(peer));
        let slots: Vec<Slot> = fits.then(|| offered.collect()).flatten()?;
        Some([Sequence::Blocking, Sequence::Nonblocking].map(|sequence| Self {
            slots: slots.iter().map(|&slot| Slot { index: slot.index + sequence as u32, ..slot }).collect(),
            peers: members.peers().collect(),
            claimed: Cell::new(0),
            finished: Cell::new(0),
        }))
    }

    #[inline(always)]
    pub fn members(&self) -> u32 {
        self.slots.len() as u32
    }

    /// The round that the next collective would start with, if all earlier ones are finished.
    #[inline(always)]
    pub fn next_round_if_idle(&self) -> Option<u64> {
        (self.finished == self.claimed).then(|| self.claimed.get() + 1)
    }

    /// Claims the next so many rounds, and returns the one before them.
    #[inline(always)]
    pub fn claim(&self, rounds: u64) -> u64 {
        self.claimed.replace(self.claimed.get() + rounds)
    }

    /// This member has read every note of `round`.
    #[inline(always)]
    pub fn finish(&self, round: u64) {
        self.finished.set(round);
    }

    #[inline(always)]
    pub fn has_finished(&self, round: u64) -> bool {
        self.finished.get() >= round
    }

    #[inline]
    pub fn publish(&self, memory: &mut dyn Slots, me: u32, round: u64, note: &mut dyn Source) {
        let Slot { index, stamp } = self.slots[me as usize];
        memory.publish(index, stamp + round, note, &self.peers);
    }

    #[inline(always)]
    pub fn publish_bytes(&self, memory: &mut dyn Slots, me: u32, round: u64, note: &[u8]) {
        let Slot { index, stamp } = self.slots[me as usize];
        memory.publish_bytes(index, stamp + round, note, &self.peers);
    }

    #[inline]
    pub fn read<'a>(&self, memory: &'a dyn Slots, member: u32, round: u64) -> Option<&'a [u8]> {
        let Slot { index, stamp } = self.slots[member as usize];
        memory.read(self.peers[member as usize], index, stamp + round)
    }
}

/// This process's slots.
pub(super) struct SlotPool {
    free: Vec<Slot>,
    /// How many are with live communicators, or with those being made.
    lent: u32,
    /// The routes of freed communicators, and whether this member's last note is out.
    retiring: Vec<(Rc<Route>, bool)>,
}

impl SlotPool {
    pub fn new(count: u32) -> Self {
        let free = (0..count / 2).rev().map(|pair| Slot { index: 2 * pair, stamp: 0 }).collect();
        Self { free, lent: 0, retiring: Vec::new() }
    }

    pub fn take(&mut self, memory: &mut dyn Slots) -> Option<Slot> {
        self.reclaim(memory);
        self.free.pop_if(|_| self.lent < MOST_LENT).inspect(|_| self.lent += 1)
    }

    pub fn give_back(&mut self, slot: Slot) {
        self.lent -= 1;
        self.free.push(slot);
    }

    pub fn retire(&mut self, route: Rc<Route>, memory: &mut dyn Slots) {
        if route.slots.is_some() {
            self.lent -= 1;
            self.retiring.push((route, false));
            self.reclaim(memory);
        }
    }

    fn reclaim(&mut self, memory: &mut dyn Slots) {
        self.retiring.retain_mut(|(route, has_left)| {
            let Some([first, second]) = route.slots.as_ref().filter(|_| Rc::strong_count(route) == 1) else {
                return true;
            };
            // A round is left out, lest the last note pass for an arrival at a barrier that this member never enters.
            let (own, last) = (first.slots[route.me() as usize], first.claimed.get() + 2);
            if !std::mem::replace(has_left, true) {
                first.publish_bytes(memory, route.me(), last, &[]);
            }
            let all_have_left = (0..first.members()).all(|member| first.read(memory, member, last).is_some());
            if all_have_left {
                self.free.push(Slot { stamp: own.stamp + last.max(second.claimed.get()), ..own });
            }
            !all_have_left
        });
    }
}

#[cfg(all(test, feature = "shm"))]
mod tests {
    use rankwire_transport::Transport;
    use rankwire_transport_shm::ShmTransport;

    use super::*;
    use crate::comm::Contexts;

    #[test]
    fn a_freed_communicator_makes_room_before_its_other_members_free_it() {
        let mut link = ShmTransport::new(PeerId(0), 2).unwrap();
        let memory = link.slots().unwrap();
        let mut pool = SlotPool::new(memory.count());
        for _ in 0..3 {
            let slots: Vec<Slot> = std::iter::from_fn(|| pool.take(memory)).collect();
            assert_eq!(slots.len(), 16);
            for slot in slots {
                let mut route = Route::new(Group::run(0, 2), Contexts::Same(0), 0, None);
                route.slots = SharedSlots::pair(route.members(), [Some(slot); 2].into_iter(), memory);
                pool.retire(Rc::new(route), memory);
            }
        }
    }
}
