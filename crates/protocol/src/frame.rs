//! The headers on the wire, all little-endian. The first byte of each is its [`Kind`].

use rankwire_matching::{ContextId, Envelope, Rank, Tag};
use rankwire_transport::Region;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{Immutable, IntoBytes, KnownLayout, TryFromBytes};

use crate::message::{Body, Metadata};

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub(crate) enum Kind {
    /// [`Eager`], with the message as payload.
    Eager = 1,
    /// [`Tracked`], with the message as payload; answered by `Received` once it is matched.
    Synchronous,
    /// [`Announcement`], perhaps with the start of the message as payload; answered by `ClearToSend` once it is matched.
    Announce,
    /// Send the rest of the first `amount` bytes of transfer `yours` to transfer `mine`.
    ClearToSend,
    /// The payload is the next part of transfer `yours`.
    Data,
    /// Nothing more is needed of transfer `yours`.
    Received,
    /// `amount` units of credit come back.
    Credit,
    /// Forget the message of transfer `mine` unless it has been matched.
    Cancel,
    /// The message of transfer `yours` was forgotten.
    Cancelled,
    /// [`Tracked`], with a cause in place of the sender: it stands for a message that could not be sent.
    Failure,
    /// [`AnnotationPiece`].
    Annotation,
    /// [`Description`].
    Description,
    /// The sender has copied all that transfer `yours` asked for to its device.
    Written,
    /// Like `Announce`, but its key is for mapping the sender's memory. Answered by `Received` if that succeeds.
    AnnounceMappable,
}

/// The start of every header that carries an envelope.
#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Eager {
    pub kind: Kind,
    /// Not 0 if the pieces before it are its annotation.
    pub annotated: u8,
    /// Units of credit that ride back with this message.
    pub credit: U16,
    context: U32,
    source: U32,
    tag: U32,
}

impl Eager {
    /// The header in `bytes`, if it has the kind [`Kind::Eager`].
    #[inline(always)]
    pub fn parse(bytes: &[u8]) -> Option<&Self> {
        Self::try_ref_from_bytes(bytes).ok().filter(|header| header.kind == Kind::Eager)
    }

    #[inline]
    pub fn envelope(&self) -> Envelope {
        Envelope { context: ContextId(self.context.get()), source: Rank(self.source.get()), tag: Tag(self.tag.get()) }
    }
}

/// A message whose sender waits for an answer.
#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Tracked {
    pub eager: Eager,
    pub sender: U64,
}

/// A message that stays with its sender for now.
#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Announcement {
    pub tracked: Tracked,
    pub length: U64,
    /// Where it lies in the sender's memory, or 0 if it cannot be read from there.
    pub address: U64,
    /// The key to that memory if it is exposed to the receiver, or else 0.
    pub key: U64,
}

impl Announcement {
    /// The header of a message's first frame, which is a prefix of this type, and the length of that prefix.
    #[inline(always)]
    pub fn of(message: &Metadata, is_annotated: bool, credit: u16) -> (Self, usize) {
        const NOWHERE: Region = Region { address: 0, key: 0 };
        let (kind, size, sender, source) = match message.body {
            Body::Eager => (Kind::Eager, size_of::<Eager>(), 0, NOWHERE),
            Body::Synchronous { sender } => (Kind::Synchronous, size_of::<Tracked>(), sender, NOWHERE),
            Body::Failure { cause } => (Kind::Failure, size_of::<Tracked>(), cause.into(), NOWHERE),
            Body::Announced { sender, source, is_mappable, .. } => {
                (if is_mappable { Kind::AnnounceMappable } else { Kind::Announce }, size_of::<Self>(), sender, source)
            }
            Body::Own { .. } => unreachable!("a message to this process has no frame"),
        };
        let eager = Eager {
            kind,
            annotated: is_annotated.into(),
            credit: credit.into(),
            context: message.envelope.context.0.into(),
            source: message.envelope.source.0.into(),
            tag: message.envelope.tag.0.into(),
        };
        let (tracked, length) = (Tracked { eager, sender: sender.into() }, (message.length as u64).into());
        (Self { tracked, length, address: source.address.into(), key: source.key.into() }, size)
    }
}

/// Some bytes of an annotation or a memo.
#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct AnnotationPiece {
    kind: Kind,
    pub is_first: bool,
    /// It is the last of a memo, so no message follows.
    pub ends_memo: bool,
    length: u8,
    bytes: [u8; Self::BYTES],
}

impl AnnotationPiece {
    const BYTES: usize = rankwire_transport::MAX_HEADER - 4;

    /// The pieces of `whole`: at least one.
    pub fn cut(whole: &[u8], is_memo: bool) -> impl Iterator<Item = Self> {
        (0..whole.len().max(1)).step_by(Self::BYTES).map(move |start| {
            let (mut bytes, length) = ([0; Self::BYTES], Self::BYTES.min(whole.len() - start));
            bytes[..length].copy_from_slice(&whole[start..][..length]);
            let ends_memo = is_memo && start + length == whole.len();
            Self { kind: Kind::Annotation, is_first: start == 0, ends_memo, length: length as u8, bytes }
        })
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        self.bytes.get(..self.length.into())
    }
}

/// An end of a message.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, TryFromBytes, IntoBytes, Immutable)]
#[repr(u8)]
pub(crate) enum Side {
    Sender,
    Receiver,
}

/// The next bytes of what tells where one side's buffer lies on its device.
#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Description {
    kind: Kind,
    pub side: Side,
    length: u8,
    /// The sender's id for the message.
    pub send: U64,
    bytes: [u8; Self::BYTES],
}

impl Description {
    const BYTES: usize = rankwire_transport::MAX_HEADER - 11;

    pub fn pieces(side: Side, send: u64, whole: &[u8]) -> impl Iterator<Item = Self> {
        whole.chunks(Self::BYTES).map(move |piece| {
            let mut bytes = [0; Self::BYTES];
            bytes[..piece.len()].copy_from_slice(piece);
            Self { kind: Kind::Description, side, length: piece.len() as u8, send: send.into(), bytes }
        })
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        self.bytes.get(..self.length.into())
    }
}

/// Every other header with no envelope.
#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Control {
    pub kind: Kind,
    reserved: [u8; 7],
    pub yours: U64,
    pub mine: U64,
    pub amount: U64,
}

impl Control {
    #[inline]
    pub fn new(kind: Kind, yours: u64, mine: u64, amount: usize) -> Self {
        Self { kind, reserved: [0; 7], yours: yours.into(), mine: mine.into(), amount: (amount as u64).into() }
    }
}
