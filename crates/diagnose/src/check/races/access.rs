//! One access to a window, and whether it conflicts with another.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use rankwire_datatype::Primitive;
use serde::{Deserialize, Serialize};

use super::Clock;

/// Of a datatype with more pieces, the rest count only towards the span.
const MOST_PIECES: usize = 4096;

/// Some bytes, by their offsets or addresses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pieces {
    /// In rising order.
    list: Vec<Range<usize>>,
    /// It holds them all.
    pub span: Range<usize>,
    is_cut_short: bool,
}

impl Pieces {
    /// The `pieces`, in any order, which lie in `span`.
    pub fn new(mut pieces: impl Iterator<Item = Range<usize>>, span: Range<usize>) -> Self {
        let mut list = Vec::from_iter(pieces.by_ref().take(MOST_PIECES));
        list.sort_unstable_by_key(|piece| piece.start);
        Self { list, span, is_cut_short: pieces.next().is_some() }
    }

    /// The part that lies in `range`, counted from its start.
    pub fn within(&self, range: &Range<usize>) -> Option<Self> {
        let cut = |piece: &Range<usize>| {
            let (start, end) = (piece.start.max(range.start), piece.end.min(range.end));
            (start < end).then(|| start - range.start..end - range.start)
        };
        let span = cut(&self.span)?;
        Some(Self { list: self.list.iter().filter_map(cut).collect(), span, is_cut_short: self.is_cut_short })
    }

    /// The first two pieces, one of each, that share a byte.
    fn meeting(&self, other: &Self) -> Option<[Range<usize>; 2]> {
        let (mut own, mut others) = (&self.list[..], &other.list[..]);
        loop {
            match (own.first()?, others.first()?) {
                (one, other) if one.end <= other.start => own = &own[1..],
                (one, other) if other.end <= one.start => others = &others[1..],
                (one, other) => return Some([one.clone(), other.clone()]),
            }
        }
    }

    /// Whether the two are known to share a byte.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.meeting(other).is_some()
    }

    /// Whether it is known to have this byte.
    pub(super) fn has(&self, byte: usize) -> bool {
        self.list[..self.list.partition_point(|piece| piece.start <= byte)].last().is_some_and(|it| byte < it.end)
    }

    pub(super) fn may_have(&self, byte: usize) -> bool {
        if self.is_cut_short { self.span.contains(&byte) } else { self.has(byte) }
    }
}

/// What an access does to its bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Effect {
    /// It may change them.
    pub writes: bool,
    /// For an accumulate, the number of the predefined type whose elements it treats atomically.
    element: Option<u8>,
}

impl Effect {
    /// A get's.
    pub const READ: Self = Self { writes: false, element: None };
    /// A put's.
    pub const WRITE: Self = Self { writes: true, element: None };

    /// An accumulate's.
    pub fn atomic(writes: bool, element: Primitive) -> Self {
        Self { writes, element: Some(element as u8) }
    }

    /// Whether it is an accumulate's.
    pub fn is_atomic(self) -> bool {
        self.element.is_some()
    }

    fn element(self) -> Option<Primitive> {
        Primitive::ALL.get(usize::from(self.element?)).copied()
    }
}

/// What some bytes of the target held just before a write, and just after it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Contents {
    pub start: usize,
    pub before: Vec<u8>,
    pub after: Vec<u8>,
}

/// A put, get or accumulate, as its target is told of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Access {
    /// The origin's rank in the job.
    pub origin: u32,
    /// The call and its source line.
    pub site: String,
    /// What it does.
    pub effect: Effect,
    /// Where, in the target's part.
    pub pieces: Pieces,
    /// It was made under a lock.
    pub is_passive: bool,
    /// The origin gets what the bytes held.
    pub fetches: bool,
    /// These bytes are the origin's buffer, which lies in its own part of a window.
    pub is_buffer: bool,
    /// The origin's, when it began.
    pub clock: Clock,
    /// The origin's tick at its completion.
    pub done: u64,
    /// Another rank that knows this tick comes after it. That is `done`, or earlier for a flag that may be polled for.
    pub seen: u64,
    /// If the origin has looked.
    pub contents: Option<Contents>,
}

impl Access {
    /// Whether it comes before what `rank` does at `clock`.
    pub(super) fn precedes(&self, rank: u32, clock: &Clock) -> bool {
        clock.is_partial || clock.of(self.origin) >= if rank == self.origin { self.done } else { self.seen }
    }

    pub(super) fn is_ordered_with(&self, other: &Self) -> bool {
        self.precedes(other.origin, &other.clock) || other.precedes(self.origin, &self.clock)
    }

    /// The first bytes on which the two conflict.
    pub(super) fn conflict(&self, other: &Self) -> Option<Range<usize>> {
        if !self.effect.writes && !other.effect.writes || self.is_ordered_with(other) {
            return None;
        }
        // One rank's accumulates are applied in the order of their calls, whatever their types. Global Arrays relies on it.
        if self.origin == other.origin && self.effect.is_atomic() && other.effect.is_atomic() {
            return None;
        }
        let [own, others] = self.pieces.meeting(&other.pieces)?;
        let is_atomic = self.effect.element().zip(other.effect.element()).is_some_and(|(one, other)| {
            // C has several names for each integer. A pair type with a gap has pieces that start anywhere.
            let is_alike = one == other || one.size() == other.size() && one.is_discrete() && other.is_discrete();
            is_alike && (!one.size().is_power_of_two() || own.start.abs_diff(others.start).is_multiple_of(one.size()))
        });
        (!is_atomic).then(|| own.start.max(others.start)..own.end.min(others.end))
    }

    /// Its line in a report.
    pub(super) fn line(&self) -> String {
        let Range { start, end } = self.pieces.span;
        let deed = match (self.effect.writes, self.effect.element()) {
            (true, _) if self.is_buffer => "has its result buffer".into(),
            (false, _) if self.is_buffer => "has its origin buffer".into(),
            (true, None) => "writes".into(),
            (false, None) => "reads".into(),
            (true, Some(element)) => format!("updates each {}", element.name()),
            (false, Some(element)) => format!("reads each {}", element.name()),
        };
        format!("rank {}: {}: {deed} in bytes {start} to {end}", self.origin, self.site)
    }
}
