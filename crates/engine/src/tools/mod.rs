//! What looks on while the program runs: `--check`, `--trace`, `--profile`, `--record` and its kin, the search for
//! deadlocks, and the report of a crash.

pub(crate) mod deadlock;
pub(crate) mod last_words;
pub(crate) mod observer;
pub(crate) mod profile;
pub(crate) mod replay;
#[allow(unsafe_code)]
mod survival;
pub(crate) mod timing;
pub(crate) mod trace;
