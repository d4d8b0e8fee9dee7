//! The ways to cut a product into matrix products that fit the cache, and what each would cost.
//!
//! A tile has *rows* from the left operand, *columns* from the right, and a *depth* from both. An operand whose axes
//! step as a matrix does is used where it lies; another is gathered tile by tile. The result is written a tile at a
//! time, rows fastest.
//!
//! The weights of the estimate were set by hand from timings of `gemm` on tiles of 2 to 1,024 a side, with AVX2.

use std::cmp::Reverse;

use crate::exec::axis::{Axis, LEFT, RESULT, RIGHT, adjacent, chained, larger_operand, pack, volume, within};

/// Limits on a tile's rows. The lower is quicker for each tile, and the higher may save gathering the other side twice.
const MOST_ROWS: [usize; 2] = [200, 512];
const MOST_COLUMNS: usize = 1024;
const MOST_DEPTH: usize = 256;
/// The `f64`s in a gathered tile of the right operand: half of a second-level cache of 512 KiB.
const MOST_GATHERED: usize = 32 << 10;
/// `gemm` takes dot products, with no packing, for up to this many results if the depth is adjacent on both sides.
const MOST_DOTS: usize = 256;
/// The `f64`s in a cache line.
const LINE: usize = 8;

#[derive(Debug)]
pub struct Tiling {
    pub rows: Vec<Axis>,
    pub columns: Vec<Axis>,
    pub depth: Vec<Axis>,
    /// The summed axes outside the tile.
    pub passes: Vec<Axis>,
    /// The result's axes outside the tile, in the order in which they are walked.
    pub blocks: Vec<Axis>,
}

/// Of axes sorted by stride in `array`, those that a tile might take: the first that fit `limit`, to be gathered, or
/// the longest chain that fits `chain_limit`, to be used in place.
fn choices(axes: &[Axis], array: usize, limit: usize, chain_limit: usize) -> Vec<Vec<Axis>> {
    // An axis of a large prime size cannot be cut, so it is taken whole rather than leave a sliver.
    let cut = |axes: &[Axis], limit: usize| {
        let count = within(axes, limit);
        let sliver = axes.get(count).is_some_and(|next| volume(&axes[..count]) < LINE.min(next.size / LINE));
        axes[..count + usize::from(sliver || count == 0 && !axes.is_empty())].to_vec()
    };
    let (mut choices, mut rest, mut chains) = (vec![cut(axes, limit)], axes, Vec::new());
    while !rest.is_empty() {
        let chain;
        (chain, rest) = rest.split_at(chained(rest, array));
        chains.push(cut(chain, chain_limit));
    }
    choices.extend(chains.first().cloned());
    choices.extend(chains.into_iter().min_by_key(|chain| Reverse(volume(chain))));
    choices.dedup();
    choices
}

impl Tiling {
    /// `width` is the real numbers in an element. Single precision takes the tiles of double.
    pub fn candidates(axes: &[Axis], width: f64) -> Vec<Self> {
        let sorted = |keep: &dyn Fn(&Axis) -> bool, array: usize| {
            let mut kept: Vec<_> = axes.iter().filter(|axis| keep(axis)).copied().collect();
            kept.sort_by_key(|axis| axis.strides[array]);
            kept
        };
        let all_rows = sorted(&|axis| !axis.summed && axis.strides[RIGHT] == 0, LEFT);
        let all_columns = sorted(&|axis| !axis.summed && axis.strides[LEFT] == 0, RIGHT);
        let most_depth = MOST_DEPTH.max(MOST_GATHERED / 8 / volume(&all_rows).max(volume(&all_columns)));
        let mut depths = Vec::new();
        for array in [LEFT, RIGHT] {
            depths.extend(choices(&sorted(&|axis| axis.summed, array), array, most_depth, most_depth));
        }
        let mut row_choices = MOST_ROWS.map(|most| choices(&all_rows, LEFT, most, most)).concat();
        for list in [&mut depths, &mut row_choices] {
            list.sort_by_cached_key(|axes| axes.iter().map(|axis| axis.name).collect::<Vec<_>>());
            list.dedup();
        }
        let mut candidates = Vec::new();
        for depth in &depths {
            let most_columns = (MOST_GATHERED / width as usize / volume(depth)).min(MOST_COLUMNS);
            for columns in choices(&all_columns, RIGHT, most_columns, MOST_COLUMNS) {
                candidates.extend(row_choices.iter().map(|rows| Self::new(axes, rows, &columns, depth)));
            }
        }
        candidates
    }

