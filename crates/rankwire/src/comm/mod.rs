//! Communicators, and the ways to make one from another.

pub(crate) mod attribute;
mod c_handle;
pub(crate) mod group;
pub(crate) mod topology;

use std::fmt;
use std::sync::{Arc, Mutex};

use rankwire_engine::hardware::Level as HardwareLevel;
use rankwire_engine::{Access, CommId, ErrorClass, HardwareSplit, Neighbors, Tag};
use rankwire_objects::attributes::Attributes;
use rankwire_objects::collective::Members;

use crate::message::address;
use crate::runtime::lifecycle::Permit;
use crate::{Error, Request, Result, Root};

/// Ranks that can reach each other, apart from all other traffic. Dropping it frees it, without waiting for anyone.
///
/// A destination is a rank, or an `Option` whose `None` is the null rank. A source or a tag to receive may also be
/// [`Any`](crate::Any). On an intercommunicator, these ranks are the remote group's.
pub struct Comm<'m> {
    pub(crate) permit: Permit<'m>,
    pub(crate) id: CommId,
    owned: bool,
    pub(crate) members: Members,
    pub(crate) neighbors: Option<Arc<Neighbors>>,
    pub(crate) name: Mutex<String>,
    pub(crate) attributes: Attributes,
}

impl<'m> Comm<'m> {
    pub(crate) fn new(permit: Permit<'m>, id: CommId) -> Result<Self> {
        let mut comm = Self::borrowed(permit, id)?;
        comm.owned = true;
        Ok(comm)
    }

    /// One that is not freed when dropped.
    pub(crate) fn borrowed(permit: Permit<'m>, id: CommId) -> Result<Self> {
        let engine = permit.engine()?;
        let (members, name, attributes) = (Members::of(&engine, id)?, Mutex::default(), Attributes::default());
        let neighbors = engine.layout(id)?.map(|_| engine.neighbors(id)).transpose()?;
        Ok(Self { permit, id, owned: false, members, neighbors, name, attributes })
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> Result<Access> {
        self.permit.engine()
    }

    /// Takes charge of a communicator that was made from this one.
    pub(crate) fn derive(&self, id: CommId) -> Result<Self> {
        self.engine()?.inherit_session(self.id, id);
        Self::new(self.permit, id)
    }

    pub(crate) fn adopt(&self, id: Option<CommId>) -> Result<Option<Self>> {
        id.map(|id| self.derive(id)).transpose()
    }

    /// The caller's rank.
    #[inline]
    pub fn rank(&self) -> usize {
        self.members.rank
    }

    /// How many ranks the caller's group has.
    #[inline]
    pub fn size(&self) -> usize {
        self.members.size
    }

    /// How many ranks the other group has, if this is an intercommunicator.
    #[inline]
    pub fn remote_size(&self) -> Option<usize> {
        self.members.remote_size
    }

    /// How many ranks can be sent to.
    #[inline]
    pub(crate) fn peers(&self) -> usize {
        self.members.peers()
    }

    #[inline]
    pub(crate) fn is_root(&self, root: Root) -> bool {
        root.for_engine().is_ok_and(|root| self.members.is_root(root))
    }

    /// The same ranks and topology, with traffic of its own and the [attributes](crate::Attribute) that ask for it.
    pub fn duplicate(&self) -> Result<Self> {
        Ok(self.start_duplicate()?.wait()?.0)
    }

    /// The nonblocking form of [`duplicate`](Self::duplicate).
    pub fn start_duplicate(&self) -> Result<Request<'m, Self>> {
        self.start_duplicate_with(self.attributes_of_duplicate())
    }

    /// For the library's own traffic, so with none of the program's attributes.
    pub(crate) fn start_bare_duplicate(&self) -> Result<Request<'m, Self>> {
        self.start_duplicate_with(Attributes::default())
    }

    fn start_duplicate_with(&self, attributes: Attributes) -> Result<Request<'m, Self>> {
        let (name, neighbors) = (Mutex::default(), self.neighbors.clone());
        let (id, request) = self.engine()?.start_duplicate(self.id)?;
        self.engine()?.inherit_session(self.id, id);
        Ok(Request::holding(self.permit, request, Self { id, owned: true, name, attributes, neighbors, ..*self }))
    }

    /// A communicator of the ranks that give the same `color`, ordered by `key` and then by rank.
    pub fn split(&self, color: u32, key: i32) -> Result<Self> {
        self.split_some(Some(color), key)?.ok_or_else(|| {
            let cause = format_args!("no rank of the remote group gave the color {color}");
            Error::new(ErrorClass::Comm, cause)
        })
    }

    /// Like [`split`](Self::split), but a rank with no color gets no communicator. Nor does one whose color the
    /// remote group of an intercommunicator lacks.
    pub fn split_some(&self, color: Option<u32>, key: i32) -> Result<Option<Self>> {
        let id = self.engine()?.split(self.id, color, key)?;
        self.adopt(id)
    }

    /// A communicator of the ranks on the caller's host, in their order.
    pub fn split_by_host(&self) -> Result<Self> {
        let id = self.engine()?.split_by_host(self.id, true, 0)?;
        self.adopt(id)?.ok_or_else(|| Error::new(ErrorClass::Comm, "no rank of the remote group is on this host"))
    }

    /// A communicator of the ranks that are bound within the same part of a host as the caller, such as a socket, in
    /// their order. A caller that may run in several parts at `level` gets none.
    pub fn split_by_hardware(&self, level: HardwareLevel) -> Result<Option<Self>> {
        Ok(self.split_as(HardwareSplit::Guided(level))?.map(|(part, _)| part))
    }

    /// Like [`split_by_hardware`](Self::split_by_hardware), at the largest level that divides the ranks, which it also
    /// returns. Calling it again on each result goes down from hosts to hardware threads.
    pub fn split_by_largest_parts(&self) -> Result<Option<(Self, HardwareLevel)>> {
        self.split_as(HardwareSplit::Unguided)
    }

    fn split_as(&self, split: HardwareSplit) -> Result<Option<(Self, HardwareLevel)>> {
        let made = self.engine()?.split_by_hardware(self.id, split, &rankwire_engine::affinity()?, 0)?;
        made.map(|(id, level)| Ok((self.derive(id)?, level))).transpose()
    }

    /// An intercommunicator between this group and another that makes the same call. The two leaders meet on
    /// `bridge` under `tag`, where the other one is `remote_leader`.
    pub fn connect(&self, leader: usize, bridge: &Comm<'_>, remote_leader: usize, tag: u32) -> Result<Self> {
        let (leader, remote_leader) = (address::rank(leader)?, address::rank(remote_leader)?);
        let id = self.engine()?.create_inter(self.id, leader, bridge.id, remote_leader, Tag(tag))?;
        self.derive(id)
    }

    /// Both groups of an intercommunicator as one. The group that gives `high` comes last.
    pub fn merge(&self, high: bool) -> Result<Self> {
        let id = self.engine()?.merge(self.id, high)?;
        self.derive(id)
    }
}

impl Drop for Comm<'_> {
    fn drop(&mut self) {
        if self.owned {
            // It fails only if the communicator is gone already.
            let _ = self.engine().map(|mut engine| engine.free_communicator(self.id));
        }
    }
}

impl fmt::Debug for Comm<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Members { rank, size, remote_size } = &self.members;
        let mut fields = formatter.debug_struct("Comm");
        fields.field("name", &self.name()).field("rank", rank).field("size", size).field("remote_size", remote_size);
        fields.finish_non_exhaustive()
    }
}
