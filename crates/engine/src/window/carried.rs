//! Short puts that ride in the note of the fence that completes them, so that one cache line crosses and not two.
//!
//! Every member reads every note, and stores what is addressed to it. So when a fence returns, other members may not yet
//! have stored theirs; whatever touches their memory next first waits until they have.

use std::sync::atomic::Ordering::{Acquire, Release};

use rankwire_transport::copy_slice;
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::memory::Direction;
use super::place::Place;
use super::{Epoch, Items, Target, Window};
use crate::meeting::SHORT_NOTE;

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
    /// The program loads and stores other members' memory itself.
    is_in_view: bool,
}

impl Carried {
    /// Whether all members' memory is as the program expects.
    #[inline(always)]
    pub fn is_calm(&self) -> bool {
        self.note.length == 0 && self.unsettled == 0
    }
}

impl Window {
    /// Keeps a put for the next fence, and says whether it did.
    #[inline(always)]
    pub(super) fn carry(&mut self, bytes: &[u8], target: &Target) -> bool {
        let (Carried { note, is_open: true, .. }, Epoch::Fence) = (&mut self.carried, self.epoch) else { return false };
        let mut add = || {
            let room = note.bytes.get_mut(note.length..note.length + size_of::<Label>() + bytes.len())?;
            let member = self.members.get(target.rank.0 as usize)?;
            let offset = u32::try_from((target.displacement as usize).checked_mul(member.unit)?).ok()?;
            let is_whole = matches!(target.items, Items::Bytes(all) if all == bytes.len());
            (is_whole && offset as usize + bytes.len() <= member.size).then_some(())?;
            note.length += room.len();
            let (label, rest) = Label::mut_from_prefix(room).ok()?;
            *label = Label { offset: offset.into(), rank: target.rank.0 as u8, length: bytes.len() as u8 };
            copy_slice(bytes, rest);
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
                unsafe { rankwire_transport::copy(bytes.as_ptr(), own.base.add(offset), bytes.len()) };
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
        if carried.is_in_view {
            self.calm();
        }
    }

    /// For a program that is given the address of another member's memory.
    pub(super) fn put_in_view(&mut self) {
        self.carried.is_in_view = true;
        self.calm();
    }

    /// Brings all members' memory up to date. Those it waits for are in a fence that needs nothing more.
    #[cold]
    pub(super) fn calm(&mut self) {
        let carried = &mut self.carried;
        (carried.is_open, carried.resting) = (false, FENCES_OF_REST);
        while carried.unsettled != 0 {
            let rank = carried.unsettled.trailing_zeros() as usize;
            match self.members[rank].control {
                Some(control) if control.unloaded.load(Acquire) < carried.last_addressed[rank] => {
                    std::thread::yield_now()
                }
                _ => carried.unsettled &= !(1 << rank),
            }
        }
        for (rank, offset, bytes) in puts(std::mem::take(&mut carried.note).bytes()) {
            let (reach, place) = (self.members[rank as usize].reach(), Place::run(offset, bytes.len()));
            // SAFETY: the place was checked when the put was made, and a put only reads its origin.
            let copied = reach.map(|reach| unsafe { reach.copy(Direction::Put, &place, bytes.as_ptr().cast_mut()) });
            self.failure = self.failure.take().or(copied.and_then(Result::err));
        }
    }
}
