//! Values that each lie in a range of bytes, found by the ranges that they overlap.

use alloc::collections::BTreeMap;
use core::ops::Range;

/// The ranges may overlap each other.
pub struct Spans<T> {
    /// By a power of two that bounds their lengths, which says how far back a search must look; then by start and
    /// serial number. Each has its end.
    classes: BTreeMap<usize, Class<T>>,
}

type Class<T> = BTreeMap<(usize, u64), (usize, T)>;

impl<T> Default for Spans<T> {
    fn default() -> Self {
        Self { classes: BTreeMap::new() }
    }
}

fn class_of(span: &Range<usize>) -> usize {
    span.len().checked_next_power_of_two().unwrap_or(usize::MAX)
}

impl<T> Spans<T> {
    /// `serial` tells it from others with the same start.
    pub fn insert(&mut self, span: &Range<usize>, serial: u64, value: T) {
        self.classes.entry(class_of(span)).or_default().insert((span.start, serial), (span.end, value));
    }

    /// Undoes an insertion.
    pub fn remove(&mut self, span: &Range<usize>, serial: u64) {
        self.classes.get_mut(&class_of(span)).map(|class| class.remove(&(span.start, serial)));
    }

    /// Those whose ranges overlap `span`. Of equal ranges, the higher serial number comes first.
    pub fn overlapping(&self, span: &Range<usize>) -> impl Iterator<Item = &T> + use<'_, T> {
        let Range { start, end } = *span;
        let near = self
            .classes
            .iter()
            .flat_map(move |(&most, class)| class.range((start.saturating_sub(most), 0)..(end, 0)).rev());
        near.filter(move |(_, (own_end, _))| *own_end > start).map(|(_, (_, value))| value)
    }
}
