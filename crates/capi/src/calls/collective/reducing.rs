//! The collectives that reduce.

use super::call::{Call, Role, aliased, is_in_place, operands};
use super::forms;
use crate::abi::*;
use crate::argument::non_negative;
use crate::calls::operation::{self, Bound};
use crate::failure::{Result, fail};
use rankwire_engine::{Blocks, Collective, Operands, Root};

/// The arguments of a reduction, checked.
struct Vectors {
    operands: Operands,
    /// Of the longer side.
    bytes: usize,
    element: usize,
    commutative: bool,
    in_place: bool,
}

impl Call {
    /// Each side is a pointer and a count, or `None` where this rank does not use it. In place, the receive buffer
    /// holds what the send buffer would have.
    #[inline(always)]
    fn vectors(
        &self,
        send: Option<(*const c_void, i64)>,
        receive: Option<(*mut c_void, i64)>,
        datatype: DatatypeHandle,
        op: OpHandle,
    ) -> Result<Vectors> {
        let (send, receive, in_place) = match (send, receive) {
            (Some((from, count)), Some((into, _))) if is_in_place(from) => (None, Some((into, count)), true),
            (Some((from, 1..)), Some((into, 1..))) if from == into && !from.is_null() => return Err(aliased()),
            _ => (send, receive, false),
        };
        let send = send.map(|(base, count)| self.buffer(base, count, datatype)).transpose()?.unwrap_or_default();
        let receive = receive.map(|(base, count)| self.buffer(base, count, datatype)).transpose()?.unwrap_or_default();
        let Bound { reduction, commutative } = operation::bind(op, datatype)?;
        let (bytes, element) = (send.len().max(receive.len()), reduction.element_size().max(1));
        let operands = operands(Blocks::One(send), Blocks::One(receive), Some(reduction))?;
        Ok(Vectors { operands, bytes, element, commutative, in_place })
    }
}

/// The number of elements in all the shares of a reduce-scatter.
fn total(mut counts: impl Iterator<Item = i64>) -> Result<i64> {
    counts.try_fold(0, |sum: i64, count| {
        non_negative(count, "a receive count")?;
        let Some(sum) = sum.checked_add(count) else { fail!(ERR_COUNT, "the sum of the counts exceeds 64 bits") };
        Ok(sum)
    })
}

forms! {
pub(crate) unsafe fn reduce(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: i64, datatype: DatatypeHandle, op: OpHandle, root: c_int,
);
pub(crate) unsafe fn ireduce(..);
pub(crate) unsafe fn reduce_init(..);
|call| {
    let Role { root, is_root, is_member } = call.role(root);
    if root == Root::Bystander {
        let idle = Collective::Reduce { bytes: 0, element: 1, commutative: true, in_place: false, root };
        return Ok((idle, Operands::default()));
    }
    let Vectors { operands, bytes, element, commutative, in_place } =
        call.vectors(is_member.then_some((sendbuf, count)), is_root.then_some((recvbuf, count)), datatype, op)?;
    Ok((Collective::Reduce { bytes, element, commutative, in_place, root }, operands))
}}

forms! {
pub(crate) unsafe fn allreduce(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: i64, datatype: DatatypeHandle, op: OpHandle,
);
pub(crate) unsafe fn iallreduce(..);
pub(crate) unsafe fn allreduce_init(..);
|call| {
    let Vectors { operands, bytes, element, commutative, in_place } =
        call.vectors(Some((sendbuf, count)), Some((recvbuf, count)), datatype, op)?;
    Ok((Collective::Allreduce { bytes, element, commutative, in_place }, operands))
}}

forms! {
pub(crate) unsafe fn scan(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: i64, datatype: DatatypeHandle, op: OpHandle,
);
pub(crate) unsafe fn iscan(..);
pub(crate) unsafe fn scan_init(..);
|call| {
    let Vectors { operands, bytes, element, in_place, .. } =
        call.vectors(Some((sendbuf, count)), Some((recvbuf, count)), datatype, op)?;
    Ok((Collective::Scan { bytes, element, in_place }, operands))
}}

forms! {
pub(crate) unsafe fn exscan(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: i64, datatype: DatatypeHandle, op: OpHandle,
);
pub(crate) unsafe fn iexscan(..);
pub(crate) unsafe fn exscan_init(..);
|call| {
    // Rank 0 gets no result, but refuses aliased buffers as the others do, or it would be left waiting for them.
    let receive = (call.rank > 0 || is_in_place(sendbuf) || sendbuf == recvbuf).then_some((recvbuf, count));
    let Vectors { operands, bytes, element, in_place, .. } =
        call.vectors(Some((sendbuf, count)), receive, datatype, op)?;
    Ok((Collective::Exscan { bytes, element, in_place }, operands))
}}

forms! {
pub(crate) unsafe fn reduce_scatter_block(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: i64, datatype: DatatypeHandle, op: OpHandle,
);
pub(crate) unsafe fn ireduce_scatter_block(..);
pub(crate) unsafe fn reduce_scatter_block_init(..);
|call| {
    let total = total(std::iter::repeat_n(count, call.size))?;
    let Vectors { operands, bytes, element, commutative, in_place } =
        call.vectors(Some((sendbuf, total)), Some((recvbuf, count)), datatype, op)?;
    Ok((Collective::ReduceScatterBlock { bytes: bytes / call.size, element, commutative, in_place }, operands))
}}

forms! {
pub(crate) unsafe fn reduce_scatter(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const impl Width, datatype: DatatypeHandle,
    op: OpHandle,
);
pub(crate) unsafe fn ireduce_scatter(..);
pub(crate) unsafe fn reduce_scatter_init(..);
|call| {
    let counts = call.array(recvcounts, call.size, "recvcounts")?;
    let total = total(counts.iter().map(|&count| count.into()))?;
    let Vectors { operands, bytes, element, commutative, in_place } =
        call.vectors(Some((sendbuf, total)), Some((recvbuf, counts[call.rank].into())), datatype, op)?;
    let size = bytes.checked_div(total as usize).unwrap_or(0);
    let blocks = counts.iter().map(|&count| Into::<i64>::into(count) as usize * size).collect();
    Ok((Collective::ReduceScatter { blocks, element, commutative, in_place }, operands))
}}
