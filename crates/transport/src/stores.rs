//! Chooses how to write what another core will read.
//!
//! Which [way](Way) is best depends on the processor and on the caches that the two cores share. A virtual machine hides
//! those, and changes them at any time. So now and then the writer holds a *trial*: it writes one piece in its usual way
//! and the next in another, and both it and the reader time their copies of each.

use alloc::vec::Vec;

use crate::Source;
use crate::copy::{move_string, move_vectors, stream};

/// A shorter piece shows only fixed costs.
const SHORTEST_TIMED: usize = 2048;
/// The pieces from one trial to the next, while the best way is in doubt and at most. They are odd, so that trials do not
/// always fall on the same pieces of a message. A trial that is lost costs about as much as two pieces.
const SHORTEST_REST: u32 = 15;
const LONGEST_REST: u32 = 511;
/// Another way takes over once it has been an eighth quicker in so many trials in a row.
const WINS_TO_TAKE_OVER: u8 = 3;
/// Elsewhere all ways are the same copy.
const HAS_CHOICE: bool = cfg!(target_arch = "x86_64");

/// A way to write a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    /// The processor's instruction for copies, which may claim whole lines without fetching them from their last reader.
    String,
    /// Ordinary stores.
    Vectors,
    /// Stores that go past the caches.
    Streaming,
}

impl Way {
    fn next(self) -> Self {
        match self {
            Self::String => Self::Vectors,
            Self::Vectors => Self::Streaming,
            Self::Streaming => Self::String,
        }
    }
}

/// One of the two pieces of a trial. Its reader should [time](Timer) its copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrialPiece {
    /// Written in the usual way.
    Usual,
    /// Written in the way that challenges that.
    Challenging,
}

/// What a writer has learnt about writing for one reader.
pub struct Stores {
    usual: Way,
    challenger: Way,
    wins: u8,
    rest: u32,
    /// How many more pieces there are until the next trial is over.
    pieces_left: u32,
    /// The writer's costs in the last trial, or zeros.
    costs: [u32; 2],
}

impl Default for Stores {
    fn default() -> Self {
        let (usual, challenger) = (Way::String, Way::Vectors);
        Self { usual, challenger, wins: 0, rest: SHORTEST_REST, pieces_left: LONGEST_REST / 8, costs: [0; 2] }
    }
}

impl Stores {
    /// Whether going past the caches has been quickest. That is best done in whole cache lines.
    #[inline]
    pub fn is_streaming(&self) -> bool {
        self.usual == Way::Streaming
    }

    /// Fills `into`, and says which piece of a trial that was, if any. Scattered data that is streamed is packed in
    /// `staging` first.
    ///
    /// `readers_costs` gives, and forgets, the reader's costs for the pieces of the last trial: 0 for one that it has not
    /// read yet, or `None` if the reader cannot tell.
    #[inline]
    pub fn fill(
        &mut self,
        into: &mut [u8],
        payload: &mut (impl Source + ?Sized),
        staging: &mut Vec<u8>,
        readers_costs: impl FnOnce() -> Option<[u32; 2]>,
    ) -> Option<TrialPiece> {
        if !HAS_CHOICE || into.len() < SHORTEST_TIMED {
            payload.fill(into);
            return None;
        }
        self.pieces_left -= 1;
        let (piece, way) = match self.pieces_left {
            0 => (TrialPiece::Challenging, self.challenger),
            1 => {
                self.judge(readers_costs());
                (TrialPiece::Usual, self.usual)
            }
            _ => {
                write(self.usual, into, payload, staging);
                return None;
            }
        };
        let timer = Timer::start();
        write(way, into, payload, staging);
        self.costs[piece as usize] = timer.cost(into.len());
        if self.pieces_left == 0 {
            self.pieces_left = self.rest;
        }
        Some(piece)
    }

    /// Draws the conclusion from the last trial.
    fn judge(&mut self, readers_costs: Option<[u32; 2]>) {
        // What is streamed is read from memory, which costs a reader that cannot tell about half as much again.
        let guess = |way, cost: u32| if way == Way::Streaming { cost / 2 + 1 } else { 1 };
        let [usual, challenging] = self.costs;
        let read = readers_costs.unwrap_or([guess(self.usual, usual), guess(self.challenger, challenging)]);
        if [self.costs, read].as_flattened().contains(&0) {
            return;
        }
        let [usual, challenging] = [0, 1].map(|piece| u64::from(self.costs[piece]) + u64::from(read[piece]));
        if challenging < usual - usual / 8 {
            (self.wins, self.rest) = (self.wins + 1, SHORTEST_REST);
            if self.wins < WINS_TO_TAKE_OVER {
                return;
            }
            self.usual = self.challenger;
        } else {
            self.rest = LONGEST_REST.min(2 * self.rest + 1);
        }
        self.wins = 0;
        self.challenger = Some(self.challenger.next()).filter(|&way| way != self.usual).unwrap_or(self.usual.next());
    }
}

