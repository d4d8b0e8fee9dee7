//! The first byte of a packet, and which headers it promises.

/// The kind of queue pair that a packet is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Service {
    /// Reliable connection, RC.
    Reliable,
    /// Unreliable connection, UC.
    Unreliable,
    /// Unreliable datagram, UD.
    Datagram,
    /// RoCE's congestion notification, CNP.
    Congestion,
}

/// What a packet does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Fills a posted receive.
    Send,
    /// Writes remote memory.
    Write,
    /// Asks for remote memory.
    Read,
    /// Answers a read.
    ReadResponse,
    /// Acknowledges or refuses.
    Acknowledge,
    /// Answers an atomic request.
    AtomicResponse,
    /// Replaces a remote word if it holds a given value.
    CompareSwap,
    /// Adds to a remote word.
    FetchAdd,
    /// Asks the sender to slow down.
    Notify,
}

/// Where a packet lies in its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// The first of several.
    First,
    /// Neither first nor last.
    Middle,
    /// The last of several.
    Last,
    /// The whole message.
    Only,
}

impl Position {
    pub(crate) fn new(starts: bool, ends: bool) -> Self {
        match (starts, ends) {
            (true, true) => Only,
            (true, false) => First,
            (false, true) => Last,
            (false, false) => Middle,
        }
    }

    pub(crate) fn starts(self) -> bool {
        matches!(self, First | Only)
    }

    pub(crate) fn ends(self) -> bool {
        matches!(self, Last | Only)
    }
}

use Operation::{Acknowledge, AtomicResponse, CompareSwap, FetchAdd, Notify, Read, ReadResponse, Send, Write};
use Position::{First, Last, Middle, Only};

/// By the low five bits of the opcode. The flag says that immediate data follows.
const MEANINGS: [(Operation, Position, bool); 21] = [
    (Send, First, false),
    (Send, Middle, false),
    (Send, Last, false),
    (Send, Last, true),
    (Send, Only, false),
    (Send, Only, true),
    (Write, First, false),
    (Write, Middle, false),
    (Write, Last, false),
    (Write, Last, true),
    (Write, Only, false),
    (Write, Only, true),
    (Read, Only, false),
    (ReadResponse, First, false),
    (ReadResponse, Middle, false),
    (ReadResponse, Last, false),
    (ReadResponse, Only, false),
    (Acknowledge, Only, false),
    (AtomicResponse, Only, false),
    (CompareSwap, Only, false),
    (FetchAdd, Only, false),
];

/// One of the opcodes of RC, UC and UD, or that of a congestion notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcode(u8);

impl Opcode {
    /// That of a congestion notice.
    pub const NOTIFY: Self = Self(0x81);

    /// The opcode with this meaning, if the service has one.
    pub fn new(service: Service, operation: Operation, position: Position, immediate: bool) -> Option<Self> {
        let meaning = (operation, position, immediate);
        let base = match service {
            Service::Reliable => 0,
            Service::Unreliable => 0x20,
            Service::Datagram => 0x60,
            Service::Congestion => return (meaning == Self::NOTIFY.meaning()).then_some(Self::NOTIFY),
        };
        Self::from_byte(base | MEANINGS.iter().position(|&known| known == meaning)? as u8)
    }

    /// The opcode that `byte` stands for, if any.
    pub fn from_byte(byte: u8) -> Option<Self> {
        matches!(byte, 0..=0x14 | 0x20..=0x2b | 0x64 | 0x65 | 0x81).then_some(Self(byte))
    }

    /// As it is sent.
    pub fn byte(self) -> u8 {
        self.0
    }

    fn meaning(self) -> (Operation, Position, bool) {
        if self == Self::NOTIFY { (Notify, Only, false) } else { MEANINGS[usize::from(self.0 & 31)] }
    }

    /// The kind of queue pair.
    pub fn service(self) -> Service {
        match self.0 >> 5 {
            0 => Service::Reliable,
            1 => Service::Unreliable,
            3 => Service::Datagram,
            _ => Service::Congestion,
        }
    }

    /// What the packet does.
    pub fn operation(self) -> Operation {
        self.meaning().0
    }

    /// Where the packet lies in its message.
    pub fn position(self) -> Position {
        self.meaning().1
    }

    /// Whether the packet has immediate data.
    pub fn has_immediate(self) -> bool {
        self.meaning().2
    }

    pub(super) fn has_reth(self) -> bool {
        matches!(self.meaning(), (Write | Read, First | Only, _))
    }

    pub(super) fn has_aeth(self) -> bool {
        matches!(self.meaning(), (ReadResponse | Acknowledge | AtomicResponse, First | Last | Only, _))
    }

    pub(super) fn has_atomic(self) -> bool {
        matches!(self.operation(), CompareSwap | FetchAdd)
    }

    /// The reserved bytes of a congestion notice count as its payload.
    pub(super) fn has_payload(self) -> bool {
        matches!(self.operation(), Send | Write | ReadResponse | Notify)
    }
}
