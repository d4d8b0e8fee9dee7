//! The collectives among the neighbours of a topology.

use super::call::{Call, only_if, operands};
use super::forms;
use crate::abi::*;
use crate::failure::Result;
use rankwire_engine::Collective;

forms! {
pub(crate) unsafe fn neighbor_allgather(
    sendbuf: *const c_void, sendcount: i64, sendtype: DatatypeHandle,
    recvbuf: *mut c_void, recvcount: i64, recvtype: DatatypeHandle,
);
pub(crate) unsafe fn ineighbor_allgather(..);
pub(crate) unsafe fn neighbor_allgather_init(..);
|call| {
    let neighbors = call.neighbors()?;
    let send = only_if(!neighbors.destinations.is_empty(), || call.single(sendbuf, sendcount, sendtype))?;
    let receive = call.divided(neighbors.sources.len(), recvbuf, recvcount, recvtype)?;
    let collective = Collective::NeighborAllgather { neighbors, send: send.sizes, receive: receive.sizes };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}

forms! {
pub(crate) unsafe fn neighbor_allgatherv(
    sendbuf: *const c_void, sendcount: i64, sendtype: DatatypeHandle,
    recvbuf: *mut c_void, recvcounts: *const impl Width, displs: *const impl Width, recvtype: DatatypeHandle,
);
pub(crate) unsafe fn ineighbor_allgatherv(..);
pub(crate) unsafe fn neighbor_allgatherv_init(..);
|call| {
    let neighbors = call.neighbors()?;
    let send = only_if(!neighbors.destinations.is_empty(), || call.single(sendbuf, sendcount, sendtype))?;
    let receive = call.varying(neighbors.sources.len(), recvbuf, recvcounts, displs, recvtype)?;
    let collective = Collective::NeighborAllgatherv { neighbors, send: send.sizes, receive: receive.sizes };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}

forms! {
pub(crate) unsafe fn neighbor_alltoall(
    sendbuf: *const c_void, sendcount: i64, sendtype: DatatypeHandle,
    recvbuf: *mut c_void, recvcount: i64, recvtype: DatatypeHandle,
);
pub(crate) unsafe fn ineighbor_alltoall(..);
pub(crate) unsafe fn neighbor_alltoall_init(..);
|call| {
    let neighbors = call.neighbors()?;
    let send = call.divided(neighbors.destinations.len(), sendbuf, sendcount, sendtype)?;
    let receive = call.divided(neighbors.sources.len(), recvbuf, recvcount, recvtype)?;
    let collective = Collective::NeighborAlltoall { neighbors, send: send.sizes, receive: receive.sizes };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}

forms! {
pub(crate) unsafe fn neighbor_alltoallv(
    sendbuf: *const c_void, sendcounts: *const impl Width, sdispls: *const impl Width, sendtype: DatatypeHandle,
    recvbuf: *mut c_void, recvcounts: *const impl Width, rdispls: *const impl Width, recvtype: DatatypeHandle,
);
pub(crate) unsafe fn ineighbor_alltoallv(..);
pub(crate) unsafe fn neighbor_alltoallv_init(..);
|call| {
    let neighbors = call.neighbors()?;
    let send = call.varying(neighbors.destinations.len(), sendbuf, sendcounts, sdispls, sendtype)?;
    let receive = call.varying(neighbors.sources.len(), recvbuf, recvcounts, rdispls, recvtype)?;
    let collective = Collective::NeighborAlltoallv { neighbors, send: send.sizes, receive: receive.sizes };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}

forms! {
pub(crate) unsafe fn neighbor_alltoallw(
    sendbuf: *const c_void, sendcounts: *const impl Width, sdispls: *const impl Width,
    sendtypes: *const DatatypeHandle,
    recvbuf: *mut c_void, recvcounts: *const impl Width, rdispls: *const impl Width, recvtypes: *const DatatypeHandle,
);
pub(crate) unsafe fn ineighbor_alltoallw(..);
pub(crate) unsafe fn neighbor_alltoallw_init(..);
|call| {
    let neighbors = call.neighbors()?;
    let send = call.mixed(neighbors.destinations.len(), sendbuf, sendcounts, sdispls, sendtypes)?;
    let receive = call.mixed(neighbors.sources.len(), recvbuf, recvcounts, rdispls, recvtypes)?;
    let collective = Collective::NeighborAlltoallv { neighbors, send: send.sizes, receive: receive.sizes };
    Ok((collective, operands(send.blocks, receive.blocks, None)?))
}}
