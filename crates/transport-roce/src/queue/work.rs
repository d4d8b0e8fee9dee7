//! What is asked of a queue pair, how that is cut into packets, and what comes of it.

use alloc::vec::Vec;

use super::{Lent, Remote, Settings};
use crate::packet::{AtomicEth, Opcode, Operation, Packet, Position, Psn, Qpn, Reth, Service};

/// The longest message. At any MTU it takes at most a quarter of the sequence numbers.
pub const MAX_MESSAGE: usize = 1 << 30;

/// A request for the send queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Work {
    /// Fills the peer's next receive.
    Send {
        /// The message.
        data: Vec<u8>,
        /// A word for the peer's completion.
        immediate: Option<u32>,
    },
    /// Writes the peer's memory.
    Write {
        /// Where.
        to: Remote,
        /// What.
        data: Vec<u8>,
        /// With this, it also completes the peer's next receive.
        immediate: Option<u32>,
    },
    /// Reads the peer's memory. Work posted before it completes may change what it sees.
    Read {
        /// Where.
        from: Remote,
        /// How many bytes.
        length: usize,
    },
    /// A write of bytes that stay the caller's.
    WriteLent {
        /// Where.
        to: Remote,
        /// What.
        data: Lent,
    },
    /// A read into bytes that stay the caller's.
    ReadLent {
        /// Where.
        from: Remote,
        /// What is filled.
        into: Lent,
    },
    /// Replaces a word of the peer's if it holds `expected`.
    CompareSwap {
        /// Where: a multiple of 8.
        at: Remote,
        /// What it must hold.
        expected: u64,
        /// What it then becomes.
        new: u64,
    },
    /// Adds to a word of the peer's, wrapping.
    FetchAdd {
        /// Where: a multiple of 8.
        at: Remote,
        /// How much.
        add: u64,
    },
}

impl Work {
    pub(super) fn length(&self) -> usize {
        match self {
            Self::Send { data, .. } | Self::Write { data, .. } => data.len(),
            Self::Read { length, .. } => *length,
            Self::WriteLent { data: lent, .. } | Self::ReadLent { into: lent, .. } => lent.length(),
            Self::CompareSwap { .. } | Self::FetchAdd { .. } => 8,
        }
    }

    /// Whether only a response of its own completes it, not an acknowledgement.
    pub(super) fn fetches(&self) -> bool {
        !matches!(self, Self::Send { .. } | Self::Write { .. } | Self::WriteLent { .. })
    }

    pub(super) fn takes_receive(&self) -> bool {
        matches!(self, Self::Send { .. } | Self::Write { immediate: Some(_), .. })
    }

    pub(super) fn into_data(self) -> Vec<u8> {
        match self {
            Self::Send { data, .. } | Self::Write { data, .. } => data,
            _ => Vec::new(),
        }
    }

    /// Packet `index` of the message. For a read, that is a request for the responses from `index` on.
    pub(super) fn packet(&self, service: Service, settings: &Settings, index: u64, psn: Psn) -> Option<Packet<'_>> {
        let offset = index as usize * settings.mtu.bytes();
        let rest = self.length() - offset;
        let reth = |at: &Remote| Reth {
            address: at.address.wrapping_add(offset as u64).into(),
            key: at.key.into(),
            length: (rest as u32).into(),
        };
        let whole = |operation| Some(settings.packet(Opcode::new(service, operation, Position::Only, false)?, psn));
        let atomic = |operation, at: &Remote, operand: u64, compare: u64| {
            let (address, key) = (at.address.into(), at.key.into());
            let atomic = AtomicEth { address, key, operand: operand.into(), compare: compare.into() };
            Some(Packet { atomic, ..whole(operation)? })
        };
        let piece = rest.min(settings.mtu.bytes());
        let (operation, payload, immediate, reth) = match self {
            Self::Send { data, immediate } => (Operation::Send, &data[offset..][..piece], *immediate, Reth::default()),
            Self::Write { to, data, immediate } => (Operation::Write, &data[offset..][..piece], *immediate, reth(to)),
            Self::WriteLent { to, data } => (Operation::Write, data.get(offset, piece)?, None, reth(to)),
            Self::Read { from, .. } | Self::ReadLent { from, .. } => {
                return Some(Packet { reth: reth(from), ..whole(Operation::Read)? });
            }
            Self::CompareSwap { at, expected, new } => return atomic(Operation::CompareSwap, at, *new, *expected),
            Self::FetchAdd { at, add } => return atomic(Operation::FetchAdd, at, *add, 0),
        };
        let position = Position::new(index == 0, piece == rest);
        let immediate = immediate.filter(|_| position.ends());
        Some(Packet {
            reth,
            immediate: immediate.unwrap_or(0).into(),
            payload,
            ..settings.packet(Opcode::new(service, operation, position, immediate.is_some())?, psn)
        })
    }
}

/// The end of a piece of work or of a receive. Each queue completes in the order of posting.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completion {
    /// As it was posted.
    pub id: u64,
    /// What came of it.
    pub outcome: Result<Done, Fault>,
}

/// What succeeded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Done {
    /// A send or write, with its bytes unless they were lent.
    Sent(Vec<u8>),
    /// A read, with what it saw unless that went into lent bytes.
    Read(Vec<u8>),
    /// An atomic, with what the word held before.
    Atomic(u64),
    /// A receive, filled by a send.
    Received {
        /// The message.
        data: Vec<u8>,
        /// The sender's word.
        immediate: Option<u32>,
        /// The sender.
        source: Qpn,
    },
    /// A receive, used up by a write with immediate data.
    Written {
        /// How many bytes were written.
        length: usize,
        /// The writer's word.
        immediate: u32,
    },
}

/// Why work, a receive or a whole connection failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// [`Settings::retries`] ran out.
    #[error("retries exceeded: the peer does not answer")]
    RetriesExceeded,
    /// [`Settings::not_ready_retries`] ran out.
    #[error("retries exceeded: the peer posts no receive")]
    NotReady,
    /// Reported at both ends.
    #[error("a request was out of place, misaligned or of the wrong length; check that both ends use one MTU")]
    InvalidRequest,
    /// Reported at both ends.
    #[error("a request had the wrong key, rights or bounds for its memory")]
    Access,
    /// Reported at the receiver.
    #[error("a message does not fit a receive of {0} bytes")]
    TooLong(usize),
    /// The peer said so.
    #[error("the peer could not carry out a request")]
    RemoteOperation,
    /// The peer broke the protocol.
    #[error("a response does not fit its request; check that both ends use one MTU")]
    BadResponse,
    /// Something else failed first.
    #[error("the queue pair failed before this was done")]
    Flushed,
}

/// Why something was not posted or registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refused {
    /// Past a limit.
    #[error("{length} bytes are more than the limit of {limit}")]
    TooLong {
        /// What was asked for.
        length: usize,
        /// The most that is possible.
        limit: usize,
    },
    /// Not on this service.
    #[error("reads and atomics need a reliable connection")]
    Unsupported,
    /// Two regions cannot share a key.
    #[error("key {0:#x} already names a region")]
    KeyInUse(u32),
    /// The queue pair is in the error state.
    #[error("the queue pair has failed: {0}")]
    Failed(Fault),
}

impl Refused {
    pub(super) fn unless_within(length: usize, limit: usize) -> Result<(), Self> {
        if length <= limit { Ok(()) } else { Err(Self::TooLong { length, limit }) }
    }
}
