//! The two values that users type: an MTU and a partition key.

use std::str::FromStr;

use derive_more::Display;
use rankwire_transport::LinkError;

/// The most payload in one packet: 256, 512, 1024, 2048 or 4096 bytes.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mtu(u16);

impl Mtu {
    const ALL: [Self; 5] = [Self(256), Self(512), Self(1024), Self(2048), Self(4096)];

    /// The MTU of exactly `bytes`, if there is one.
    pub fn new(bytes: usize) -> Option<Self> {
        Self::within(bytes).filter(|mtu| mtu.bytes() == bytes)
    }

    /// The largest MTU of at most `bytes`.
    pub(crate) fn within(bytes: usize) -> Option<Self> {
        Self::ALL.into_iter().rfind(|mtu| mtu.bytes() <= bytes)
    }

    /// Its size.
    pub const fn bytes(self) -> usize {
        self.0 as usize
    }
}

impl FromStr for Mtu {
    type Err = LinkError;

    fn from_str(text: &str) -> Result<Self, LinkError> {
        let mtu = text.trim().parse().ok().and_then(Self::new);
        mtu.ok_or_else(|| LinkError(format!("'{text}' is not an RDMA MTU; use 256, 512, 1024, 2048 or 4096")))
    }
}

/// A P_Key: 15 bits that name a partition, under one that is set for a full member and clear for a limited one.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
#[display("{_0:#06x}")]
pub struct PartitionKey(u16);

impl PartitionKey {
    /// Full membership of the default partition.
    pub const DEFAULT: Self = Self(0xffff);
    const FULL: u16 = 0x8000;

    /// The key with these bits, unless they name partition 0, which marks an empty entry.
    pub const fn new(bits: u16) -> Option<Self> {
        if bits & !Self::FULL == 0 { None } else { Some(Self(bits)) }
    }

    /// All 16 bits.
    pub const fn bits(self) -> u16 {
        self.0
    }

    /// The partition, without the membership bit.
    pub const fn partition(self) -> u16 {
        self.0 & !Self::FULL
    }

    /// Whether it may talk to limited members too.
    pub const fn is_full_member(self) -> bool {
        self.0 & Self::FULL != 0
    }
}

impl FromStr for PartitionKey {
    type Err = LinkError;

    /// Takes hexadecimal after `0x`, and otherwise decimal.
    fn from_str(text: &str) -> Result<Self, LinkError> {
        let lower = text.trim().to_ascii_lowercase();
        let (digits, radix) = lower.strip_prefix("0x").map_or((&*lower, 10), |digits| (digits, 16));
        let refuse = |why| LinkError(format!("'{text}' is not a P_Key: {why}"));
        let bits = u16::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
        let bits = bits.ok_or_else(|| refuse("give 16 bits in hex, as 0x8001, or in decimal, as 32769"))?;
        Self::new(bits).ok_or_else(|| refuse("its low 15 bits name the partition, and must not all be 0"))
    }
}
