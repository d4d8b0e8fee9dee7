//! The matrix of a gate.

use crate::exec::Complex64;

/// What rounding leaves of an entry that is really 0, such as cos(π/2), or of the difference of two equal ones.
const ROUNDING: f64 = 1e-15;

pub const ZERO: Complex64 = Complex64::new(0.0, 0.0);
pub const ONE: Complex64 = Complex64::new(1.0, 0.0);
pub const I: Complex64 = Complex64::new(0.0, 1.0);

pub fn is_zero(number: Complex64) -> bool {
    number.norm_sqr() < ROUNDING * ROUNDING
}

/// The number with exact zeros. Products of what rounding has left would underflow in single precision.
pub fn cleaned(number: Complex64) -> Complex64 {
    let [real, imaginary] = [number.re, number.im].map(|part| if part.abs() < ROUNDING { 0.0 } else { part });
    Complex64::new(real, imaginary)
}

/// e to the power of `angle` times i.
pub fn phase(angle: f64) -> Complex64 {
    Complex64::new(angle.cos(), angle.sin())
}

/// A row is a state after the gate, and a column one before it. The first qubit is the highest bit of both.
#[derive(Clone, Debug)]
pub struct Matrix {
    side: usize,
    entries: Vec<Complex64>,
}

impl Matrix {
    pub fn new<const SIDE: usize>(rows: [[Complex64; SIDE]; SIDE]) -> Self {
        Self { side: SIDE, entries: rows.concat() }
    }

    fn from_fn(side: usize, entry: impl Fn(usize, usize) -> Complex64) -> Self {
        Self { side, entries: (0..side * side).map(|index| entry(index / side, index % side)).collect() }
    }

    pub fn identity(qubits: usize) -> Self {
        Self::from_fn(1 << qubits, |row, column| if row == column { ONE } else { ZERO })
    }

    pub fn at(&self, row: usize, column: usize) -> Complex64 {
        self.entries[row * self.side + column]
    }

    pub fn scaled(&self, factor: Complex64) -> Self {
        Self::from_fn(self.side, |row, column| self.at(row, column) * factor)
    }

    pub fn adjoint(&self) -> Self {
        Self::from_fn(self.side, |row, column| self.at(column, row).conj())
    }

    /// The gate that applies `earlier` and then this.
    pub fn after(&self, earlier: &Self) -> Self {
        Self::from_fn(self.side, |row, column| (0..self.side).map(|k| self.at(row, k) * earlier.at(k, column)).sum())
    }

    /// This on the first qubits, and `other` on the rest.
    pub fn beside(&self, other: &Self) -> Self {
        let side = other.side;
        Self::from_fn(self.side * side, |row, column| {
            self.at(row / side, column / side) * other.at(row % side, column % side)
        })
    }

    /// With one more qubit in front, which chooses between this if it is 0 and `other` if it is 1.
    pub fn or(&self, other: &Self) -> Self {
        let side = self.side;
        Self::from_fn(2 * side, |row, column| match (row / side, column / side) {
            (0, 0) => self.at(row, column),
            (1, 1) => other.at(row - side, column - side),
            _ => ZERO,
        })
    }

    /// With more qubits in front, which must all be 1 for it to act.
    pub fn controlled(self, controls: usize) -> Self {
        (0..controls).fold(self, |matrix, _| Self::identity(matrix.side.ilog2() as usize).or(&matrix))
    }

    /// exp(-i `angle` / 2 times this), whose square must be the identity.
    pub fn rotation(&self, angle: f64) -> Self {
        let (sin, cos) = (angle / 2.0).sin_cos();
        Self::from_fn(self.side, |row, column| if row == column { cos } else { 0.0 } - I * sin * self.at(row, column))
    }

    /// The same gate on two qubits, with them in the other order.
    pub fn exchanged(&self) -> Self {
        const OTHER_ORDER: [usize; 4] = [0, 2, 1, 3];
        Self::from_fn(4, |row, column| self.at(OTHER_ORDER[row], OTHER_ORDER[column]))
    }

    /// Whether it never changes the bit of the qubit in this place.
    pub fn is_diagonal_in(&self, place: usize) -> bool {
        let bit = self.side >> (place + 1);
        let keeps_bit = |index: usize| ((index / self.side) ^ index) & bit == 0;
        self.entries.iter().enumerate().all(|(index, &entry)| keeps_bit(index) || is_zero(entry))
    }
}
