//! The first reading: which ranks there are, when they ran, and how far their clocks differ.

use std::collections::{BTreeMap, BTreeSet};

use super::reading::{Arrival, Extent, Item, What};

/// The pairs of ranks whose messages are used to compare clocks: all those of 512 ranks.
const MAX_PAIRS: usize = 1 << 18;
/// A correction travels at least one message further each round, so this is the longest chain of hosts it crosses.
const ROUNDS: usize = 256;

#[derive(Default)]
pub(super) struct Survey {
    ranks: u32,
    tracks: BTreeSet<(u32, u32)>,
    /// Each rank's first and last time.
    lives: BTreeMap<u32, (f64, f64)>,
    /// The least time that a message seemed to take, by sender and receiver.
    quickest: BTreeMap<(u32, u32), f64>,
    unreturned: bool,
}

pub(super) struct Job {
    pub ranks: u32,
    /// The ranks and threads that recorded anything.
    pub tracks: BTreeSet<(u32, u32)>,
    pub start: f64,
    pub end: f64,
    /// Whether the trace goes on to the job's end.
    pub whole: bool,
    /// What to add to each rank's times.
    pub shifts: Vec<f64>,
}

impl Survey {
    pub fn add(&mut self, item: &Item) {
        let (mut last, mut peer) = (item.time, 0);
        match item.what {
            What::Call { duration, returned, .. } => {
                last += duration;
                self.unreturned |= !returned;
            }
            What::Send { to } => peer = to,
            What::Match(Arrival { from, sent, .. }) => {
                peer = from;
                let pair = (from, item.rank);
                if let Some(sent) = sent
                    && (self.quickest.len() < MAX_PAIRS || self.quickest.contains_key(&pair))
                {
                    let quickest = self.quickest.entry(pair).or_insert(f64::MAX);
                    *quickest = quickest.min(item.time - sent);
                }
            }
            What::Pause | What::Resume => {}
        }
        self.ranks = self.ranks.max(item.rank.max(peer) + 1);
        self.tracks.insert((item.rank, item.thread));
        let life = self.lives.entry(item.rank).or_insert((item.time, last));
        *life = (life.0.min(item.time), life.1.max(last));
    }

    pub fn finish(self, extent: &Extent) -> Job {
        let ranks = self.ranks.max(extent.ranks).max(1);
        // Clocks that drift fit no constant shifts exactly, so allow more and more until some do.
        let mut allowances = std::iter::successors(Some(0.0), |allowance| Some(f64::max(1.0, allowance * 4.0)));
        let shifts = allowances.find_map(|allowance| self.shifts(ranks, allowance)).unwrap_or_default();
        let lives = || self.lives.iter().map(|(&rank, life)| (life, shifts[rank as usize]));
        let start = lives().map(|(life, shift)| life.0 + shift).reduce(f64::min).unwrap_or(0.0);
        let last = lives().map(|(life, shift)| life.1 + shift).fold(start + 1.0, f64::max);
        let end = extent.ended.filter(|_| self.unreturned).map_or(last, |ended| ended.max(last));
        Job { ranks, tracks: self.tracks, start, end, whole: extent.ended.is_some(), shifts }
    }

    /// The least shifts with which no message arrives more than `allowance` before it is sent (Bellman and Ford).
    fn shifts(&self, ranks: u32, allowance: f64) -> Option<Vec<f64>> {
        const NANOSECOND: f64 = 1e-3;
        let mut shifts = vec![0.0; ranks as usize];
        for _ in 0..ROUNDS {
            let mut settled = true;
            for (&(from, to), quickest) in &self.quickest {
                let needed = shifts[from as usize] - quickest - allowance;
                if needed > shifts[to as usize] + NANOSECOND {
                    (shifts[to as usize], settled) = (needed, false);
                }
            }
            if settled {
                return Some(shifts);
            }
        }
        None
    }
}

impl Job {
    /// Puts an item on the common clock, and makes a call that never returned last to the end.
    pub fn align(&self, item: &mut Item) {
        let shift = |rank: u32| self.shifts.get(rank as usize).unwrap_or(&0.0);
        item.time += shift(item.rank);
        match &mut item.what {
            What::Call { duration, returned: false, .. } => *duration = self.end - item.time,
            What::Match(Arrival { from, sent: Some(sent), .. }) => *sent += shift(*from),
            _ => {}
        }
    }

    /// The time of all ranks together.
    pub fn rank_time(&self) -> f64 {
        (self.end - self.start) * f64::from(self.ranks)
    }
}
