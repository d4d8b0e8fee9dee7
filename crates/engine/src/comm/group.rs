//! Ordered sets of processes.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use rankwire_transport::PeerId;

use crate::base::{Rank, Result, refuse};

/// How alike two groups or two communicators are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    /// One communicator, or groups with the same members in the same order.
    Identical,
    /// Two communicators with the same members in the same order.
    Congruent,
    /// The same members in another order.
    Similar,
    /// Other members.
    Unequal,
}

/// The ranks `first`, `first + stride` and so on, as far as `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RankRange {
    /// Where it starts.
    pub first: i32,
    /// What it does not go past.
    pub last: i32,
    /// Not 0, and negative if `last` is below `first`.
    pub stride: i32,
}

impl RankRange {
    fn ranks(self) -> Result<impl Iterator<Item = Rank>> {
        let [first, last, stride] = [self.first, self.last, self.stride].map(i64::from);
        if stride == 0 || (last - first).signum() == -stride.signum() {
            refuse!(Arg, "a stride of {stride} does not lead from rank {first} to rank {last}");
        }
        Ok((0..=(last - first) / stride).map(move |step| Rank((first + step * stride) as u32)))
    }
}

/// An ordered set of processes. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Group(Members);

#[derive(Clone, Debug)]
enum Members {
    /// Consecutive peers, which take no memory however many they are.
    Run { first: u32, size: u32 },
    List {
        peers: Arc<[PeerId]>,
        /// The ranks in the order of their peers, so that finding a peer is a binary search.
        by_peer: Arc<[u32]>,
        /// For a route that reaches processes of other jobs under further numbers: the same members, as the program's
        /// groups know them.
        lasting: Option<Arc<Group>>,
    },
}

impl Group {
    /// The group with no members.
    pub const EMPTY: Self = Self::run(0, 0);

    pub(crate) const fn run(first: u32, size: u32) -> Self {
        Self(Members::Run { first, size })
    }

    /// No peer may be there twice.
    pub(crate) fn of(peers: impl IntoIterator<Item = PeerId>) -> Self {
        let peers: Vec<PeerId> = peers.into_iter().collect();
        if peers.windows(2).all(|pair| pair[0].0 + 1 == pair[1].0) {
            Self::run(peers.first().map_or(0, |first| first.0), peers.len() as u32)
        } else {
            Self::list(peers, None)
        }
    }

    /// `lasting` has the same processes in the same order, and [`Group::rank_of`] finds them by either number.
    pub(crate) fn aliased(peers: Vec<PeerId>, lasting: Self) -> Self {
        Self::list(peers, Some(Arc::new(lasting)))
    }

    fn list(peers: Vec<PeerId>, lasting: Option<Arc<Self>>) -> Self {
        let mut by_peer: Vec<u32> = (0..peers.len() as u32).collect();
        by_peer.sort_unstable_by_key(|&rank| peers[rank as usize].0);
        Self(Members::List { peers: peers.into(), by_peer: by_peer.into(), lasting })
    }

    /// As the program may have it.
    pub(crate) fn lasting(&self) -> &Self {
        if let Members::List { lasting: Some(lasting), .. } = &self.0 { lasting } else { self }
    }

    /// How many members it has.
    #[inline]
    pub fn size(&self) -> u32 {
        match &self.0 {
            Members::Run { size, .. } => *size,
            Members::List { peers, .. } => peers.len() as u32,
        }
    }

    /// `rank` must be below the size.
    #[inline]
    pub(crate) fn peer(&self, rank: u32) -> PeerId {
        match &self.0 {
            Members::Run { first, .. } => PeerId(first + rank),
            Members::List { peers, .. } => peers[rank as usize],
        }
    }

    /// The first member, if the others follow it one by one.
    #[inline]
    pub(crate) fn first_of_run(&self) -> Option<PeerId> {
        if let Members::Run { first, .. } = self.0 { Some(PeerId(first)) } else { None }
    }

