//! What a rank needs of another launcher, and which one it turns to.

use super::client::Pmi1;
use super::pmix::Pmix;
use crate::Error;
use crate::environment::{is_offered_pmix, variable};
use std::time::Duration;

/// What a server knows of the job.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub size: u32,
    /// Which of the job's programs this rank runs.
    pub application: u32,
    pub universe: Option<u32>,
}

/// A launcher's store of values, and its barrier.
pub(crate) trait Server: Send {
    /// Known before the greeting.
    fn rank(&self) -> u32;

    fn greet(&mut self) -> Result<Place, Error>;

    /// The server's process, which has started every rank on this host.
    fn pid(&self) -> Option<u32>;

    /// Sets this rank's one value under `key`. Others see it after a barrier.
    fn put(&mut self, key: &str, bytes: &[u8]) -> Result<(), Error>;

    fn get(&mut self, key: &str, rank: u32) -> Result<Vec<u8>, Error>;

    fn enter_barrier(&mut self) -> Result<(), Error>;

    /// Waits at most `wait`.
    fn barrier_has_ended(&mut self, wait: Duration) -> Result<bool, Error>;

    /// Whether the server may give up on a barrier that takes minutes.
    fn barriers_expire(&self) -> bool;

    /// Says that this process will exit in good order.
    fn leave(&mut self) -> Result<(), Error>;

    /// Asks the server to end the job, whether or not this process has joined it.
    fn abort(&mut self, status: u8);
}

/// The server of the innermost launcher, if that may have started this process as one of several.
pub(crate) fn offered() -> Result<Option<Box<dyn Server>>, Error> {
    // Launchers pass on the variables of those around them, but not their descriptors. So an open `PMI_FD` is the
    // innermost launcher's.
    match Pmi1::offered() {
        Ok(Some(server)) => Ok((server.size > 1).then(|| Box::new(server) as _)),
        _ if is_offered_pmix(variable) => Ok(Some(Box::new(Pmix::new()?))),
        Err(error) if variable("PMI_SIZE").as_deref() != Some("1") => Err(error),
        _ => Ok(None),
    }
}
