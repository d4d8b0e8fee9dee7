//! What looks on while the program runs: `--check`, `--trace`, and the search for deadlocks.

pub(crate) mod deadlock;
pub(crate) mod observer;
pub(crate) mod trace;
