//! Vector clocks.

use alloc::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const WORD: usize = size_of::<u64>();

/// How far each rank is known to have come. Only a rank that uses windows ticks, so other programs send empty clocks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    ticks: BTreeMap<u32, u64>,
    /// It has missed some synchronization, so what seems unordered may not be.
    pub is_partial: bool,
}

impl Clock {
    /// The last tick of `rank` that it knows.
    pub fn of(&self, rank: u32) -> u64 {
        self.ticks.get(&rank).copied().unwrap_or(0)
    }

    /// Advances the time of `rank`, and gives the new tick.
    pub fn tick(&mut self, rank: u32) -> u64 {
        let tick = self.ticks.entry(rank).or_default();
        *tick += 1;
        *tick
    }

    /// Learns of one tick.
    pub fn raise(&mut self, rank: u32, tick: u64) {
        if tick > self.of(rank) {
            self.ticks.insert(rank, tick);
        }
    }

    /// Learns all that `other` knows.
    pub fn merge(&mut self, other: &Self) {
        other.ticks.iter().for_each(|(&rank, &tick)| self.raise(rank, tick));
        self.is_partial |= other.is_partial;
    }

    /// Whether it knows every tick that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        other.ticks.iter().all(|(&rank, &tick)| self.of(rank) >= tick)
    }

    /// The size of a clock as an array of `u64`, a form in which merging is the maximum of each element.
    pub fn array_bytes(ranks: usize) -> usize {
        (1 + ranks) * WORD
    }

    /// Writes that form into zeros.
    pub fn write_array(&self, array: &mut [u8]) {
        let ticks = self.ticks.iter().map(|(&rank, &tick)| (1 + rank as usize, tick));
        for (index, word) in ticks.chain([(0, self.is_partial.into())]) {
            array[index * WORD..][..WORD].copy_from_slice(&word.to_ne_bytes());
        }
    }

    /// Merges a clock in that form.
    pub fn merge_array(&mut self, array: &[u8]) {
        let mut words = array.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        self.is_partial |= words.next() > Some(0);
        (0..).zip(words).for_each(|(rank, tick)| self.raise(rank, tick));
    }
}
