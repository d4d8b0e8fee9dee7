//! The shapes of the collectives.

use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::algorithm::allgather;
use crate::planner::Planner;
use crate::tuning::Tuning;
use crate::{Mismatch, Schedule, ShapeError, Team, check, inter, intra};

/// The root of a collective, as this rank names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// A rank of the own group or, on an intercommunicator, of the remote group.
    Rank(u32),
    /// `MPI_ROOT`: this rank, on an intercommunicator.
    Here,
    /// `MPI_PROC_NULL`: another rank of the own group of an intercommunicator. This rank does nothing.
    Bystander,
}

/// A rank's neighbours in a topology. `None` is `MPI_PROC_NULL`: its block is left alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbors {
    /// Who fills each block of the receive buffer.
    pub sources: Vec<Option<u32>>,
    /// Who gets each block of the send buffer.
    pub destinations: Vec<Option<u32>>,
    /// Whether both lists hold the lower and then the upper neighbour of each dimension. A block sent downwards
    /// then arrives as the block from above, even where both neighbours are one rank.
    pub cartesian: bool,
}

/// How a schedule addresses the side of a gatherv, scatterv or allgatherv that has a list. Each rank chooses for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// By [`Span::block`](crate::Span::block).
    Apart,
    /// As one stream with the blocks in order, so that several can share a message without being copied.
    Joined,
}

/// A collective and its shape, with no addresses: equal values give equal schedules on one team.
///
/// The fields mean the same in every variant, and all sizes are packed bytes:
///
/// - `bytes`: the whole vector of a broadcast or reduction; one rank's block in `Gather`, `Scatter` and
///   `ReduceScatterBlock`.
/// - `send`, `receive`: one block on that side or, as a list, the block of each peer (of the remote group on an
///   intercommunicator). A side with a list, or with a block a neighbour, is addressed by
///   [`Span::block`](crate::Span::block). A side that MPI ignores on this rank is ignored.
/// - `element`: the unit that a reduction never cuts.
/// - `commutative`: whether operands may be combined out of rank order.
/// - `may_be_short`: a block may arrive shorter than `receive` says.
/// - `in_place`: `MPI_IN_PLACE`, which in a rooted collective counts only at the root. Only `Receive` is then used,
///   except that **the root of a scatter in place uses only `Send`**.
///
/// A broadcast uses only `Receive`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants share their fields, which are described once above")]
pub enum Collective {
    /// `MPI_Barrier`.
    Barrier,
    /// `MPI_Bcast`.
    Broadcast { bytes: usize, root: Root },
    /// `MPI_Reduce`.
    Reduce { bytes: usize, element: usize, commutative: bool, in_place: bool, root: Root },
    /// `MPI_Allreduce`.
    Allreduce { bytes: usize, element: usize, commutative: bool, in_place: bool },
    /// `MPI_Gather`.
    Gather { bytes: usize, in_place: bool, root: Root },
    /// `MPI_Gatherv`.
    Gatherv { send: usize, receive: Vec<usize>, may_be_short: bool, in_place: bool, root: Root },
    /// `MPI_Scatter`.
    Scatter { bytes: usize, in_place: bool, root: Root },
    /// `MPI_Scatterv`.
    Scatterv { send: Vec<usize>, receive: usize, may_be_short: bool, in_place: bool, root: Root },
    /// `MPI_Allgather`.
    Allgather { send: usize, receive: usize, in_place: bool },
    /// `MPI_Allgatherv`.
    Allgatherv { send: usize, receive: Vec<usize>, in_place: bool },
    /// `MPI_Alltoall`.
    Alltoall { send: usize, receive: usize, in_place: bool },
    /// `MPI_Alltoallv` and `MPI_Alltoallw`.
    Alltoallv { send: Vec<usize>, receive: Vec<usize>, in_place: bool },
    /// `MPI_Reduce_scatter`. `blocks` holds the share of each rank of the own group; both buffers are one stream.
    ReduceScatter { blocks: Vec<usize>, element: usize, commutative: bool, in_place: bool },
    /// `MPI_Reduce_scatter_block`.
    ReduceScatterBlock { bytes: usize, element: usize, commutative: bool, in_place: bool },
    /// `MPI_Scan`, always in rank order.
    Scan { bytes: usize, element: usize, in_place: bool },
    /// `MPI_Exscan`, always in rank order. Rank 0's receive buffer is not written.
    Exscan { bytes: usize, element: usize, in_place: bool },
    /// `MPI_Neighbor_allgather`.
    NeighborAllgather { neighbors: Arc<Neighbors>, send: usize, receive: usize },
    /// `MPI_Neighbor_allgatherv`.
    NeighborAllgatherv { neighbors: Arc<Neighbors>, send: usize, receive: Vec<usize> },
    /// `MPI_Neighbor_alltoall`.
    NeighborAlltoall { neighbors: Arc<Neighbors>, send: usize, receive: usize },
    /// `MPI_Neighbor_alltoallv` and `MPI_Neighbor_alltoallw`.
    NeighborAlltoallv { neighbors: Arc<Neighbors>, send: Vec<usize>, receive: Vec<usize> },
}

