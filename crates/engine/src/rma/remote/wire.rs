//! What an origin asks of a remote target. An RMA request is one message: a [`Header`], its stripes, and its operand.

use rankwire_datatype::{Operation, Primitive};
use rankwire_matching::{ContextId, Envelope, Pattern};
use rankwire_protocol::{BY_PEER, Outgoing};
use rankwire_transport::PeerId;
use zerocopy::{FromBytes, Immutable, IntoBytes, TryFromBytes};

use super::pool::BufferPool;
use crate::base::{Buffer, Owned, Rank, Result, Tag};
use crate::rma::Update;
use crate::rma::place::{Place, Stripe};

/// All windows share it. No communicator is given the last contexts.
const CONTEXT: ContextId = ContextId(u32::MAX - 1);
/// Answers have their request's ticket as their tag, which is below this.
pub const REQUEST: Tag = Tag(1 << 30);

/// An answer that has the wrong length is a refusal.
#[derive(Clone, Copy, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u32)]
pub enum Kind {
    Put,
    /// The data follow in a message of their own, which is received in place.
    LongPut,
    /// Answered with the data.
    Get,
    Update,
    /// Answered with the old data.
    Fetch,
    /// Answered with one byte, after all earlier requests.
    Flush,
    /// Answered with one byte, once it is granted.
    LockShared,
    LockExclusive,
    UnlockShared,
    UnlockExclusive,
    /// Answered at once with one byte, which is 0 if each rank must be locked instead.
    LockWhole,
    UnlockWhole,
    /// Of exclusive locks. Answered with one byte, once nobody holds the lock on the whole window.
    Announce,
    /// Takes back an announcement. Answered with one byte.
    Withdraw,
    /// Its operand is the number of an entry in the journal of attached memory. Answered with the entries from there.
    List,
    /// The sender has detached memory, so the copy of its regions is void. Answered with one byte.
    Forget,
}

#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    /// As the receiver names it.
    pub window: u64,
    bytes: u64,
    stripes: u64,
    pub kind: Kind,
    pub ticket: u32,
    /// The sender's rank in the window.
    pub origin: u32,
    operation: u16,
    primitive: u16,
}

impl Header {
    pub fn new(kind: Kind, window: u64, origin: u32, ticket: u32) -> Self {
        Self { window, bytes: 0, stripes: 0, kind, ticket, origin, operation: 0, primitive: 0 }
    }

    pub fn with_update(self, update: &Update) -> Self {
        Self {
            operation: update.operation.map_or(u16::MAX, |operation| operation as u16),
            primitive: update.primitive as u16,
            ..self
        }
    }

    pub fn update(&self) -> Option<Update> {
        let primitive = *Primitive::ALL.get(usize::from(self.primitive))?;
        match Operation::ALL.get(usize::from(self.operation)) {
            Some(&operation) => Update::new(operation, primitive).ok(),
            None => Update::compare_and_swap(primitive).ok(),
        }
    }

    pub fn answer_tag(&self) -> Tag {
        Tag(self.ticket)
    }

    pub fn data_tag(&self) -> Tag {
        Tag(self.ticket | 1 << 31)
    }

    /// The whole message.
    pub fn write(mut self, place: Option<&Place>, operand: &Buffer, pool: &mut BufferPool) -> Result<Owned> {
        let stripes = place.map_or(&[][..], |place| &place.stripes);
        (self.bytes, self.stripes) = (place.map_or(0, |place| place.bytes as u64), stripes.len() as u64);
        let start = size_of::<Self>() + size_of_val(stripes);
        let message = pool.take(start + operand.len())?;
        message.buffer().write(0, self.as_bytes());
        message.buffer().write(size_of::<Self>(), stripes.as_bytes());
        message.buffer().part(start, operand.len()).copy_from(operand);
        Ok(message)
    }

    /// The header, the place if it has a sound one, and the operand.
    pub fn read(message: &[u8]) -> Option<(Self, Option<Place>, &[u8])> {
        let (header, rest) = Self::try_read_from_prefix(message).ok()?;
        let (stripes, operand) = rest.split_at_checked((header.stripes as usize).checked_mul(size_of::<Stripe>())?)?;
        let stripes = stripes.chunks(size_of::<Stripe>()).filter_map(|stripe| Stripe::read_from_bytes(stripe).ok());
        Some((header, Place::new(stripes.collect(), header.bytes as usize), operand))
    }
}

pub fn to(peer: PeerId, tag: Tag) -> Outgoing {
    Outgoing::new(peer, Envelope { context: CONTEXT, source: BY_PEER, tag })
}

pub fn from(peer: Option<PeerId>, tag: Tag) -> Pattern {
    Pattern { context: CONTEXT, source: peer.map(|peer| Rank(peer.0)), tag: Some(tag) }
}