#[inline]
fn write(way: Way, into: &mut [u8], payload: &mut (impl Source + ?Sized), staging: &mut Vec<u8>) {
    let length = into.len();
    let copy = match way {
        Way::String => move_string,
        Way::Vectors => move_vectors,
        Way::Streaming => stream,
    };
    if let Some(from) = payload.contiguous() {
        copy(&from[..length], into);
        payload.advance(length);
    } else if way == Way::Vectors {
        payload.fill(into);
    } else {
        staging.resize(staging.len().max(length), 0);
        payload.fill(&mut staging[..length]);
        copy(&staging[..length], into);
    }
}

/// Times a copy.
pub struct Timer(u64);

impl Timer {
    /// For just before it.
    pub fn start() -> Self {
        Self(ticks())
    }

    /// What each KiB of its `bytes` has cost, which is never 0.
    pub fn cost(self, bytes: usize) -> u32 {
        (ticks().wrapping_sub(self.0).saturating_mul(1024) / bytes.max(1) as u64).clamp(1, u32::MAX.into()) as u32
    }
}

/// The time once all earlier stores are done.
#[cfg(target_arch = "x86_64")]
fn ticks() -> u64 {
    use core::arch::x86_64::{_mm_lfence, _mm_mfence, _rdtsc};
    // SAFETY: every x86-64 processor has these, and they touch no memory.
    unsafe {
        _mm_mfence();
        _mm_lfence();
        _rdtsc()
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn ticks() -> u64 {
    0
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;

    /// Holds trials on a machine with these costs of writing and of reading, for each way in the order of [`Way`].
    fn hold_trials(stores: &mut Stores, costs: [(u32, u32); 3], trials: usize) {
        for _ in 0..trials {
            let pieces = [stores.usual, stores.challenger].map(|way| costs[way as usize]);
            stores.costs = pieces.map(|(writing, _)| writing);
            stores.judge(Some(pieces.map(|(_, reading)| reading)));
        }
    }

    #[test]
    fn the_way_that_is_quickest_for_writer_and_reader_together_takes_over() {
        let mut stores = Stores::default();
        for (costs, best) in [
            ([(100, 100), (300, 100), (50, 300)], Way::String),
            ([(300, 200), (400, 200), (100, 150)], Way::Streaming),
            ([(900, 50), (100, 50), (60, 200)], Way::Vectors),
            ([(95, 50), (100, 50), (60, 200)], Way::Vectors),
        ] {
            hold_trials(&mut stores, costs, 20);
            assert_eq!((stores.usual, stores.rest), (best, LONGEST_REST));
        }
    }

    #[test]
    fn a_trial_that_the_reader_has_not_finished_or_that_was_disturbed_changes_nothing() {
        let mut stores = Stores::default();
        hold_trials(&mut stores, [(900, 100), (100, 0), (100, 0)], 20);
        for _ in 0..10 {
            hold_trials(&mut stores, [(9000, 100), (200, 100), (200, 200)], 2);
            hold_trials(&mut stores, [(100, 100), (200, 100), (200, 200)], 1);
        }
        assert_eq!(stores.usual, Way::String);
    }

    #[test]
    fn pieces_are_copied_exactly_in_and_between_trials() {
        let (mut random, mut stores, mut trial_pieces) = (fastrand::Rng::with_seed(3), Stores::default(), Vec::new());
        let from: Vec<u8> = (0..5000).map(|_| random.u8(..)).collect();
        for _ in 0..2000 {
            let (mut payload, mut into) = (&from[random.usize(..100)..], vec![0; random.usize(2000..4900)]);
            let expected = &payload[..into.len()];
            trial_pieces.extend(stores.fill(&mut into, &mut payload, &mut Vec::new(), || None));
            assert!(into == expected && payload.as_ptr() == expected.as_ptr_range().end);
        }
        assert_eq!(trial_pieces.len() >= 4, HAS_CHOICE);
        assert!(trial_pieces.as_chunks().0.iter().all(|&pair| pair == [TrialPiece::Usual, TrialPiece::Challenging]));
    }
}
