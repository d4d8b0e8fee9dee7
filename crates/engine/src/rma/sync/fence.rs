//! A fence is a barrier, whose notes have the [carried](super::carried) puts.

use super::Epoch;
use super::carried::stop_carrying;
use crate::base::{Collective, Operands, Result};
use crate::collective::Collectives;
use crate::rma::{WindowId, Windows, checked};
use crate::wait::{Caller, Holds};

impl<H: Holds<Windows> + Holds<Collectives>> Caller<H> {
    /// Completes every rank's accesses, together with all. Unless it is the `last`, an epoch on all ranks follows.
    #[inline]
    pub fn fence(&mut self, id: WindowId, last: bool) -> Result<()> {
        let mut window = self.window(id)?;
        window.check_idle("fenced")?;
        window.epoch = if last { Epoch::Closed } else { Epoch::Fence };
        let (takes_shortcuts, note) = (window.takes_shortcuts, std::mem::take(&mut window.carried.note));
        drop(window);
        if !takes_shortcuts {
            let Err(error) = checked::complete(self, id, None, true) else {
                self.collective(id.comm(), &Collective::Barrier, Operands::default())?;
                return checked::fenced(self, id);
            };
            // The targets must not take their windows to be complete.
            let failed = self.fail_collective(id.comm(), &Collective::Barrier, true, error)?;
            return self.wait(failed)?.into_result().map(drop);
        }
        let windows = self.part::<Windows>().0.clone();
        let barrier = self.barrier_with_notes(id.comm(), note.bytes(), |note| {
            if !note.is_empty() {
                windows.0.borrow_mut().table.find_mut(id).into_iter().for_each(|window| window.store_note(note));
            }
        });
        let mut window = self.window(id)?;
        window.finish_fence();
        barrier?;
        let (failure, is_loaded_directly) = (window.failure.take(), window.carried.is_loaded_directly);
        drop(window);
        if is_loaded_directly {
            stop_carrying(self, id)?;
        }
        failure.map_or(Ok(()), Err)
    }
}
