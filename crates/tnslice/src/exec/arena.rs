//! Gives each intermediate a place in one array, reusing the places of those that are no longer needed.

use std::ops::Range;

#[derive(Debug)]
pub struct Arena {
    alignment: usize,
    /// In order of position.
    taken: Vec<Range<usize>>,
    length: usize,
}

impl Arena {
    /// Places start at multiples of `alignment`.
    pub fn new(alignment: usize) -> Self {
        Self { alignment, taken: Vec::new(), length: 0 }
    }

    /// The tightest gap that holds `elements`, or else the end. Past `usize::MAX`, the length stays there.
    pub fn take(&mut self, elements: usize) -> Range<usize> {
        let start_of = |gap: usize| gap.checked_sub(1).map_or(0, |before| self.taken[before].end);
        let room = elements.next_multiple_of(self.alignment);
        let gaps = (0..self.taken.len()).map(|gap| (self.taken[gap].start - start_of(gap), gap));
        let gap = gaps.filter(|&(length, _)| length >= room).min().map_or(self.taken.len(), |(_, gap)| gap);
        let start = start_of(gap);
        self.taken.insert(gap, start..start.saturating_add(room));
        self.length = self.length.max(self.taken[gap].end);
        start..start.saturating_add(elements)
    }

    /// The start of a place that is needed only until the next is taken.
    pub fn borrow(&mut self, elements: usize) -> usize {
        if elements == 0 {
            return 0;
        }
        let place = self.take(elements);
        self.release(&place);
        place.start
    }

    pub fn release(&mut self, place: &Range<usize>) {
        self.taken.retain(|taken| taken.start != place.start);
    }

    /// The elements that the array needs.
    pub fn length(&self) -> usize {
        self.length
    }
}
