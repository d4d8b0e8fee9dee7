//! Communicators of the members that share a part of a host.

use rankwire_hardware::Location;

use super::Constructs;
use crate::base::{CommId, Result};
use crate::wait::Caller;

impl<H: Constructs> Caller<H> {
    /// Where in this host each member ran when MPI started. It names no part for those of other hosts and jobs.
    pub fn locations(&self, comm: CommId) -> Result<Vec<Location>> {
        Ok(self.route(comm)?.members().peers().map(|peer| self.peers.location(peer)).collect())
    }
}
