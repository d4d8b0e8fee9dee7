//! The rank's side.

use std::collections::HashMap;

use zerocopy::IntoBytes;
use zerocopy::little_endian::{U16, U32};

use crate::record::{Begin, Channel, ChunkNumber, Kind, Match, Moment, Transfer};
use crate::{MAX_CHUNK, Name, Protocol};

/// Longer names are cut to this many bytes. It is Linux's longest path.
pub(crate) const MAX_NAME: usize = 4096;
/// The last name that can be interned, which stands for all later ones.
const OVERFLOW: Name = Name(Name::NONE.0 - 1);
const HEADER: usize = size_of::<ChunkNumber>();

/// A call that begins.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Call {
    /// Such as `MPI_Send`.
    pub name: Name,
    /// Where it is called from.
    pub site: Option<Name>,
    /// Its communicator's name at this time.
    pub communicator: Option<Name>,
    /// Its source, destination or root, as the caller gave it; negative for any.
    pub peer: Option<i32>,
    /// Its tag; negative for any.
    pub tag: Option<i32>,
    /// The size of its buffer.
    pub bytes: Option<u64>,
}

impl Call {
    /// A call of which only the name is known so far.
    pub fn new(name: Name) -> Self {
        Self { name, site: None, communicator: None, peer: None, tag: None, bytes: None }
    }
}

/// Stands for a call until it ends. One that is never given to [`Recorder::end`] shows as never having returned.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Entered {
    thread: u32,
    recorded: bool,
}

/// A message, as one of its ends sees it.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    channel: Channel,
    bytes: u64,
    protocol: Protocol,
    transport: Name,
}

impl Message {
    /// `peer` is the other end's rank in the world, and `context` is the one on the wire.
    pub fn new(peer: u32, context: u32, tag: u32, bytes: u64, protocol: Protocol, transport: Name) -> Self {
        let channel = Channel { peer: peer.into(), context: context.into(), tag: tag.into() };
        Self { channel, bytes, protocol, transport }
    }

    fn at(self, time: u64, thread: u32) -> Transfer {
        let Self { channel, bytes, protocol, transport } = self;
        let moment = Moment::new(time, thread);
        Transfer { moment, channel, bytes: bytes.into(), protocol, transport: transport.0.into() }
    }
}

/// How a message met its receive.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    /// Whether the message came first.
    pub unexpected: bool,
    /// The nanoseconds for which the one that came first waited for the other.
    pub waited: u64,
    /// Where the receive was posted; `None` for the call under way.
    pub site: Option<Name>,
}

pub(crate) type Outlet = Box<dyn FnMut(&[u8]) + Send>;

/// Gathers one rank's records into chunks. Threads share it under a lock, and are numbered from 0 by the caller.
pub struct Recorder {
    chunk: Vec<u8>,
    number: u32,
    outlet: Outlet,
    names: HashMap<Box<str>, Name>,
    paused: bool,
}

impl Recorder {
    /// `outlet` is given each chunk when it is flushed or nears [`MAX_CHUNK`]. It may block, and must lose none.
    pub fn new(outlet: impl FnMut(&[u8]) + Send + 'static) -> Self {
        let mut chunk = Vec::with_capacity(MAX_CHUNK);
        chunk.resize(HEADER, 0);
        Self { chunk, number: 0, outlet: Box::new(outlet), names: HashMap::new(), paused: false }
    }

    /// Interns the name of a call, a site, a communicator or a transport. After 65,534 all new ones read alike.
    pub fn name(&mut self, text: &str) -> Name {
        let mut text = &text[..text.floor_char_boundary(MAX_NAME)];
        if let Some(&name) = self.names.get(text) {
            return name;
        }
        let name = Name(self.names.len() as u16);
        if name == Name::NONE {
            return OVERFLOW;
        } else if name == OVERFLOW {
            text = "(too many names)";
        }
        self.names.insert(text.into(), name);
        self.push(Kind::Name, &[U16::new(text.len() as u16).as_bytes(), text.as_bytes()].concat());
        name
    }

    /// A thread enters a call. Calls may nest.
    pub fn begin(&mut self, time: u64, thread: u32, call: Call) -> Entered {
        if !self.paused {
            let begin = Begin {
                moment: Moment::new(time, thread),
                name: call.name.0.into(),
                site: call.site.unwrap_or(Name::NONE).0.into(),
                communicator: call.communicator.unwrap_or(Name::NONE).0.into(),
                peer: call.peer.unwrap_or(Begin::NO_NUMBER).into(),
                tag: call.tag.unwrap_or(Begin::NO_NUMBER).into(),
                bytes: call.bytes.unwrap_or(u64::MAX).into(),
            };
            self.push(Kind::Begin, begin.as_bytes());
        }
        Entered { thread, recorded: !self.paused }
    }

    /// A thread leaves its innermost call. That is recorded if its beginning was, whether paused or not.
    pub fn end(&mut self, time: u64, call: Entered) {
        if call.recorded {
            self.push(Kind::End, Moment::new(time, call.thread).as_bytes());
        }
    }

    /// A message is sent. `time` is from before it can have arrived.
    pub fn sent(&mut self, time: u64, thread: u32, message: Message) {
        if self.paused {
            return self.push(Kind::HiddenSend, message.channel.as_bytes());
        }
        self.push(Kind::Send, message.at(time, thread).as_bytes());
    }

    /// A message meets its receive, or a matching probe.
    pub fn matched(&mut self, time: u64, thread: u32, message: Message, receipt: Receipt) {
        if self.paused {
            return self.retracted(message);
        }
        let Receipt { unexpected, waited, site } = receipt;
        let site = site.unwrap_or(Name::NONE).0.into();
        let record = Match { transfer: message.at(time, thread), unexpected, waited: waited.into(), site };
        self.push(Kind::Match, record.as_bytes());
    }

    /// A message that had arrived here is cancelled by its sender, so later ones must not be taken for it.
    pub fn retracted(&mut self, message: Message) {
        self.push(Kind::HiddenMatch, message.channel.as_bytes());
    }

    /// Stops showing this rank's calls and messages, for `MPI_Pcontrol(0)`.
    pub fn pause(&mut self, time: u64) {
        if !std::mem::replace(&mut self.paused, true) {
            self.push(Kind::Pause, Moment::new(time, 0).as_bytes());
        }
    }

    /// Shows them again.
    pub fn resume(&mut self, time: u64) {
        if std::mem::replace(&mut self.paused, false) {
            self.push(Kind::Resume, Moment::new(time, 0).as_bytes());
        }
    }

    /// Notes how many ranks there are to a core on this rank's host, if that is more than one.
    pub fn shares_core(&mut self, ranks: u32) {
        if ranks > 1 {
            self.push(Kind::SharedCore, U32::new(ranks).as_bytes());
        }
    }

    /// Hands what has been recorded, if anything, to the outlet. Dropping a recorder does not.
    pub fn flush(&mut self) {
        if self.chunk.len() > HEADER {
            self.chunk[..HEADER].copy_from_slice(ChunkNumber::new(self.number).as_bytes());
            (self.outlet)(&self.chunk);
            self.chunk.truncate(HEADER);
            self.number = self.number.wrapping_add(1);
        }
    }

    fn push(&mut self, kind: Kind, body: &[u8]) {
        if self.chunk.len() + 1 + body.len() > MAX_CHUNK {
            self.flush();
        }
        self.chunk.push(kind as u8);
        self.chunk.extend_from_slice(body);
    }
}
