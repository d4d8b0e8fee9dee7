//! The standard streams of the ranks.
//!
//! Each host reads its ranks' `pipes`. In `mpiexec`, `output` merges what they print into whole `lines` for a `writer`,
//! and `input` carries our standard input to ranks that cannot inherit it. Tags, and the names of the output's
//! `files`, are each a `pattern`.

pub mod files;
pub mod input;
mod lines;
pub mod output;
pub mod pattern;
pub mod pipes;
pub mod writer;
