//! Who is in a communicator.

use super::communicator::id;
use super::{groups, request};
use crate::abi::*;
use crate::failure::{Failure, Result};
use rankwire_engine::{Access, CommId};

/// Runs `action` on the engine and the communicator `comm`. It must call neither a user's function nor a hook.
#[inline(always)]
pub(super) fn on_engine<T>(
    comm: CommHandle,
    action: impl FnOnce(&mut Access, CommId) -> rankwire_engine::Result<T>,
) -> Result<T> {
    Ok(action(&mut request::engine()?, id(comm)?)?)
}

fn not_inter() -> Failure {
    Failure::new(ERR_COMM, "only an intercommunicator has a remote group")
}

#[inline]
pub(crate) fn comm_rank(comm: CommHandle, rank: &Cell<c_int>) -> Result {
    rank.set(on_engine(comm, |engine, comm| engine.rank(comm))?.0 as c_int);
    Ok(())
}

#[inline]
pub(crate) fn comm_size(comm: CommHandle, size: &Cell<c_int>) -> Result {
    size.set(on_engine(comm, |engine, comm| engine.size(comm))? as c_int);
    Ok(())
}

pub(crate) fn comm_group(comm: CommHandle, group: &Cell<GroupHandle>) -> Result {
    let (session, members) = on_engine(comm, |engine, comm| Ok((engine.session_of(comm), engine.group(comm)?)))?;
    group.set(groups::create_in(session, members));
    Ok(())
}

pub(crate) fn comm_test_inter(comm: CommHandle, flag: &Cell<c_int>) -> Result {
    flag.set(on_engine(comm, |engine, comm| engine.remote_size(comm))?.is_some().into());
    Ok(())
}

pub(crate) fn comm_remote_size(comm: CommHandle, size: &Cell<c_int>) -> Result {
    size.set(on_engine(comm, |engine, comm| engine.remote_size(comm))?.ok_or_else(not_inter)? as c_int);
    Ok(())
}

pub(crate) fn comm_remote_group(comm: CommHandle, group: &Cell<GroupHandle>) -> Result {
    let (session, members) = on_engine(comm, |engine, comm| Ok((engine.session_of(comm), engine.remote_group(comm)?)))?;
    group.set(groups::create_in(session, members.ok_or_else(not_inter)?));
    Ok(())
}

pub(crate) fn comm_compare(first: CommHandle, second: CommHandle, result: &Cell<c_int>) -> Result {
    let second = id(second)?;
    result.set(groups::comparison(on_engine(first, |engine, first| engine.compare(first, second))?));
    Ok(())
}
