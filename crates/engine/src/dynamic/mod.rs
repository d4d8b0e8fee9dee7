//! Processes of other jobs: spawning, connecting and disconnecting.

use crate::{Access, Result};

impl Access {
    /// The last step of starting MPI.
    pub(crate) fn meet_parents(&mut self) -> Result<()> {
        Ok(())
    }

    /// The first step of ending MPI.
    pub(crate) fn leave_other_jobs(&mut self) -> Result<()> {
        Ok(())
    }
}
