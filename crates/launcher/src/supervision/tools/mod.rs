//! The files that tools keep of a job, and the repeated runs of `--explore`.

pub mod replay;
pub mod traces;
