//! The collectives in which every rank hears from every other, without reducing.

use super::call::{Call, is_in_place, only_if, operands};
use super::forms;
use crate::abi::*;
use crate::failure::Result;
use rankwire_engine::{Collective, Operands};

forms! {
pub(crate) unsafe fn barrier();
pub(crate) unsafe fn ibarrier(..);
pub(crate) unsafe fn barrier_init(..);
|_| {
    Ok((Collective::Barrier, Operands::default()))
}}

forms! {
pub(crate) unsafe fn allgather(
    sendbuf: *const c_void, sendcount: i64, sendtype: DatatypeHandle,
    recvbuf: *mut c_void, recvcount: i64, recvtype: DatatypeHandle,
);
pub(crate) unsafe fn iallgather(..);
pub(crate) unsafe fn allgather_init(..);
|call| {
    let in_place = is_in_place(sendbuf);
    let send = only_if(!in_place, || call.single(sendbuf, sendcount, sendtype))?;
    let receive = call.repeated(call.peers, recvbuf, recvcount, recvtype)?;
    let collective = Collective::Allgather { send: send.sizes, receive: receive.sizes, in_place };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}

forms! {
pub(crate) unsafe fn allgatherv(
    sendbuf: *const c_void, sendcount: i64, sendtype: DatatypeHandle,
    recvbuf: *mut c_void, recvcounts: *const impl Width, displs: *const impl Width, recvtype: DatatypeHandle,
);
pub(crate) unsafe fn iallgatherv(..);
pub(crate) unsafe fn allgatherv_init(..);
|call| {
    let in_place = is_in_place(sendbuf);
    let send = only_if(!in_place, || call.single(sendbuf, sendcount, sendtype))?;
    let receive = call.varying(call.peers, recvbuf, recvcounts, displs, recvtype)?;
    let collective = Collective::Allgatherv { send: send.sizes, receive: receive.sizes, in_place };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}

forms! {
pub(crate) unsafe fn alltoall(
    sendbuf: *const c_void, sendcount: i64, sendtype: DatatypeHandle,
    recvbuf: *mut c_void, recvcount: i64, recvtype: DatatypeHandle,
);
pub(crate) unsafe fn ialltoall(..);
pub(crate) unsafe fn alltoall_init(..);
|call| {
    let in_place = is_in_place(sendbuf);
    let send = only_if(!in_place, || call.repeated(call.peers, sendbuf, sendcount, sendtype))?;
    let receive = call.repeated(call.peers, recvbuf, recvcount, recvtype)?;
    let collective = Collective::Alltoall { send: send.sizes, receive: receive.sizes, in_place };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}

forms! {
pub(crate) unsafe fn alltoallv(
    sendbuf: *const c_void, sendcounts: *const impl Width, sdispls: *const impl Width, sendtype: DatatypeHandle,
    recvbuf: *mut c_void, recvcounts: *const impl Width, rdispls: *const impl Width, recvtype: DatatypeHandle,
);
pub(crate) unsafe fn ialltoallv(..);
pub(crate) unsafe fn alltoallv_init(..);
|call| {
    let in_place = is_in_place(sendbuf);
    let send = only_if(!in_place, || call.varying(call.peers, sendbuf, sendcounts, sdispls, sendtype))?;
    let receive = call.varying(call.peers, recvbuf, recvcounts, rdispls, recvtype)?;
    let collective = Collective::Alltoallv { send: send.sizes, receive: receive.sizes, in_place };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}

forms! {
pub(crate) unsafe fn alltoallw(
    sendbuf: *const c_void, sendcounts: *const impl Width, sdispls: *const impl Width,
    sendtypes: *const DatatypeHandle,
    recvbuf: *mut c_void, recvcounts: *const impl Width, rdispls: *const impl Width, recvtypes: *const DatatypeHandle,
);
pub(crate) unsafe fn ialltoallw(..);
pub(crate) unsafe fn alltoallw_init(..);
|call| {
    let in_place = is_in_place(sendbuf);
    let send = only_if(!in_place, || call.mixed(call.peers, sendbuf, sendcounts, sdispls, sendtypes))?;
    let receive = call.mixed(call.peers, recvbuf, recvcounts, rdispls, recvtypes)?;
    let collective = Collective::Alltoallv { send: send.sizes, receive: receive.sizes, in_place };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}
