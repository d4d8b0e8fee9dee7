//! What is attached to one rank's part of a dynamic window, and the journal of changes from which others keep a copy.

use std::collections::BTreeMap;
use std::ops::Range;

use rankwire_transport::Region;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::place::Place;

/// A journal is begun anew once it has this many entries more than twice the regions. So it costs a constant per change.
const SPARE_ENTRIES: usize = 16;

/// A region that is not empty. In a journal, an `end` of 0 says that the region at `start` has been detached.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Attachment {
    pub start: usize,
    pub end: usize,
    /// As the transport names it.
    pub address: u64,
    pub key: u64,
}

impl Attachment {
    pub fn region(&self) -> Region {
        Region { address: self.address, key: self.key }
    }
}

/// By their starts. No two overlap.
#[derive(Default)]
pub struct Regions(BTreeMap<usize, Attachment>);

impl Regions {
    pub fn iter(&self) -> impl Iterator<Item = &Attachment> {
        self.0.values()
    }

    pub fn starting_at(&self, start: usize) -> Option<Attachment> {
        self.0.get(&start).copied()
    }

    /// The last that starts before `span` ends, if it reaches past the start of that.
    pub fn overlapping(&self, span: Range<usize>) -> Option<&Attachment> {
        self.0.range(..span.end).next_back().map(|(_, found)| found).filter(|found| found.end > span.start)
    }

    fn holding(&self, address: usize) -> Option<&Attachment> {
        self.0.range(..=address).next_back().map(|(_, found)| found).filter(|found| found.end > address)
    }

    fn spans(&self, mut span: Range<usize>) -> bool {
        while !span.is_empty() {
            let Some(found) = self.holding(span.start) else { return false };
            span.start = found.end;
        }
        true
    }

    pub fn covers(&self, place: &Place) -> bool {
        self.spans(place.span.clone()) || place.runs().all(|(start, length)| self.spans(start..start + length))
    }

    /// The start and the region of the one attachment that holds all of `span`.
    pub fn region(&self, span: &Range<usize>) -> Option<(usize, Region)> {
        self.holding(span.start).filter(|found| span.end <= found.end).map(|found| (found.start, found.region()))
    }

    fn apply(&mut self, change: Attachment) {
        if change.end == 0 {
            self.0.remove(&change.start)
        } else {
            self.0.insert(change.start, change)
        };
    }
}

/// Which entries a journal has. They are numbered from the making of the window.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Extent {
    pub first: u64,
    pub length: usize,
}

impl Extent {
    /// The indices of the entries for a copy that has those numbered below `seen`. From 0, they are all that it needs.
    pub fn news(self, seen: u64) -> Range<usize> {
        (seen.saturating_sub(self.first) as usize).min(self.length)..self.length
    }
}

/// The owner's record.
#[derive(Default)]
pub struct Journal {
    pub regions: Regions,
    /// Applied in order to nothing, they give `regions`.
    pub entries: Vec<Attachment>,
    first: u64,
}

impl Journal {
    pub fn extent(&self) -> Extent {
        Extent { first: self.first, length: self.entries.len() }
    }

    pub fn record(&mut self, change: Attachment) {
        self.regions.apply(change);
        self.entries.push(change);
        if self.entries.len() > 2 * self.regions.0.len() + SPARE_ENTRIES {
            self.first += self.entries.len() as u64;
            self.entries = self.regions.iter().copied().collect();
        }
    }
}

/// An origin's copy of a target's regions.
#[derive(Default)]
pub struct Copied {
    regions: Regions,
    /// The number of the next entry of the journal.
    pub seen: u64,
    /// It has no region that is known to be gone.
    pub is_valid: bool,
    /// How many detachments it has heard of.
    pub detachments: u64,
}

impl Copied {
    pub fn regions(&self) -> Option<&Regions> {
        self.is_valid.then_some(&self.regions)
    }

    /// Takes the first of the [news](Extent::news) of a journal. It is valid if they are all.
    pub fn update(&mut self, extent: Extent, entries: &[Attachment]) {
        let news = extent.news(self.seen);
        if news.start == 0 {
            self.regions = Regions::default();
        }
        entries.iter().for_each(|&change| self.regions.apply(change));
        (self.seen, self.is_valid) = (extent.first + (news.start + entries.len()) as u64, entries.len() == news.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_follows_the_journal_and_reads_a_few_entries_for_each_change() {
        const CHANGES: usize = 4000;
        for (places, mean_gap) in [(10, 1), (10, 100), (1000, 1), (1000, 30), (1000, 1000)] {
            let mut rng = fastrand::Rng::with_seed(places as u64);
            let (mut journal, mut copy, mut read) = (Journal::default(), Copied::default(), 0);
            for _ in 0..CHANGES {
                let start = 8 * rng.usize(1..=places);
                let end = if journal.regions.starting_at(start).is_some() { 0 } else { start + rng.usize(1..=8) };
                journal.record(Attachment { start, end, ..Attachment::default() });
                copy.is_valid = false;
                while rng.usize(..mean_gap) == 0 && !copy.is_valid {
                    let news = &journal.entries[journal.extent().news(copy.seen)];
                    let some = &news[..news.len().min(rng.usize(1..400))];
                    copy.update(journal.extent(), some);
                    read += some.len();
                }
                assert!(copy.regions().is_none_or(|regions| regions.0.len() == journal.regions.0.len()));
                assert!(copy.regions().is_none_or(|it| it.starting_at(start) == journal.regions.starting_at(start)));
            }
            copy.update(journal.extent(), &journal.entries[journal.extent().news(copy.seen)]);
            assert_eq!(copy.regions().unwrap().0, journal.regions.0);
            assert!(read < 3 * CHANGES && journal.entries.len() <= 2 * places + SPARE_ENTRIES, "{read} read");
        }
    }
}
