//! Processes of other jobs: spawning, connecting and disconnecting.
//!
//! Two groups that meet, in whichever way, make a *tie*: a transport of its own among their processes, on which each
//! process of another job gets a new peer number. A communicator and all that are derived from it use one tie, so
//! ties never affect each other, and each is closed when its processes have all said goodbye.

mod host;
mod names;
mod others;
mod outside;
mod own_launcher;
mod parting;
mod port;
mod spawning;
mod tying;

pub use names::MAX_PORT_NAME;
pub(crate) use others::{Hold, Name, Others};
pub use spawning::{Program, Spawned};
pub(crate) use tying::Side;

use crate::Access;

impl Access {
    /// Which program of `mpiexec A : B`, or of a spawn, this rank runs (`MPI_APPNUM`).
    pub fn application(&mut self) -> u32 {
        self.job().application()
    }

    /// How many ranks can usefully run at a time, in all jobs (`MPI_UNIVERSE_SIZE`).
    pub fn universe_size(&mut self) -> u32 {
        self.job().universe()
    }

    /// The first step of ending MPI.
    pub(crate) fn leave_other_jobs(&mut self) {
        self.unpublish_all();
        port::close_all();
        self.part_from_all();
        self.outwait_own_launchers();
    }
}
