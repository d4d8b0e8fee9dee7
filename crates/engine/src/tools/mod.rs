//! What looks on while the program runs: `--check`, `--trace`, `--record` and its kin, the search for deadlocks, and the report of a crash.

pub(crate) mod deadlock;
pub(crate) mod last_words;
pub(crate) mod observer;
pub(crate) mod replay;
pub(crate) mod trace;
