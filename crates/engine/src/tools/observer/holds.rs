//! Lets go of the sends and collectives that `--check` holds, where the deadlock that they make cannot be reported.
//!
//! A rank that polls counts as running, though it may poll for what any other rank's hold keeps back. So it tells them
//! all, and each ends its old holds.

use std::time::{Duration, Instant};

use rankwire_diagnose::check::Memo;
use rankwire_transport::PeerId;

use super::Observer;
use crate::base::Kind;
use crate::request::{Core, Link};

/// Longer than a deadlock takes to be reported. A rank that polls says so this often.
const LONGEST_POLLED_HOLD: Duration = Duration::from_secs(2);

impl Observer {
    pub(super) fn tell_of_polling<T: Link>(&mut self, core: &mut Core<T>, now: Instant) {
        if !self.duties.checks {
            return;
        }
        self.end_old_holds(core, now);
        if now < *self.tell_polling_at.get_or_insert(now + LONGEST_POLLED_HOLD) {
            return;
        }
        self.tell_polling_at = Some(now + LONGEST_POLLED_HOLD);
        let others = &core.peers.others;
        let foreign: Vec<PeerId> = others.connected().filter(|&peer| others.is_checked(peer)).collect();
        for peer in core.peers.of_job().chain(foreign) {
            self.addressees.insert(peer);
            core.endpoint.send_memo(peer, Memo::Polling.encode());
        }
    }

    /// A rank that has had to end a hold makes no more of that kind, or a loop would wait as long in each turn.
    pub(super) fn end_old_holds<T: Link>(&mut self, core: &mut Core<T>, now: Instant) {
        let is_old = |since| now.saturating_duration_since(since) >= LONGEST_POLLED_HOLD;
        for (request, _) in self.audits.iter().filter(|(_, audit)| audit.held_since.is_some_and(is_old)) {
            if let Kind::Transfer(send) = request.kind()
                && core.endpoint.stop_awaiting_match(send)
            {
                self.duties.holds_sends = false;
            }
        }
        self.verdicts.waive_if(is_old);
    }
}
