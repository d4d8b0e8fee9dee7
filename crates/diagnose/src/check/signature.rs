//! The basic types of a message, in a form that can travel and be compared.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use rankwire_datatype::{Datatype, Primitive};
use serde::{Deserialize, Serialize};

/// Only this many runs of one type are kept of an element, which keeps a label within a kilobyte.
const MAX_RUNS: usize = 256;
/// As many as this are written out.
const SHOWN_RUNS: usize = 4;

/// The types of some bytes: one element's, again and again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    bytes: u64,
    /// A type's place in [`Primitive::ALL`], and a count. With none, the types are not known.
    runs: Vec<(u8, u64)>,
    /// The runs are only the start of an element.
    is_cut: bool,
}

impl Signature {
    /// For bytes that match any type.
    pub fn untyped(bytes: usize) -> Self {
        Self { bytes: bytes as u64, ..Self::default() }
    }

    /// For `bytes` of one predefined type.
    pub fn uniform(primitive: Primitive, bytes: usize) -> Self {
        let runs = match primitive.pair() {
            Some((value, index)) if value != index => alloc::vec![(value as u8, 1), (index as u8, 1)],
            pair => alloc::vec![(pair.map_or(primitive, |pair| pair.0) as u8, 1)],
        };
        Self { runs, ..Self::untyped(bytes) }
    }

    /// For `bytes` of the packed stream of `datatype`, from `skip` on.
    pub fn of(mut datatype: &Datatype, skip: usize, bytes: usize) -> Self {
        while let [element] = datatype.contents().elements() {
            datatype = element;
        }
        if let Some(primitive) = datatype.uniform_primitive() {
            return Self::uniform(primitive, bytes);
        }
        let mut signature = Self::untyped(bytes);
        let mut runs = datatype.signature(skip.is_multiple_of(datatype.size()).into());
        for (primitive, count) in runs.by_ref().take(MAX_RUNS) {
            match signature.runs.last_mut() {
                Some((last, total)) if *last == primitive as u8 => *total += count as u64,
                _ => signature.runs.push((primitive as u8, count as u64)),
            }
        }
        Self { is_cut: runs.next().is_some(), ..signature }
    }

    /// How many bytes it covers.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Whether it has only bytes, which may stand for memory of any type.
    pub fn is_bytes(&self) -> bool {
        use Primitive::*;
        self.element().all(|(primitive, _)| matches!(primitive, Byte | UInt8 | UnsignedChar))
    }

    fn element(&self) -> impl Iterator<Item = (Primitive, u64)> + Clone {
        self.runs.iter().map_while(|&(code, count)| Some((*Primitive::ALL.get(usize::from(code))?, count)))
    }

    /// The runs that are known, in bytes.
    fn stream(&self) -> impl Iterator<Item = (Primitive, u64)> {
        let is_uniform = self.runs.len() == 1 && !self.is_cut;
        let length = move |primitive: Primitive, count: u64| match is_uniform {
            true => u64::MAX,
            false => count.saturating_mul(primitive.size() as u64),
        };
        // Two periodic streams that agree for this long agree for ever, unless their periods are far apart.
        let runs = if self.is_cut { self.runs.len() } else { 4 * MAX_RUNS.min(16 * self.runs.len()) };
        self.element().cycle().take(runs).map(move |(primitive, count)| (primitive, length(primitive, count)))
    }

    /// Says where the data that both cover first differ in type, if they do. This is the side that sends.
    pub fn clash(&self, received: &Self) -> Option<String> {
        let (mut ours, mut theirs, end) = (self.stream(), received.stream(), self.bytes.min(received.bytes));
        let (mut one, mut other, mut at) = (ours.next()?, theirs.next()?, 0u64);
        while at < end && one.0 != Primitive::Packed && other.0 != Primitive::Packed {
            if !are_alike(one.0, other.0) {
                return Some(format!("at byte {at}, {} is received as {}", one.0.name(), other.0.name()));
            }
            let step = one.1.min(other.1);
            (at, one.1, other.1) = (at.saturating_add(step), one.1 - step, other.1 - step);
            if one.1 == 0 {
                one = ours.next()?;
            }
            if other.1 == 0 {
                other = theirs.next()?;
            }
        }
        None
    }
}

/// A type of fixed width, which is all that Rust has, is another name for C's types of that width and sign.
fn are_alike(one: Primitive, other: Primitive) -> bool {
    use Primitive::*;
    let names = |fixed: Primitive, plain: Primitive| match fixed {
        Int8 => matches!(plain, SignedChar | Char),
        // A Rust program may receive a `bool` as a `u8`.
        UInt8 => matches!(plain, UnsignedChar | Char | Byte | CBool | CxxBool),
        Int16 | Int32 | Int64 => matches!(plain, Short | Int | Long | LongLong),
        UInt16 | UInt32 | UInt64 => matches!(plain, UnsignedShort | Unsigned | UnsignedLong | UnsignedLongLong),
        Complex8 => matches!(plain, CFloatComplex | CxxFloatComplex | Complex),
        Complex16 => matches!(plain, CDoubleComplex | CxxDoubleComplex | DoubleComplex),
        _ => false,
    };
    one == other || one.size() == other.size() && (names(one, other) || names(other, one))
}

/// Such as `4 MPI_INT`, or `3 x (1 MPI_INT, 2 MPI_DOUBLE)`.
impl fmt::Display for Signature {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.element().map(|(primitive, count)| count.saturating_mul(primitive.size() as u64));
        let size = runs.fold(0, u64::saturating_add);
        match self.element().next() {
            Some((primitive, _)) if self.runs.len() == 1 && !self.is_cut => {
                write!(formatter, "{} {}", self.bytes / primitive.size() as u64, primitive.name())
            }
            Some(_) => {
                let shown = self.element().take(SHOWN_RUNS).map(|(of, count)| format!("{count} {}", of.name()));
                let more = if self.is_cut || self.runs.len() > SHOWN_RUNS { ", ..." } else { "" };
                match self.bytes.checked_div(size).filter(|_| !self.is_cut) {
                    Some(count) => write!(formatter, "{count} x ")?,
                    None => write!(formatter, "{} bytes of ", self.bytes)?,
                }
                write!(formatter, "({}{more})", Vec::from_iter(shown).join(", "))
            }
            None => write!(formatter, "{} bytes", self.bytes),
        }
    }
}
