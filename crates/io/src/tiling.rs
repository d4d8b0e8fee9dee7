//! Where in a file the bytes of a view are. A *position* counts the view's bytes, and an *offset* the file's.

use std::ops::Range;

use rankwire_datatype::Datatype;
use rankwire_engine::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::refuse;

/// No position or offset is greater.
pub(crate) const LIMIT: u64 = i64::MAX as u64;

/// `times` runs of `length` bytes, the first at `offset`. None is empty.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Stripe {
    pub offset: u64,
    pub length: u64,
    pub times: u64,
    pub stride: u64,
}

impl Stripe {
    pub fn runs(self) -> impl Iterator<Item = Range<u64>> {
        (0..self.times).map(move |run| self.offset + run * self.stride).map(move |start| start..start + self.length)
    }

    pub fn end(self) -> u64 {
        self.offset + (self.times - 1) * self.stride + self.length
    }

    fn bytes(self) -> u64 {
        self.length * self.times
    }
}

/// A filetype, repeated for ever.
pub(crate) struct Tiling {
    /// Those of one tile, each after its position in the tile.
    stripes: Vec<(u64, Stripe)>,
    displacement: u64,
    size: u64,
    extent: u64,
    /// The end of a tile's highest byte.
    reach: u64,
    /// A tile names some byte twice.
    pub overlaps: bool,
    pub mean_run_bytes: u64,
}

impl Tiling {
    /// `name` says which of the view's types this is. Bad ones have the class that programs know from ROMIO.
    pub fn new(displacement: u64, datatype: &Datatype, name: &str) -> Result<Self> {
        let (mut stripes, mut size, mut runs, mut reach) = (Vec::new(), 0, 0, 0);
        let (mut last_start, mut overlaps, mut fault) = (0, false, None);
        datatype.stripes(1, |offset, length, times, stride| {
            let stride = if times > 1 { stride } else { 0 };
            if offset < last_start || stride < 0 {
                fault.get_or_insert(offset.saturating_add(stride.min(0)));
            } else if fault.is_none() {
                last_start = offset + (times - 1) as isize * stride;
                let [offset, length, times, stride] =
                    [offset as usize, length, times, stride as usize].map(|n| n as u64);
                let stripe = Stripe { offset, length, times, stride };
                overlaps |= offset < reach || (times > 1 && stride < length);
                stripes.push((size, stripe));
                (size, runs, reach) = (size + stripe.bytes(), runs + times, reach.max(stripe.end()));
            }
        });
        if let Some(offset) = fault {
            refuse!(Io, "the {name}'s displacements may not be negative or decrease, but the one at {offset} does");
        }
        let Ok(extent) = u64::try_from(datatype.extent()) else {
            refuse!(Io, "the {name}'s extent is {}, but may not be negative", datatype.extent())
        };
        let mean_run_bytes = size.checked_div(runs).unwrap_or(LIMIT);
        Ok(Self { stripes, displacement, size, extent, reach, overlaps, mean_run_bytes }.merged())
    }

    /// Tiles that continue each other's one stripe become one endless tile, so that no access walks them.
    fn merged(self) -> Self {
        let [(_, one)] = self.stripes[..] else { return self };
        let stride = if one.times == 1 { self.extent } else { one.stride };
        if stride < one.length || stride.checked_mul(one.times) != Some(self.extent) {
            return self;
        }
        let endless = match stride == one.length {
            true => Stripe { length: LIMIT, times: 1, stride: 0, ..one },
            false => Stripe { times: LIMIT / stride + 1, stride, ..one },
        };
        let (size, reach) = (endless.bytes(), one.offset + (endless.times - 1) * stride + endless.length);
        Self { stripes: vec![(0, endless)], size, reach, extent: u64::MAX, mean_run_bytes: endless.length, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.size == 0
    }

    /// The offset of the byte at `position`, its stripe, and how many of the stripe's bytes come before it.
    fn locate(&self, position: u64) -> (u128, Stripe, u64) {
        let (tile, within) = (position / self.size, position % self.size);
        let (start, stripe) = self.stripes[self.stripes.partition_point(|&(start, _)| start <= within) - 1];
        let before = within - start;
        let in_tile = stripe.offset + before / stripe.length * stripe.stride + before % stripe.length;
        (self.tile_offset(tile) + u128::from(in_tile), stripe, before)
    }

    fn tile_offset(&self, tile: u64) -> u128 {
        u128::from(self.displacement) + u128::from(tile) * u128::from(self.extent)
    }

    /// The offset of the byte at `position`.
    pub fn offset(&self, position: u64) -> Result<u64> {
        if self.is_empty() { Ok(self.displacement) } else { within_limit(self.locate(position).0) }
    }

    /// Whether the offsets of `positions`, which is not empty, rise strictly.
    pub fn rises(&self, positions: &Range<u64>) -> bool {
        let in_one_tile = positions.start / self.size == (positions.end - 1) / self.size;
        !self.overlaps && (in_one_tile || self.reach - self.stripes[0].1.offset <= self.extent)
    }

    /// Offsets between which all of `positions` lie. Other methods take only positions that have passed through here.
    pub fn span(&self, positions: &Range<u64>) -> Result<Range<u64>> {
        if positions.is_empty() {
            return Ok(0..0);
        }
        let (first, last) = (positions.start, positions.end - 1);
        let (start, end) = match self.rises(positions) {
            true => (self.locate(first).0, self.locate(last).0 + 1),
            false => (self.tile_offset(first / self.size), self.tile_offset(last / self.size) + u128::from(self.reach)),
        };
        Ok(within_limit(start)?..within_limit(end)?)
    }

    /// The first of `positions` whose byte is at or past `offset`, or else their end. Their offsets should rise.
    pub fn first_from(&self, positions: Range<u64>, offset: u64) -> u64 {
        let Range { mut start, mut end } = positions;
        while start < end {
            let middle = start.midpoint(end);
            if self.locate(middle).0 < offset.into() { start = middle + 1 } else { end = middle }
        }
        start
    }

    /// Where `positions` are in the file, in their order.
    pub fn stripes(&self, mut positions: Range<u64>) -> impl Iterator<Item = Stripe> {
        std::iter::from_fn(move || {
            let left = positions.end.checked_sub(positions.start).filter(|&left| left > 0)?;
            let (offset, whole, before) = self.locate(positions.start);
            let (offset, run, skipped) = (offset as u64, before / whole.length, before % whole.length);
            let stripe = match skipped > 0 || left < whole.length {
                true => Stripe { offset, length: left.min(whole.length - skipped), times: 1, stride: 0 },
                false => Stripe { offset, times: (whole.times - run).min(left / whole.length), ..whole },
            };
            positions.start += stripe.bytes();
            Some(stripe)
        })
    }

    /// The same as runs of offsets, with neighbours joined.
    pub fn runs(&self, positions: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let mut runs = self.stripes(positions).flat_map(Stripe::runs).peekable();
        std::iter::from_fn(move || {
            let mut run = runs.next()?;
            while let Some(next) = runs.next_if(|next| next.start == run.end) {
                run.end = next.end;
            }
            Some(run)
        })
    }
}

pub(crate) fn within_limit(bytes: u128) -> Result<u64> {
    if bytes > LIMIT.into() {
        refuse!(Arg, "the place is {bytes} bytes into the file or its view, past the limit of {LIMIT}");
    }
    Ok(bytes as u64)
}

#[cfg(test)]
mod tests {
    use rankwire_datatype::Primitive;

