//! What a wait is for: whose help it needs, for the analysis, and the same in words.

use std::fmt;

use rankwire_diagnose::check::Signature;
use rankwire_diagnose::{Activity, Need, Site};
use rankwire_matching::Pattern;

use super::Buffer;

/// As many operations of one wait as this are written out.
const SHOWN_PARTS: usize = 3;

/// What a blocking call waits for. The engine's `explain_` methods make one, and the default is for what is over.
#[derive(Debug, Default)]
pub struct Awaited {
    pub(crate) need: Need,
    /// What the next step of a blocking collective needs.
    pub(crate) step: Option<Need>,
    /// What a probe accepts.
    pub(crate) probe: Option<Pattern>,
    pub(crate) is_final: bool,
    /// It has an operation that may wait only because of `--check`.
    pub(crate) is_held: bool,
    /// It has an operation that must go as a record says.
    pub(crate) is_dictated: bool,
    /// Its words name the call that began it.
    pub(crate) has_origin: bool,
    /// The first few operations, and how many there are.
    parts: Vec<String>,
    count: usize,
    is_choice: bool,
}

impl Awaited {
    /// Each of `parts`.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, Need::all)
    }

    /// Any one of `parts`.
    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self { is_choice: true, ..Self::join(parts, Need::any) }
    }

    fn join(parts: impl IntoIterator<Item = Self>, combine: fn(Vec<Need>) -> Need) -> Self {
        let (mut whole, mut needs) = (Self::default(), Vec::new());
        for part in parts {
            needs.push(part.need);
            whole.has_origin |= part.has_origin;
            whole.is_dictated |= part.is_dictated;
            whole.parts.extend(part.parts.into_iter().take(SHOWN_PARTS - whole.parts.len()));
            (whole.count, whole.is_held) = (whole.count + part.count, whole.is_held | part.is_held);
        }
        Self { need: combine(needs), ..whole }
    }

    pub(crate) fn new(need: Need, words: String) -> Self {
        Self { need, parts: vec![words], count: 1, ..Self::default() }
    }

    /// The other ranks, at the end of MPI.
    pub(crate) fn finalization() -> Self {
        Self { is_final: true, ..Self::default() }
    }

    /// Names the call that began the operation, if there is just one and it has not been named.
    pub fn add_origin(&mut self, origin: impl fmt::Display) {
        if let ([words], false) = (&mut self.parts[..], self.has_origin) {
            *words += &format!(" [{origin}]");
            self.has_origin = true;
        }
    }

    pub(crate) fn words(&self) -> String {
        let words = self.parts.join(if self.is_choice { "; or " } else { "; and " });
        match self.count - self.parts.len() {
            0 => words,
            more => format!("{words}; and {more} more"),
        }
    }

    pub(crate) fn activity(&self, site: &Site) -> Activity {
        let is_named = site.call == Some("MPI_Finalize");
        let awaits = if self.is_final && !is_named { "finalizing, as MPI_Finalize does".into() } else { self.words() };
        site.activity(awaits)
    }
}

/// The types of the first `bytes` of a buffer.
pub(crate) fn signature(buffer: &Buffer, bytes: usize) -> Signature {
    match (buffer.primitive(), buffer.elements()) {
        (Some(primitive), _) => Signature::uniform(primitive, bytes),
        (_, Some((_, datatype, skip))) => Signature::of(datatype, skip, bytes),
        _ => Signature::untyped(bytes),
    }
}
