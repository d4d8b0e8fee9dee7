//! The accesses to one rank's part of a window, since all its ranks last met with nothing pending.

use alloc::format;
use alloc::string::String;
use core::ops::Range;

use super::{Access, Spans};

/// A history that would grow longer starts again.
const MOST_ACCESSES: u64 = 1 << 16;
/// An access is compared with at most this many, or a counter that all ranks update would take quadratic time.
pub(super) const MOST_COMPARED: usize = 64;

/// They may be added in any order.
#[derive(Default)]
pub struct History {
    pub(super) accesses: Spans<Access>,
    count: u64,
    /// Some have been forgotten.
    pub(super) is_partial: bool,
    /// Where the last write began.
    pub last_written: Option<usize>,
}

/// `part` is such as `rank 0's part of a window of MPI_COMM_WORLD`.
pub(super) fn report(part: &str, bytes: Range<usize>, mut lines: [String; 2]) -> String {
    lines.sort();
    let ([one, other], Range { start, end }) = (lines, bytes);
    format!(
        "a race on {part}: two accesses conflict in bytes {start} to {end}, and nothing orders them\n  {one}\n  {other}"
    )
}

impl History {
    /// Adds an access to `part`, or explains its race with an earlier one.
    pub fn add(&mut self, part: &str, access: Access) -> Result<(), String> {
        let mut near = self.accesses.overlapping(&access.pieces.span).take(MOST_COMPARED);
        if let Some((other, bytes)) = near.find_map(|other| Some((other, access.conflict(other)?))) {
            return Err(report(part, bytes, [other.line(), access.line()]));
        }
        drop(near);
        if self.count == MOST_ACCESSES {
            *self = Self { is_partial: true, ..Self::default() };
        }
        let span = access.pieces.span.clone();
        self.last_written = access.effect.writes.then_some(span.start).or(self.last_written);
        self.count += 1;
        self.accesses.insert(&span, self.count, access);
        Ok(())
    }
}
