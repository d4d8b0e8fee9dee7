//! The standard's definitions taken literally: a type map as a list of every basic element, and random types built
//! both ways.

use fastrand::Rng;
use rankwire_datatype::{Datatype, Distribution, Order, Primitive};

#[derive(Clone, Default)]
pub struct Naive {
    pub entries: Vec<(Primitive, isize)>,
    /// Explicit lower and upper bounds.
    markers: Vec<(isize, isize)>,
}

impl Naive {
    fn primitive(primitive: Primitive) -> Self {
        let entries = match primitive.pair() {
            Some((value, index)) => vec![(value, 0), (index, value.size().max(4) as isize)],
            None => vec![(primitive, 0)],
        };
        Self { entries, markers: Vec::new() }
    }

    /// Copies of types at displacements.
    fn of<'a>(copies: impl IntoIterator<Item = (&'a Self, isize)>) -> Self {
        let mut all = Self::default();
        for (copy, by) in copies {
            all.entries.extend(copy.entries.iter().map(|&(basic, at)| (basic, at + by)));
            all.markers.extend(copy.markers.iter().map(|&(lower, upper)| (lower + by, upper + by)));
        }
        all
    }

    fn blocks<'a>(blocks: impl IntoIterator<Item = (&'a Self, usize, isize)>) -> Self {
        Self::of(blocks.into_iter().flat_map(|(element, length, start)| {
            let extent = element.extent();
            (0..length as isize).map(move |index| (element, start + index * extent))
        }))
    }

    fn resized(self, lower: isize, extent: isize) -> Self {
        Self { markers: vec![(lower, lower + extent)], ..self }
    }

    /// The elements of an array whose every index is `taken` in its dimension.
    fn array(&self, sizes: &[usize], order: Order, taken: impl Fn(usize, usize) -> bool) -> Self {
        let (total, extent) = (sizes.iter().product::<usize>(), self.extent());
        let inside = |position: &usize| {
            (0..sizes.len()).all(|dimension| {
                let faster = if order == Order::C { &sizes[dimension + 1..] } else { &sizes[..dimension] };
                taken(dimension, position / faster.iter().product::<usize>() % sizes[dimension])
            })
        };
        Self::of((0..total).filter(inside).map(|at| (self, at as isize * extent))).resized(0, total as isize * extent)
    }

    pub fn true_bounds(&self) -> (isize, isize) {
        let lower = self.entries.iter().map(|&(_, at)| at).min();
        let upper = self.entries.iter().map(|&(basic, at)| at + basic.size() as isize).max();
        (lower.unwrap_or(0), upper.unwrap_or(0))
    }

    pub fn lower_bound(&self) -> isize {
        self.markers.iter().map(|marker| marker.0).min().unwrap_or(self.true_bounds().0)
    }

    pub fn extent(&self) -> isize {
        if let Some(upper) = self.markers.iter().map(|marker| marker.1).max() {
            return upper - self.lower_bound();
        }
        let (lower, upper) = self.true_bounds();
        let alignment = self.entries.iter().map(|(basic, _)| basic.alignment()).max().unwrap_or(1);
        ((upper - lower) as usize).next_multiple_of(alignment) as isize
    }

    /// The offset of each byte of the packed stream of `count` elements.
    pub fn byte_offsets(&self, count: usize) -> Vec<isize> {
        let all = Self::blocks([(self, count, 0)]);
        all.entries.iter().flat_map(|&(basic, at)| at..at + basic.size() as isize).collect()
    }
}

