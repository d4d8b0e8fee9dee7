//! A rank's own loads and stores in its part of a window, which make no call.
//!
//! A store shows as a [`Change`] that no other rank's write explains. So these are judged only once the history has every
//! access that was made meanwhile.
//!
//! Under a lock, the standard lets a rank poll its memory for another's write, and lets others poll for its stores. What
//! may be either is not reported. Nor, under a lock, is a store of just what another rank writes: either order gives the same.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use super::history::{MOST_COMPARED, report};
use super::{Access, Clock, Contents, History};

/// Bytes from `start` on, of which some have changed.
#[allow(missing_docs)]
pub struct Change {
    pub start: usize,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

/// A load or a store that a watchpoint has seen.
pub struct Touch {
    /// It has touched one of these.
    pub bytes: Range<usize>,
    /// Its source line. With none, it only stands for touches that may have happened.
    pub place: Option<&'static str>,
}

/// What has happened to a rank's part between two of its calls.
pub struct OwnAccesses {
    /// The rank in the job.
    pub rank: u32,
    /// Its clock before the first of the calls.
    pub since: Clock,
    /// Its clock at the second, which has ticked for these.
    pub clock: Clock,
    /// The second call and its source line.
    pub before: String,
    /// Whoever has made them.
    pub changes: Vec<Change>,
    /// The rank's own.
    pub touches: Vec<Touch>,
    /// The rank has called `MPI_Win_sync`, as one that polls its memory does.
    pub polls: bool,
}

impl OwnAccesses {
    fn precedes(&self, access: &Access) -> bool {
        access.clock.of(self.rank) >= self.clock.of(self.rank)
    }

    /// `polled` has the last ticks at which other ranks have read from this one under a lock.
    fn is_unordered_with(&self, access: &Access, polled: &Clock) -> bool {
        let is_ordered = access.clock.is_partial || self.precedes(access) || access.precedes(self.rank, &self.clock);
        !is_ordered && (!access.is_passive || access.effect.writes && self.clock.covers(polled))
    }

    /// The access that races with a store of this rank's, if one has changed `byte` from `old` to `new`.
    fn rival<'a>(&self, near: &[&'a Access], polled: &Clock, byte: usize, (old, new): (u8, u8)) -> Option<&'a Access> {
        let writes = || near.iter().copied().filter(|it| it.effect.writes && it.pieces.may_have(byte));
        let races = |access: &&Access| access.pieces.has(byte) && self.is_unordered_with(access, polled);
        let mut landed = writes().filter(|it| self.since.of(it.origin) < it.done && !self.precedes(it));
        let Some(write) = landed.next() else { return near.iter().copied().find(races) };
        let is_alone =
            landed.next().is_none() && writes().all(|it| core::ptr::eq(it, write) || it.is_ordered_with(write));
        let contents = write.contents.as_ref().filter(|_| is_alone)?;
        let index = byte.checked_sub(contents.start)?;
        let (before, after) = (*contents.before.get(index)?, *contents.after.get(index)?);
        let may_follow_poll = write.is_passive && self.polls && [before, after].contains(&old);
        let agrees = write.is_passive && (before, after) == (new, new);
        Some(write).filter(races).filter(|_| (old, new) != (before, after) && !may_follow_poll && !agrees)
    }

    /// Whether this rank has changed some of `bytes`, to what `write` then found there and wrote again.
    fn anticipates(&self, write: &Access, bytes: &Range<usize>) -> bool {
        let Some(Contents { start, before, after }) = &write.contents else { return false };
        let is_kept = |byte: usize| {
            byte.checked_sub(*start).is_some_and(|at| at < after.len() && before.get(at) == after.get(at))
        };
        let changes = |Change { start, old, new }: &Change| {
            (*start..).zip(old.iter().zip(new)).any(|(byte, (old, new))| bytes.contains(&byte) && old != new)
        };
        bytes.clone().all(is_kept) && self.changes.iter().any(changes)
    }

    fn store_line(&self, byte: usize) -> String {
        let mut touches = self.touches.iter().filter(|touch| touch.bytes.contains(&byte));
        match (touches.next().and_then(|touch| touch.place), touches.next()) {
            (Some(place), None) => format!("rank {}: a store at {place}", self.rank),
            _ => format!("rank {}: a store, some time before {}", self.rank, self.before),
        }
    }
}

impl History {
    /// Explains a race between an access and the owner's stores, outside the `exempt` bytes, or its loads.
    pub fn race_with_owner(
        &self,
        part: &str,
        all: &[OwnAccesses],
        exempt: &Range<usize>,
        polled: &Clock,
    ) -> Option<String> {
        let of_change = |own: &OwnAccesses, Change { start, old, new }: &Change| {
            let near = Vec::from_iter(self.accesses.overlapping(&(*start..start + old.len())).take(MOST_COMPARED));
            let is_whole = !self.is_partial && (1..MOST_COMPARED).contains(&near.len());
            let bytes = is_whole.then(|| (*start..).zip(old.iter().copied().zip(new.iter().copied())))?;
            bytes.filter(|(byte, (old, new))| old != new && !exempt.contains(byte)).find_map(|(byte, values)| {
                let rival = own.rival(&near, polled, byte, values)?;
                Some(report(part, byte..byte + 1, [rival.line(), own.store_line(byte)]))
            })
        };
        let of_touch = |own: &OwnAccesses, Touch { bytes, place }: &Touch| {
            let place = (*place)?;
            let may_poll = |write: &Access| {
                let meanwhile = all.iter().filter(|it| !it.precedes(write) && it.clock.of(write.origin) < write.done);
                own.polls || meanwhile.flat_map(|it| &it.touches).filter(|it| it.bytes == *bytes).count() > 1
            };
            let rival = self.accesses.overlapping(bytes).find(|it| {
                let is_written = it.effect.writes && bytes.clone().all(|byte| it.pieces.has(byte));
                is_written
                    && own.is_unordered_with(it, polled)
                    && !(it.is_passive && (may_poll(it) || own.anticipates(it, bytes)))
            })?;
            Some(report(part, bytes.clone(), [rival.line(), format!("rank {}: a load or store at {place}", own.rank)]))
        };
        all.iter().find_map(|own| {
            let stored = own.changes.iter().find_map(|change| of_change(own, change));
            stored.or_else(|| own.touches.iter().find_map(|touch| of_touch(own, touch)))
        })
    }
}
