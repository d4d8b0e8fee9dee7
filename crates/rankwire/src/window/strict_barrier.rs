//! Keeps a fence from opening on memory that its owner has taken back.
//!
//! To the engine, a fence and the freeing of a window are both barriers, and one can be taken for the other. So on a
//! window of the program's own memory, one of the two begins with a barrier of its own kind.

use crate::{Comm, Result};

/// A barrier of a window's ranks that nothing else can be taken for.
pub(super) struct StrictBarrier<'m>(Comm<'m>);

impl<'m> StrictBarrier<'m> {
    /// All ranks call it.
    pub fn new(comm: &Comm<'m>) -> Result<Self> {
        // Not `Comm::duplicate`, which would copy the program's attributes.
        let id = comm.engine()?.duplicate(comm.id)?;
        comm.derive(id).inspect(|own| own.set_name("a window")).map(Self)
    }

    /// Returns once every rank has called it. A plain one would not do: freeing a communicator can end that.
    pub fn wait(&self) -> Result<()> {
        let (me, size) = (self.0.rank(), self.0.size());
        (0..size.next_power_of_two().ilog2()).map(|round| 1 << round).try_for_each(|distance| {
            let (to, from) = ((me + distance) % size, (me + size - distance) % size);
            self.0.send_receive(&[0u8; 0], to, &mut [0u8; 0], from, 0).map(drop)
        })
    }
}
