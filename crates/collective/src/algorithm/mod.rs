//! The algorithms, for one group and `across_levels` for a whole team. Each starts and ends with no message
//! unfinished, unless it says why not.
//!
//! A choice between algorithms depends only on what all members know: on `in_place` only in an all-to-all, and on an
//! element's size only in a reduction.

pub(crate) mod allgather;
pub(crate) mod allreduce;
pub(crate) mod alltoall;
pub(crate) mod barrier;
pub(crate) mod broadcast;
pub(crate) mod gather;
pub(crate) mod lanes;
pub(crate) mod neighbor;
pub(crate) mod positions;
pub(crate) mod reduce;
pub(crate) mod reduce_scatter;
pub(crate) mod relay;
pub(crate) mod scan;
pub(crate) mod scatter;
pub(crate) mod uneven;
