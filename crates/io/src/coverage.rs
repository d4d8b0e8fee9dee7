//! Which bytes of an aggregator's window some rank writes. The others are never touched.

use std::ops::Range;

const BITS: usize = u64::BITS as usize;

/// A bit for each byte.
pub(crate) struct Coverage(Vec<u64>);

impl Coverage {
    pub fn new(bytes: usize) -> Self {
        // The spare bit ends the last run.
        Self(vec![0; bytes / BITS + 1])
    }

    /// `bytes` is not empty.
    pub fn add(&mut self, bytes: Range<usize>) {
        let (first, last) = (bytes.start / BITS, (bytes.end - 1) / BITS);
        let (head, tail) = (u64::MAX << (bytes.start % BITS), u64::MAX >> (BITS - 1 - (bytes.end - 1) % BITS));
        if first == last {
            self.0[first] |= head & tail;
        } else {
            self.0[first] |= head;
            self.0[first + 1..last].fill(u64::MAX);
            self.0[last] |= tail;
        }
    }

    /// The first byte from `start` on that is covered, or that is not.
    fn next(&self, start: usize, covered: bool) -> Option<usize> {
        let mut mask = u64::MAX << (start % BITS);
        self.0.iter().enumerate().skip(start / BITS).find_map(|(index, &word)| {
            let wanted = (if covered { word } else { !word }) & std::mem::replace(&mut mask, u64::MAX);
            (wanted != 0).then(|| index * BITS + wanted.trailing_zeros() as usize)
        })
    }

    /// The longest runs of covered bytes, in order.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.next(end, true)?;
            end = self.next(start, false)?;
            Some(start..end)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runs_are_the_union_of_what_was_added() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let bytes = random.usize(1..=10) * 32;
            let (mut coverage, mut marked) = (Coverage::new(bytes), vec![false; bytes]);
            for _ in 0..random.usize(..6) {
                let start = random.usize(..bytes);
                let end = bytes.min(start + random.usize(1..150));
                coverage.add(start..end);
                marked[start..end].fill(true);
            }
            let runs: Vec<_> = coverage.runs().collect();
            assert!(runs.windows(2).all(|pair| pair[0].end < pair[1].start), "seed {seed}");
            assert!(runs.into_iter().flatten().eq((0..bytes).filter(|&byte| marked[byte])), "seed {seed}");
        }
    }
}
