//! Partitioned sends and receives.
#![allow(unsafe_code)]

use super::Peer;
use crate::abi::*;
use crate::calls::object::info;
use crate::calls::{datatype, request};
use crate::failure::{Result, fail};
use crate::handles::{comm_id, engine};
use rankwire_engine::{Access, Buffer, CommId, Party, RequestId, Tag};

/// A buffer, its number of partitions, and the count and datatype of one.
pub(crate) struct Partitioned(pub *const c_void, pub i64, pub i64, pub DatatypeHandle);

type Prepare = fn(&mut Access, CommId, Party, Tag, usize, Buffer) -> rankwire_engine::Result<RequestId>;

unsafe fn prepare(
    data: Partitioned,
    peer: Peer,
    comm: CommHandle,
    hints: InfoHandle,
    how: Prepare,
) -> Result<RequestId> {
    info::read(hints)?;
    let (comm, Partitioned(base, partitions, count, datatype)) = (comm_id(comm)?, data);
    let Some(total) = partitions.checked_mul(count) else {
        fail!(ERR_COUNT, "{partitions} partitions of {count} elements exceed the address space")
    };
    // SAFETY: the program lends the memory whenever the request is active.
    let memory = unsafe { datatype::buffer(base, total, datatype) }?;
    Ok(how(&mut engine()?, comm, peer.party(), peer.tag(), partitions as usize, memory)?)
}

pub(crate) unsafe fn psend_init(
    data: Partitioned,
    to: Peer,
    comm: CommHandle,
    hints: InfoHandle,
    made: &Cell<RequestHandle>,
) -> Result {
    // SAFETY: the program lends the memory.
    made.set(request::handle(unsafe { prepare(data, to, comm, hints, Access::prepare_partitioned_send) }?));
    Ok(())
}

pub(crate) unsafe fn precv_init(
    room: Partitioned,
    from: Peer,
    comm: CommHandle,
    hints: InfoHandle,
    made: &Cell<RequestHandle>,
) -> Result {
    // SAFETY: the program lends the memory.
    made.set(request::handle(unsafe { prepare(room, from, comm, hints, Access::prepare_partitioned_receive) }?));
    Ok(())
}

fn mark_ready(mut partitions: impl Iterator<Item = c_int>, send: RequestHandle) -> Result {
    request::act_on(send, |engine, id| partitions.try_for_each(|partition| engine.mark_ready(id, partition as usize)))
}

pub(crate) fn pready(partition: c_int, send: RequestHandle) -> Result {
    mark_ready(partition..=partition, send)
}

pub(crate) fn pready_range(low: c_int, high: c_int, send: RequestHandle) -> Result {
    if low > high {
        fail!(ERR_ARG, "partition_low is {low}, which is above partition_high, {high}");
    }
    mark_ready(low..=high, send)
}

pub(crate) fn pready_list(partitions: &[c_int], send: RequestHandle) -> Result {
    mark_ready(partitions.iter().copied(), send)
}

pub(crate) fn parrived(receive: RequestHandle, partition: c_int, flag: &Cell<c_int>) -> Result {
    let arrived = match receive {
        REQUEST_NULL => engine().map(|_| true)?,
        _ => request::act_on(receive, |engine, id| engine.test_partition(id, partition as usize))?,
    };
    flag.set(arrived.into());
    Ok(())
}
