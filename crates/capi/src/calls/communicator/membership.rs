//! Who is in a communicator.

use super::groups;
use crate::abi::*;
use crate::failure::{Failure, Result};
use crate::handles::{comm_id, on_engine};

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
    let second = comm_id(second)?;
    result.set(groups::comparison(on_engine(first, |engine, first| engine.compare(first, second))?));
    Ok(())
}
