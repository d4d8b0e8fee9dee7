//! Keeps ranks that outnumber the cores evenly spread.
//!
//! Ranks that take short turns go at the pace of the fullest core, and the kernel leaves them uneven for long. So each
//! has a *home* core, to which it returns now and then while it is yielding. It is not bound to it: a rank that
//! computes or sleeps is placed by the kernel.

use rankwire_transport::{PeerId, Transport};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::Engine;
use crate::communicator::Route;

/// A move takes tens of microseconds, and this many turns take milliseconds.
const TURNS_A_RETURN: u32 = 256;

/// Which of so many `cores` is the home of the rank at `place` among a host's `ranks`. Consecutive ranks share a home, and
/// so its caches.
fn home(place: usize, ranks: usize, cores: usize) -> usize {
    place * cores / ranks
}

impl<T: Transport> Engine<T> {
    /// The home of each member, or none unless all of them work out the same: in one job on one crowded host.
    pub(crate) fn homes(&self, route: &Route) -> Vec<u32> {
        let is_ours = |peer| self.endpoint.is_original(peer);
        if !(self.crowded
            && route.members.peers().all(is_ours)
            && self.original_peers().all(|peer| self.is_on_this_host(peer)))
        {
            return Vec::new();
        }
        let ranks = self.original_peers().count();
        route.members.peers().map(|peer| home(peer.index(), ranks, self.cores as usize) as u32).collect()
    }

    fn original_peers(&self) -> impl Iterator<Item = PeerId> {
        (0..).map(PeerId).take_while(|&peer| self.endpoint.is_original(peer))
    }
}

impl Engine {
    /// Follows a yield that came back soon.
    #[inline]
    pub(crate) fn stay_near_home(&mut self) {
        if self.crowded && self.turns >= TURNS_A_RETURN {
            self.turns = 0;
            self.go_home();
        }
    }

    #[cold]
    fn go_home(&self) {
        let Ok(allowed) = sched_getaffinity(None) else { return };
        // A rank that is bound has been placed by its user.
        if allowed.count() < self.cores {
            return;
        }
        let here = self.original_peers().filter(|&peer| self.is_on_this_host(peer));
        let (place, ranks) = here.fold((0, 0), |(place, all), peer| (place + usize::from(peer < self.me), all + 1));
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let count = allowed.count() as usize;
        let Some(home) = cores.nth(home(place, ranks, count)).filter(|&home| count < ranks && home != sched_getcpu())
        else {
            return;
        };
        let mut only = CpuSet::new();
        only.set(home);
        if sched_setaffinity(None, &only).is_ok() {
            let _ = sched_setaffinity(None, &allowed);
        }
    }
}
