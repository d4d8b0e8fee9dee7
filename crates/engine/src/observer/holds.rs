//! Lets go of the sends and collectives that `--check` holds, where the deadlock that they make cannot be reported.
//!
//! A rank that polls counts as running, though it may poll for what any other rank's hold keeps back. So it tells them
//! all, and each ends its old holds.

use std::time::{Duration, Instant};

use rankwire_diagnose::check::Memo;
use rankwire_transport::{PeerId, Transport};

use crate::request::{Kind, TaskKey, Work};
use crate::{CommId, Engine};

/// Longer than a deadlock takes to be reported. A rank that polls says so this often.
const LONGEST_POLLED_HOLD: Duration = Duration::from_secs(2);

impl<T: Transport> Engine<T> {
    /// For the look of a call that polls.
    #[cold]
    pub(crate) fn tell_of_polling(&mut self, now: Instant) {
        if !self.is_checked() {
            return;
        }
        self.end_old_holds(now);
        if now < *self.observer().tell_polling_at.get_or_insert(now + LONGEST_POLLED_HOLD) {
            return;
        }
        self.observer().tell_polling_at = Some(now + LONGEST_POLLED_HOLD);
        let foreign: Vec<PeerId> = self.others.connected().filter(|&peer| self.others.is_checked(peer)).collect();
        for peer in (0..self.size(CommId::WORLD).unwrap_or(0)).map(PeerId).chain(foreign) {
            self.observer().addressees.insert(peer);
            self.endpoint.send_memo(peer, Memo::Polling.encode());
        }
    }

    /// A rank that has had to end a hold makes no more of that kind, or a loop would wait as long in each turn.
    pub(super) fn end_old_holds(&mut self, now: Instant) {
        let is_old = |since| now.saturating_duration_since(since) >= LONGEST_POLLED_HOLD;
        let old =
            self.tasks.iter().filter(|(_, task)| task.audit.as_ref().and_then(|it| it.held_since).is_some_and(is_old));
        for key in old.map(|(key, _)| key).collect::<Vec<_>>() {
            if let Work::Observed(inner) = self.tasks[key].work
                && let Kind::Transfer(send) = inner.kind()
                && self.endpoint.stop_awaiting_match(send)
            {
                self.observer().duties.holds_sends = false;
            }
            self.stop_awaiting_agreement(key);
        }
    }

    /// Lets a collective take its steps before it is judged.
    pub(super) fn stop_awaiting_agreement(&mut self, key: TaskKey) {
        if let (Work::Collective(started), Some(observer)) = (&mut self.tasks[key].work, &mut self.observer)
            && std::mem::take(&mut started.awaits_agreement)
        {
            observer.meetings.waive(&started.setup);
            self.advanced_at = None;
        }
    }
}
