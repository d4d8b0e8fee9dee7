//! A process's address, and the packets.

use rankwire_transport::{AddressHeader, LinkError, MAX_HEADER, PeerId, Secret};
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes};

/// The most that a packet has before its piece of payload.
pub(crate) const LONGEST_PREFIX: usize = size_of::<Head>() + MAX_HEADER;

/// What a packet must begin with to be heard. Only holders of the secret can work it out from an address.
pub(crate) type Password = [u8; 8];

pub(crate) struct Address<'a> {
    pub header: AddressHeader,
    pub provider: &'a [u8],
    /// That of the endpoint, in the provider's own format.
    pub name: &'a [u8],
}

impl<'a> Address<'a> {
    pub fn encode(&self) -> Vec<u8> {
        [self.header.as_bytes(), self.provider, &[0], self.name].concat()
    }

    /// Reads the address of `peer`, which must have the version and the provider of `self`.
    pub fn parse_peer<'b>(&self, bytes: &'b [u8], peer: PeerId) -> Result<Address<'b>, LinkError> {
        let refuse = |why: String| LinkError(format!("the libfabric address of rank {} is refused: {why}", peer.0));
        self.header.check_peer(bytes, peer).map_err(refuse)?;
        let address = Address::parse(bytes).ok_or_else(|| refuse(format!("no address has {} bytes", bytes.len())))?;
        if address.provider != self.provider {
            let [theirs, ours] = [address.provider, self.provider].map(String::from_utf8_lossy);
            return Err(refuse(format!("it has the provider {theirs} and this process {ours}; set FI_PROVIDER")));
        }
        Ok(address)
    }

    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, rest) = AddressHeader::read_from_prefix(bytes).ok()?;
        let end = rest.iter().position(|&byte| byte == 0)?;
        Some(Self { header, provider: &rest[..end], name: Some(&rest[end + 1..]).filter(|name| !name.is_empty())? })
    }

    pub fn password(&self, secret: &Secret) -> Password {
        let proof: [u8; 16] = secret.prove(&[b"rankwire ofi", self.header.as_bytes()]);
        std::array::from_fn(|index| proof[index])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub(crate) enum Kind {
    /// A frame's header, and the start of its payload.
    Begin,
    /// The same, but the rest of the payload is sent with a [`tag`], and has the next sequence number.
    BeginApart,
    /// More of the payload.
    More,
    /// The sender is closing.
    Goodbye,
    /// The sender's address, which spares the recipient looking it up.
    Hello,
    /// These two carry an [`Atomic`].
    FetchAdd,
    CompareSwap,
    /// The same `Atomic`, with what the word held as its operand.
    Answer,
    /// The word is not exposed.
    Refusal,
}

impl Kind {
    /// Whether it has a sequence number, and waits for a poll. The others are acted on as they come.
    pub fn is_ordered(self) -> bool {
        matches!(self, Self::Begin | Self::BeginApart | Self::More | Self::Goodbye)
    }
}

/// That of a payload which travels apart. The `password` is the recipient's.
pub(crate) fn tag(password: Password, sender: PeerId, sequence: u16) -> u64 {
    u64::from_le_bytes(password) ^ (u64::from(sender.0) << u16::BITS | u64::from(sequence))
}

/// The start of every packet.
#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Head {
    /// The recipient's.
    pub password: Password,
    pub sender: U32,
    pub payload_length: U32,
    /// A provider matches packets with buffers in order, but may complete them in any.
    pub sequence: U16,
    pub kind: Kind,
    pub header_length: u8,
}

impl Head {
    /// Splits a packet into its head, the frame's header and the rest.
    pub fn parse(packet: &[u8]) -> Option<(Self, &[u8], &[u8])> {
        let (head, rest) = Self::try_read_from_prefix(packet).ok()?;
        let (header, rest) = rest.split_at_checked(head.header_length.into())?;
        Some((head, header, rest))
    }
}

/// An operation on a word of the recipient's memory.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Atomic {
    /// The sender's number for it.
    pub serial: U64,
    pub key: U64,
    pub address: U64,
    pub operand: U64,
    pub expected: U64,
}