/// A random type of at most `depth` constructors, with about `budget` basic elements at most.
pub fn random_type(rng: &mut Rng, depth: usize, budget: usize) -> (Datatype, Naive) {
    if depth == 0 || budget < 2 {
        let any = rng.choice(Primitive::ALL).copied().unwrap();
        let primitive = rng.choice([any, any, Primitive::Byte, Primitive::Int, Primitive::Double]).unwrap();
        return (Datatype::primitive(primitive), Naive::primitive(primitive));
    }
    let (most_blocks, longest) = rng.choice([(3, 1), (3, 3), (5, 4), (70, 1), (70, 5), (3, 80), (50, 40)]).unwrap();
    let (most_blocks, longest) = (most_blocks.min(budget), longest.min(budget / most_blocks).max(1));
    let rarely_zero = |rng: &mut Rng, most: usize| if rng.u8(..16) == 0 { 0 } else { rng.usize(1..=most) };
    let (count, length) = (rarely_zero(rng, most_blocks), rarely_zero(rng, longest));
    let lengths: Vec<_> = (0..count).map(|_| rarely_zero(rng, longest)).collect();
    let inner = |rng: &mut Rng| {
        let depth = rng.usize(..depth).max(rng.usize(..depth));
        random_type(rng, depth, budget / (most_blocks * longest))
    };
    let (element, naive) = &inner(rng);
    let extent = naive.extent();
    let stride = rng.isize(-2..=4) * length as isize + rng.isize(0..=1);
    let order = rng.choice([Order::C, Order::Fortran]).unwrap();
    let same = vec![length; count];
    let blocks = |lengths: &[usize], starts: &[isize], unit: isize| {
        Naive::blocks(lengths.iter().zip(starts).map(|(&length, &start)| (naive, length, start * unit)))
    };
    let strided = |stride: isize| (0..count as isize).map(|index| index * stride).collect::<Vec<_>>();
    let in_bytes = |rng: &mut Rng, lengths: &[usize]| starts(rng, lengths.iter().map(|&n| n as isize * extent));
    let in_elements = |rng: &mut Rng, lengths: &[usize]| starts(rng, lengths.iter().map(|&n| n as isize));
    let (datatype, naive) = match rng.u8(..14) {
        0 => (Datatype::dup(element), naive.clone()),
        1 => (Datatype::contiguous(count, element), blocks(&[count], &[0], 1)),
        2 => (Datatype::vector(count, length, stride, element), blocks(&same, &strided(stride), extent)),
        3 => {
            let stride = stride * extent + rng.isize(0..3);
            (Datatype::hvector(count, length, stride, element), blocks(&same, &strided(stride), 1))
        }
        4 => {
            let starts = in_elements(rng, &lengths);
            (Datatype::indexed(&lengths, &starts, element), blocks(&lengths, &starts, extent))
        }
        5 => {
            let starts = in_bytes(rng, &lengths);
            (Datatype::hindexed(&lengths, &starts, element), blocks(&lengths, &starts, 1))
        }
        6 => {
            let starts = in_elements(rng, &same);
            (Datatype::indexed_block(length, &starts, element), blocks(&same, &starts, extent))
        }
        7 => {
            let starts = in_bytes(rng, &same);
            (Datatype::hindexed_block(length, &starts, element), blocks(&same, &starts, 1))
        }
        8 => {
            let (lower, extent) =
                (rng.isize(-9..9), rng.choice([0, -extent, extent + 3, element.size() as isize]).unwrap());
            (Datatype::resized(element, lower, extent), naive.clone().resized(lower, extent))
        }
        9 => {
            let sizes = array_sizes(rng, most_blocks * longest);
            let subsizes: Vec<_> = sizes.iter().map(|&size| rarely_zero(rng, size)).collect();
            let starts: Vec<_> =
                sizes.iter().zip(&subsizes).map(|(size, subsize)| rng.usize(..=size - subsize)).collect();
            let taken =
                |dimension: usize, index| (starts[dimension]..starts[dimension] + subsizes[dimension]).contains(&index);
            (Datatype::subarray(&sizes, &subsizes, &starts, order, element), naive.array(&sizes, order, taken))
        }
        10 => {
            let sizes = array_sizes(rng, most_blocks * longest);
            random_darray(rng, &sizes, order, element, naive)
        }
        _ => {
            let (elements, naives): (Vec<_>, Vec<_>) = (0..count).map(|_| inner(rng)).unzip();
            let starts = starts(rng, naives.iter().zip(&lengths).map(|(naive, &n)| n as isize * naive.extent()));
            let fields = (0..count).map(|index| (&naives[index], lengths[index], starts[index]));
            (Datatype::structure(&lengths, &starts, &elements), Naive::blocks(fields))
        }
    };
    (datatype.unwrap(), naive)
}

/// Starts for blocks of these widths: adjacent, with rare or frequent gaps, and at times out of order.
fn starts(rng: &mut Rng, widths: impl Iterator<Item = isize>) -> Vec<isize> {
    let (mut next, gaps) = (rng.isize(-4..4), rng.choice([0.0, 0.1, 0.9, 1.0]).unwrap());
    let mut starts = Vec::new();
    for width in widths {
        starts.push(next);
        next += width + if rng.f64() < gaps { rng.isize(1..4) } else { 0 };
    }
    if rng.u8(..5) == 0 {
        rng.shuffle(&mut starts);
    }
    starts
}

fn array_sizes(rng: &mut Rng, elements: usize) -> Vec<usize> {
    let dimensions = rng.usize(1..=3);
    let side = (elements as f64).powf(1.0 / dimensions as f64) as usize + 1;
    (0..dimensions).map(|_| rng.usize(1..=side)).collect()
}

fn random_darray(
    rng: &mut Rng,
    sizes: &[usize],
    order: Order,
    element: &Datatype,
    naive: &Naive,
) -> (Result<Datatype, rankwire_datatype::Error>, Naive) {
    let (mut distributions, mut arguments, mut blocks, mut grid, mut coordinates) =
        (vec![], vec![], vec![], vec![], vec![]);
    let mut rank = 0;
    for &size in sizes {
        let side = rng.usize(1..=3);
        let (share, small) = (size.div_ceil(side), rng.usize(1..=4));
        let (distribution, argument, block) = match rng.u8(..5) {
            0 => (Distribution::None, None, size),
            1 => (Distribution::Block, None, share),
            2 => (Distribution::Block, Some(share + small - 1), share + small - 1),
            3 => (Distribution::Cyclic, None, 1),
            _ => (Distribution::Cyclic, Some(small), small),
        };
        let coordinate = rng.usize(..side);
        rank = rank * side + coordinate;
        distributions.push(distribution);
        arguments.push(argument);
        blocks.push(block);
        grid.push(side);
        coordinates.push(coordinate);
    }
    let taken = |dimension: usize, index| index / blocks[dimension] % grid[dimension] == coordinates[dimension];
    let processes = grid.iter().product();
    (
        Datatype::darray(processes, rank, sizes, &distributions, &arguments, &grid, order, element),
        naive.array(sizes, order, taken),
    )
}
