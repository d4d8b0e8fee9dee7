//! The invariant CRC over IPv4.

use core::net::SocketAddrV4;

use super::Malformed;

const IP_HEADER: usize = 20;
const UDP_HEADER: usize = 8;
const BTH: usize = 12;
const CRC: usize = 4;

/// What the CRC covers ahead of the other headers, with some bits masked.
const MASKED: usize = 8 + IP_HEADER + UDP_HEADER + BTH;
/// Up to this much more is copied behind that, since a second pass of the CRC costs more than such a copy.
const SHORT: usize = 64;

/// CRC-32's polynomial, and the polynomials 1 and 1/x modulo it, all with the lowest power in the highest bit.
const POLYNOMIAL: u32 = 0xedb8_8320;
const ONE: u32 = 1 << 31;
const INVERSE_X: u32 = POLYNOMIAL << 1 | 1;

/// Entry `i` takes a CRC register back by `2^i` bits of zeros. An IP packet has fewer than `2^19` bits.
const REWIND: [u32; 19] = {
    let mut powers = [INVERSE_X; 19];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = multiply(powers[index - 1], powers[index - 1]);
        index += 1;
    }
    powers
};

const fn multiply(mut left: u32, mut right: u32) -> u32 {
    let mut product = 0;
    while left != 0 {
        product ^= if left & ONE != 0 { right } else { 0 };
        right = right >> 1 ^ if right & 1 != 0 { POLYNOMIAL } else { 0 };
        left <<= 1;
    }
    product
}

/// The parts of the IPv4 and UDP headers that the CRC covers. There are no IP options, and "don't fragment" is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The sender.
    pub source: SocketAddrV4,
    /// The receiver.
    pub destination: SocketAddrV4,
    /// The IP identification field. For a receiver, which cannot see it, this is only the first guess.
    pub identification: u16,
}

impl Envelope {
    /// The length of the IP packet around `bytes` of transport headers and payload, if there can be one.
    pub(super) fn ip_length(bytes: usize) -> Result<u16, Malformed> {
        let length = u16::try_from(bytes + IP_HEADER + UDP_HEADER + CRC).ok();
        length.filter(|_| bytes >= BTH).ok_or(Malformed::Length(bytes + CRC))
    }

    pub(super) fn crc(&self, packet: &[u8]) -> Result<u32, Malformed> {
        let length = Self::ip_length(packet.len())?;
        // What routers may change stays all ones.
        let mut masked = [0xff; MASKED + SHORT];
        let (ip, rest) = masked[8..MASKED].split_at_mut(IP_HEADER);
        let (udp, bth) = rest.split_at_mut(UDP_HEADER);
        ip[0] = 0x45;
        ip[2..4].copy_from_slice(&length.to_be_bytes());
        ip[4..6].copy_from_slice(&self.identification.to_be_bytes());
        ip[6..8].copy_from_slice(&[0x40, 0]);
        ip[9] = 17;
        ip[12..16].copy_from_slice(&self.source.ip().octets());
        ip[16..].copy_from_slice(&self.destination.ip().octets());
        udp[..2].copy_from_slice(&self.source.port().to_be_bytes());
        udp[2..4].copy_from_slice(&self.destination.port().to_be_bytes());
        udp[4..6].copy_from_slice(&(length - IP_HEADER as u16).to_be_bytes());
        bth.copy_from_slice(&packet[..BTH]);
        bth[4] = 0xff;

        let (mut hasher, rest) = (crc32fast::Hasher::new(), &packet[BTH..]);
        if rest.len() <= SHORT {
            masked[MASKED..][..rest.len()].copy_from_slice(rest);
            hasher.update(&masked[..MASKED + rest.len()]);
        } else {
            hasher.update(&masked[..MASKED]);
            hasher.update(rest);
        }
        Ok(hasher.finalize())
    }

    /// The identification for which the CRC that ends `datagram` is right.
    ///
    /// The CRC is linear, so the field's 16 bits can be solved for. That leaves 16 bits of check: one in 65536
    /// damaged packets passes, unless the UDP checksum or the link's own CRC catches it.
    pub fn identify(&self, datagram: &[u8]) -> Result<u16, Malformed> {
        let (packet, sent) = datagram.split_last_chunk().ok_or(Malformed::Length(datagram.len()))?;
        let mut difference = self.crc(packet)? ^ u32::from_le_bytes(*sent);
        if difference != 0 {
            let bits = 8 * (IP_HEADER - 4 + UDP_HEADER + packet.len());
            let steps = REWIND.iter().enumerate().filter(|(index, _)| bits >> index & 1 != 0);
            difference = steps.fold(difference, |register, (_, &step)| multiply(register, step));
        }
        let change = u16::try_from(difference).map_err(|_| Malformed::Crc)?;
        Ok(self.identification ^ change.swap_bytes())
    }
}
