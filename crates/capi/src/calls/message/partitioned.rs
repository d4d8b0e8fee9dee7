//! Partitioned sends and receives.
#![allow(unsafe_code)]

use super::{buffer, exact, party};
use crate::abi::*;
use crate::calls::object::info;
use crate::calls::request;
use crate::failure::{Result, fail};
use crate::handles::{comm_id, engine};

fn total(partitions: i64, count: i64) -> Result<i64> {
    let Some(total) = partitions.checked_mul(count) else {
        fail!(ERR_COUNT, "{partitions} partitions of {count} elements exceed the address space")
    };
    Ok(total)
}

#[expect(clippy::too_many_arguments, reason = "the standard's signature")]
pub(crate) unsafe fn psend_init(
    buf: *const c_void,
    partitions: i64,
    count: i64,
    datatype: DatatypeHandle,
    dest: c_int,
    tag: c_int,
    comm: CommHandle,
    hints: InfoHandle,
    made: &Cell<RequestHandle>,
) -> Result {
    info::read(hints)?;
    // SAFETY: the program lends the memory whenever the request is active.
    let (comm, data) = (comm_id(comm)?, unsafe { buffer(buf, total(partitions, count)?, datatype) }?);
    let id = engine()?.prepare_partitioned_send(comm, party(dest), exact(tag), partitions as usize, data)?;
    made.set(request::handle(id));
    Ok(())
}

#[expect(clippy::too_many_arguments, reason = "the standard's signature")]
pub(crate) unsafe fn precv_init(
    buf: *mut c_void,
    partitions: i64,
    count: i64,
    datatype: DatatypeHandle,
    source: c_int,
    tag: c_int,
    comm: CommHandle,
    hints: InfoHandle,
    made: &Cell<RequestHandle>,
) -> Result {
    info::read(hints)?;
    // SAFETY: the program lends the memory whenever the request is active.
    let (comm, room) = (comm_id(comm)?, unsafe { buffer(buf, total(partitions, count)?, datatype) }?);
    let id = engine()?.prepare_partitioned_receive(comm, party(source), exact(tag), partitions as usize, room)?;
    made.set(request::handle(id));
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

pub(crate) fn pready_list(_length: c_int, partitions: &[c_int], send: RequestHandle) -> Result {
    mark_ready(partitions.iter().copied(), send)
}

pub(crate) fn parrived(receive: RequestHandle, partition: c_int, flag: &Cell<c_int>) -> Result {
    engine()?.poll();
    let arrived =
        receive == REQUEST_NULL || request::act_on(receive, |engine, id| engine.has_arrived(id, partition as usize))?;
    flag.set(arrived.into());
    Ok(())
}
