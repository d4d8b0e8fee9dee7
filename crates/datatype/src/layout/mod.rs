//! Where the bytes of a datatype are, in a normal form made for copying.
//!
//! Adjacent runs and nested strides are merged, and a list that is evenly spaced becomes a stride. A layout that is
//! one run of bytes in packed order is always [`Shape::Run`]. Callers keep sizes from overflowing; offsets wrap.

mod copy;
mod moves;
mod ragged;
mod stripes;

use alloc::sync::Arc;
use alloc::vec::Vec;

pub(crate) use moves::{Pack, Unpack};

/// A sequence of up to this many parts is taken for a record, of which there will be an array, and not for a list.
const RECORD_PARTS: usize = 32;

#[derive(Clone)]
pub(crate) struct Layout {
    /// Added to every address in `shape`.
    offset: isize,
    size: usize,
    shape: Shape,
}

#[derive(Clone)]
enum Shape {
    Run,
    Strided { count: usize, stride: isize, inner: Arc<Layout> },
    Listed { offsets: Arc<[isize]>, inner: Arc<Layout> },
    Ragged(Arc<[ragged::Group]>),
    Sequence(Arc<[Part]>),
}

/// A layout at `start` in the packed stream.
struct Part {
    start: usize,
    layout: Layout,
}

impl Layout {
    pub const fn run(size: usize) -> Self {
        Self { offset: 0, size, shape: Shape::Run }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn run_offset(&self) -> Option<isize> {
        matches!(self.shape, Shape::Run).then_some(self.offset)
    }

    pub fn shifted(self, by: isize) -> Self {
        Self { offset: if self.size == 0 { 0 } else { self.offset.wrapping_add(by) }, ..self }
    }

    /// `count` copies, `stride` bytes apart.
    pub fn strided(self, count: usize, stride: isize) -> Self {
        let (offset, size) = (self.offset, self.size * count);
        let shape = match self.shape {
            _ if size == 0 => return Self::run(0),
            _ if count == 1 => return self,
            Shape::Run if stride == self.size as isize => Shape::Run,
            Shape::Strided { count: each, stride: step, inner } if step.checked_mul(each as isize) == Some(stride) => {
                Shape::Strided { count: count * each, stride: step, inner }
            }
            _ => Shape::Strided { count, stride, inner: Arc::new(Self { offset: 0, ..self }) },
        };
        Self { offset, size, shape }
    }

    /// One copy at each of `offsets`.
    pub fn listed(self, offsets: &[isize]) -> Self {
        let mut steps = offsets.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
        let adjacent = steps.clone().filter(|&step| step == self.size as isize).count();
        let stride = steps.next().unwrap_or(0);
        if self.size == 0 || steps.all(|step| step == stride) {
            return self.strided(offsets.len(), stride).shifted(offsets.first().copied().unwrap_or(0));
        }
        // A run of a ragged list takes three times the memory of an offset, and two moves.
        if self.run_offset().is_some() && (offsets.len() - adjacent) * 4 <= offsets.len() {
            return Self::sequence(offsets.iter().map(|&offset| self.clone().shifted(offset)));
        }
        let (offset, size) = (self.offset, self.size * offsets.len());
        let inner = Arc::new(Self { offset: 0, ..self });
        Self { offset, size, shape: Shape::Listed { offsets: offsets.into(), inner } }
    }

    /// All of `layouts`, one after another in the packed stream.
    pub fn sequence(layouts: impl IntoIterator<Item = Self>) -> Self {
        let mut parts = Vec::new();
        for layout in layouts.into_iter().filter(|layout| layout.size > 0) {
            match &layout.shape {
                Shape::Sequence(fields) if fields.len() <= RECORD_PARTS && parts.len() < RECORD_PARTS => {
                    fields.iter().for_each(|field| append(&mut parts, field.layout.clone().shifted(layout.offset)));
                }
                _ => append(&mut parts, layout),
            }
        }
        let (Some(first), Some(last)) = (parts.first(), parts.last()) else { return Self::run(0) };
        let size = last.start + last.layout.size;
        let all_runs = parts.iter().all(|part| part.layout.run_offset().is_some());
        if parts.len() == 1 {
            first.layout.clone()
        } else if all_runs && parts.iter().all(|part| part.layout.size == first.layout.size) {
            Self::run(first.layout.size).listed(&parts.iter().map(|part| part.layout.offset).collect::<Vec<_>>())
        } else if all_runs && parts.len() > RECORD_PARTS {
            Self { offset: 0, size, shape: Shape::Ragged(ragged::Group::all(parts, size)) }
        } else {
            Self { offset: 0, size, shape: Shape::Sequence(parts.into()) }
        }
    }
}

fn append(parts: &mut Vec<Part>, layout: Layout) {
    let start = parts.last().map_or(0, |last| last.start + last.layout.size);
    if let Some(Part { layout: last, .. }) = parts.last_mut()
        && let Some(offset) = last.run_offset()
        && layout.run_offset() == Some(offset.wrapping_add_unsigned(last.size))
    {
        last.size += layout.size;
    } else {
        parts.push(Part { start, layout });
    }
}
