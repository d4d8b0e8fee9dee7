//! Frees windows. A rank's part stays until a barrier says that no rank uses it any more.

use std::mem::ManuallyDrop;

use super::sync::Epoch;
use super::{WindowId, Windows, checked, remote};
use crate::base::window_events::WindowEvent;
use crate::base::{RequestId, Result};
use crate::construct::Constructs;
use crate::wait::{Caller, Holds};

impl<H: Holds<Windows> + Constructs> Caller<H> {
    /// Fails unless the window can be freed: this rank has no epoch open but a fence's.
    pub fn check_window_idle(&mut self, id: WindowId) -> Result<()> {
        self.window(id)?.check_idle("freed")
    }

    /// Frees a window, once all its ranks have come to free or abandon it.
    pub fn free_window(&mut self, id: WindowId) -> Result<()> {
        let (barrier, completed) = start_closing(self, id)?;
        let mut met = self.wait(barrier)?.into_result().map(drop);
        if met.is_ok() && self.window(id)?.checks.is_some() {
            met = checked::settle(self, id);
        }
        release_abandoned(self);
        release(self, id).and(completed).and(met)
    }

    /// Like [`Self::free_window`], but returns at once. Other ranks go on using the memory until they are done, and
    /// `owner` is dropped only then, inside the engine.
    pub fn abandon_window(&mut self, id: WindowId, owner: Box<dyn Send>) -> Result<()> {
        let owner = ManuallyDrop::new(owner);
        let (barrier, completed) = start_closing(self, id)?;
        self.windows().0.abandoned.push((id, barrier, ManuallyDrop::into_inner(owner)));
        release_abandoned(self);
        completed
    }
}

/// Completes this rank's accesses, and starts the barrier after which no rank makes any.
fn start_closing<H: Holds<Windows> + Constructs>(
    caller: &mut Caller<H>,
    id: WindowId,
) -> Result<(RequestId, Result<()>)> {
    caller.check_window_idle(id)?;
    checked::report(caller, id, WindowEvent::Closing);
    let clocks = caller.window(id)?.checks.as_ref().map(|checks| checks.clocks);
    let completed = clocks.map_or(Ok(()), |clocks| complete_all(caller, clocks)).and(complete_all(caller, id));
    Ok((caller.start_blocking_barrier(id.comm())?, completed))
}

fn complete_all<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    let mut window = caller.window(id)?;
    window.epoch = Epoch::Closed;
    // An unlock has no answer, and must not arrive after the window has gone.
    for rank in 0..window.size() {
        if window.members[rank as usize].backlog.as_ref().is_some_and(|backlog| backlog.contacted) {
            window.backlog(rank).unconfirmed = true;
        }
    }
    drop(window);
    caller.complete_accesses(id, None, true)
}

/// Gives back all that a window has, which no rank may use any more.
pub(super) fn release<H: Holds<Windows> + Constructs>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    let window = caller.windows().0.table.entry(id).take();
    if let Some(mut window) = window {
        if let Some(checks) = &window.checks {
            checked::report(caller, id, WindowEvent::Released);
            release(caller, checks.clocks)?;
        }
        let (rdma_peer, own) = (window.rdma_peer, window.own().region);
        let regions = window.attached.own.regions.iter().map(|attachment| attachment.region()).chain([own]);
        regions.for_each(|region| remote::withdraw(caller.endpoint.link(), rdma_peer, region));
        if window.is_served {
            caller.windows().0.service.stop_serving();
        }
    }
    caller.free_communicator(id.comm())
}

/// Releases the abandoned windows whose barriers are over.
pub(super) fn release_abandoned<H: Holds<Windows> + Constructs>(caller: &mut Caller<H>) {
    let abandoned = std::mem::take(&mut caller.windows().0.abandoned);
    for (id, barrier, owner) in abandoned {
        if caller.is_pending(barrier) {
            caller.windows().0.abandoned.push((id, barrier, owner));
        } else if caller.finish(barrier).is_ok_and(|ended| ended.error.is_none()) {
            // Nobody is left to hear of an error.
            let _ = release(caller, id);
        } else {
            // Some rank may still reach the memory.
            std::mem::forget(owner);
        }
    }
}
