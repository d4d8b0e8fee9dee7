//! The standard's type map, summarised: where its bytes are and what its bounds are. All overflow is caught here.

use alloc::vec::Vec;

use crate::Error;
use crate::layout::Layout;

/// A lower and an upper bound. Explicit ones may be in either order.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub lower: isize,
    pub upper: isize,
}

impl Bounds {
    pub fn new(lower: isize, extent: isize) -> Result<Self, Error> {
        Ok(Self { lower, upper: narrow(lower as i128 + extent as i128, "upper bound")? })
    }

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
    /// The markers that `resized` sets. They outrank the data in every type built from this one.
    pub explicit: Option<Bounds>,
}

impl TypeMap {
    const EMPTY: Self = Self { layout: Layout::run(0), data: None, explicit: None };

    pub fn run(offset: usize, size: usize) -> Self {
        let data = Bounds { lower: offset as isize, upper: (offset + size) as isize };
        Self { layout: Layout::run(size).shifted(data.lower), data: Some(data), explicit: None }
    }

    /// The standard's lower and upper bound: the explicit ones, or else the data's, padded to `alignment`.
    pub fn bounds(&self, alignment: usize) -> Result<Bounds, Error> {
        match (self.explicit, self.data) {
            (Some(explicit), _) => Ok(explicit),
            (None, Some(data)) => {
                let padded = (data.extent()? as usize).next_multiple_of(alignment);
                Bounds::new(data.lower, narrow(padded as i128, "extent")?)
            }
            (None, None) => Ok(Bounds { lower: 0, upper: 0 }),
        }
    }

    pub fn resized(self, lower_bound: isize, extent: isize) -> Result<Self, Error> {
        Ok(Self { explicit: Some(Bounds::new(lower_bound, extent)?), ..self })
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
        let (mut layouts, mut size, mut data, mut explicit) = (Vec::new(), 0usize, None, None);
        for part in parts {
            let part = part?;
            size = check_size(size.checked_add(part.layout.size()))?;
            data = Bounds::union(data, part.data);
            explicit = Bounds::union(explicit, part.explicit);
            layouts.push(part.layout);
        }
        Ok(Self { layout: Layout::sequence(layouts), data, explicit })
    }

    fn spread(&self, first: i128, last: i128, layout: Layout) -> Result<Self, Error> {
        let spread = |bounds: Option<Bounds>| bounds.map(|bounds| bounds.spread(first, last)).transpose();
        Ok(Self { layout, data: spread(self.data)?, explicit: spread(self.explicit)? })
    }
}