    pub(crate) fn peers(&self) -> impl Iterator<Item = PeerId> + Clone {
        (0..self.size()).map(|rank| self.peer(rank))
    }

    pub(crate) fn rank_of(&self, peer: PeerId) -> Option<Rank> {
        match &self.0 {
            Members::Run { first, size } => peer.0.checked_sub(*first).filter(|rank| rank < size).map(Rank),
            Members::List { peers, by_peer, lasting } => {
                let place = by_peer.binary_search_by_key(&peer.0, |&rank| peers[rank as usize].0).ok();
                place.map(|place| Rank(by_peer[place])).or_else(|| lasting.as_ref()?.rank_of(peer))
            }
        }
    }

    fn contains(&self, peer: PeerId) -> bool {
        self.rank_of(peer).is_some()
    }

    fn checked_peer(&self, rank: Rank) -> Result<PeerId> {
        let size = self.size();
        if rank.0 >= size {
            refuse!(Rank, "there is no rank {} in a group of {size}", rank.0 as i32);
        }
        Ok(self.peer(rank.0))
    }

    /// The rank in `other` of the process that has `rank` here, if it is a member there.
    pub fn translate(&self, rank: Rank, other: &Self) -> Result<Option<Rank>> {
        Ok(other.rank_of(self.checked_peer(rank)?))
    }

    /// How alike the two are. Groups are never [`Comparison::Congruent`].
    pub fn compare(&self, other: &Self) -> Comparison {
        if self.size() != other.size() {
            Comparison::Unequal
        } else if self.peers().eq(other.peers()) {
            Comparison::Identical
        } else if self.peers().all(|peer| other.contains(peer)) {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }

    /// These members, and then those that only `other` has.
    pub fn union(&self, other: &Self) -> Self {
        Self::of(self.peers().chain(other.peers().filter(|&peer| !self.contains(peer))))
    }

    /// The members that `other` has too, in this group's order.
    pub fn intersection(&self, other: &Self) -> Self {
        Self::of(self.peers().filter(|&peer| other.contains(peer)))
    }

    /// The members that `other` lacks, in this group's order.
    pub fn difference(&self, other: &Self) -> Self {
        Self::of(self.peers().filter(|&peer| !other.contains(peer)))
    }

    /// The members with `ranks`, in that order. No rank may be given twice.
    pub fn include(&self, ranks: impl IntoIterator<Item = Rank>) -> Result<Self> {
        // One more than there are members is sure to hold a fault, however long the list goes on.
        let ranks: Vec<Rank> = ranks.into_iter().take(self.size() as usize + 1).collect();
        let peers = ranks.iter().map(|&rank| self.checked_peer(rank)).collect::<Result<Vec<_>>>()?;
        let chosen = Self::of(peers);
        if let Members::List { peers, by_peer, .. } = &chosen.0
            && let Some(twins) = by_peer.windows(2).find(|pair| peers[pair[0] as usize] == peers[pair[1] as usize])
        {
            let Rank(rank) = ranks[twins[0] as usize];
            refuse!(Rank, "rank {rank} is given twice");
        }
        Ok(chosen)
    }

    /// All members but those with `ranks`. No rank may be given twice.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = Rank>) -> Result<Self> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// [`Group::include`] for the ranks of each range in turn.
    pub fn include_ranges(&self, ranges: impl IntoIterator<Item = RankRange>) -> Result<Self> {
        let ranges = ranges.into_iter().map(RankRange::ranks).collect::<Result<Vec<_>>>()?;
        self.include(ranges.into_iter().flatten())
    }

    /// [`Group::exclude`] for the ranks of all the ranges.
    pub fn exclude_ranges(&self, ranges: impl IntoIterator<Item = RankRange>) -> Result<Self> {
        Ok(self.difference(&self.include_ranges(ranges)?))
    }
}
