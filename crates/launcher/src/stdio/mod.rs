//! The standard streams of the ranks.
//!
//! Each host reads its ranks' `pipes`. In `mpiexec`, `output` merges what they print into whole `lines` for a `writer`,
//! and `input` carries our standard input to a rank on another host.

pub mod input;
mod lines;
pub mod output;
pub mod pipes;
pub mod writer;
