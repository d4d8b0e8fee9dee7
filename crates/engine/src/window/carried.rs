//! Short puts that ride in the note of the fence that completes them, so that one cache line crosses and not two.
//!
//! Every member reads every note, and stores what is addressed to it. So when a fence returns, other members may not yet
//! have stored theirs; whatever touches their memory next first waits until they have.

use std::sync::atomic::Ordering::{Acquire, Release};

use rankwire_transport::{PeerId, copy};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::memory::Direction;
use super::place::Place;
use super::{Epoch, Items, Target, Window, WindowId};
use crate::meeting::SHORT_NOTE;
use crate::{Access, Result, status};

/// For how many fences nothing is carried after an access that could not be, and so may have had to wait.
const FENCES_OF_REST: u8 = 64;

/// In front of a put's bytes.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Label {
    offset: U32,
    rank: u8,
    length: u8,
}

/// The puts of one rank in one epoch.
#[derive(Clone, Copy)]
pub(super) struct Note {
    bytes: [u8; SHORT_NOTE],
    length: usize,
}

impl Default for Note {
    fn default() -> Self {
        Self { bytes: [0; SHORT_NOTE], length: 0 }
    }
}

impl Note {
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

/// The rank, offset and bytes of each put in a note.
#[inline(always)]
fn puts(mut note: &[u8]) -> impl Iterator<Item = (u32, usize, &[u8])> {
    std::iter::from_fn(move || {
        let (label, rest) = Label::ref_from_prefix(note).ok()?;
        let bytes;
        (bytes, note) = rest.split_at_checked(label.length.into())?;
        Some((label.rank.into(), label.offset.get() as usize, bytes))
    })
}

#[derive(Default)]
pub(super) struct Carried {
    pub note: Note,
    /// Puts in a fence's epoch may be added to the note.
    is_open: bool,
    /// A bit for each member that may not have stored its puts yet.
    unsettled: u32,
    /// The last fence with puts for each member.
    last_addressed: [u64; u32::BITS as usize],
    fences: u64,
    resting: u8,
    /// The program may load and store other members' memory itself, so each fence ends with [`Access::calm`].
    pub is_in_view: bool,
}

impl Carried {
    pub fn new(is_in_view: bool) -> Self {
        Self { is_in_view, ..Self::default() }
    }

    /// Whether all members' memory is as the program expects.
    #[inline(always)]
    pub fn is_calm(&self) -> bool {
        self.note.length == 0 && self.unsettled == 0
    }
}

impl Window {
    /// Keeps a put for the next fence, and says whether it did.
    ///
    /// # Safety
    /// `length` bytes can be read at `from`, which may be null if there are none.
    #[inline(always)]
    pub(super) unsafe fn carry(&mut self, from: *const u8, length: usize, target: &Target) -> bool {
        let (Carried { note, is_open: true, .. }, Epoch::Fence) = (&mut self.carried, self.epoch) else { return false };
        let mut add = || {
            let room = note.bytes.get_mut(note.length..note.length + size_of::<Label>() + length)?;
            let member = self.members.get(target.rank.0 as usize)?;
            let offset = u32::try_from((target.displacement as usize).checked_mul(member.unit)?).ok()?;
            let is_whole = matches!(target.items, Items::Bytes(all) if all == length);
            (is_whole && offset as usize + length <= member.size).then_some(())?;
            note.length += room.len();
            let (label, rest) = Label::mut_from_prefix(room).ok()?;
            *label = Label { offset: offset.into(), rank: target.rank.0 as u8, length: length as u8 };
            // SAFETY: the caller vouches for the source, and the rest of the room is as long.
            unsafe { copy(from, rest.as_mut_ptr(), length) };
            Some(())
        };
        add().is_some()
    }

    /// Stores what a member's note has for this rank. It may be given the same notes again, in the same order.
    #[inline(always)]
    pub(super) fn unload(&mut self, note: &[u8]) {
        let (carried, own) = (&mut self.carried, &self.members[self.me as usize]);
        for (rank, offset, bytes) in puts(note) {
            carried.unsettled |= 1 << (rank % u32::BITS);
            carried.last_addressed[(rank % u32::BITS) as usize] = carried.fences + 1;
            if rank == self.me && offset + bytes.len() <= own.size {
                // SAFETY: it lies in this rank's part, which the program leaves to puts during the epoch.
                unsafe { copy(bytes.as_ptr(), own.base.add(offset), bytes.len()) };
            }
        }
    }

    /// Ends a fence, all of whose notes have been [unloaded](Window::unload).
    #[inline(always)]
    pub(super) fn finish_unloading(&mut self) {
        let (control, carried, own_bit) = (self.own_control(), &mut self.carried, 1 << self.me);
        carried.fences += 1;
        if carried.unsettled & own_bit != 0 {
            control.unloaded.store(carried.fences, Release);
            carried.unsettled &= !own_bit;
        }
        carried.resting = carried.resting.saturating_sub(1);
        carried.is_open = carried.resting == 0 && !self.is_dynamic;
    }

    /// A member that has yet to store its puts.
    fn straggler(&mut self) -> Option<PeerId> {
        let carried = &mut self.carried;
        while carried.unsettled != 0 {
            let rank = carried.unsettled.trailing_zeros() as usize;
            let member = &self.members[rank];
            if member.control.is_some_and(|control| control.unloaded.load(Acquire) < carried.last_addressed[rank]) {
                return Some(member.peer);
            }
            carried.unsettled &= !(1 << rank);
        }
        None
    }

    /// Makes the puts that were kept for the next fence.
    fn deliver_note(&mut self) {
        for (rank, offset, bytes) in puts(std::mem::take(&mut self.carried.note).bytes()) {
            let (reach, place) = (self.members[rank as usize].reach(), Place::run(offset, bytes.len()));
            // SAFETY: the place was checked when the put was made, and a put only reads its origin.
            let copied = reach.map(|reach| unsafe { reach.copy(Direction::Put, &place, bytes.as_ptr().cast_mut()) });
            self.failure = self.failure.take().or(copied.and_then(Result::err));
        }
    }
}

impl Access {
    /// Brings all members' memory up to date. Those it waits for are in a fence that needs nothing more but their
    /// engine. Another of their threads may hold that to wait for one of ours, so ours is let go meanwhile.
    #[cold]
    pub(super) fn calm(&mut self, id: WindowId) -> Result<()> {
        let carried = &mut self.windows.get(id)?.carried;
        (carried.is_open, carried.resting) = (false, FENCES_OF_REST);
        while let Some(peer) = self.windows.get(id)?.straggler() {
            if self.endpoint.loss(peer).is_some() {
                return Err(status::lost(peer, &self.endpoint));
            }
            self.poll();
            self.guard.unlocked(std::thread::yield_now);
        }
        self.windows.get(id).map(Window::deliver_note)
    }
}
