//! Lends the transport's shared slots to communicators, a pair from each member, for their short collectives.
//!
//! A slot's stamps keep rising from one communicator to the next. When a communicator is freed, each member
//! publishes one last note; whoever has seen all of those knows that nobody reads its slot any more.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::rc::Rc;

use rankwire_transport::{PeerId, Slots, Source};

use crate::Group;
use crate::collective::Sequence;
use crate::communicator::Route;

/// In a round each member reads every other's note, so larger communicators do better with a tree of messages.
const MEMBERS: RangeInclusive<u32> = 2..=32;

/// How many live communicators get a slot. Having one changes how a reduction rounds, so it must follow from the
/// program alone; the other slots stand in for those that slower members have yet to let go of.
const LIVE_BOARDS: u32 = 16;

/// The first of a slot for each [`Sequence`], and a stamp that none of their notes has passed.
#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub slot: u32,
    pub stamp: u64,
}

/// The slots of one sequence of a communicator. Rounds count from 1.
pub(crate) struct Board {
    seats: Vec<Seat>,
    peers: Vec<PeerId>,
    /// The rounds that collectives have claimed, in their order of starting.
    pub claimed: Cell<u64>,
    /// The rounds in which this member has read every note.
    pub finished: Cell<u64>,
}

impl Board {
    /// One for each [`Sequence`]; `None` unless every member is on this host and has a seat.
    pub fn pair(members: &Group, seats: impl Iterator<Item = Option<Seat>>, slots: &dyn Slots) -> Option<[Self; 2]> {
        let fits = MEMBERS.contains(&members.size()) && members.peers().all(|peer| slots.reaches(peer));
        let seats: Vec<Seat> = fits.then(|| seats.collect()).flatten()?;
        Some([Sequence::Blocking, Sequence::Nonblocking].map(|sequence| Self {
            seats: seats.iter().map(|&seat| Seat { slot: seat.slot + sequence as u32, ..seat }).collect(),
            peers: members.peers().collect(),
            claimed: Cell::new(0),
            finished: Cell::new(0),
        }))
    }

    #[inline]
    pub fn publish(&self, slots: &mut dyn Slots, me: u32, round: u64, note: &mut dyn Source) {
        let Seat { slot, stamp } = self.seats[me as usize];
        slots.publish(slot, stamp + round, note, &self.peers);
    }

    #[inline(always)]
    pub fn publish_bytes(&self, slots: &mut dyn Slots, me: u32, round: u64, note: &[u8]) {
        let Seat { slot, stamp } = self.seats[me as usize];
        slots.publish_bytes(slot, stamp + round, note, &self.peers);
    }

    #[inline(always)]
    pub fn members(&self) -> u32 {
        self.seats.len() as u32
    }

    #[inline]
    pub fn read<'a>(&self, slots: &'a dyn Slots, member: u32, round: u64) -> Option<&'a [u8]> {
        let Seat { slot, stamp } = self.seats[member as usize];
        slots.read(self.peers[member as usize], slot, stamp + round)
    }
}

/// This process's slots.
pub(crate) struct Boards {
    free: Vec<Seat>,
    /// The seats of live communicators, and of those being made.
    lent: u32,
    /// The routes of freed communicators, and whether the last note is out.
    retiring: Vec<(Rc<Route>, bool)>,
}

impl Boards {
    pub fn new(slots: u32) -> Self {
        Self {
            free: (0..slots / 2).rev().map(|pair| Seat { slot: 2 * pair, stamp: 0 }).collect(),
            lent: 0,
            retiring: Vec::new(),
        }
    }

    /// The boards of the first communicator, for which every member has its first seat.
    pub fn first(&mut self, members: &Group, slots: &dyn Slots) -> Option<[Board; 2]> {
        let seat = self.lend();
        Board::pair(members, members.peers().map(|_| seat), slots)
    }

    pub fn take(&mut self, slots: &mut dyn Slots) -> Option<Seat> {
        self.reclaim(slots);
        self.lend()
    }

    fn lend(&mut self) -> Option<Seat> {
        self.free.pop_if(|_| self.lent < LIVE_BOARDS).inspect(|_| self.lent += 1)
    }

    /// Takes back a seat that was not used.
    pub fn give_back(&mut self, seat: Seat) {
        self.lent -= 1;
        self.free.push(seat);
    }

    pub fn retire(&mut self, route: Rc<Route>, slots: &mut dyn Slots) {
        if route.boards.is_some() {
            self.lent -= 1;
            self.retiring.push((route, false));
            self.reclaim(slots);
        }
    }

    fn reclaim(&mut self, slots: &mut dyn Slots) {
        self.retiring.retain_mut(|(route, said_goodbye)| {
            let Some([board, other]) = route.boards.as_ref().filter(|_| Rc::strong_count(route) == 1) else {
                return true;
            };
            // A round is left out, lest the last note pass for an arrival at a barrier that this member never enters.
            let (seat, last) = (board.seats[route.me as usize], board.claimed.get() + 2);
            if !std::mem::replace(said_goodbye, true) {
                board.publish_bytes(slots, route.me, last, &[]);
            }
            let deserted = (0..route.members.size()).all(|member| board.read(slots, member, last).is_some());
            if deserted {
                self.free.push(Seat { stamp: seat.stamp + last.max(other.claimed.get()), ..seat });
            }
            !deserted
        });
    }
}

#[cfg(all(test, feature = "shm"))]
mod tests {
    use rankwire_transport::Transport;
    use rankwire_transport_shm::ShmTransport;

    use super::*;
    use crate::communicator::Addresses;

    #[test]
    fn a_freed_communicator_makes_room_before_its_other_members_free_it() {
        let mut link = ShmTransport::new(PeerId(0), 2).unwrap();
        let slots = link.slots().unwrap();
        let mut boards = Boards::new(slots.count());
        for _ in 0..3 {
            let seats: Vec<Seat> = std::iter::from_fn(|| boards.take(slots)).collect();
            assert_eq!(seats.len(), 16);
            for seat in seats {
                let mut route = Route::new(Group::run(0, 2), Addresses::Same(0), 0, None);
                route.boards = Board::pair(&route.members, [Some(seat); 2].into_iter(), slots);
                boards.retire(Rc::new(route), slots);
            }
        }
    }
}