    use super::*;

    /// A type, and the offsets of its bytes worked out one by one.
    fn random_type(random: &mut fastrand::Rng, depth: u32) -> (Datatype, Vec<u64>) {
        if depth == 0 {
            return (Datatype::primitive(Primitive::Short), vec![0, 1]);
        }
        let (element, offsets) = random_type(random, depth - 1);
        let (is_regular, mut next) = (random.bool(), random.usize(0..2));
        let (mut lengths, mut starts, mut all) = (vec![], vec![], vec![]);
        for _ in 0..random.usize(1..if depth == 1 { 50 } else { 4 }) {
            let (length, gap) = if is_regular { (2, 1) } else { (random.usize(1..4), random.usize(0..3)) };
            for index in next..next + length {
                all.extend(offsets.iter().map(|offset| offset + index as u64 * element.extent() as u64));
            }
            lengths.push(length);
            starts.push(next as isize);
            next += length + gap;
        }
        let blocks = Datatype::indexed(&lengths, &starts, &element).unwrap();
        (Datatype::resized(&blocks, 0, next as isize * element.extent()).unwrap(), all)
    }

    #[test]
    fn a_tiling_finds_the_bytes_that_a_list_of_them_does() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (filetype, tile) = random_type(&mut random, seed as u32 % 3);
            let tiles = (0..4).map(|index| 7 + index * filetype.extent() as u64);
            let offsets: Vec<u64> = tiles.flat_map(|base| tile.iter().map(move |offset| base + offset)).collect();
            let tiling = Tiling::new(7, &filetype, "filetype").unwrap();

            let start = random.usize(..offsets.len());
            let end = random.usize(start + 1..=offsets.len());
            let positions = start as u64..end as u64;
            assert!(tiling.rises(&positions), "seed {seed}");
            assert_eq!(tiling.span(&positions), Ok(offsets[start]..offsets[end - 1] + 1), "seed {seed}");
            assert_eq!(tiling.runs(positions).flatten().collect::<Vec<_>>(), offsets[start..end], "seed {seed}");
            let offset = random.u64(..=offsets[end - 1]);
            let expected = offsets.partition_point(|&each| each < offset);
            assert_eq!(tiling.first_from(0..LIMIT, offset), expected as u64, "seed {seed}");
        }
    }

    #[test]
    fn tiles_that_interleave_do_not_rise() {
        let column = Datatype::vector(2, 1, 3, &Datatype::primitive(Primitive::Byte)).unwrap();
        let tiling = Tiling::new(0, &Datatype::resized(&column, 0, 1).unwrap(), "filetype").unwrap();
        assert!(tiling.rises(&(0..2)) && !tiling.rises(&(0..3)));
        assert_eq!(tiling.runs(0..6).flatten().collect::<Vec<_>>(), [0, 3, 1, 4, 2, 5]);
    }

    #[test]
    fn an_offset_past_63_bits_is_refused() {
        let sparse = Datatype::resized(&Datatype::primitive(Primitive::Byte), 0, 1 << 40).unwrap();
        let tiling = Tiling::new(0, &sparse, "filetype").unwrap();
        assert_eq!(tiling.offset((1 << 23) - 1), Ok((1 << 63) - (1 << 40)));
        assert!(tiling.offset(1 << 23).is_err() && tiling.span(&(0..LIMIT)).is_err());
    }
}
