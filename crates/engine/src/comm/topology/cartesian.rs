//! Grids, numbered with the last coordinate changing fastest.

use super::check_node;
use crate::base::{Neighbors, Rank, Result, refuse};

/// One axis of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// How many ranks lie along it.
    pub size: u32,
    /// Whether its ends are joined.
    pub periodic: bool,
}

impl Dimension {
    fn wrap(self, coordinate: i64) -> Option<u32> {
        let size = i64::from(self.size);
        (self.periodic || (0..size).contains(&coordinate)).then(|| coordinate.rem_euclid(size) as u32)
    }
}

/// A grid of ranks. With no dimensions it is a single point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cartesian {
    dimensions: Box<[Dimension]>,
    /// For each dimension, by how much the ranks of two neighbours along it differ.
    strides: Box<[u32]>,
    size: u32,
}

impl Cartesian {
    /// A grid with these dimensions, none of which may be empty.
    pub fn new(dimensions: impl IntoIterator<Item = Dimension>) -> Result<Self> {
        let dimensions: Box<[Dimension]> = dimensions.into_iter().collect();
        let (mut strides, mut size) = (vec![0; dimensions.len()], 1_i32);
        for (axis, dimension) in dimensions.iter().enumerate().rev() {
            let length = dimension.size as i32;
            if length <= 0 {
                refuse!(Dims, "dimension {axis} has size {length}, but must have at least 1");
            }
            strides[axis] = size as u32;
            let Some(product) = size.checked_mul(length) else {
                refuse!(Dims, "the grid has more than {} points", i32::MAX);
            };
            size = product;
        }
        Ok(Self { dimensions, strides: strides.into(), size: size as u32 })
    }

    /// Its axes.
    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// How many ranks it holds.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// Where `rank` is.
    pub fn coordinates(&self, rank: Rank) -> Result<impl ExactSizeIterator<Item = u32>> {
        check_node(rank, self.size)?;
        Ok((0..self.dimensions.len()).map(move |axis| self.coordinate(rank, axis)))
    }

    fn coordinate(&self, rank: Rank, axis: usize) -> u32 {
        rank.0 / self.strides[axis] % self.dimensions[axis].size
    }

    /// Who is at `coordinates`, which wrap round in periodic dimensions.
    pub fn rank(&self, coordinates: &[i32]) -> Result<Rank> {
        self.check_one_each(coordinates.len(), "coordinates")?;
        let mut rank = 0;
        for (axis, (&dimension, &coordinate)) in self.dimensions.iter().zip(coordinates).enumerate() {
            let Some(wrapped) = dimension.wrap(coordinate.into()) else {
                let last = dimension.size - 1;
                refuse!(
                    Arg,
                    "coordinate {axis} is {coordinate}, outside 0 to {last}, in a dimension that is not periodic"
                );
            };
            rank += wrapped * self.strides[axis];
        }
        Ok(Rank(rank))
    }

    /// The source and the destination of `rank` when all move `distance` along `axis`; `None` is past the edge.
    pub fn shift(&self, rank: Rank, axis: usize, distance: i32) -> Result<(Option<Rank>, Option<Rank>)> {
        check_node(rank, self.size)?;
        let Some(dimension) = self.dimensions.get(axis) else {
            let count = self.dimensions.len();
            refuse!(Arg, "there is no direction {axis} in a grid of {count} dimensions");
        };
        let (here, stride) = (self.coordinate(rank, axis), self.strides[axis]);
        let moved = |by: i64| dimension.wrap(i64::from(here) + by).map(|to| Rank(rank.0 - here * stride + to * stride));
        Ok((moved(-i64::from(distance)), moved(distance.into())))
    }

    /// The grid of the dimensions to `keep`, and which of the slices of that shape holds `rank`.
    pub(crate) fn slice(&self, rank: Rank, keep: &[bool]) -> Result<(Self, u32)> {
        self.check_one_each(keep.len(), "choices of what to keep")?;
        let (kept, dropped): (Vec<usize>, Vec<usize>) = (0..keep.len()).partition(|&axis| keep[axis]);
        let corner = dropped.into_iter().map(|axis| self.coordinate(rank, axis) * self.strides[axis]).sum();
        Ok((Self::new(kept.into_iter().map(|axis| self.dimensions[axis]))?, corner))
    }