impl Collective {
    /// Replaces `schedule`, reusing its memory, with what the team's rank does in this collective.
    ///
    /// # Errors
    ///
    /// If the shape does not fit the team. The schedule is then empty.
    pub fn plan(&self, team: &Team, schedule: &mut Schedule) -> Result<(), ShapeError> {
        self.plan_on_cores(team, &[], schedule)
    }

    /// The same for a crowded team on one host, with a number for the core on which each rank mostly runs. All ranks must
    /// give the same `cores`. Unless it has one for each rank, it is ignored.
    ///
    /// # Errors
    ///
    /// As for [`plan`](Self::plan).
    pub fn plan_on_cores(&self, team: &Team, cores: &[u32], schedule: &mut Schedule) -> Result<(), ShapeError> {
        self.plan_with(team, cores, &Tuning::DEFAULT, schedule)
    }

    /// The same for a team whose data are all on GPUs, where a step takes long to start and then runs fast. All ranks must
    /// choose alike.
    ///
    /// # Errors
    ///
    /// As for [`plan`](Self::plan).
    pub fn plan_on_gpus(&self, team: &Team, schedule: &mut Schedule) -> Result<(), ShapeError> {
        self.plan_with(&Team { crowded: false, slot_bytes: 0, ..team.clone() }, &[], &Tuning::GPUS, schedule)
    }

    /// For an allgatherv that has been planned without error: its schedule for [`Layout::Joined`], if that saves much. It
    /// takes the same rounds in the slots.
    pub fn plan_joined(&self, team: &Team) -> Option<Schedule> {
        self.plan_joined_with(team, &Tuning::DEFAULT)
    }

    pub(crate) fn plan_joined_with(&self, team: &Team, tuning: &Tuning) -> Option<Schedule> {
        let mut schedule = Schedule::default();
        let mut plan = Planner::new(&mut schedule, tuning, team.crowded);
        intra::plan_joined(&mut plan, team, self)?;
        plan.drop_last_wait();
        Some(schedule)
    }

    /// Replaces `schedule` with the second stage of a collective whose first had [findings](Schedule::findings). They
    /// are `None` if that stage has failed on this rank. The second stage uses no slots, and must run even if it has
    /// found a mismatch.
    pub fn plan_rest(
        &self,
        team: &Team,
        findings: Option<&[u8]>,
        layout: Layout,
        schedule: &mut Schedule,
    ) -> Option<Mismatch> {
        self.plan_rest_with(team, findings, layout, &Tuning::DEFAULT, schedule)
    }

    pub(crate) fn plan_rest_with(
        &self,
        team: &Team,
        findings: Option<&[u8]>,
        layout: Layout,
        tuning: &Tuning,
        schedule: &mut Schedule,
    ) -> Option<Mismatch> {
        let mut plan = Planner::new(schedule, tuning, team.crowded);
        intra::plan_rest(&mut plan, &Team { slot_bytes: 0, ..team.clone() }, self, findings, layout)
    }

    pub(crate) fn plan_with(
        &self,
        team: &Team,
        cores: &[u32],
        tuning: &Tuning,
        schedule: &mut Schedule,
    ) -> Result<(), ShapeError> {
        let mut plan = Planner::new(schedule, tuning, team.crowded);
        check::shape(self, team)?;
        match team.remote_size {
            None => intra::plan(&mut plan, team, cores, self)?,
            Some(remote_size) => inter::plan(&mut plan, team, remote_size as usize, self)?,
        }
        plan.drop_last_wait();
        Ok(())
    }
}

/// An allgather in place among the team's ranks on this host alone, with blocks of `bytes` in rank order. It uses no slots.
pub fn plan_allgather_on_host(team: &Team, bytes: usize) -> Schedule {
    let mut schedule = Schedule::default();
    let mut plan = Planner::new(&mut schedule, &Tuning::DEFAULT, team.crowded);
    allgather::on_host(&mut plan, &Team { slot_bytes: 0, ..team.clone() }, bytes);
    schedule
}
