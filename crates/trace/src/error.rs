//! What can go wrong with a trace or a profile.

use std::io;
use std::path::PathBuf;

/// Why a trace or a profile could not be written or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be made or added to.
    #[error("cannot write the trace {}: {cause}", path.display())]
    Write {
        /// The trace.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The same for a profile.
    #[error("cannot write the profile {}: {cause}", path.display())]
    WriteProfile {
        /// The profile.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A rank sent totals that no counter makes.
    #[error("the profile of rank {rank} is damaged, and ends here: {fault}")]
    Totals {
        /// The sender.
        rank: u32,
        /// What is wrong with its chunk.
        fault: String,
    },
    /// A rank sent what no recorder makes.
    #[error("the trace of rank {rank} is damaged, and ends here: {fault}")]
    Chunk {
        /// The sender.
        rank: u32,
        /// What is wrong with its chunk.
        fault: String,
    },
    /// The file could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The file is not a trace or a profile that this release reads.
    #[error("{}: {fault}", path.display())]
    Format {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        fault: String,
    },
}
