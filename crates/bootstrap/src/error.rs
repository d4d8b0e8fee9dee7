//! What can go wrong between a rank and its launcher.

use std::io;

/// Why a process could not join its job, or lost it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another MPI's launcher, or a batch system, started this process as one of several.
    #[error(
        "this process was started by {launcher} ({variable}={value}), which gave it no way to find the other ranks; \
         start it with Rankwire's mpiexec, srun --mpi=pmix, srun --mpi=pmi2, or the mpiexec of Open MPI or MPICH"
    )]
    ForeignLauncher {
        /// Who sets `variable`.
        launcher: &'static str,
        /// The environment variable that gave it away.
        variable: &'static str,
        /// The value of `variable`.
        value: String,
    },
    /// A variable that the launcher sets was removed or changed.
    #[error("{variable} is missing or is not as mpiexec set it; a wrapper must pass on every RANKWIRE_ variable")]
    Environment {
        /// The variable at fault.
        variable: &'static str,
    },
    /// The two ends come from releases that cannot talk to each other.
    #[error(
        "this program speaks version {program} of the launch protocol and mpiexec speaks version {launcher}; \
         use the mpiexec of the Rankwire that the program was built with"
    )]
    Version {
        /// The rank's version.
        program: u32,
        /// The launcher's version.
        launcher: u32,
    },
    /// The rank belongs to a process that joined earlier, and has not been finalized.
    #[error("process {pid} has already joined this job as rank {rank}, and has not finished MPI_Finalize")]
    RankTaken {
        /// The rank asked for.
        rank: u32,
        /// The process that has it.
        pid: u32,
    },
    /// A forked copy of a rank tried to act for it.
    #[error("a process forked from a rank cannot act as that rank")]
    Forked,
    /// An address is longer than [`MAX_PAYLOAD`](crate::wire::MAX_PAYLOAD).
    #[error("an address of {0} bytes is over the limit of {limit}", limit = crate::wire::MAX_PAYLOAD)]
    AddressTooLong(usize),
    /// Under another launcher, a rank cannot reach its parent in the [tree](crate::relay) that leads to the monitor.
    #[error(
        "checking and tracing need a TCP connection to rank {parent}, but {cause}; see RANKWIRE_INTERFACE and \
         RANKWIRE_PORT_RANGE"
    )]
    Relay {
        /// That rank.
        parent: u32,
        /// Why not.
        cause: String,
    },
    /// A message is longer than [`SideChannel::MAX_MESSAGE`](crate::SideChannel::MAX_MESSAGE).
    #[error("a message of {0} bytes to mpiexec is over the limit of {limit}", limit = crate::SideChannel::MAX_MESSAGE)]
    MessageTooLong(usize),
    /// A rank has died, so that what all ranks do together cannot finish.
    #[error("{cause}")]
    Lost {
        /// The rank that died.
        rank: u32,
        /// A clause that names the rank and says how.
        cause: String,
    },
    /// A call came at the wrong point of the job's life.
    #[error("{0}")]
    OutOfOrder(&'static str),
    /// The other end sent something that the protocol does not allow.
    #[error("the launch protocol was broken: {0}")]
    Protocol(&'static str),
    /// Another launcher offered PMI, but it did not work.
    #[error("cannot talk to the launcher over PMI: {0}")]
    Pmi(String),
    /// Another launcher offered PMIx, but it did not work.
    #[error("cannot talk to the launcher over PMIx: {0}")]
    Pmix(String),
    /// The launcher cannot be reached.
    #[error("no connection to mpiexec: {0}")]
    Launcher(#[from] io::Error),
    /// The system gave no random bytes for the job's secret.
    #[error("no random bytes for the job's secret: {0}")]
    Random(io::Error),
}
