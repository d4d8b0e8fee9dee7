//! What travels: greetings and segments in datagrams, and packets in segments or on a connection.

use rankwire_transport::{MAX_HEADER, PeerId, Secret, Source};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes};

use crate::address::Address;

const PROOF_BYTES: usize = 32;
const SMALLEST_MTU: usize = 256;
const _: () = assert!(1 + size_of::<Address>() + PROOF_BYTES <= SMALLEST_MTU);
const _: () = assert!(size_of::<SegmentHead>() + size_of::<Head>() + size_of::<Offer>() <= SMALLEST_MTU);
const _: () = assert!(size_of::<SegmentHead>() + size_of::<Head>() + MAX_HEADER < SMALLEST_MTU);

/// The first byte of a datagram.
const GREETING: u8 = 1;
const SEGMENT: u8 = 2;

fn statement<'a>(purpose: &'a [u8], sender: &'a Address, recipient: &'a Address) -> [&'a [u8]; 3] {
    [purpose, sender.as_bytes(), recipient.as_bytes()]
}

pub(crate) fn greeting(sender: &Address, secret: &Secret, recipient: &Address) -> Vec<u8> {
    let proof = secret.prove::<PROOF_BYTES>(&statement(b"rankwire verbs greeting", sender, recipient));
    [&[GREETING], sender.as_bytes(), &proof].concat()
}

/// The sender of `datagram`, if it is a greeting that a holder of `secret` made for `recipient`.
pub(crate) fn open_greeting(datagram: &[u8], secret: &Secret, recipient: &Address) -> Option<Address> {
    let (sender, claimed) = Address::read_from_prefix(datagram.strip_prefix(&[GREETING])?).ok()?;
    let claimed: &[u8; PROOF_BYTES] = claimed.try_into().ok()?;
    secret.accepts(&statement(b"rankwire verbs greeting", &sender, recipient), claimed).then_some(sender)
}

pub(crate) fn segment_key(sender: &Address, secret: &Secret, recipient: &Address) -> [u8; 16] {
    secret.prove(&statement(b"rankwire verbs segment", sender, recipient))
}

/// The start of every datagram but a greeting. A message may follow.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct SegmentHead {
    mark: u8,
    sender: U32,
    key: [u8; 16],
    pub(crate) numbers: Numbers,
}

/// A segment's place in the two streams between its sender and its recipient.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Numbers {
    pub(crate) has_message: u8,
    /// Not 0 if the sender has dropped all that came after `expected`.
    pub(crate) asks_for_repeat: u8,
    pub(crate) message: U32,
    /// The first message that the sender lacks.
    pub(crate) expected: U32,
}

impl SegmentHead {
    pub(crate) fn new(sender: PeerId, key: [u8; 16], numbers: Numbers) -> Self {
        Self { mark: SEGMENT, sender: sender.0.into(), key, numbers }
    }

    pub(crate) fn sender(&self) -> PeerId {
        PeerId(self.sender.get())
    }

    pub(crate) fn has_key(&self, key: &[u8; 16]) -> bool {
        // As one number, so that the time does not tell how close a guess was.
        self.mark == SEGMENT && u128::from_ne_bytes(self.key) == u128::from_ne_bytes(*key)
    }
}

/// The sender's ends of a connection.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Offer {
    pub(crate) queue_pair: U32,
    /// On its second port, or 0.
    pub(crate) second_queue_pair: U32,
    pub(crate) second_port: Address,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub(crate) enum Kind {
    /// A frame's header, and the start of its payload.
    Begin,
    /// More of the payload.
    More,
    /// Only credits. It costs none.
    Credit,
    /// The sender is closing. This kind and the following travel only in segments.
    Goodbye,
    /// An [`Offer`] follows. The answer is another, or a refusal.
    Offer,
    /// The sender will make no connection to the recipient.
    Refusal,
    /// The sender's ends are connected, so the recipient may use its own. A byte follows, with how many they are.
    Ready,
    /// A [`RingPlace`] follows, where the recipient may write its short packets.
    Ring,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct RingPlace {
    pub(crate) address: U64,
    pub(crate) key: U32,
}

/// The start of every packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Head {
    pub(crate) kind: Kind,
    pub(crate) header_length: u8,
    /// How many more packets the recipient may send.
    pub(crate) credits: u8,
    /// On a connection, how many packets that cost a credit went before, sent or written into a ring. It wraps.
    pub(crate) sequence: u8,
    pub(crate) payload_length: U32,
}

impl Head {
    pub(crate) fn new(kind: Kind, header: &[u8], payload_length: usize, credits: u16) -> Self {
        let payload_length = U32::new(payload_length as u32);
        Self { kind, header_length: header.len() as u8, credits: credits as u8, sequence: 0, payload_length }
    }

    /// A packet with no frame in it.
    pub(crate) fn control(kind: Kind, credits: u16, body: &[u8]) -> Vec<u8> {
        [Self::new(kind, &[], 0, credits).as_bytes(), body].concat()
    }

    /// How long the next packet of a frame is, if it may take `room` bytes.
    pub(crate) fn packet_length(header: &[u8], payload: &impl Source, room: usize) -> usize {
        room.min(size_of::<Self>() + header.len() + payload.remaining())
    }

    /// Fills `packet` with this, `header`, and as much of `payload` as fits.
    pub(crate) fn compose(&self, header: &[u8], payload: &mut impl Source, packet: &mut [u8]) {
        let (front, rest) = packet.split_at_mut(size_of::<Self>());
        let (middle, back) = rest.split_at_mut(header.len());
        front.copy_from_slice(self.as_bytes());
        middle.copy_from_slice(header);
        if !back.is_empty() {
            payload.fill(back);
        }
    }

    /// Splits a packet into its head, the frame's header and a piece of payload.
    pub(crate) fn parse(packet: &[u8]) -> Option<(Self, &[u8], &[u8])> {
        let (head, rest) = Self::try_read_from_prefix(packet).ok()?;
        let (header, piece) = rest.split_at_checked(head.header_length.into())?;
        Some((head, header, piece))
    }
}
