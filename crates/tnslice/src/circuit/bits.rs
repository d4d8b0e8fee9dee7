//! The bit strings whose amplitudes are wanted.

use super::{Result, content_lines, decode, refuse};

/// What the strings have for one qubit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Column {
    Open,
    Fixed(bool),
    Varying(Vec<bool>),
}

/// One string, or a list of them. A string has a `0` or `1` for each qubit, qubit 0 first, or `.` to leave it open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BitStrings {
    pub(super) columns: Vec<Column>,
    /// How many there are, if they are a list.
    pub(super) count: Option<usize>,
}

impl BitStrings {
    /// Reads one string. Spaces and commas in it are ignored.
    pub fn one(text: &str, qubits: usize) -> Result<Self> {
        let columns = row(text, qubits)?.into_iter().map(|bit| bit.map_or(Column::Open, Column::Fixed)).collect();
        Ok(Self { columns, count: None })
    }

    /// Reads a string from each line, but for blank ones and comments after `#`. All must leave the same qubits open.
    pub fn list(text: impl AsRef<[u8]>, qubits: usize) -> Result<Self> {
        let mut rows: Vec<Vec<Option<bool>>> = Vec::new();
        for (number, line) in content_lines(&decode(text.as_ref())?) {
            let read = || {
                let row = row(line, qubits)?;
                let first = rows.first().unwrap_or(&row);
                if let Some(qubit) = (0..qubits).find(|&qubit| row[qubit].is_none() != first[qubit].is_none()) {
                    refuse!("qubit {qubit} is open in some strings but not in all");
                }
                Ok(row)
            };
            rows.push(read().map_err(|error| error.on_line(number))?);
        }
        let Some(first) = rows.first() else { refuse!("it has no bit string") };
        let column = |qubit: usize| match first[qubit] {
            None => Column::Open,
            Some(bit) if rows.iter().all(|row| row[qubit] == Some(bit)) => Column::Fixed(bit),
            Some(_) => Column::Varying(rows.iter().filter_map(|row| row[qubit]).collect()),
        };
        Ok(Self { columns: (0..qubits).map(column).collect(), count: Some(rows.len()) })
    }

    pub(super) fn zeros(qubits: usize) -> Self {
        Self { columns: vec![Column::Fixed(false); qubits], count: None }
    }
}

fn row(text: &str, qubits: usize) -> Result<Vec<Option<bool>>> {
    let bit = |symbol: char| match symbol {
        '0' | '1' => Ok(Some(symbol == '1')),
        '.' => Ok(None),
        _ => refuse!("a bit string has 0, 1, or . for an open qubit, not {symbol:?}"),
    };
    let symbols = text.chars().filter(|&symbol| !symbol.is_whitespace() && symbol != ',');
    let bits = symbols.map(bit).collect::<Result<Vec<_>>>()?;
    if bits.len() != qubits {
        refuse!("the string has {} bits, but the circuit has {qubits} qubits", bits.len());
    }
    Ok(bits)
}
