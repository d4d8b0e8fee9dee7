//! Conjugate gradients for a complex field on a square lattice, which is cut into a grid of blocks with halos.
//!
//! The matrix is that of a massive particle whose every hop turns its phase. It is Hermitian and positive definite.

use std::ops::Range;

use ndarray::{Array2, ArrayRef2, Zip, s};
use num_complex::Complex64;
use rankwire::reduce::Sum;
use rankwire::{Comm, OwnedComm, Result};

pub(crate) const SIDE: usize = 14;
pub(crate) const DIAGONAL: f64 = 4.5;
/// Of length 1.
pub(crate) const HOP: Complex64 = Complex64::new(0.8, 0.6);
const TOLERANCE: f64 = 1e-12;

/// One rank's block of the lattice.
pub(crate) struct Solver {
    grid: OwnedComm,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl Solver {
    pub(crate) fn new(world: &Comm) -> Result<Self> {
        let mut sizes = [0; 2];
        rankwire::dims_create(world.size(), &mut sizes)?;
        let grid = world.create_cartesian(&sizes, &[false; 2])?.expect("the grid has every rank").into_owned()?;
        let place = grid.cartesian()?.coordinates(grid.rank())?;
        let [rows, columns] =
            [0, 1].map(|axis| SIDE * place[axis] / sizes[axis]..SIDE * (place[axis] + 1) / sizes[axis]);
        Ok(Self { grid, rows, columns })
    }

    /// The matrix times this rank's block of a field, which is zero outside the lattice.
    fn apply(&self, block: &ArrayRef2<Complex64>) -> Result<Array2<Complex64>> {
        let (rows, columns) = block.dim();
        let mut field = Array2::zeros((rows + 2, columns + 2));
        field.slice_mut(s![1..=rows, 1..=columns]).assign(block);
        self.grid.exchange_halo(&mut field, 1)?;
        let forward = &field.slice(s![2.., 1..=columns]) + &field.slice(s![1..=rows, 2..]);
        let backward = &field.slice(s![..rows, 1..=columns]) + &field.slice(s![1..=rows, ..columns]);
        Ok(Zip::from(block)
            .and(&forward)
            .and(&backward)
            .map_collect(|here, forward, backward| here * DIAGONAL - forward * HOP - backward * HOP.conj()))
    }

    fn dot(&self, left: &ArrayRef2<Complex64>, right: &ArrayRef2<Complex64>) -> Result<Complex64> {
        self.grid.all_reduce(left.iter().zip(right).map(|(left, right)| left.conj() * right).sum::<Complex64>(), Sum)
    }

    /// The whole field that the matrix turns into `source`.
    pub(crate) fn solve(&self, source: &ArrayRef2<Complex64>) -> Result<Array2<Complex64>> {
        let block = s![self.rows.clone(), self.columns.clone()];
        let (mut solution, mut residual) = (Array2::zeros((SIDE, SIDE)), source.slice(block).to_owned());
        let (mut direction, mut norm) = (residual.clone(), self.dot(&residual, &residual)?);
        while norm.re > TOLERANCE * TOLERANCE {
            let image = self.apply(&direction)?;
            let step = norm / self.dot(&direction, &image)?;
            solution.slice_mut(block).scaled_add(step, &direction);
            residual.scaled_add(-step, &image);
            let earlier = std::mem::replace(&mut norm, self.dot(&residual, &residual)?);
            direction = &residual + direction * (norm / earlier);
        }
        // Each rank has zeros outside its own block.
        self.grid.all_reduce_in_place(&mut solution, Sum)?;
        Ok(solution)
    }
}

pub(crate) fn source() -> Array2<Complex64> {
    let mut source = Array2::zeros((SIDE, SIDE));
    (source[[3, 4]], source[[10, 7]]) = (Complex64::ONE, Complex64::I);
    source
}

fn main() {
    rankwire::run(|world| {
        let solution = Solver::new(world)?.solve(&source())?;
        if world.rank() == 0 {
            let sum = solution.sum();
            println!("the field adds up to {:.9} {:+.9}i", sum.re, sum.im);
        }
        Ok(())
    });
}
