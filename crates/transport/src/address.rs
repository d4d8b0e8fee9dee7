//! How the address of every network transport begins.

use std::string::String;
use std::{format, io};

use rustix::rand::{GetRandomFlags, getrandom};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::PeerId;

/// Says which process an address belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct AddressHeader {
    /// First in every version, so that any two can name each other.
    version: U32,
    rank: U32,
    /// Random, so that a proof of the secret made for one listener is worthless at any other.
    pub nonce: [u8; 16],
}

impl AddressHeader {
    /// For this process, with a new nonce.
    pub fn new(version: u32, rank: PeerId) -> io::Result<Self> {
        let mut nonce = [0; 16];
        rustix::io::retry_on_intr(|| getrandom(&mut nonce, GetRandomFlags::empty()))?;
        Ok(Self { version: version.into(), rank: rank.0.into(), nonce })
    }

    /// The number that the peers have for the process.
    pub fn rank(&self) -> PeerId {
        PeerId(self.rank.get())
    }

    /// Checks that `address` is that of `peer`, another process of this one's version. If not, it says why.
    pub fn check_peer(&self, address: &[u8], peer: PeerId) -> Result<(), String> {
        if let Ok((version, _)) = U32::read_from_prefix(address)
            && version != self.version
        {
            return Err(format!(
                "it speaks protocol version {version} and this process version {}; use one build of Rankwire",
                self.version
            ));
        }
        match Self::read_from_prefix(address) {
            Err(_) => Err(format!("no address has {} bytes", address.len())),
            Ok((header, _)) if header.rank() != peer => Err(format!("it belongs to rank {}", header.rank)),
            Ok(_) if peer == self.rank() => Err("a process is not its own peer".into()),
            Ok(_) => Ok(()),
        }
    }
}
