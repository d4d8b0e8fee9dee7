//! The greetings that set up a connection, and the packets that it carries.

use rankwire_transport::Secret;
use zerocopy::little_endian::{U16, U32};
use zerocopy::{Immutable, IntoBytes, KnownLayout, TryFromBytes};

use crate::address::Address;

const PROOF_BYTES: usize = 32;
pub(crate) const DATAGRAM_BYTES: usize = size_of::<Greeting>() + PROOF_BYTES;
const _: () = assert!(DATAGRAM_BYTES <= 256, "a datagram must fit the smallest MTU");

/// How far the sender of a greeting has come. Both ends run the same steps, so both may begin at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub(crate) enum Stage {
    /// It has made its queue pair.
    Calling,
    /// Its queue pair is connected, so the recipient may send.
    Connected,
    /// It knows that the recipient's is too, and needs no answer.
    Settled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Greeting {
    pub(crate) sender: Address,
    pub(crate) stage: Stage,
    pub(crate) queue_pair: U32,
}

impl Greeting {
    /// What its proof is for.
    fn statement<'a>(&'a self, recipient: &'a Address) -> [&'a [u8]; 3] {
        [b"rankwire verbs", recipient.as_bytes(), self.as_bytes()]
    }

    pub(crate) fn seal(&self, secret: &Secret, recipient: &Address) -> Vec<u8> {
        [self.as_bytes(), &secret.prove::<PROOF_BYTES>(&self.statement(recipient))].concat()
    }

    /// The greeting in `datagram`, if a holder of `secret` made it for `recipient`.
    pub(crate) fn open(datagram: &[u8], secret: &Secret, recipient: &Address) -> Option<Self> {
        let (greeting, claimed) = Self::try_read_from_prefix(datagram).ok()?;
        let claimed: &[u8; PROOF_BYTES] = claimed.try_into().ok()?;
        secret.accepts(&greeting.statement(recipient), claimed).then_some(greeting)
    }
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
    /// The sender is closing. It costs no credit.
    Goodbye,
}

/// The start of every packet on a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Head {
    pub(crate) kind: Kind,
    pub(crate) header_length: u8,
    /// How many more packets the recipient may send.
    pub(crate) credits: U16,
    pub(crate) payload_length: U32,
}

impl Head {
    pub(crate) fn new(kind: Kind, header: &[u8], payload_length: usize, credits: u16) -> Self {
        let payload_length = U32::new(payload_length as u32);
        Self { kind, header_length: header.len() as u8, credits: credits.into(), payload_length }
    }

    /// Splits a packet into its head, the frame's header and a piece of payload.
    pub(crate) fn parse(packet: &[u8]) -> Option<(Self, &[u8], &[u8])> {
        let (head, rest) = Self::try_read_from_prefix(packet).ok()?;
        let (header, piece) = rest.split_at_checked(head.header_length.into())?;
        Some((head, header, piece))
    }
}
