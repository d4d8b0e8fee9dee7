//! The memory that pending receives may write, of which no byte may have two writers.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

use super::Region;

/// A region this small is taken apart at once.
const SMALL_BYTES: usize = 1024;

struct Claim {
    end: isize,
    owner: u64,
    /// The region whose whole span this is. It is taken apart only when another reaches into that.
    whole: Option<Region>,
}

/// Claims that share no byte.
#[derive(Default)]
pub struct Claims {
    by_start: BTreeMap<isize, Claim>,
    starts: BTreeMap<u64, Vec<isize>>,
}

impl Claims {
    /// Gives `region` to `owner`, or names the owner of a byte of it, which may be the same.
    pub fn claim(&mut self, owner: u64, region: Region) -> Result<(), u64> {
        let span = region.span();
        if (SMALL_BYTES..=span.len()).contains(&region.bytes()) && self.in_way(&span).is_none() {
            if region.overlaps_itself() {
                return Err(owner);
            }
            self.insert(span, owner, Some(region));
            return Ok(());
        }
        region.pieces().into_iter().filter(|piece| !piece.is_empty()).try_for_each(|piece| self.take(owner, piece))
    }

    /// Whether nothing is claimed.
    pub fn is_empty(&self) -> bool {
        self.by_start.is_empty()
    }

    /// Ends all claims of `owner`.
    pub fn release(&mut self, owner: u64) {
        for start in self.starts.remove(&owner).unwrap_or_default() {
            if self.by_start.get(&start).is_some_and(|claim| claim.owner == owner) {
                self.by_start.remove(&start);
            }
        }
    }

    fn in_way(&self, range: &Range<isize>) -> Option<isize> {
        self.by_start.range(..range.end).next_back().filter(|(_, claim)| claim.end > range.start).map(|found| *found.0)
    }

    fn insert(&mut self, range: Range<isize>, owner: u64, whole: Option<Region>) {
        self.by_start.insert(range.start, Claim { end: range.end, owner, whole });
        self.starts.entry(owner).or_default().push(range.start);
    }

    fn take(&mut self, owner: u64, piece: Range<isize>) -> Result<(), u64> {
        while let Some((start, claim)) =
            self.in_way(&piece).and_then(|start| Some((start, self.by_start.get_mut(&start)?)))
        {
            let other = claim.owner;
            let region = claim.whole.take().ok_or(other)?;
            self.by_start.remove(&start);
            // Only its own pieces can be in their way, and that is not what the caller asked.
            region.pieces().into_iter().for_each(|piece| _ = self.take(other, piece));
        }
        self.insert(piece, owner, None);
        Ok(())
    }
}
