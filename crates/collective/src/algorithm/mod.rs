//! The algorithms inside one group. Each starts and ends with no message unfinished, unless it says why not.
//!
//! A choice between algorithms depends only on what all members know: on `in_place` only in an all-to-all, and on an
//! element's size only in a reduction.

pub(crate) mod allgather;
pub(crate) mod allreduce;
pub(crate) mod alltoall;
pub(crate) mod barrier;
pub(crate) mod broadcast;
pub(crate) mod gather;
pub(crate) mod neighbor;
pub(crate) mod reduce;
pub(crate) mod reduce_scatter;
pub(crate) mod scan;
pub(crate) mod scatter;
