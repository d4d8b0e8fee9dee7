//! What a program can ask of a communicator, or tell it, without the other members.

use std::rc::Rc;

use super::{Communicators, Comparison, Group};
use crate::base::{CommId, Rank, Result, SessionId};

impl Communicators {
    /// This process's rank.
    #[inline]
    pub fn rank(&self, comm: CommId) -> Result<Rank> {
        Ok(self.route(comm)?.rank())
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self, comm: CommId) -> Result<u32> {
        Ok(self.route(comm)?.local().len() as u32)
    }

    /// The size of the remote group, if it is an intercommunicator.
    #[inline]
    pub fn remote_size(&self, comm: CommId) -> Result<Option<u32>> {
        let route = self.route(comm)?;
        Ok(route.boundary().map(|_| route.targets().len() as u32))
    }

    /// The local group.
    pub fn group(&self, comm: CommId) -> Result<Group> {
        self.route(comm).map(|route| route.group(route.local()))
    }

    /// The remote group, if it is an intercommunicator.
    pub fn remote_group(&self, comm: CommId) -> Result<Option<Group>> {
        self.route(comm).map(|route| route.boundary().map(|_| route.group(route.targets())))
    }

    /// This process's rank in `group`, if it is a member.
    pub fn rank_in(&self, group: &Group) -> Option<Rank> {
        group.rank_of(self.me)
    }

    /// How alike two communicators are. Intercommunicators are as alike as their less alike side.
    pub fn compare(&self, first: CommId, second: CommId) -> Result<Comparison> {
        let local = self.group(first)?.compare(&self.group(second)?);
        let remote = match (self.remote_group(first)?, self.remote_group(second)?) {
            (None, None) => Comparison::Identical,
            (Some(first), Some(second)) => first.compare(&second),
            _ => Comparison::Unequal,
        };
        Ok(if first == second { Comparison::Identical } else { local.max(remote).max(Comparison::Congruent) })
    }

    /// Says what reports and traces are to call a communicator, if it exists.
    pub fn set_name(&mut self, comm: CommId, name: &str) {
        if let Ok(route) = self.route(comm) {
            route.name.replace((!name.is_empty()).then(|| name.into()));
        }
    }

    pub(crate) fn name_of(&self, comm: CommId) -> Rc<str> {
        self.route(comm).map_or_else(|_| "a communicator that has been freed".into(), |route| route.name())
    }

    /// How many there are, with the two predefined ones.
    pub(crate) fn count(&self) -> usize {
        self.table.values().count()
    }

    /// The session that a communicator derives from.
    pub fn session_of(&self, comm: CommId) -> Option<SessionId> {
        self.table.get(comm)?.session
    }

    /// Has `made` derive from the session of `parent`, if that has one.
    pub fn inherit_session(&mut self, parent: CommId, made: CommId) {
        self.session_of(parent).into_iter().for_each(|session| self.set_session(made, session));
    }

    pub(crate) fn set_session(&mut self, comm: CommId, session: SessionId) {
        self.table.get_mut(comm).into_iter().for_each(|found| found.session = Some(session));
    }
}
