//! Quantum circuits, and the networks that give their amplitudes and expectation values.
//!
//! ```
//! use tnslice::circuit::{BitStrings, Circuit};
//! use tnslice::{exec, search::greedy};
//!
//! let bell = Circuit::parse("OPENQASM 2.0; qreg q[2]; h q[0]; cx q[0], q[1];")?;
//! let tensors = bell.amplitudes(&BitStrings::one("1.", bell.qubits())?);
//! let inputs = exec::split_inputs(&tensors.network, &tensors.elements)?;
//! let amplitudes = exec::contract(&tensors.network, &greedy(&tensors.network, 1, 0), &inputs)?;
//! assert_eq!(format!("{:.3} {:.3}", amplitudes[0].re, amplitudes[1].re), "0.000 0.707");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bits;
mod fusion;
mod gates;
mod light_cone;
mod matrix;
mod pauli;
mod qasm;
mod qsim;
mod wiring;

pub use bits::BitStrings;
pub use pauli::PauliString;

use crate::exec::Complex64;
use crate::network::Network;
use matrix::Matrix;
use wiring::Wiring;

/// Far more than can be contracted. A file that asks for more is refused before it fills the memory.
const MOST_QUBITS: usize = 1 << 20;

/// Why a circuit, a bit string or a Pauli string was refused.
#[derive(Debug, thiserror::Error)]
#[error("{}{reason}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
#[non_exhaustive]
pub struct CircuitError {
    /// The line at fault, counted from 1.
    pub line: Option<usize>,
    /// What is wrong.
    pub reason: String,
}

impl CircuitError {
    fn new(reason: impl Into<String>) -> Self {
        Self { line: None, reason: reason.into() }
    }

    fn on_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }
}

type Result<T> = std::result::Result<T, CircuitError>;

macro_rules! refuse {
    ($($reason:tt)*) => { return Err($crate::circuit::CircuitError::new(format!($($reason)*))) };
}
use refuse;

/// A network with its tensors.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tensors {
    /// Which tensor has which legs.
    pub network: Network,
    /// All tensors in order, each row-major, as [`split_inputs`](crate::exec::split_inputs) takes them.
    pub elements: Vec<Complex64>,
}

#[derive(Clone, Debug)]
struct Gate {
    /// The first is the highest bit of the matrix's indices.
    qubits: Vec<usize>,
    matrix: Matrix,
}

/// Unitary gates on qubits that all start as 0.
#[derive(Clone, Debug)]
pub struct Circuit {
    qubits: usize,
    gates: Vec<Gate>,
}

impl Circuit {
    /// Reads OpenQASM 2, or qsim's format if the text starts with a number. Final measurements are left out.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self> {
        let text = decode(text.as_ref())?;
        let is_qsim = content_lines(&text).next().is_some_and(|(_, line)| line.starts_with(char::is_numeric));
        let read = if is_qsim { qsim::parse(&text) } else { qasm::parse(&text) }?;
        if read.qubits.is_empty() {
            refuse!("the circuit has no qubits");
        }
        Ok(Self { qubits: read.qubits.len(), gates: fusion::fuse(read.qubits.len(), read.gates) })
    }

    /// How many qubits there are. Registers are numbered through in the order of their declarations.
    pub fn qubits(&self) -> usize {
        self.qubits
    }

    /// The network of these amplitudes. Its output has a leg for a list of strings, and then one for each open qubit.
    ///
    /// Its shape depends on which qubits are open and which differ between the strings, but not on the bits. So one
    /// plan serves all amplitudes of a circuit.
    ///
    /// # Panics
    ///
    /// If the strings are for another number of qubits.
    pub fn amplitudes(&self, bits: &BitStrings) -> Tensors {
        assert_eq!(bits.columns.len(), self.qubits, "the bit strings are for another circuit");
        let mut wiring = Wiring::new(self.qubits);
        self.gates.iter().for_each(|gate| wiring.apply(&gate.qubits, &gate.matrix));
        wiring.finish(bits)
    }

    /// The network of an expectation value in the final state. It has only the gates in the string's light cone.
    ///
    /// # Panics
    ///
    /// If the string is for another number of qubits.
    pub fn expectation(&self, string: &PauliString) -> Tensors {
        assert_eq!(string.qubits, self.qubits, "the Pauli string is for another circuit");
        let cone = light_cone::latest_first(self, &string.factors);
        let mut wiring = Wiring::new(self.qubits);
        cone.iter().rev().copied().chain(&string.factors).for_each(|gate| wiring.apply(&gate.qubits, &gate.matrix));
        cone.iter().for_each(|gate| wiring.apply(&gate.qubits, &gate.matrix.adjoint()));
        wiring.finish(&BitStrings::zeros(self.qubits))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum History {
    Untouched,
    Used,
    MeasuredOnLine(usize),
}

/// A circuit as it is being read, with the rules that hold in every format.
#[derive(Default)]
struct Draft {
    qubits: Vec<History>,
    gates: Vec<Gate>,
}

impl Draft {
    fn add_qubits(&mut self, count: usize) -> Result<std::ops::Range<usize>> {
        let first = self.qubits.len();
        if count > MOST_QUBITS - first {
            refuse!("a circuit may have {MOST_QUBITS} qubits at most");
        }
        self.qubits.resize(first + count, History::Untouched);
        Ok(first..first + count)
    }

    fn add_gate(&mut self, qubits: Vec<usize>, matrix: Matrix) -> Result<()> {
        for &qubit in &qubits {
            if let History::MeasuredOnLine(line) = std::mem::replace(&mut self.qubits[qubit], History::Used) {
                refuse!("qubit {qubit} was measured on line {line}, and only final measurements are supported");
            }
        }
        self.gates.push(Gate { qubits, matrix });
        Ok(())
    }
}

fn expect_distinct<T: PartialEq>(gate: &str, qubits: &[T]) -> Result<()> {
    if (0..qubits.len()).any(|place| qubits[..place].contains(&qubits[place])) {
        refuse!("gate '{gate}' has the same qubit twice");
    }
    Ok(())
}

/// The text with `\n` as its line ending. Bytes that are not UTF-8 do no harm in a comment.
fn decode(bytes: &[u8]) -> Result<String> {
    if bytes.contains(&0) {
        refuse!("it is not UTF-8 text; if it is UTF-16, save it again as UTF-8");
    }
    Ok(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// The lines that have more than a comment after `#`, without it and with their numbers.
fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().map(|line| line.split_once('#').map_or(line, |(content, _)| content).trim());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}
