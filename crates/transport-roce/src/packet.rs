//! RoCE v2 packets: what a UDP datagram holds.

mod headers;
mod icrc;
mod numbers;
mod opcode;

use alloc::vec::Vec;

use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::copy::append;
use headers::Bth;
pub use headers::{Aeth, AtomicEth, Deth, Reth, Syndrome};
pub use icrc::Envelope;
pub use numbers::{PartitionKey, Psn, Qpn};
pub use opcode::{Opcode, Operation, Position, Service};

/// The UDP port that adapters listen on.
pub const PORT: u16 = 4791;

/// Why bytes are not a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Malformed {
    /// Too short, too long, or not a whole number of words.
    #[error("a packet of this kind cannot have {0} bytes")]
    Length(usize),
    /// Not an opcode of RC, UC or UD.
    #[error("opcode {0:#04x} is not supported")]
    Opcode(u8),
    /// Not version 0.
    #[error("transport header version {0} is not supported")]
    Version(u8),
    /// It was damaged, or has other addresses than it was made for.
    #[error("the invariant CRC is wrong")]
    Crc,
}

/// A packet. The headers that its opcode does not call for are not sent, and are zero after parsing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packet<'a> {
    /// What it is.
    pub opcode: Opcode,
    /// The sender's P_Key.
    pub partition: PartitionKey,
    /// The queue pair that it is for.
    pub destination: Qpn,
    /// Its sequence number.
    pub psn: Psn,
    /// Whether the sender asks for an acknowledgement.
    pub ack_request: bool,
    /// In a datagram.
    pub deth: Deth,
    /// In a read request, and at the start of a write.
    pub reth: Reth,
    /// In an atomic request.
    pub atomic: AtomicEth,
    /// In every response but the middle of a read.
    pub aeth: Aeth,
    /// In an atomic response: what the word held.
    pub original: U64,
    /// At the end of a send or write whose opcode says so.
    pub immediate: U32,
    /// Without its padding.
    pub payload: &'a [u8],
}

impl<'a> Packet<'a> {
    /// A packet with no payload, whose other headers are zero.
    pub fn new(opcode: Opcode, partition: PartitionKey, destination: Qpn, psn: Psn) -> Self {
        Self {
            opcode,
            partition,
            destination,
            psn,
            ack_request: false,
            deth: Deth::default(),
            reth: Reth::default(),
            atomic: AtomicEth::default(),
            aeth: Aeth::default(),
            original: U64::new_zeroed(),
            immediate: U32::new_zeroed(),
            payload: &[],
        }
    }

    /// The headers after the base one, in their order on the wire.
    fn extensions(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let opcode = self.opcode;
        let all = [
            (opcode.service() == Service::Datagram, self.deth.as_mut_bytes()),
            (opcode.has_reth(), self.reth.as_mut_bytes()),
            (opcode.has_atomic(), self.atomic.as_mut_bytes()),
            (opcode.has_aeth(), self.aeth.as_mut_bytes()),
            (opcode.operation() == Operation::AtomicResponse, self.original.as_mut_bytes()),
            (opcode.has_immediate(), self.immediate.as_mut_bytes()),
        ];
        all.into_iter().filter_map(|(present, bytes)| present.then_some(bytes))
    }

    /// Reads a datagram, and checks its CRC as [`Envelope::identify`] does.
    pub fn parse(datagram: &'a [u8], envelope: &Envelope) -> Result<Self, Malformed> {
        envelope.identify(datagram)?;
        let misfit = Malformed::Length(datagram.len());
        let (bth, mut rest) = Bth::read_from_prefix(&datagram[..datagram.len() - 4]).map_err(|_| misfit)?;
        let opcode = Opcode::from_byte(bth.opcode).ok_or(Malformed::Opcode(bth.opcode))?;
        if bth.flags & 15 != 0 {
            return Err(Malformed::Version(bth.flags & 15));
        }
        let (partition, destination) = (PartitionKey(bth.partition.get()), Qpn::new(bth.destination.get()));
        let mut packet = Self::new(opcode, partition, destination, Psn::new(bth.psn.get()));
        packet.ack_request = bth.psn.get() >> 31 != 0;
        for header in packet.extensions() {
            header.copy_from_slice(rest.split_off(..header.len()).ok_or(misfit)?);
        }
        if !rest.len().is_multiple_of(4) || !(opcode.has_payload() || rest.is_empty()) {
            return Err(misfit);
        }
        packet.payload = &rest[..rest.len().checked_sub(usize::from(bth.flags >> 4 & 3)).ok_or(misfit)?];
        Ok(packet)
    }

    /// How many bytes [`Packet::emit`] appends.
    pub fn wire_length(mut self) -> usize {
        let headers = size_of::<Bth>() + self.extensions().map(|header| header.len()).sum::<usize>();
        headers + self.payload.len().next_multiple_of(4) + 4
    }

    /// Appends the datagram, padded and with its CRC, unless the payload is too long for IP or for the opcode.
    pub fn emit(mut self, envelope: &Envelope, into: &mut Vec<u8>) -> Result<(), Malformed> {
        Envelope::ip_length(self.wire_length() - 4)?;
        if !(self.opcode.has_payload() || self.payload.is_empty()) {
            return Err(Malformed::Length(self.wire_length()));
        }
        let (start, padding) = (into.len(), self.payload.len().wrapping_neg() % 4);
        let backward_mark = u32::from(self.opcode == Opcode::NOTIFY) << 30;
        let bth = Bth {
            opcode: self.opcode.byte(),
            flags: (padding as u8) << 4,
            partition: self.partition.0.into(),
            destination: (backward_mark | self.destination.get()).into(),
            psn: (u32::from(self.ack_request) << 31 | self.psn.get()).into(),
        };
        into.extend_from_slice(bth.as_bytes());
        self.extensions().for_each(|header| into.extend_from_slice(header));
        append(into, self.payload);
        into.extend_from_slice(&[0; 3][..padding]);
        let crc = envelope.crc(&into[start..])?;
        into.extend_from_slice(&crc.to_le_bytes());
        Ok(())
    }
}
