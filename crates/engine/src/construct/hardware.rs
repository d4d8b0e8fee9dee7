//! Communicators of the members that share a part of a host.
//!
//! A member that wants none, as with `MPI_UNDEFINED`, does not know what the others ask for. So each of these is one
//! plain split, in which a member's color says where it runs.

use rankwire_hardware::{Affinity, Level, Location, Part};

use super::Constructs;
use super::entry::NONE;
use crate::base::{CommId, Result};
use crate::wait::Caller;

/// The order in which an unguided split tries them.
const LARGEST_FIRST: [Level; 8] =
    [Level::Host, Level::Socket, Level::Numa, Level::L3, Level::L2, Level::L1, Level::Core, Level::Thread];

/// How to split by the hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HardwareSplit {
    /// By the parts at this level. A member that may run in several gets no communicator.
    Guided(Level),
    /// The same, but such a member gets a communicator of itself, as from Open MPI's own split types.
    GuidedOrAlone(Level),
    /// By the largest parts that do not hold all members in one.
    Unguided,
}

/// A color has the member's first processor, and above that a bit for each level at which it lies in one part.
const PROCESSOR_BITS: u32 = 16;

fn bit(level: Level) -> u32 {
    1 << (PROCESSOR_BITS + level as u32)
}

impl<H: Constructs> Caller<H> {
    /// Where in this host each member ran when MPI started. It names no part for those of other hosts and jobs.
    pub fn locations(&self, comm: CommId) -> Result<Vec<Location>> {
        Ok(self.route(comm)?.members().peers().map(|peer| self.peers.location(peer)).collect())
    }

    /// `MPI_Comm_split_type` by the hardware, for a member that has this `affinity`. Says which level it was split by.
    pub fn split_by_hardware(
        &mut self,
        comm: CommId,
        split: HardwareSplit,
        affinity: &Affinity,
        key: i32,
    ) -> Result<Option<(CommId, Level)>> {
        let levels = match &split {
            HardwareSplit::Guided(level) | HardwareSplit::GuidedOrAlone(level) => std::slice::from_ref(level),
            HardwareSplit::Unguided => &LARGEST_FIRST,
        };
        let parts: Vec<_> = levels.iter().map(|&level| (level, affinity.enclosing(level))).collect();
        let bits = parts.iter().filter(|(_, part)| part.is_some()).map(|&(level, _)| bit(level)).sum::<u32>();
        let (route, entries) = self.gather_entries(comm, bits | u32::from(affinity.first_processor()), key)?;

        let lies_in_one =
            |place: usize, level| entries[place].color != NONE && entries[place].color.get() & bit(level) != 0;
        // All members of a host stop at the same level, since each condition holds for all of them or for none.
        let group_at = |(level, part): &(Level, Option<Part>)| {
            let is_in_part = |place: usize| {
                lies_in_one(place, *level)
                    && self.peers.is_on_this_host(route.peer(place as u32))
                    && part.as_ref().is_some_and(|part| part.holds(usize::from(entries[place].color.get() as u16)))
            };
            let mut group: Vec<bool> = (0..entries.len()).map(is_in_part).collect();
            group[route.me() as usize] |= split == HardwareSplit::GuidedOrAlone(*level);
            let divides = group.contains(&false) && (0..entries.len()).any(|place| lies_in_one(place, *level));
            (divides || split != HardwareSplit::Unguided).then_some((*level, group))
        };
        let (level, group) = parts.iter().find_map(group_at).unwrap_or((Level::Host, vec![false; entries.len()]));
        Ok(self.communicator_of_chosen(&route, &entries, |place| group[place])?.map(|made| (made, level)))
    }
}
