//! The ranks that one algorithm runs on.

use alloc::borrow::Cow;
use core::ops::Range;

use super::Hosts;
use crate::Peer;

/// Some ranks of the own group, this one included, numbered from 0 as members.
#[derive(Clone)]
pub(crate) struct Group<'a> {
    pub me: usize,
    pub size: usize,
    ranks: Ranks<'a>,
    /// An entry of `ranks` that is no member.
    left_out: usize,
    /// The members are on one host.
    pub is_local: bool,
    /// Zero unless the members are exactly those that share the slots of `level`.
    pub slot_bytes: usize,
    pub level: u8,
}

#[derive(Clone)]
pub(super) enum Ranks<'a> {
    All,
    Listed(Cow<'a, [u32]>),
    /// The `index`th rank of each host, or its last if it has fewer. The host of `root` is represented by that rank.
    OneOfEachHost {
        hosts: &'a Hosts,
        index: usize,
        root: Option<(usize, u32)>,
    },
}

impl<'a> Group<'a> {
    pub(super) fn new(me: usize, size: usize, ranks: Ranks<'a>) -> Self {
        Group { me, size, ranks, left_out: usize::MAX, is_local: false, slot_bytes: 0, level: 0 }
    }

    /// Ranks of one host, of which `own` is one.
    pub(super) fn local(ranks: Cow<'a, [u32]>, own: u32) -> Self {
        let me = ranks.iter().take_while(|&&rank| rank != own).count();
        Group { is_local: true, ..Group::new(me, ranks.len(), Ranks::Listed(ranks)) }
    }

    pub fn rank(&self, member: usize) -> u32 {
        let entry = member + usize::from(member >= self.left_out);
        match self.ranks {
            Ranks::All => entry as u32,
            Ranks::Listed(ref ranks) => ranks[entry],
            Ranks::OneOfEachHost { root: Some((host, root)), .. } if host == entry => root,
            Ranks::OneOfEachHost { hosts, index, .. } => hosts.rank(entry, index.min(hosts.positions(entry).len() - 1)),
        }
    }

    pub fn peer(&self, member: usize) -> Peer {
        Peer::Local(self.rank(member))
    }

    /// The member that `rank` is, or else 0. Only for the groups inside a host.
    pub fn head(&self, rank: u32) -> usize {
        (0..self.size).find(|&member| self.rank(member) == rank).unwrap_or(0)
    }

    /// The member `distance` places further round the ring.
    pub fn after(&self, distance: usize) -> usize {
        (self.me + distance) % self.size
    }

    /// The member `distance` places back round the ring.
    pub fn before(&self, distance: usize) -> usize {
        (self.me + self.size - distance) % self.size
    }

    /// The other members, starting after this one so that they are not all served in one order.
    pub fn others(&self) -> impl Iterator<Item = usize> + Clone {
        (1..self.size).map(|distance| self.after(distance))
    }

    /// The group less one member, for a group that lacks none yet; `None` on that member.
    pub fn without(&self, member: usize) -> Option<Self> {
        let (me, size) = (self.me - usize::from(self.me > member), self.size - 1);
        (member != self.me).then(|| Group { me, size, left_out: member, slot_bytes: 0, ..self.clone() })
    }

    /// Some members of a group inside a host, this one included.
    pub fn part(&self, members: Range<usize>) -> Self {
        Group::local(members.map(|member| self.rank(member)).collect(), self.rank(self.me))
    }
}
