//! The standard's type map, summarised: where its bytes are and what its bounds are. All overflow is caught here.

use alloc::vec::Vec;

use crate::layout::Layout;
use crate::{Error, Marker};

/// A lower and an upper bound. Explicit ones may be in either order.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub lower: isize,
    pub upper: isize,
}

impl Bounds {
    pub fn extent(self) -> Result<isize, Error> {
        narrow(self.upper as i128 - self.lower as i128, "extent")
    }

    /// The bounds of copies displaced by `first`, by `last`, and by anything between.
    pub fn spread(self, first: i128, last: i128) -> Result<Self, Error> {
        let lower = narrow(self.lower as i128 + first.min(last), "lower bound")?;
        Ok(Self { lower, upper: narrow(self.upper as i128 + first.max(last), "upper bound")? })
    }

    fn union(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).reduce(|a, b| Self { lower: a.lower.min(b.lower), upper: a.upper.max(b.upper) })
    }
}

/// The least of the markers of the lower bound and the greatest of those of the upper. They outrank the data.
#[derive(Clone, Copy)]
struct Markers {
    lower: Option<isize>,
    upper: Option<isize>,
}

impl Markers {
    const NONE: Self = Self { lower: None, upper: None };

    /// As [`Bounds::spread`].
    fn spread(self, first: i128, last: i128) -> Result<Self, Error> {
        let shift = |bound: Option<isize>, by, name| bound.map(|bound| narrow(bound as i128 + by, name)).transpose();
        let lower = shift(self.lower, first.min(last), "lower bound")?;
        Ok(Self { lower, upper: shift(self.upper, first.max(last), "upper bound")? })
    }

    fn union(self, other: Self) -> Self {
        Self { lower: self.lower.into_iter().chain(other.lower).min(), upper: self.upper.max(other.upper) }
    }
}

pub(crate) fn narrow(value: i128, quantity: &'static str) -> Result<isize, Error> {
    value.try_into().map_err(|_| Error::Overflow { quantity })
}

/// The displacement in bytes of element `index` in an array with a step of `stride`.
pub(crate) fn displacement(index: impl TryInto<i128>, stride: isize) -> Result<isize, Error> {
    narrow(index.try_into().unwrap_or(i128::MAX).saturating_mul(stride as i128), "displacement")
}

fn check_size(size: Option<usize>) -> Result<usize, Error> {
    size.filter(|&size| size <= isize::MAX as usize).ok_or(Error::Overflow { quantity: "size" })
}

#[derive(Clone)]
pub(crate) struct TypeMap {
    pub layout: Layout,
    /// The first byte of data and the end of the last, if there are any.
    pub data: Option<Bounds>,
    markers: Markers,
}

impl TypeMap {
    const EMPTY: Self = Self { layout: Layout::run(0), data: None, markers: Markers::NONE };

    pub fn run(offset: usize, size: usize) -> Self {
        let data = Bounds { lower: offset as isize, upper: (offset + size) as isize };
        Self { layout: Layout::run(size).shifted(data.lower), data: Some(data), markers: Markers::NONE }
    }

    pub fn marker(marker: Marker) -> Self {
        let at_zero = |wanted| (marker == wanted).then_some(0);
        let markers = Markers { lower: at_zero(Marker::LowerBound), upper: at_zero(Marker::UpperBound) };
        Self { markers, ..Self::EMPTY }
    }

    /// The standard's bounds: each is its marker's, or else the data's, with the extent padded to `alignment`.
    pub fn bounds(&self, alignment: usize) -> Result<Bounds, Error> {
        let lower = self.markers.lower.or(self.data.map(|data| data.lower)).unwrap_or(0);
        if let Some(upper) = self.markers.upper {
            return Ok(Bounds { lower, upper });
        }
        let extent = self.data.map_or(0, |data| data.upper as i128 - lower as i128);
        let padded = narrow(extent + (-extent).rem_euclid(alignment as i128), "extent")?;
        Ok(Bounds { lower, upper: narrow(lower as i128 + padded as i128, "upper bound")? })
    }

    pub fn resized(self, lower_bound: isize, extent: isize) -> Result<Self, Error> {
        let upper = narrow(lower_bound as i128 + extent as i128, "upper bound")?;
        Ok(Self { markers: Markers { lower: Some(lower_bound), upper: Some(upper) }, ..self })
    }

    /// `count` copies, the first at `start`, each `stride` bytes after the one before.
    pub fn strided(&self, start: isize, count: usize, stride: isize) -> Result<Self, Error> {
        let Some(steps) = count.checked_sub(1) else { return Ok(Self::EMPTY) };
        check_size(self.layout.size().checked_mul(count))?;
        let last = start as i128 + displacement(steps, stride)? as i128;
        self.spread(start as i128, last, self.layout.clone().strided(count, stride).shifted(start))
    }

    /// One copy at each of `offsets`.
    pub fn listed(&self, offsets: &[isize]) -> Result<Self, Error> {
        let (Some(&least), Some(&most)) = (offsets.iter().min(), offsets.iter().max()) else { return Ok(Self::EMPTY) };
        check_size(self.layout.size().checked_mul(offsets.len()))?;
        self.spread(least as i128, most as i128, self.layout.clone().listed(offsets))
    }

    /// All of `parts`, one after another in the packed stream.
    pub fn sequence(parts: impl IntoIterator<Item = Result<Self, Error>>) -> Result<Self, Error> {
        let (mut layouts, mut size, mut data, mut markers) = (Vec::new(), 0usize, None, Markers::NONE);
        for part in parts {
            let part = part?;
            size = check_size(size.checked_add(part.layout.size()))?;
            data = Bounds::union(data, part.data);
            markers = markers.union(part.markers);
            layouts.push(part.layout);
        }
        Ok(Self { layout: Layout::sequence(layouts), data, markers })
    }

    fn spread(&self, first: i128, last: i128, layout: Layout) -> Result<Self, Error> {
        let data = self.data.map(|data| data.spread(first, last)).transpose()?;
        Ok(Self { layout, data, markers: self.markers.spread(first, last)? })
    }
}
