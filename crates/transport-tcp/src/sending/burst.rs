//! Decides which frames wait to share a write with the next.
//!
//! A lone frame must not wait, so usually only the second since the last poll shows that a burst is under way. But
//! where another has followed the first again and again, as the reply follows the answer to a synchronous send, the
//! first waits too.

use std::time::{Duration, Instant};

use rankwire_transport::Urgency;

/// A following frame counts if it comes within about the time of two writes.
const FOLLOW_TIME: Duration = Duration::from_micros(25);
/// How often in a row one must have followed. Waiting in vain can cost a millisecond, and doubles the threshold.
const FIRST_THRESHOLD: u32 = 16;

pub(crate) struct Burst {
    /// The poll after which the burst began.
    poll: Option<u64>,
    /// When its first frame came, while that is alone.
    alone_since: Option<Instant>,
    times_followed: u32,
    threshold: u32,
}

impl Default for Burst {
    fn default() -> Self {
        Self { poll: None, alone_since: None, times_followed: 0, threshold: FIRST_THRESHOLD }
    }
}

impl Burst {
    /// Whether to hold a frame that comes after poll number `poll`.
    #[inline]
    pub(crate) fn holds(&mut self, urgency: Urgency, poll: u64, now: impl Fn() -> Instant) -> bool {
        if urgency == Urgency::Later {
            return true;
        }
        let continues = self.poll == Some(poll);
        match self.alone_since.take() {
            Some(since) if continues && now() - since < FOLLOW_TIME => {
                self.times_followed = self.times_followed.saturating_add(1)
            }
            Some(_) if std::mem::take(&mut self.times_followed) >= self.threshold => {
                self.threshold = self.threshold.saturating_mul(2)
            }
            _ => {}
        }
        if urgency == Urgency::Soon && !continues {
            (self.poll, self.alone_since) = (Some(poll), Some(now()));
            return self.times_followed >= self.threshold;
        }
        urgency == Urgency::Soon
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_frame_waits_only_while_another_keeps_following() {
        let (mut burst, start, mut poll) = (Burst::default(), Instant::now(), 0);
        let mut first_is_held = |gap: Duration| {
            poll += 1;
            let held = burst.holds(Urgency::Soon, poll, || start);
            assert!(
                burst.holds(Urgency::Soon, poll, || start + gap) && !burst.holds(Urgency::Now, poll, || start + gap)
            );
            held
        };
        assert_eq!((0..100).position(|_| first_is_held(Duration::ZERO)), Some(16));
        assert!(first_is_held(FOLLOW_TIME));
        assert_eq!((0..100).position(|_| first_is_held(Duration::ZERO)), Some(32));
    }
}
