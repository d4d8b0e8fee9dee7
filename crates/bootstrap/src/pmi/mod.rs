//! Joining a job that another launcher has started, through one of the process management interfaces: the text protocol
//! PMI-1 (`srun --mpi=pmi2`, MPICH's `mpiexec`) or the library of PMIx (`srun --mpi=pmix`, Open MPI's `mpirun`).

mod client;
mod introduction;
mod line;
mod membership;
mod pidfd;
mod pmix;
mod server;
mod watchdog;

pub(crate) use introduction::introduce;
pub use line::Line;
pub(crate) use membership::{Pmi, Store};
pub(crate) use server::offered;
pub(crate) use watchdog::abort_unless_finalized;
