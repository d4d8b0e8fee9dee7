//! Short puts that ride in the note of the fence that completes them, so that one cache line crosses and not two.
//!
//! Every member reads every note, and stores what is addressed to it. So when a fence returns, other members may not
//! yet have stored theirs; whatever touches their memory next first waits until they have.

use std::sync::atomic::Ordering::{Acquire, Release};

use rankwire_transport::{PeerId, copy};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::base::Result;
use crate::collective::SHORT_NOTE;
use crate::peers::lost;
use crate::rma::local::Direction;
use crate::rma::place::Place;
use crate::rma::{Epoch, Items, Target, Window, WindowId, Windows};
use crate::wait::{Caller, Holds};

/// For how many fences nothing is carried after an access that could not be, and so may have had to wait.
const PAUSED_FENCES: u8 = 64;

/// In front of a put's bytes.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct PutHeader {
    offset: U32,
    rank: u8,
    length: u8,
}

/// The puts of one rank in one epoch.
#[derive(Clone, Copy)]
pub struct Note {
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
        let (header, rest) = PutHeader::ref_from_prefix(note).ok()?;
        let bytes;
        (bytes, note) = rest.split_at_checked(header.length.into())?;
        Some((header.rank.into(), header.offset.get() as usize, bytes))
    })
}

#[derive(Default)]
pub struct CarriedPuts {
    pub note: Note,
    /// The window's fences have notes, and a put can be checked without asking its target.
    is_possible: bool,
    /// Puts in a fence's epoch may be added to the note.
    is_open: bool,
    /// A bit for each member that may not have stored its puts yet.
    unconfirmed: u32,
    /// The last fence with puts for each member.
    last_addressed: [u64; u32::BITS as usize],
    fences: u64,
    paused_for: u8,
    /// The program may load and store other members' memory itself, so each fence ends with [`stop_carrying`].
    pub is_loaded_directly: bool,
}

impl CarriedPuts {
    pub fn new(is_possible: bool, is_loaded_directly: bool) -> Self {
        Self { is_possible, is_loaded_directly, ..Self::default() }
    }

    /// Whether all puts so far are known to be in their targets' memory.
    #[inline(always)]
    pub fn are_stored(&self) -> bool {
        self.note.length == 0 && self.unconfirmed == 0
    }
}

impl Window {
    /// Keeps a put for the next fence, and says whether it did.
    ///
    /// # Safety
    /// `length` bytes can be read at `from`, which may be null if there are none.
    #[inline(always)]
    pub unsafe fn carry(&mut self, from: *const u8, length: usize, target: &Target) -> bool {
        let (CarriedPuts { note, is_open: true, .. }, Epoch::Fence) = (&mut self.carried, self.epoch) else {
            return false;
        };
        let mut add = || {
            let room = note.bytes.get_mut(note.length..note.length + size_of::<PutHeader>() + length)?;
            let member = self.members.get(target.rank.0 as usize)?;
            let offset = u32::try_from((target.displacement as usize).checked_mul(member.unit)?).ok()?;
            let is_whole = matches!(target.items, Items::Bytes(all) if all == length);
            (is_whole && offset as usize + length <= member.size).then_some(())?;
            note.length += room.len();
            let (header, rest) = PutHeader::mut_from_prefix(room).ok()?;
            *header = PutHeader { offset: offset.into(), rank: target.rank.0 as u8, length: length as u8 };
            // SAFETY: the caller vouches for the source, and the rest of the room is as long.
            unsafe { copy(from, rest.as_mut_ptr(), length) };
            Some(())
        };
        add().is_some()
    }

    /// Stores what a member's note has for this rank.
    #[inline(always)]
    pub fn store_note(&mut self, note: &[u8]) {
        let (carried, own) = (&mut self.carried, &self.members[self.me as usize]);
        for (rank, offset, bytes) in puts(note) {
            carried.unconfirmed |= 1 << (rank % u32::BITS);
            carried.last_addressed[(rank % u32::BITS) as usize] = carried.fences + 1;
            if rank == self.me && offset + bytes.len() <= own.size {
                // SAFETY: it lies in this rank's part, which the program leaves to puts during the epoch.
                unsafe { copy(bytes.as_ptr(), own.base.add(offset), bytes.len()) };
            }
        }
    }

    /// Ends a fence, all of whose notes have been [stored](Window::store_note).
    #[inline(always)]
    pub fn finish_fence(&mut self) {
        if !self.carried.is_possible {
            return;
        }
        let (control, carried, own_bit) = (self.own_control(), &mut self.carried, 1 << self.me);
        carried.fences += 1;
        if carried.unconfirmed & own_bit != 0 {
            control.stored_fence.store(carried.fences, Release);
            carried.unconfirmed &= !own_bit;
        }
        carried.paused_for = carried.paused_for.saturating_sub(1);
        carried.is_open = carried.paused_for == 0;
    }

    /// A member that has yet to store its puts.
    fn late_member(&mut self) -> Option<PeerId> {
        let carried = &mut self.carried;
        while carried.unconfirmed != 0 {
            let rank = carried.unconfirmed.trailing_zeros() as usize;
            let member = &self.members[rank];
            if member.control.is_some_and(|control| control.stored_fence.load(Acquire) < carried.last_addressed[rank]) {
                return Some(member.peer);
            }
            carried.unconfirmed &= !(1 << rank);
        }
        None
    }

    /// Makes the puts that were kept for the next fence.
    fn deliver_note(&mut self) {
        for (rank, offset, bytes) in puts(std::mem::take(&mut self.carried.note).bytes()) {
            let (memory, place) = (self.members[rank as usize].local, Place::run(offset, bytes.len()));
            // SAFETY: the place was checked when the put was made, and a put only reads its origin.
            let copied = memory.map(|it| unsafe { it.copy(Direction::Put, &place, bytes.as_ptr().cast_mut()) });
            self.failure = self.failure.take().or(copied.and_then(Result::err));
        }
    }
}

/// Brings all members' memory up to date, for an access that cannot be carried.
#[inline(always)]
pub fn store_carried_puts<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    if caller.window(id)?.carried.are_stored() { Ok(()) } else { stop_carrying(caller, id) }
}

/// The members that it waits for are in a fence that needs nothing more but their engine. Another of their threads may
/// hold that to wait for one of ours, so ours is let go meanwhile.
#[cold]
pub fn stop_carrying<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    caller.window(id).map(|mut window| (window.carried.is_open, window.carried.paused_for) = (false, PAUSED_FENCES))?;
    loop {
        let Some(peer) = caller.window(id)?.late_member() else { break };
        if caller.endpoint.loss(peer).is_some() {
            return Err(lost(peer, &caller.endpoint));
        }
        caller.poll();
        caller.give_way();
    }
    caller.window(id).map(|mut window| window.deliver_note())
}
