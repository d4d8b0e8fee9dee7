//! This rank's part of one window: what other ranks have done to it, and what can be seen of its own loads and stores.

use std::ops::Range;

use rankwire_diagnose::Site;
use rankwire_diagnose::check::races::{Access, Change, Clock, History, OwnAccesses, Touch};
use rankwire_diagnose::memory::{Trigger, Watchpoint, is_readable};

use super::{fault, place_of};
use crate::base::{Buffer, Owned};

/// Stores are looked for in this many bytes at the start of a part.
const MOST_COPIED: usize = 16 << 20;
/// Between two judgements a part is compared with its copy about until this many bytes have been, within these counts.
const MOST_COMPARED: usize = 128 << 20;
const COMPARISONS: Range<usize> = 16..128;
/// Changes are kept in blocks of this size: so many from one comparison, and so many in all.
const BLOCK_BYTES: usize = 256;
const MOST_NEW_BLOCKS: usize = 1 << 10;
const MOST_BLOCKS: usize = 1 << 14;
/// The part is read in pieces that stay in the first cache.
const PIECE_BYTES: usize = 16 << 10;

/// What one look has found, and the clock from before the last.
pub(super) struct Found(Vec<Change>, Vec<Touch>, Clock);

#[derive(Default)]
pub(super) struct OwnPart {
    /// What reports call it.
    name: String,
    /// Empty if the rank's own accesses are not looked for.
    memory: Buffer,
    pub addresses: Range<usize>,
    pub reach: Range<usize>,
    history: History,
    own: Vec<OwnAccesses>,
    /// The offsets between which changes may be neither a store nor an access in the history.
    exempt: Range<usize>,
    copy: Vec<u8>,
    /// The clock from before the copy was brought up to date.
    since: Clock,
    comparisons_left: usize,
    blocks_left: usize,
    pub may_watch: bool,
    watchpoint: Option<Watchpoint>,
    /// The program has called `MPI_Win_sync`.
    pub polls: bool,
}

/// If the program has freed the memory before the window, the allocator may hand out the very same for the copy.
fn contents(memory: &Buffer) -> Vec<u8> {
    Owned::copy_of(memory).map(|copy| copy.to_vec()).unwrap_or_default()
}

/// Brings the `copy` of the start of `memory` up to date, and first shows `visit` each piece that differs: its offset, and
/// its old and new bytes.
fn update(copy: &mut [u8], memory: &Buffer, mut visit: impl FnMut(usize, &[u8], &[u8])) {
    for (start, old) in (0..).step_by(PIECE_BYTES).zip(copy.chunks_mut(PIECE_BYTES)) {
        let piece = memory.part(start, old.len());
        // Others may be writing it, so what is kept is read only once.
        if piece.as_slice() != Some(old)
            && let new = contents(&piece)
            && new.len() == old.len()
        {
            visit(start, old, &new);
            old.copy_from_slice(&new);
        }
    }
}

impl OwnPart {
    pub fn new(name: String, memory: Buffer, reach: Range<usize>) -> Self {
        let start = memory.address().unwrap_or(0);
        Self { name, addresses: start..start + memory.len(), memory, reach, ..Self::default() }
    }

    pub fn add(&mut self, access: Access) {
        self.history.add(&self.name, access).unwrap_or_else(|report| fault(format_args!("{report}")));
    }

    /// For good, since others may write without saying so.
    pub fn stop_looking(&mut self) {
        (self.memory, self.own, self.copy, self.watchpoint) = Default::default();
    }

    pub fn exempt(&mut self, addresses: &Range<usize>) {
        let Range { start, end } = self.addresses;
        let new = addresses.start.clamp(start, end) - start..addresses.end.clamp(start, end) - start;
        if self.exempt.is_empty() {
            self.exempt = new;
        } else if !new.is_empty() {
            self.exempt = self.exempt.start.min(new.start)..self.exempt.end.max(new.end);
        }
    }

