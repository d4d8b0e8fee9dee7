//! The 24-bit numbers and the partition key of the base transport header.

const MASK: u32 = (1 << 24) - 1;

/// A packet sequence number: 24 bits that wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Psn(u32);

impl Psn {
    /// From the low 24 bits of `value`.
    pub const fn new(value: u32) -> Self {
        Self(value & MASK)
    }

    /// As an integer.
    pub const fn get(self) -> u32 {
        self.0
    }

    /// The number that comes `packets` later.
    pub const fn after(self, packets: u64) -> Self {
        Self::new(self.0.wrapping_add(packets as u32))
    }

    /// The number before this one.
    pub const fn previous(self) -> Self {
        Self::new(self.0.wrapping_sub(1))
    }

    /// How far this is ahead of `other`. The half of all numbers that lie behind give a negative answer.
    pub const fn since(self, other: Self) -> i32 {
        (self.0.wrapping_sub(other.0) << 8) as i32 >> 8
    }
}

/// A queue pair number: 24 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Qpn(u32);

impl Qpn {
    /// From the low 24 bits of `value`.
    pub const fn new(value: u32) -> Self {
        Self(value & MASK)
    }

    /// As an integer.
    pub const fn get(self) -> u32 {
        self.0
    }
}

/// A P_Key: a partition in the low 15 bits, and full membership in the top one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartitionKey(pub u16);

impl PartitionKey {
    /// Full membership of the default partition.
    pub const DEFAULT: Self = Self(0xffff);

    /// Whether the two may talk: they name one valid partition, and at least one is a full member.
    pub const fn admits(self, other: Self) -> bool {
        let partition = self.0 & 0x7fff;
        partition != 0 && partition == other.0 & 0x7fff && (self.0 | other.0) & 0x8000 != 0
    }
}
