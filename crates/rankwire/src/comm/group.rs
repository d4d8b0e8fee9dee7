//! Ordered sets of processes, and the communicators made of them.

use rankwire_engine::{self as engine, Access, Comparison, Rank, Tag};

use crate::message::address;
use crate::{Comm, Result};

/// An ordered set of processes. It is a plain value, and clones are cheap.
#[derive(Clone, Debug)]
pub struct Group {
    pub(crate) members: engine::Group,
    /// This process alone, by which it finds its rank.
    me: engine::Group,
}

impl Group {
    pub(crate) fn new(members: engine::Group, engine: &Access) -> Result<Self> {
        Ok(Self { members, me: engine.group(engine::CommId::SELF)? })
    }

    fn with(&self, members: engine::Group) -> Self {
        Self { members, me: self.me.clone() }
    }

    /// How many members it has.
    pub fn size(&self) -> usize {
        self.members.size() as usize
    }

    /// The caller's rank, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.me.translate(Rank(0), &self.members).ok()?.map(address::number)
    }

    /// The rank in `other` of the process that has `rank` here, if it is a member there.
    pub fn translate(&self, rank: usize, other: &Self) -> Result<Option<usize>> {
        Ok(self.members.translate(address::rank(rank)?, &other.members)?.map(address::number))
    }

    /// How alike the two are.
    pub fn compare(&self, other: &Self) -> Comparison {
        self.members.compare(&other.members)
    }

    /// These members, and then those that only `other` has.
    pub fn union(&self, other: &Self) -> Self {
        self.with(self.members.union(&other.members))
    }

    /// The members that `other` has too, in this group's order.
    pub fn intersection(&self, other: &Self) -> Self {
        self.with(self.members.intersection(&other.members))
    }

    /// The members that `other` lacks, in this group's order.
    pub fn difference(&self, other: &Self) -> Self {
        self.with(self.members.difference(&other.members))
    }

    /// The members with `ranks`, in that order. No rank may be given twice.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        // One more than there are members is sure to hold a fault, however long the list goes on.
        let ranks = address::ranks(ranks.into_iter().take(self.size() + 1))?;
        Ok(self.with(self.members.include(ranks)?))
    }

    /// All members but those with `ranks`. No rank may be given twice.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        Ok(self.difference(&self.include(ranks)?))
    }
}

impl Comm<'_> {
    /// The caller's group.
    pub fn group(&self) -> Result<Group> {
        let engine = self.engine()?;
        Group::new(engine.group(self.id)?, &engine)
    }

    /// The other group, if this is an intercommunicator.
    pub fn remote_group(&self) -> Result<Option<Group>> {
        let own = self.group()?;
        Ok(self.engine()?.remote_group(self.id)?.map(|members| own.with(members)))
    }

    /// How alike the two are.
    pub fn compare(&self, other: &Comm<'_>) -> Result<Comparison> {
        Ok(self.engine()?.compare(self.id, other.id)?)
    }

    /// A communicator for the members of `group`. All ranks call it, with one group or with disjoint ones.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        let id = self.engine()?.create(self.id, &group.members)?;
        self.adopt(id)
    }

    /// Like [`create`](Self::create), but only the members need call it. `tag` tells concurrent calls apart.
    pub fn create_among(&self, group: &Group, tag: u32) -> Result<Option<Self>> {
        let id = self.engine()?.create_among(self.id, &group.members, Tag(tag))?;
        self.adopt(id)
    }
}
