//! The collectives. Each is described once, for its blocking, nonblocking and persistent forms, and for its v and w
//! forms, whose sides are of another type.
#![allow(clippy::too_many_arguments, reason = "the parameters are the standard's")]

use super::arguments::{Reduced, root_of};
use crate::abi::*;
use crate::argument::slice;
use crate::calls::object::info;
use crate::calls::request;
use crate::failure::Result;
use crate::handles::{comm_id, engine};
use rankwire_engine::{Access, Collective, CommId, Neighbors, Operands, accepts_overlap};
use rankwire_objects::collective::arguments::{self as describe, Description, Side};
use rankwire_objects::collective::{Members, lists, overlap};
use std::sync::Arc;

type Address = *const c_void;

/// The communicator that a collective is called on.
struct On {
    engine: Access,
    comm: CommId,
    members: Members,
}

impl On {
    #[inline(always)]
    fn new(comm: CommHandle) -> Result<Self> {
        let (comm, engine) = (comm_id(comm)?, engine()?);
        Ok(Self { members: Members::of(&engine, comm)?, engine, comm })
    }

    fn neighbors(&self) -> Result<Arc<Neighbors>> {
        Ok(self.engine.neighbors(self.comm)?)
    }

    fn counts<C>(&self, counts: *const C) -> Result<&[C]> {
        // SAFETY: the program gives a count for each rank.
        unsafe { slice(counts, self.members.size, "recvcounts") }
    }

    /// A count that is too large makes one variable seem to run into the next.
    #[cold]
    fn refuse_overlap(mut self, collective: &Collective, operands: &Operands, is_blocking: bool) -> Result {
        if overlap::start_together(operands) || overlap::means_in_place(self.members.rank, collective, operands) {
            return overlap::refusal();
        }
        self.engine.compare_refused(self.comm, collective, operands, is_blocking)?;
        overlap::overrun(operands)
    }
}

/// Defines the three forms of each collective, from the parameters that come before its communicator and a closure
/// that describes it.
macro_rules! collectives {
    ($(
        $blocking:ident, $nonblocking:ident, $persistent:ident($($parameter:ident: $type:ty),* $(,)?)
        |$on:pat_param, $into:pat_param| $description:expr;
    )*) => {$(
        impl On {
            #[inline(always)]
            fn $blocking($on: &Self, $($parameter: $type,)* $into: Description) -> Result {
                $description
            }
        }

        #[inline(always)]
        pub(crate) unsafe fn $blocking($($parameter: $type,)* comm: CommHandle) -> Result {
            let mut on = On::new(comm)?;
            let mut collective = Collective::Barrier;
            let mut operands = Operands::default();
            On::$blocking(&on, $($parameter,)* (&mut collective, &mut operands))?;
            if overlap::is_among(&operands) {
                if !accepts_overlap(overlap::means_in_place(on.members.rank, &collective, &operands)) {
                    return on.refuse_overlap(&collective, &operands, true);
                }
                return Ok(on.engine.collective_from_copy(on.comm, &collective, operands)?);
            }
            on.engine.collective(on.comm, &collective, &operands)?;
            lists::recycle(&mut collective, &mut operands);
            Ok(())
        }

        pub(crate) unsafe fn $nonblocking(
            $($parameter: $type,)*
            comm: CommHandle,
            made: &Cell<RequestHandle>,
        ) -> Result {
            let mut on = On::new(comm)?;
            let mut collective = Collective::Barrier;
            let mut operands = Operands::default();
            On::$blocking(&on, $($parameter,)* (&mut collective, &mut operands))?;
            if overlap::is_among(&operands) {
                return on.refuse_overlap(&collective, &operands, false);
            }
            made.set(request::handle(on.engine.start_collective(on.comm, &collective, operands)?));
            Ok(())
        }

        pub(crate) unsafe fn $persistent(
            $($parameter: $type,)*
            comm: CommHandle,
            hints: InfoHandle,
            made: &Cell<RequestHandle>,
        ) -> Result {
            info::read(hints)?;
            let mut on = On::new(comm)?;
            let mut collective = Collective::Barrier;
            let mut operands = Operands::default();
            On::$blocking(&on, $($parameter,)* (&mut collective, &mut operands))?;
            // Only a blocking call has a place to keep a copy of what it sends.
            if overlap::is_among(&operands) {
                return overlap::refusal();
            }
            made.set(request::handle(on.engine.prepare_collective(on.comm, &collective, operands)?));
            Ok(())
        }
    )*};
}

collectives! {
    barrier, ibarrier, barrier_init() |_, _| Ok(());

    bcast, ibcast, bcast_init(data: impl Side, root: c_int)
        |on, into| describe::broadcast(on.members, data, root_of(root), into);

    gather, igather, gather_init(send: impl Side, receive: impl Side, root: c_int)
        |on, into| describe::gather(on.members, send, receive, root_of(root), into);

    scatter, iscatter, scatter_init(send: impl Side, receive: impl Side, root: c_int)
        |on, into| describe::scatter(on.members, send, receive, root_of(root), into);

    allgather, iallgather, allgather_init(send: impl Side, receive: impl Side)
        |on, into| describe::allgather(on.members, send, receive, into);

    alltoall, ialltoall, alltoall_init(send: impl Side, receive: impl Side)
        |on, into| describe::alltoall(on.members, send, receive, into);

    neighbor_allgather, ineighbor_allgather, neighbor_allgather_init(send: impl Side, receive: impl Side)
        |on, into| describe::neighbor_allgather(on.members, on.neighbors()?, send, receive, into);

    neighbor_alltoall, ineighbor_alltoall, neighbor_alltoall_init(send: impl Side, receive: impl Side)
        |on, into| describe::neighbor_alltoall(on.members, on.neighbors()?, send, receive, into);

    reduce, ireduce, reduce_init(
        sendbuf: Address, recvbuf: Address, count: i64, datatype: DatatypeHandle, op: OpHandle, root: c_int,
    ) |on, into| describe::reduce(on.members, Reduced(sendbuf, recvbuf, datatype, op), count, root_of(root), into);

    allreduce, iallreduce, allreduce_init(
        sendbuf: Address, recvbuf: Address, count: i64, datatype: DatatypeHandle, op: OpHandle,
    ) |on, into| describe::allreduce(on.members, Reduced(sendbuf, recvbuf, datatype, op), count, into);

    scan, iscan, scan_init(sendbuf: Address, recvbuf: Address, count: i64, datatype: DatatypeHandle, op: OpHandle)
        |on, into| describe::scan(on.members, Reduced(sendbuf, recvbuf, datatype, op), count, into);

    exscan, iexscan, exscan_init(sendbuf: Address, recvbuf: Address, count: i64, datatype: DatatypeHandle, op: OpHandle)
        |on, into| describe::exscan(on.members, Reduced(sendbuf, recvbuf, datatype, op), count, into);

    reduce_scatter_block, ireduce_scatter_block, reduce_scatter_block_init(
        sendbuf: Address, recvbuf: Address, count: i64, datatype: DatatypeHandle, op: OpHandle,
    ) |on, into| describe::reduce_scatter_block(on.members, Reduced(sendbuf, recvbuf, datatype, op), count, into);

    reduce_scatter, ireduce_scatter, reduce_scatter_init(
        sendbuf: Address, recvbuf: Address, recvcounts: *const impl Width, datatype: DatatypeHandle, op: OpHandle,
    ) |on, into| {
        describe::reduce_scatter(on.members, Reduced(sendbuf, recvbuf, datatype, op), on.counts(recvcounts)?, into)
    };
}
