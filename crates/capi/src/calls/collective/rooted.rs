//! The collectives that move data from or to a root.

use super::call::{Call, Role, is_in_place, only_if, operands};
use super::forms;
use crate::abi::*;
use crate::failure::{Result, fail};
use rankwire_engine::{Collective, Operands};

/// Checks the block that a root sends to itself.
fn check_fit(sent: usize, room: usize) -> Result {
    if sent > room {
        fail!(ERR_TRUNCATE, "the root's own block of {sent} bytes does not fit a buffer of {room}");
    }
    Ok(())
}

forms! {
pub(crate) unsafe fn bcast(buffer: *mut c_void, count: i64, datatype: DatatypeHandle, root: c_int);
pub(crate) unsafe fn ibcast(..);
pub(crate) unsafe fn bcast_init(..);
|call| {
    let Role { root, is_root, is_member } = call.role(root);
    let data = only_if(is_root || is_member, || call.single(buffer, count, datatype))?;
    Ok((Collective::Broadcast { bytes: data.sizes, root }, Operands { receive: data.blocks, ..Operands::default() }))
}}

forms! {
pub(crate) unsafe fn gather(
    sendbuf: *const c_void, sendcount: i64, sendtype: DatatypeHandle,
    recvbuf: *mut c_void, recvcount: i64, recvtype: DatatypeHandle, root: c_int,
);
pub(crate) unsafe fn igather(..);
pub(crate) unsafe fn gather_init(..);
|call| {
    let Role { root, is_root, is_member } = call.role(root);
    let in_place = is_root && is_member && is_in_place(sendbuf);
    let send = only_if(is_member && !in_place, || call.single(sendbuf, sendcount, sendtype))?;
    let receive = only_if(is_root, || call.repeated(call.peers, recvbuf, recvcount, recvtype))?;
    let bytes = if is_root { receive.sizes } else { send.sizes };
    check_fit(send.sizes, bytes)?;
    let collective = Collective::Gather { bytes, in_place, root };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}

forms! {
pub(crate) unsafe fn gatherv(
    sendbuf: *const c_void, sendcount: i64, sendtype: DatatypeHandle,
    recvbuf: *mut c_void, recvcounts: *const impl Width, displs: *const impl Width, recvtype: DatatypeHandle,
    root: c_int,
);
pub(crate) unsafe fn igatherv(..);
pub(crate) unsafe fn gatherv_init(..);
|call| {
    let Role { root, is_root, is_member } = call.role(root);
    let in_place = is_root && is_member && is_in_place(sendbuf);
    let send = only_if(is_member && !in_place, || call.single(sendbuf, sendcount, sendtype))?;
    let receive = only_if(is_root, || call.varying(call.peers, recvbuf, recvcounts, displs, recvtype))?;
    let collective = Collective::Gatherv { send: send.sizes, receive: receive.sizes, in_place, root };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}

forms! {
pub(crate) unsafe fn scatter(
    sendbuf: *const c_void, sendcount: i64, sendtype: DatatypeHandle,
    recvbuf: *mut c_void, recvcount: i64, recvtype: DatatypeHandle, root: c_int,
);
pub(crate) unsafe fn iscatter(..);
pub(crate) unsafe fn scatter_init(..);
|call| {
    let Role { root, is_root, is_member } = call.role(root);
    let in_place = is_root && is_member && is_in_place(recvbuf);
    let send = only_if(is_root, || call.repeated(call.peers, sendbuf, sendcount, sendtype))?;
    let receive = only_if(is_member && !in_place, || call.single(recvbuf, recvcount, recvtype))?;
    let bytes = if is_root { send.sizes } else { receive.sizes };
    only_if(is_member && !in_place, || check_fit(bytes, receive.sizes))?;
    let collective = Collective::Scatter { bytes, in_place, root };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}

forms! {
pub(crate) unsafe fn scatterv(
    sendbuf: *const c_void, sendcounts: *const impl Width, displs: *const impl Width, sendtype: DatatypeHandle,
    recvbuf: *mut c_void, recvcount: i64, recvtype: DatatypeHandle, root: c_int,
);
pub(crate) unsafe fn iscatterv(..);
pub(crate) unsafe fn scatterv_init(..);
|call| {
    let Role { root, is_root, is_member } = call.role(root);
    let in_place = is_root && is_member && is_in_place(recvbuf);
    let send = only_if(is_root, || call.varying(call.peers, sendbuf, sendcounts, displs, sendtype))?;
    let receive = only_if(is_member && !in_place, || call.single(recvbuf, recvcount, recvtype))?;
    let collective = Collective::Scatterv { send: send.sizes, receive: receive.sizes, in_place, root };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}
