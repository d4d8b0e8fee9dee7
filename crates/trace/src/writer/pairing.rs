//! Pairs the nth send of a channel with its nth match, whichever is heard of first.

use std::collections::{HashMap, VecDeque};

/// Source, destination, context and tag.
pub(super) type Key = [u32; 4];

/// The ends of one channel that wait for their other ends, oldest first.
struct Queue<T> {
    /// How many were given up. They only keep their places, ahead of `ends`.
    forgotten: u64,
    ends: VecDeque<T>,
}

/// Sends or matches that wait.
struct Side<T> {
    queues: HashMap<Key, Queue<T>>,
    held: usize,
}

impl<T> Side<T> {
    fn new() -> Self {
        Self { queues: HashMap::new(), held: 0 }
    }

    fn push(&mut self, key: Key, end: T) {
        let empty = || Queue { forgotten: 0, ends: VecDeque::with_capacity(1) };
        self.queues.entry(key).or_insert_with(empty).ends.push_back(end);
        self.held += 1;
    }

    /// `Some(None)` is the place of one that was given up.
    fn pop(&mut self, key: Key) -> Option<Option<T>> {
        let queue = self.queues.get_mut(&key)?;
        let end = if queue.forgotten > 0 {
            queue.forgotten -= 1;
            None
        } else {
            self.held -= 1;
            queue.ends.pop_front()
        };
        if queue.forgotten == 0 && queue.ends.is_empty() {
            self.queues.remove(&key);
        } else if queue.ends.len() < queue.ends.capacity() / 4 {
            queue.ends.shrink_to(2 * queue.ends.len());
        }
        Some(end)
    }

    fn forget(&mut self) -> impl Iterator<Item = T> {
        self.held = 0;
        self.queues.values_mut().flat_map(|queue| {
            queue.forgotten += queue.ends.len() as u64;
            std::mem::take(&mut queue.ends)
        })
    }
}

/// Holds at most `limit` ends. Beyond that messages go without arrows, but none gets a wrong one.
pub(super) struct Pairing<S, M> {
    sends: Side<S>,
    matches: Side<M>,
    limit: usize,
    /// Set for good once even the places of the ends would not fit.
    abandoned: bool,
    /// Whether the limit was ever reached.
    pub overflowed: bool,
}

impl<S, M> Pairing<S, M> {
    pub fn new(limit: usize) -> Self {
        Self { sends: Side::new(), matches: Side::new(), limit, abandoned: false, overflowed: false }
    }

    /// The match of `send`, if that is waiting.
    pub fn send(&mut self, key: Key, send: S) -> Option<M> {
        let waiting = self.matches.pop(key);
        if waiting.is_none() && !self.abandoned {
            self.sends.push(key, send);
        }
        waiting?
    }

    /// Gives `matched` back with its send, if that is still known, unless it has to wait for it.
    pub fn matched(&mut self, key: Key, matched: M) -> Option<(M, Option<S>)> {
        match self.sends.pop(key) {
            None if !self.abandoned => {
                self.matches.push(key, matched);
                None
            }
            send => Some((matched, send.flatten())),
        }
    }

    /// Gives up all that waits if that is too much, and returns the matches among it.
    pub fn trim(&mut self) -> Vec<M> {
        let channels = self.sends.queues.len() + self.matches.queues.len();
        if self.sends.held + self.matches.held <= self.limit && channels <= self.limit {
            return Vec::new();
        }
        self.overflowed = true;
        let matches = self.drain();
        if channels > self.limit {
            (self.sends, self.matches, self.abandoned) = (Side::new(), Side::new(), true);
        }
        matches
    }

    /// Gives up all that waits, and returns the matches among it.
    pub fn drain(&mut self) -> Vec<M> {
        self.sends.forget().for_each(drop);
        self.matches.forget().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_messages_lose_their_pairs_but_get_no_wrong_ones() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (limit, channels) = (random.usize(1..40), random.u32(1..12));
            let mut pairing = Pairing::new(limit);
            let (mut counts, mut returned, mut paired) = ([[0; 2]; 12], 0, 0);
            for _ in 0..500 {
                let (channel, side) = (random.u32(..channels), random.usize(..2));
                let (key, end) = ([0, 1, 0, channel], (channel, counts[channel as usize][side]));
                counts[channel as usize][side] += 1;
                let pair = match side {
                    0 => pairing.send(key, end).map(|matched| (matched, Some(end))),
                    _ => pairing.matched(key, end),
                };
                if let Some((matched, Some(send))) = pair {
                    assert_eq!(matched, send);
                    paired += 1;
                }
                returned += usize::from(pair.is_some()) + pairing.trim().len();
                assert!(pairing.sends.held + pairing.matches.held <= limit);
                assert!(pairing.sends.queues.len() + pairing.matches.queues.len() <= limit);
            }
            assert_eq!(returned + pairing.drain().len(), counts.iter().map(|count| count[1]).sum::<usize>());
            assert!(pairing.overflowed || paired == counts.iter().map(|count| count[0].min(count[1])).sum::<usize>());
        }
    }
}
