//! The headers as they lie on the wire.

use core::time::Duration;

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Qpn;

/// The base transport header.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Bth {
    pub(super) opcode: u8,
    /// Solicited event, migration, two bits of pad count, four of version.
    pub(super) flags: u8,
    pub(super) partition: U16,
    /// Under a byte of congestion marks.
    pub(super) destination: U32,
    /// Under a byte whose top bit asks for an acknowledgement.
    pub(super) psn: U32,
}

/// The RDMA header: the remote bytes to write or read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Reth {
    /// Of the first byte.
    pub address: U64,
    /// The R_Key of the region.
    pub key: U32,
    /// Of the whole message.
    pub length: U32,
}

/// The header of an atomic request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct AtomicEth {
    /// Of the word, a multiple of 8.
    pub address: U64,
    /// The R_Key of the region.
    pub key: U32,
    /// What to swap in, or to add.
    pub operand: U64,
    /// What the word must hold for a swap.
    pub compare: U64,
}

/// The datagram header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Deth {
    key: U32,
    source: U32,
}

impl Deth {
    /// For a datagram from `source` to a queue pair whose Q_Key is `key`.
    pub fn new(key: u32, source: Qpn) -> Self {
        Self { key: key.into(), source: source.get().into() }
    }

    /// The Q_Key.
    pub fn key(self) -> u32 {
        self.key.get()
    }

    /// The sender.
    pub fn source(self) -> Qpn {
        Qpn::new(self.source.get())
    }
}

/// The acknowledgement header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Aeth(U32);

/// What an acknowledgement says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Syndrome {
    /// All is well, and at least this many receives are posted, if the responder counts them.
    Ack(Option<u32>),
    /// No receive is posted: try again after at least this long.
    NotReady(Duration),
    /// A packet is missing.
    SequenceError,
    /// The request makes no sense, or does not fit its receive.
    InvalidRequest,
    /// The key, rights or bounds are wrong.
    AccessError,
    /// The responder itself failed.
    OperationalError,
    /// A code that has no meaning on these services.
    Reserved,
}

/// What a credit code stands for: 0, 1, 2, 3, 4, 6, 8, 12 and so on to 32768. Timer codes use the same series.
fn series(code: u32) -> u32 {
    if code < 2 { code } else { (2 + code % 2) << (code / 2 - 1) }
}

/// The greatest code that stands for no more than `credits`.
fn credit_code(credits: u32) -> u32 {
    match credits.min(series(30)) {
        credits @ ..2 => credits,
        credits => 2 * credits.ilog2() + (credits >> (credits.ilog2() - 1) & 1),
    }
}

/// Code 0 is the longest wait, not the shortest.
fn wait(code: u32) -> Duration {
    Duration::from_micros(10 * u64::from(series(if code == 0 { 32 } else { code })))
}

impl Aeth {
    /// Credits are rounded down, and a wait up, to what the header can say. `messages` counts those completed.
    pub fn new(syndrome: Syndrome, messages: u32) -> Self {
        let code = match syndrome {
            Syndrome::Ack(None) => 31,
            Syndrome::Ack(Some(credits)) => credit_code(credits),
            Syndrome::NotReady(least) => 0x20 | (1..32).find(|&code| wait(code) >= least).unwrap_or(0),
            Syndrome::SequenceError => 0x60,
            Syndrome::InvalidRequest => 0x61,
            Syndrome::AccessError => 0x62,
            Syndrome::OperationalError => 0x63,
            Syndrome::Reserved => 0x40,
        };
        Self((code << 24 | messages & 0xff_ffff).into())
    }

    /// What it says.
    pub fn syndrome(self) -> Syndrome {
        match self.0.get() >> 24 & 0x7f {
            31 => Syndrome::Ack(None),
            code @ 0..31 => Syndrome::Ack(Some(series(code))),
            code @ 0x20..0x40 => Syndrome::NotReady(wait(code & 31)),
            0x60 => Syndrome::SequenceError,
            0x61 => Syndrome::InvalidRequest,
            0x62 => Syndrome::AccessError,
            0x63 => Syndrome::OperationalError,
            _ => Syndrome::Reserved,
        }
    }

    /// The message sequence number.
    pub fn messages(self) -> u32 {
        self.0.get() & 0xff_ffff
    }
}
