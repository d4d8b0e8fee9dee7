//! Decides which frames wait to share a write with the next.
//!
//! A lone frame must not wait, so usually only the second since the last poll shows that a burst is under way. But
//! where the first has had company again and again, as the answer to a synchronous send has in the reply, it waits too.

use std::time::{Duration, Instant};

use rankwire_transport::Urgency;

/// Company counts if it comes within about the time of two writes.
const PROMPT: Duration = Duration::from_micros(25);
/// How often in a row company must have come, at first. Waiting in vain can cost a millisecond, so it doubles this.
const PROOFS: u32 = 16;

pub(crate) struct Burst {
    /// The poll after which the burst began.
    poll: Option<u64>,
    /// When its first frame came, while that is alone.
    alone_since: Option<Instant>,
    accompanied: u32,
    proofs: u32,
}

impl Default for Burst {
    fn default() -> Self {
        Self { poll: None, alone_since: None, accompanied: 0, proofs: PROOFS }
    }
}

impl Burst {
    /// Whether to hold a frame that comes after poll number `poll`.
    #[inline]
    pub(crate) fn holds(&mut self, urgency: Urgency, poll: u64, now: impl Fn() -> Instant) -> bool {
        let continues = self.poll == Some(poll);
        match self.alone_since.take() {
            Some(since) if continues && now() - since < PROMPT => self.accompanied = self.accompanied.saturating_add(1),
            Some(_) if std::mem::take(&mut self.accompanied) >= self.proofs => {
                self.proofs = self.proofs.saturating_mul(2)
            }
            _ => {}
        }
        if urgency == Urgency::Soon && !continues {
            (self.poll, self.alone_since) = (Some(poll), Some(now()));
            return self.accompanied >= self.proofs;
        }
        urgency == Urgency::Soon
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_frame_waits_only_while_company_is_proven() {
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
        assert!(first_is_held(PROMPT));
        assert_eq!((0..100).position(|_| first_is_held(Duration::ZERO)), Some(32));
    }
}
