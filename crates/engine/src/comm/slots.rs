//! Lends the transport's shared slots to communicators, for their short collectives.
//!
//! A member has a slot for each of its groups in the communicator's hierarchy, and for each [`Sequence`]. In a *round*,
//! members of a group publish one note each, for others to read. A slot's stamps keep rising from one communicator to
//! the next. When a communicator is freed, each member publishes one last note to each group; whoever has seen all of
//! those knows that nobody reads its slots any more.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use rankwire_collective::{Hierarchy, SLOT_LEVELS};
use rankwire_transport::{PeerId, Slots, Source};

use super::{Group, Route, Sequence};

/// The first of a process's slots for a communicator, and a stamp that none of their notes has passed.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub index: u32,
    pub stamp: u64,
}

/// The slots of one group's members, for one [`Sequence`]. Rounds count from 1.
pub(crate) struct SharedSlots {
    slots: Vec<Slot>,
    peers: Vec<PeerId>,
    me: u32,
    /// The rounds that collectives have claimed, in their order of starting.
    claimed: Cell<u64>,
    /// The rounds in which this member has read every note that it reads.
    finished: Cell<u64>,
}

impl SharedSlots {
    #[inline(always)]
    pub fn members(&self) -> u32 {
        self.slots.len() as u32
    }

    #[inline(always)]
    pub fn me(&self) -> u32 {
        self.me
    }

    pub fn peer(&self, member: u32) -> PeerId {
        self.peers[member as usize]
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

    /// This member has read its notes of `round`.
    #[inline(always)]
    pub fn finish(&self, round: u64) {
        self.finished.set(round);
    }

    #[inline(always)]
    pub fn has_finished(&self, round: u64) -> bool {
        self.finished.get() >= round
    }

    #[inline]
    pub fn publish(&self, memory: &mut dyn Slots, round: u64, note: &mut dyn Source, readers: Range<u32>) {
        let Slot { index, stamp } = self.slots[self.me as usize];
        memory.publish(index, stamp + round, note, &self.peers[readers.start as usize..readers.end as usize]);
    }

    /// For all members.
    #[inline(always)]
    pub fn publish_bytes(&self, memory: &mut dyn Slots, round: u64, note: &[u8]) {
        let Slot { index, stamp } = self.slots[self.me as usize];
        memory.publish_bytes(index, stamp + round, note, &self.peers);
    }

    #[inline]
    pub fn read<'a>(&self, memory: &'a dyn Slots, member: u32, round: u64) -> Option<&'a [u8]> {
        let Slot { index, stamp } = self.slots[member as usize];
        memory.read(self.peers[member as usize], index, stamp + round)
    }

    /// A round is left out, lest the last note pass for an arrival at a barrier that this member never enters.
    fn last_round(&self) -> u64 {
        self.claimed.get() + 2
    }
}

/// This process's slots.
pub(super) struct SlotPool {
    /// How many levels the slots of one communicator serve. None has more than the job has on this host.
    levels: usize,
    never_used: Range<u32>,
    free: Vec<Slot>,
    /// The routes of freed communicators, and whether this member's last notes are out.
    retiring: Vec<(Rc<Route>, bool)>,
}

impl SlotPool {
    pub fn new(count: u32, levels: usize) -> Self {
        Self { levels: levels.clamp(1, SLOT_LEVELS), never_used: 0..count, free: Vec::new(), retiring: Vec::new() }
    }

    pub fn take(&mut self, memory: &mut dyn Slots) -> Option<Slot> {
        self.reclaim(memory);
        let width = 2 * self.levels;
        self.free
            .pop()
            .or_else(|| self.never_used.nth(width - 1).map(|last| Slot { index: last + 1 - width as u32, stamp: 0 }))
    }

    pub fn give_back(&mut self, slot: Slot) {
        self.free.push(slot);
    }

    /// The slots of this member's groups, by level and [`Sequence`]. There are none unless each member on this host has
    /// `offered` some, so the members of a host all have them or all lack them.
    pub fn share(
        &self,
        (members, me): (&Group, u32),
        hierarchy: &Hierarchy,
        offered: impl Fn(u32) -> Option<Slot>,
        memory: &dyn Slots,
    ) -> Box<[[SharedSlots; 2]]> {
        let has_offered = |&member: &u32| offered(member).is_some() && memory.reaches(members.peer(member));
        if hierarchy.depth().min(SLOT_LEVELS) > self.levels || !hierarchy.host().iter().all(has_offered) {
            return Box::default();
        }
        let of_level = |(level, group): (u32, Vec<u32>)| {
            [Sequence::Blocking, Sequence::Nonblocking].map(|sequence| {
                let slot = |first: Slot| Slot { index: first.index + 2 * level + sequence as u32, ..first };
                SharedSlots {
                    slots: group.iter().filter_map(|&member| offered(member)).map(slot).collect(),
                    peers: group.iter().map(|&member| members.peer(member)).collect(),
                    me: group.iter().take_while(|&&member| member != me).count() as u32,
                    claimed: Cell::new(0),
                    finished: Cell::new(0),
                }
            })
        };
        (0..SLOT_LEVELS as u32).zip(hierarchy.groups()).map(of_level).collect()
    }

    pub fn retire(&mut self, route: Rc<Route>, memory: &mut dyn Slots) {
        if route.has_slots() {
            self.retiring.push((route, false));
            self.reclaim(memory);
        }
    }

    fn reclaim(&mut self, memory: &mut dyn Slots) {
        self.retiring.retain_mut(|(route, has_left)| {
            if Rc::strong_count(route) > 1 {
                return true;
            }
            let mut groups = route.slots.iter().map(|[blocking, _]| blocking);
            if !std::mem::replace(has_left, true) {
                // It is not empty, lest it pass for a leader's release from that barrier.
                groups.clone().for_each(|group| group.publish_bytes(memory, group.last_round(), &[0]));
            }
            let all_have_left = groups.all(|group| {
                (0..group.members()).all(|member| group.read(memory, member, group.last_round()).is_some())
            });
            if all_have_left {
                let (first, used) = (&route.slots[0][0], route.slots.iter().flatten().map(SharedSlots::last_round));
                let own = first.slots[first.me as usize];
                self.free.push(Slot { stamp: own.stamp + used.fold(0, u64::max), ..own });
            }
            !all_have_left
        });
    }
}
