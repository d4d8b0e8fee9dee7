//! A collective apart from its buffers, and what the engine is told of it once those are known.

use std::sync::Arc;

use rankwire_engine::{Access, Blocks, Collective as Shape, ErrorClass, Neighbors, Operands, Reduction};
use rankwire_objects::collective::{Call, Lengths, Reducing};

use crate::error::refuse;
use crate::reduce::sealed::Combiner;
use crate::{Comm, Error, Result, Root};

/// Who gives what to whom. A side that has [`Blocks::Many`] makes it the varying form.
#[derive(Clone)]
pub(crate) enum Pattern {
    Barrier,
    Broadcast(Root),
    Gather(Root),
    Scatter(Root),
    AllGather,
    AllToAll,
    NeighborAllGather,
    NeighborAllToAll,
    Reduce(Root, Combiner),
    /// The reductions that have no root.
    Reducing(Reducing, Combiner),
}

#[derive(Clone)]
pub(crate) struct Collective {
    pub pattern: Pattern,
    /// There is one buffer, which comes as the receiving side.
    pub in_place: bool,
    pub lengths: Lengths,
}

pub(crate) fn neighbors<'c>(comm: &'c Comm<'_>) -> Result<&'c Arc<Neighbors>> {
    let Some(neighbors) = &comm.neighbors else { refuse!(Topology, "the communicator has no topology") };
    Ok(neighbors)
}

impl Collective {
    #[inline]
    pub fn closure(&self) -> Option<Reduction> {
        let (Pattern::Reduce(_, combiner) | Pattern::Reducing(_, combiner)) = &self.pattern else { return None };
        combiner.is_closure.then(|| combiner.reduction.clone())
    }

    /// The engine's shape for these buffers, which are put where that shape wants them.
    #[inline]
    pub fn fit(&self, comm: &Comm<'_>, sides: &mut Operands) -> Result<Shape> {
        if self.in_place && comm.remote_size().is_some() {
            refuse!(Comm, "a collective on an intercommunicator cannot be in place");
        }
        let call = Call { members: comm.members, in_place: self.in_place, lengths: self.lengths };
        Ok(match &self.pattern {
            Pattern::Barrier => Shape::Barrier,
            Pattern::Broadcast(root) => call.broadcast(sides, root.for_engine()?),
            Pattern::Gather(root) => call.gather(sides, root.for_engine()?)?,
            Pattern::Scatter(root) => call.scatter(sides, root.for_engine()?)?,
            Pattern::AllGather => call.allgather(sides)?,
            Pattern::AllToAll => call.alltoall(sides)?,
            Pattern::NeighborAllGather => call.neighbor_allgather(sides, neighbors(comm)?.clone())?,
            Pattern::NeighborAllToAll => call.neighbor_alltoall(sides, neighbors(comm)?.clone())?,
            Pattern::Reduce(root, Combiner { reduction, commutative, .. }) => {
                call.reduction(sides, Reducing::ToRoot(root.for_engine()?), reduction.clone(), *commutative)?
            }
            Pattern::Reducing(reducing, Combiner { reduction, commutative, .. }) => {
                call.reduction(sides, reducing.clone(), reduction.clone(), *commutative)?
            }
        })
    }

    /// Like [`Self::fit`]. If the lengths of this rank's own buffers disagree, it still takes its turn, so that the
    /// others hear of that and do not take its next collective for this one.
    #[inline(always)]
    pub fn fit_or_fail(
        &self,
        comm: &Comm<'_>,
        sides: &mut Operands,
        engine: &mut Access,
        is_blocking: bool,
    ) -> Result<Shape> {
        self.fit(comm, sides).inspect_err(|error| self.fail(comm, sides, engine, is_blocking, error))
    }

    #[cold]
    fn fail(&self, comm: &Comm<'_>, sides: &Operands, engine: &mut Access, is_blocking: bool, error: &Error) {
        let emptied = |side: &Blocks| match side {
            Blocks::One(_) => Blocks::default(),
            Blocks::Many(blocks) => Blocks::Many(vec![Default::default(); blocks.len()]),
        };
        let empty = Operands { send: emptied(&sides.send), receive: emptied(&sides.receive), reduction: None };
        // The length that this rank sends is the likeliest to be the others', and so to give their algorithm.
        let failing = [sides.clone(), empty].into_iter().find_map(|mut sides| {
            let shape = Self { lengths: Lengths::Unchecked, ..self.clone() }.fit(comm, &mut sides).ok()?;
            let failure = rankwire_engine::Error::new(ErrorClass::Count, error);
            engine.fail_collective(comm.id, &shape, is_blocking, failure).ok()
        });
        // The caller reports the error.
        match failing {
            Some(request) if is_blocking => drop(engine.wait(request)),
            Some(request) => drop(engine.free_request(request)),
            None => {}
        }
    }
}
