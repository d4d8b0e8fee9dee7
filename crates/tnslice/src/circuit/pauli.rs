//! Products of Pauli matrices.

use super::{Gate, Result, gates, refuse};

/// An observable that is X, Y, Z or the identity on each qubit.
#[derive(Clone, Debug)]
pub struct PauliString {
    pub(super) qubits: usize,
    pub(super) factors: Vec<Gate>,
}

impl PauliString {
    /// Reads a letter for each qubit, qubit 0 first, as in `IZIX`; or letters with their qubits, as in `Z1 X3`.
    pub fn parse(text: &str, qubits: usize) -> Result<Self> {
        let is_numbered = text.contains(|symbol: char| symbol.is_ascii_digit());
        let is_separator = |symbol: char| symbol.is_whitespace() || symbol == ',' || symbol == '*';
        let (mut rest, mut named, mut factors) = (text.trim_start_matches(is_separator), Vec::new(), Vec::new());
        while let Some(letter) = rest.chars().next() {
            let matrix = match letter.to_ascii_uppercase() {
                'I' => None,
                'X' => Some(gates::x()),
                'Y' => Some(gates::y()),
                'Z' => Some(gates::z()),
                _ => refuse!("a Pauli string is written as IZIX or as Z1 X3, and {letter:?} is not I, X, Y or Z"),
            };
            let after = rest[1..].trim_start_matches(|symbol: char| symbol.is_ascii_digit());
            let digits = &rest[1..rest.len() - after.len()];
            let qubit = match digits.parse::<usize>() {
                _ if !is_numbered => named.len(),
                Ok(qubit) if named.contains(&qubit) => refuse!("the string names qubit {qubit} twice"),
                Ok(qubit) if qubit < qubits => qubit,
                _ => refuse!("'{letter}{digits}' names none of the qubits, which are 0 to {}", qubits.max(1) - 1),
            };
            named.push(qubit);
            factors.extend(matrix.map(|matrix| Gate { qubits: vec![qubit], matrix }));
            rest = after.trim_start_matches(is_separator);
        }
        if !is_numbered && named.len() != qubits {
            refuse!("the string has {} letters, but the circuit has {qubits} qubits", named.len());
        }
        Ok(Self { qubits, factors })
    }
}
