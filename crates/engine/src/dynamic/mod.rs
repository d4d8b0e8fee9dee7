//! Processes of other jobs: spawning, connecting and disconnecting.
//!
//! Two groups that meet, in whichever way, make a *job connection*: a transport of its own among their processes, on
//! which each process of another job gets a new peer number. A communicator and all that are derived from it use one
//! connection, so connections never affect each other, and each is closed when its processes have all said goodbye.

mod connecting;
mod disconnecting;
mod external;
mod introduction;
mod names;
mod own_launcher;
mod port;
mod spawning;

use rankwire_bootstrap::Job;

use connecting::Connects;
pub use names::MAX_PORT_NAME;
pub use spawning::{Program, Spawned};

use crate::base::Result;
use crate::wait::Caller;

impl<H: Connects> Caller<H> {
    /// Which program of `mpiexec A : B`, or of a spawn, this rank runs (`MPI_APPNUM`).
    pub fn application(&mut self) -> u32 {
        self.part::<Job>().0.description().application
    }

    /// How many ranks can usefully run at a time, in all jobs (`MPI_UNIVERSE_SIZE`).
    pub fn universe_size(&mut self) -> u32 {
        self.part::<Job>().0.universe()
    }

    /// Returns once it is known where the ranks run. Under another launcher, they must all have started for that.
    pub(crate) fn learn_hosts(&mut self) -> Result<()> {
        if self.part::<Job>().0.is_introduced() { Ok(()) } else { H::reach_job(self) }
    }

    /// The first step of ending MPI.
    pub(crate) fn leave_other_jobs(&mut self) {
        names::unpublish_all(self);
        port::close_all();
        disconnecting::disconnect_all(self);
        own_launcher::wait_for_all(self);
    }
}