    pub(super) fn neighborhood(&self, rank: Rank) -> Result<Neighbors> {
        let mut sources = Vec::with_capacity(2 * self.dimensions.len());
        for axis in 0..self.dimensions.len() {
            let (lower, upper) = self.shift(rank, axis, 1)?;
            sources.extend([lower, upper].map(|neighbor| neighbor.map(|rank| rank.0)));
        }
        Ok(Neighbors { destinations: sources.clone(), sources, cartesian: true })
    }

    fn check_one_each(&self, given: usize, what: &str) -> Result<()> {
        let count = self.dimensions.len();
        if given != count {
            refuse!(Dims, "{given} {what} were given for a grid of {count} dimensions");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::ErrorClass;

    /// Random grids, each with its points in order.
    fn grids() -> impl Iterator<Item = (Cartesian, Vec<Vec<i32>>)> {
        let mut random = fastrand::Rng::with_seed(2);
        (0..100).map(move |round| {
            let dimension = |_| Dimension { size: random.u32(1..5), periodic: random.bool() };
            let grid = Cartesian::new((0..round % 4).map(dimension)).unwrap();
            let mut points = vec![vec![]];
            for dimension in grid.dimensions() {
                let longer = |point: Vec<i32>| (0..dimension.size as i32).map(move |at| [&point[..], &[at]].concat());
                points = points.into_iter().flat_map(longer).collect();
            }
            (grid, points)
        })
    }

    #[test]
    fn ranks_and_shifts_agree_with_a_list_of_points() {
        for (grid, points) in grids() {
            assert_eq!(grid.size() as usize, points.len());
            for (rank, point) in (0..).map(Rank).zip(&points) {
                assert_eq!(grid.rank(point), Ok(rank));
                assert!(grid.coordinates(rank).unwrap().eq(point.iter().map(|&at| at as u32)));
                for (axis, dimension) in grid.dimensions().iter().enumerate() {
                    let find = |by: i64| {
                        let (mut moved, to) = (point.clone(), i64::from(point[axis]) + by);
                        let to = if dimension.periodic { to.rem_euclid(dimension.size.into()) } else { to };
                        moved[axis] = to.try_into().ok()?;
                        points.iter().position(|other| *other == moved).map(|rank| Rank(rank as u32))
                    };
                    for by in [0, 1, -2, 7, i32::MAX, i32::MIN] {
                        assert_eq!(grid.shift(rank, axis, by), Ok((find(-i64::from(by)), find(by.into()))));
                    }
                }
            }
        }
    }

    #[test]
    fn a_slice_holds_the_points_that_differ_only_in_kept_dimensions() {
        let mut random = fastrand::Rng::with_seed(3);
        for (grid, points) in grids() {
            let keep: Vec<bool> = grid.dimensions().iter().map(|_| random.bool()).collect();
            let slices: Vec<_> = (0..grid.size()).map(|rank| grid.slice(Rank(rank), &keep).unwrap()).collect();
            for (point, (slice, number)) in points.iter().zip(&slices) {
                let beside = |other: &Vec<i32>| (0..keep.len()).all(|axis| keep[axis] || other[axis] == point[axis]);
                assert!(points.iter().map(beside).eq(slices.iter().map(|(_, other)| other == number)));
                assert_eq!(slice.size() as usize, points.iter().filter(|other| beside(other)).count());
            }
        }
    }

    #[test]
    fn empty_and_overflowing_grids_are_refused() {
        for sizes in [[2, 0], [u32::MAX, 1], [65536, 65536]] {
            let grid = Cartesian::new(sizes.map(|size| Dimension { size, periodic: false }));
            assert_eq!(grid.unwrap_err().class(), ErrorClass::Dims);
        }
    }
}
