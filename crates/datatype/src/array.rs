//! Parts of multidimensional arrays: subarrays and distributed arrays.

use alloc::vec::Vec;

use crate::construct::check_length;
use crate::type_map::{TypeMap, displacement};
use crate::{Contents, Datatype, Distribution, Error, Order};

/// The indices taken from a dimension of `size`: `block` of them from `first` on, and again after every `period`.
struct Selection {
    size: usize,
    first: u128,
    block: u128,
    period: u128,
}

impl Selection {
    /// The selected ones among rows that are `stride` bytes apart. The end of the dimension may cut the last block.
    fn of(&self, row: &TypeMap, stride: isize) -> Result<TypeMap, Error> {
        let remaining = (self.size as u128).saturating_sub(self.first);
        let periods = remaining / self.period;
        let last = (remaining % self.period).min(self.block);
        let (whole, cut) = if last == self.block { (periods + 1, 0) } else { (periods, last) };
        let blocks = |first: u128, count: u128, length: u128| {
            let step = if count > 1 { displacement(self.period, stride)? } else { 0 };
            row.strided(0, length as usize, stride)?.strided(displacement(first, stride)?, count as usize, step)
        };
        let parts = [(self.first, whole, self.block), (self.first + whole * self.period, 1, cut)];
        let parts = parts.into_iter().filter(|&(_, count, length)| count > 0 && length > 0);
        TypeMap::sequence(parts.map(|(first, count, length)| blocks(first, count, length)))
    }
}

fn select(mut dimensions: Vec<Selection>, order: Order, element: &Datatype) -> Result<TypeMap, Error> {
    if dimensions.is_empty() {
        return Err(Error::NoDimensions);
    }
    if order == Order::C {
        dimensions.reverse();
    }
    let (mut map, mut stride) = (element.map().clone(), element.extent());
    for selection in dimensions {
        map = selection.of(&map, stride)?;
        stride = displacement(selection.size, stride).map_err(|_| Error::Overflow { quantity: "extent" })?;
    }
    map.resized(0, stride)
}

impl Datatype {
    /// The box of `subsizes` at `starts` in an array of `sizes`. Its extent is the whole array's.
    pub fn subarray(
        sizes: &[usize],
        subsizes: &[usize],
        starts: &[usize],
        order: Order,
        element: &Self,
    ) -> Result<Self, Error> {
        check_length("subsizes", subsizes, sizes.len())?;
        check_length("starts", starts, sizes.len())?;
        let dimensions = sizes.iter().enumerate().map(|(dimension, &size)| {
            let (subsize, start) = (subsizes[dimension], starts[dimension]);
            if subsize > size || start > size - subsize {
                return Err(Error::SubarrayOutside { dimension, size, subsize, start });
            }
            Ok(Selection { size, first: start as u128, block: subsize as u128, period: size as u128 + 1 })
        });
        let map = select(dimensions.collect::<Result<_, _>>()?, order, element)?;
        let (sizes, subsizes, starts) = (sizes.into(), subsizes.into(), starts.into());
        Self::new(map, Contents::Subarray { sizes, subsizes, starts, order, element: element.clone() })
    }

    /// The share of `rank` in an array of `sizes` dealt to a row-major `grid` of `processes`.
    ///
    /// A block length of `None` is the distribution's default. The extent is the whole array's.
    #[expect(clippy::too_many_arguments, reason = "they are the standard's")]
    pub fn darray(
        processes: usize,
        rank: usize,
        sizes: &[usize],
        distributions: &[Distribution],
        block_lengths: &[Option<usize>],
        grid: &[usize],
        order: Order,
        element: &Self,
    ) -> Result<Self, Error> {
        check_length("distributions", distributions, sizes.len())?;
        check_length("block lengths", block_lengths, sizes.len())?;
        check_length("grid sizes", grid, sizes.len())?;
        if rank >= processes {
            return Err(Error::RankOutside { rank, processes });
        }
        let places = grid.iter().try_fold(1usize, |places, &side| places.checked_mul(side));
        let mut ranks_per_step = places.ok_or(Error::Overflow { quantity: "process grid" })?;
        if ranks_per_step != processes {
            return Err(Error::GridMismatch { places: ranks_per_step, processes });
        }
        let dimensions = sizes.iter().enumerate().map(|(dimension, &size)| {
            let (distribution, side) = (distributions[dimension], grid[dimension]);
            ranks_per_step /= side;
            let coordinate = rank / ranks_per_step % side;
            let block = match (distribution, block_lengths[dimension]) {
                (Distribution::None, _) => size.max(1),
                (_, Some(block)) => block,
                (Distribution::Block, None) => size.div_ceil(side).max(1),
                (Distribution::Cyclic, None) => 1,
            };
            let period = block as u128 * side as u128;
            if block == 0 || (distribution == Distribution::Block && period < size as u128) {
                return Err(Error::BlockTooShort { dimension, block, processes: side, size });
            }
            Ok(Selection { size, first: block as u128 * coordinate as u128, block: block as u128, period })
        });
        let map = select(dimensions.collect::<Result<_, _>>()?, order, element)?;
        let contents = Contents::Darray {
            processes,
            rank,
            sizes: sizes.into(),
            distributions: distributions.into(),
            block_lengths: block_lengths.into(),
            grid: grid.into(),
            order,
            element: element.clone(),
        };
        Self::new(map, contents)
    }
}
