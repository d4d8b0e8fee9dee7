//! Tells a dead host or a cut link from a quiet one. Agents beat, not ranks, so a rank may pause for as long as it likes.

use std::time::{Duration, Instant};

/// How many beats may be missed. They are counted, not timed, so a pause of our own accuses nobody.
const BEATS: u32 = 10;

pub struct Heartbeat {
    pub patience: Duration,
    pub next_beat: Instant,
    missed: u32,
}

impl Heartbeat {
    pub fn new(patience: Duration, now: Instant) -> Self {
        Self { patience, next_beat: now + patience / BEATS, missed: 0 }
    }

    pub fn hear(&mut self) {
        self.missed = 0;
    }

    /// Whether it is time to send a beat.
    pub fn is_due(&mut self, now: Instant) -> bool {
        let due = now >= self.next_beat;
        if due {
            (self.next_beat, self.missed) = (now + self.patience / BEATS, self.missed.saturating_add(1));
        }
        due
    }

    pub fn has_stopped(&self) -> bool {
        self.missed > BEATS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_is_fatal_but_our_own_pause_is_not() {
        let start = Instant::now();
        let mut heartbeat = Heartbeat::new(Duration::from_secs(20), start);
        let mut stopped_at = |second| heartbeat.is_due(start + Duration::from_secs(second)) && heartbeat.has_stopped();
        assert!(!stopped_at(1000));
        assert_eq!((1001..1100).find(|&second| stopped_at(second)), Some(1020));
    }
}
