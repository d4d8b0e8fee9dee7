//! A set of ranks, kept and written as ranges.

use alloc::vec::Vec;
use core::fmt;

use serde::{Deserialize, Serialize};

/// No more ranges than this are written out, so that a set fits a line.
const SHOWN_RANGES: usize = 6;

/// Some of a job's ranks. It prints as `rank 3` or `ranks 0-2, 5`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ranks(Vec<(u32, u32)>);

impl Ranks {
    /// The ranks, rising.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|&(first, last)| first..=last)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The form of a verb that has this set as its subject.
    pub(crate) fn verb<'a>(&self, singular: &'a str, plural: &'a str) -> &'a str {
        if self.iter().nth(1).is_none() { singular } else { plural }
    }
}

impl FromIterator<u32> for Ranks {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        let mut ranks = Vec::from_iter(ranks);
        ranks.sort_unstable();
        Self(ranks.chunk_by(|one, next| next - one <= 1).map(|run| (run[0], run[run.len() - 1])).collect())
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.verb("rank", "ranks"))?;
        for (index, &(first, last)) in self.0.iter().take(SHOWN_RANGES).enumerate() {
            write!(formatter, "{} {first}", if index == 0 { "" } else { "," })?;
            if last > first {
                write!(formatter, "-{last}")?;
            }
        }
        match self.0.iter().skip(SHOWN_RANGES).map(|(first, last)| last - first + 1).sum() {
            0u32 => Ok(()),
            more => write!(formatter, " and {more} more"),
        }
    }
}
