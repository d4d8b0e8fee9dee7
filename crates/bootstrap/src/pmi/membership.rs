//! A rank's life in a job of another launcher, whichever interface that offers.

use super::server::Server;
use super::{introduction, watchdog};
use crate::Error;
use crate::environment::{refuse_foreign_launcher, variable};
use crate::wire::Description;
use std::io::Write;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// How long a rank waits for the others in silence. Far longer than a healthy start should take.
const SILENT_WAIT: Duration = Duration::from_secs(30);

pub(crate) struct Pmi {
    server: Box<dyn Server>,
    size: u32,
    /// How many exchanges there have been. A value can be set only once.
    round: u32,
}

impl Pmi {
    /// Greets the server and the other ranks.
    pub fn join(mut server: Box<dyn Server>) -> Result<(Self, Description), Error> {
        let place = server.greet()?;
        if place.size == 1 {
            refuse_foreign_launcher(|name| if name == "PMIX_SIZE" { Some("1".to_owned()) } else { variable(name) })?;
        }
        let mut pmi = Self { server, size: place.size, round: 0 };
        let description = introduction::describe(&mut pmi, place)?;
        Ok((pmi, description))
    }

    pub fn rank(&self) -> u32 {
        self.server.rank()
    }

    pub fn server_pid(&self) -> Option<u32> {
        self.server.pid()
    }

    pub fn barriers_expire(&self) -> bool {
        self.server.barriers_expire()
    }

    /// Gives `bytes` to every rank, and returns what each gave.
    pub fn exchange(&mut self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        self.publish(Some(bytes))?;
        (0..self.size).map(|rank| self.server.get(self.round, rank)).collect()
    }

    /// Returns on every rank what `make` gives on rank 0.
    pub(super) fn broadcast(&mut self, make: impl FnOnce() -> Result<Vec<u8>, Error>) -> Result<Vec<u8>, Error> {
        self.publish((self.rank() == 0).then(make).transpose()?.as_deref())?;
        self.server.get(self.round, 0)
    }

    /// Begins a round, and returns once every rank's value can be read.
    fn publish(&mut self, bytes: Option<&[u8]>) -> Result<(), Error> {
        self.round += 1;
        bytes.map_or(Ok(()), |bytes| self.server.put(self.round, bytes))?;
        self.server.enter_barrier()?;
        let warn = |warning: String| drop(std::io::stderr().write_all(warning.as_bytes()));
        await_others(&mut *self.server, self.size, SILENT_WAIT, warn)
    }

    pub fn begin_finalize(&mut self) -> Result<(), Error> {
        watchdog::FINALIZING.store(true, Ordering::SeqCst);
        self.server.enter_barrier()
    }

    /// Whether all ranks have begun to finalize, waiting at most `wait`. If so, takes leave of the server.
    pub fn finalize(&mut self, wait: Duration) -> Result<bool, Error> {
        let all_in = self.server.barrier_has_ended(wait)?;
        if all_in {
            watchdog::FINALIZED.store(true, Ordering::SeqCst);
            self.server.leave()?;
        }
        Ok(all_in)
    }
}

/// Waits for the end of a barrier, and warns once after `patience`. A slow rank cannot be told from a dead one.
pub(super) fn await_others(
    server: &mut dyn Server,
    size: u32,
    patience: Duration,
    warn: impl FnOnce(String),
) -> Result<(), Error> {
    if !server.barrier_has_ended(patience)? {
        let (rank, seconds) = (server.rank(), patience.as_secs());
        warn(format!(
            "rankwire: rank {rank}: still waiting, after {seconds} s, for all {size} ranks to get through MPI_Init; \
             if one has died, cancel the job, and give srun --kill-on-bad-exit so that a death ends it\n"
        ));
        server.barrier_has_ended(Duration::MAX)?;
    }
    Ok(())
}
