//! Which rank runs which slices.
//!
//! Slices move in *blocks*: runs of a fixed length, which start at its multiples.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use rankwire::Comm;

const SLICES_TAG: u32 = 1;

/// The slices that a rank has yet to run, ascending. It runs them from the front.
pub type Share = VecDeque<Range<u64>>;

pub fn count<'a>(ranges: impl IntoIterator<Item = &'a Range<u64>>) -> u64 {
    ranges.into_iter().map(|range| range.end - range.start).sum()
}

/// One of some even shares, as far as blocks allow. Its slices are consecutive among those that remain.
pub fn share_of(remaining: &[Range<u64>], block: u64, share: usize, shares: usize) -> Share {
    let all = u128::from(count(remaining));
    let mut before = [share, share + 1].map(|share| (all * share as u128).div_ceil(shares as u128) as u64);
    let cut = |range: &Range<u64>| {
        let [start, end] = before.map(|before| match before {
            0 => range.start,
            _ => range.start.saturating_add(before).checked_next_multiple_of(block).unwrap_or(u64::MAX).min(range.end),
        });
        before = before.map(|before| before.saturating_sub(range.end - range.start));
        start..end
    };
    remaining.iter().map(cut).filter(|range| !range.is_empty()).collect()
}

/// Gives each rank that has run out the later half of another's slices, and returns how many this rank got. `counts`
/// says how many each rank had a moment ago, and is the same on all. A rank that gives waits for no other.
pub fn even_out(world: &Comm<'_>, own: &mut Share, block: u64, counts: &[u64]) -> Result<u64> {
    let idle = (0..counts.len()).filter(|&rank| counts[rank] == 0);
    let mut busy: Vec<_> = (0..counts.len()).filter(|&rank| counts[rank] > block).collect();
    busy.sort_by_key(|&rank| Reverse(counts[rank]));
    for (taker, giver) in idle.zip(busy) {
        if giver == world.rank() {
            let [kept, given] = [0, 1].map(|half| share_of(own.make_contiguous(), block, half, 2));
            world.send(&Vec::from_iter(given.iter().map(|range| [range.start, range.end]))[..], taker, SLICES_TAG)?;
            *own = kept;
        } else if taker == world.rank() {
            let (taken, _) = world.receive_vec::<[u64; 2]>(giver, SLICES_TAG)?;
            own.extend(taken.iter().map(|&[start, end]| start..end));
            return Ok(count(&*own));
        }
    }
    Ok(0)
}
