//! Loops over several strided arrays at once. Lists of axes are in order from the fastest.

use std::ops::Range;

use tinyvec::TinyVec;

pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;
pub const RESULT: usize = 2;

/// Positions in the two operands and the result.
pub type Offsets = [usize; 3];

/// One loop of a product.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Axis {
    /// The caller's name for it, unique within a product.
    pub name: usize,
    /// At least 2.
    pub size: usize,
    /// Zero in an array that lacks it.
    pub strides: Offsets,
    /// Whether this product sums over it.
    pub summed: bool,
    /// The step that sums over it, so that layouts can keep together what will be summed together.
    pub due: usize,
}

impl Axis {
    pub fn swapped(&self) -> Self {
        let [left, right, result] = self.strides;
        Self { strides: [right, left, result], ..*self }
    }
}

pub fn volume(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.size).product()
}

/// One more than the greatest offset in an array.
pub fn extent(axes: &[Axis], array: usize) -> usize {
    axes.iter().map(|axis| (axis.size - 1) * axis.strides[array]).sum::<usize>() + 1
}

/// The operand with more elements.
pub fn larger_operand(axes: &[Axis]) -> usize {
    let elements =
        |array: usize| axes.iter().filter(|axis| axis.strides[array] > 0).map(|axis| axis.size).product::<usize>();
    if elements(LEFT) >= elements(RIGHT) { LEFT } else { RIGHT }
}

/// Gives the axes strides in `array` that leave no gaps, starting from `stride`.
pub fn pack(axes: &mut [Axis], array: usize, mut stride: usize) {
    for axis in axes {
        axis.strides[array] = stride;
        stride *= axis.size;
    }
}

/// How many of the first axes step through `array` as one axis would.
pub fn chained(axes: &[Axis], array: usize) -> usize {
    let joined = |pair: &&[Axis]| pair[0].strides[array] * pair[0].size == pair[1].strides[array];
    axes.len().min(1 + axes.windows(2).take_while(joined).count())
}

/// How many of the first axes cover adjacent elements of `array`.
pub fn adjacent(axes: &[Axis], array: usize) -> usize {
    if axes.first().is_some_and(|axis| axis.strides[array] == 1) { chained(axes, array) } else { 0 }
}

/// How many of the first axes have a volume of at most `limit`.
pub fn within(axes: &[Axis], limit: usize) -> usize {
    let volumes = axes.iter().scan(1usize, |volume, axis| {
        *volume = volume.saturating_mul(axis.size);
        Some(*volume)
    });
    volumes.take_while(|&volume| volume <= limit).count()
}

/// Nested loops, with neighbours merged where every array allows it.
#[derive(Debug)]
pub struct Nest {
    loops: Vec<(usize, Offsets)>,
    turns: usize,
}

impl Nest {
    pub fn new(axes: &[Axis]) -> Self {
        let mut loops: Vec<(usize, Offsets)> = Vec::new();
        for axis in axes {
            match loops.last_mut() {
                Some((size, strides)) if strides.map(|stride| stride * *size) == axis.strides => *size *= axis.size,
                _ => loops.push((axis.size, axis.strides)),
            }
        }
        Self { loops, turns: volume(axes) }
    }

    /// Each loop's size and strides, from the fastest.
    #[cfg(feature = "cuda")]
    pub fn loops(&self) -> &[(usize, Offsets)] {
        &self.loops
    }

    pub fn turns(&self) -> usize {
        self.turns
    }

    /// The offsets at every turn, counted from `base`.
    #[inline(always)]
    pub fn all(&self, base: Offsets) -> Walk<'_> {
        let counters = std::iter::repeat_n(0, self.loops.len()).collect();
        Walk { loops: &self.loops, counters, offsets: base, left: self.turns }
    }

    /// The offsets at some of the turns.
    pub fn part(&self, turns: Range<usize>) -> Walk<'_> {
        assert!(turns.end <= self.turns);
        let (mut walk, mut rest) = (Walk { left: turns.len(), ..self.all([0; 3]) }, turns.start);
        for (counter, &(size, strides)) in walk.counters.iter_mut().zip(&self.loops) {
            (*counter, rest) = (rest % size, rest / size);
            walk.offsets = std::array::from_fn(|array| walk.offsets[array] + *counter * strides[array]);
        }
        walk
    }
}

pub struct Walk<'a> {
    loops: &'a [(usize, Offsets)],
    counters: TinyVec<[usize; 12]>,
    offsets: Offsets,
    left: usize,
}

impl Iterator for Walk<'_> {
    type Item = Offsets;

    #[inline(always)]
    fn next(&mut self) -> Option<Offsets> {
        self.left = self.left.checked_sub(1)?;
        let current = self.offsets;
        for (counter, &(size, strides)) in self.counters.iter_mut().zip(self.loops) {
            if *counter + 1 < size {
                *counter += 1;
                self.offsets = std::array::from_fn(|array| self.offsets[array] + strides[array]);
                break;
            }
            self.offsets = std::array::from_fn(|array| self.offsets[array] - *counter * strides[array]);
            *counter = 0;
        }
        Some(current)
    }
}

/// The offsets at every turn of a few short loops.
pub fn table(axes: &[Axis]) -> Vec<Offsets> {
    Nest::new(axes).all([0; 3]).collect()
}