    /// A program may free the memory before the window.
    fn is_readable(&self, bytes: usize) -> bool {
        is_readable(&(self.addresses.start..self.addresses.start + bytes))
    }

    /// Starts afresh, while no access is pending. A watchpoint goes where another rank may write next: where one last
    /// has, or else at the start.
    pub fn begin(&mut self, clock: &Clock) {
        let watched = self.addresses.start + std::mem::take(&mut self.history).last_written.unwrap_or(0);
        let bytes = self.memory.len().min(MOST_COPIED);
        match self.is_readable(bytes) {
            true if self.copy.len() == bytes => update(&mut self.copy, &self.memory, |_, _, _| {}),
            true => self.copy = contents(&self.memory.part(0, bytes)),
            false => self.copy = Vec::new(),
        }
        self.comparisons_left = (MOST_COMPARED / bytes.max(1)).clamp(COMPARISONS.start, COMPARISONS.end);
        (self.since, self.blocks_left) = (clock.clone(), MOST_BLOCKS);
        self.watchpoint.take_if(|it| it.bytes.start != watched || it.is_spent());
        if self.watchpoint.is_none() && self.may_watch && bytes > 0 {
            self.watchpoint = Watchpoint::set(&(watched..self.addresses.end), Trigger::LoadsAndStores);
        }
    }

    fn changes(&mut self) -> Vec<Change> {
        if self.comparisons_left == 0 || !self.is_readable(self.copy.len()) {
            self.copy = Vec::new();
        }
        self.comparisons_left = self.comparisons_left.saturating_sub(1);
        let mut changes = Vec::new();
        update(&mut self.copy, &self.memory, |start, old, new| {
            let blocks = (start..).step_by(BLOCK_BYTES).zip(old.chunks(BLOCK_BYTES).zip(new.chunks(BLOCK_BYTES)));
            let room = self.blocks_left.min(MOST_NEW_BLOCKS) - changes.len();
            let changed = blocks.filter(|(_, (old, new))| old != new).take(room);
            changes.extend(changed.map(|(start, (old, new))| Change { start, old: old.into(), new: new.into() }));
        });
        self.blocks_left -= changes.len();
        changes
    }

    fn touches(&mut self) -> Vec<Touch> {
        let Some(watchpoint) = &mut self.watchpoint else { return Vec::new() };
        let bytes = watchpoint.bytes.start - self.addresses.start..watchpoint.bytes.end - self.addresses.start;
        let is_spent = watchpoint.is_spent();
        let places = watchpoint.take_hits().into_iter().map(place_of).chain(is_spent.then_some(None));
        self.watchpoint.take_if(|_| is_spent);
        places.map(|place| Touch { bytes: bytes.clone(), place }).collect()
    }

    pub fn has_new_hits(&self) -> bool {
        self.watchpoint.as_ref().is_some_and(Watchpoint::has_hits)
    }

    /// What has happened since the last look, if anything has.
    pub fn look(&mut self, clock: &Clock) -> Option<Found> {
        if self.copy.is_empty() && self.watchpoint.is_none() {
            return None;
        }
        let (changes, touches) = (self.changes(), self.touches());
        let since = std::mem::replace(&mut self.since, clock.clone());
        (!changes.is_empty() || !touches.is_empty()).then_some(Found(changes, touches, since))
    }

    /// `clock` has ticked for what was found.
    pub fn keep(&mut self, Found(changes, touches, since): Found, rank: u32, clock: &Clock) {
        let (before, polls) = (Site::here().to_string(), self.polls);
        self.own.push(OwnAccesses { rank, since, clock: clock.clone(), before, changes, touches, polls });
    }

    /// The history must have every access that has begun.
    pub fn judge(&mut self, polled: &Clock) {
        self.own.iter_mut().for_each(|own| own.polls = self.polls);
        if let Some(report) = self.history.race_with_owner(&self.name, &self.own, &self.exempt, polled) {
            fault(format_args!("{report}"));
        }
        self.own.clear();
    }
}