    fn new(axes: &[Axis], rows: &[Axis], columns: &[Axis], depth: &[Axis]) -> Self {
        let inside = |axis: &Axis| rows.iter().chain(columns).chain(depth).any(|other| other.name == axis.name);
        let mut outside: Vec<_> = axes.iter().filter(|axis| !inside(axis)).copied().collect();
        // Axes that the larger operand lacks come first, so that each tile of it is fetched once.
        let larger = larger_operand(axes);
        outside.sort_by_key(|axis| axis.strides[larger]);
        let (passes, blocks) = outside.into_iter().partition(|axis| axis.summed);
        let mut tiling = Self { rows: rows.to_vec(), columns: columns.to_vec(), depth: depth.to_vec(), passes, blocks };
        // What is gathered anyway may as well be sorted, so that axes that are summed soon meet in the result's middle
        // and its fastest stay put. A cache line's worth keeps its order, to be copied in runs.
        if tiling.gathers(LEFT) {
            let kept = adjacent(rows, LEFT).min(within(rows, LINE));
            tiling.rows[kept..].sort_by_key(|axis| Reverse(axis.due));
        }
        if tiling.gathers(RIGHT) {
            tiling.columns.sort_by_key(|axis| axis.due);
        }
        tiling
    }

    /// An operand's axes in the tile that are not summed.
    pub fn open(&self, operand: usize) -> &[Axis] {
        if operand == LEFT { &self.rows } else { &self.columns }
    }

    pub fn gathers(&self, operand: usize) -> bool {
        [self.open(operand), &self.depth].iter().any(|axes| chained(axes, operand) < axes.len())
    }

    /// Whether an operand has, or is gathered with, adjacent elements along the depth.
    pub fn is_deep(&self, operand: usize) -> bool {
        match self.gathers(operand) {
            true => operand == RIGHT || volume(&self.rows) < LINE,
            false => adjacent(&self.depth, operand) == self.depth.len(),
        }
    }

    /// The result's axes, fastest first, with their strides.
    pub fn layout(&self) -> Vec<Axis> {
        let mut blocks = self.blocks.clone();
        blocks.sort_by_key(|axis| axis.due);
        let mut layout = [&self.rows[..], &self.columns, &blocks].concat();
        pack(&mut layout, RESULT, 1);
        layout
    }

    pub fn estimate(&self, width: f64) -> f64 {
        let [rows, columns, depth] = [&self.rows, &self.columns, &self.depth].map(|axes| volume(axes));
        let dots = self.is_deep(LEFT) && self.is_deep(RIGHT) && rows * columns <= MOST_DOTS;
        let rows_adjacent = if self.gathers(LEFT) { !self.is_deep(LEFT) } else { adjacent(&self.rows, LEFT) > 0 };
        let padded_rows = rows.next_multiple_of(4).max(LINE / width as usize) as f64;
        let [rows, columns, depth] = [rows, columns, depth].map(|size| size as f64);
        let mut per_tile = 150.0;
        if dots {
            per_tile += rows * columns * (8.0 + 0.28 * width * width * depth);
        } else {
            per_tile += padded_rows * columns.max(4.0) * width * (1.2 + 0.15 * width * depth);
            per_tile += rows * depth * width * if rows_adjacent { 0.3 } else { 1.3 };
            per_tile += columns * depth * width * if self.is_deep(RIGHT) || rows <= 16.0 { 0.1 } else { 1.5 };
            per_tile *= if rows > MOST_ROWS[0] as f64 { 1.05 } else { 1.0 };
        }
        let tiles = volume(&self.passes) as f64 * volume(&self.blocks) as f64;
        tiles * (per_tile + self.fetching(LEFT, width) + self.fetching(RIGHT, width))
    }

    /// The mean cost for each tile of bringing an operand into the cache, and of gathering it.
    fn fetching(&self, operand: usize, width: f64) -> f64 {
        let reused = self.passes.iter().chain(&self.blocks).take_while(|axis| axis.strides[operand] == 0);
        let reuses: f64 = reused.map(|axis| axis.size as f64).product();
        let mut tile = [self.open(operand), &self.depth].concat();
        tile.sort_by_key(|axis| axis.strides[operand]);
        let stretch = volume(&tile[..adjacent(&tile, operand)]) as f64 * width;
        // Short stretches waste cache lines, and are over before the processor starts to prefetch them.
        let mut per_element = 6.0 * width / stretch;
        if self.gathers(operand) {
            let fastest = if self.is_deep(operand) { &self.depth } else { self.open(operand) };
            per_element += 0.4 * width + 1.2 / volume(&fastest[..adjacent(fastest, operand)]) as f64;
        }
        per_element * volume(&tile) as f64 / reuses
    }
}
