//! The messages between a rank and the launcher. Only the launcher needs this module, and it changes with [`VERSION`].
//!
//! A frame is a header (magic, version, kind, length; little-endian) and a body. The header is the same in every
//! version, so that either end can name the other's version when it refuses it.

use crate::Error;
use zerocopy::little_endian::{I32, U32, U64, U128};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The version of this protocol.
pub const VERSION: u32 = 1;
/// The longest card, and the longest abort message, in bytes.
pub const MAX_CARD: usize = 1 << 20;
const MAGIC: [u8; 4] = *b"RkWr";

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    magic: [u8; 4],
    version: U32,
    kind: U32,
    length: U64,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct JoinBody {
    key: U128,
    rank: U32,
}

/// Followed by the name of the transport, if one was chosen.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct WelcomeBody {
    id: U64,
    secret: [u8; 32],
    size: U32,
    cores: U32,
    launcher_pid: U32,
}

/// What every rank of a job is told.
#[derive(Clone, PartialEq, Eq)]
pub struct Description {
    /// Tells jobs apart; random, but not secret.
    pub id: u64,
    /// Known only to the job's ranks.
    pub secret: [u8; 32],
    /// How many ranks there are.
    pub size: u32,
    /// How many cores the job can use on this host.
    pub cores: u32,
    /// The process from which all ranks on this host descend.
    pub launcher_pid: u32,
    /// The transport that the user named.
    pub transport: Option<String>,
}

impl Description {
    /// Describes a new job that the calling process starts.
    pub fn new(size: u32, transport: Option<String>) -> Result<Self, Error> {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let id = u64::from_le_bytes(random()?);
        Ok(Self { id, secret: random()?, size, cores, launcher_pid: std::process::id(), transport })
    }
}

/// Random bytes fit for a secret.
pub fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::Random(error.into()))?;
    Ok(bytes)
}

/// One frame, in either direction.
#[derive(Clone, PartialEq, Eq)]
pub enum Message {
    /// A process asks to be a rank. Answered by `Welcome`, `Taken` or `Refused`.
    Join {
        /// The key of its invitation.
        key: u128,
        /// The rank of its invitation.
        rank: u32,
    },
    /// The process is now that rank.
    Welcome(Description),
    /// The process with this id joined as that rank earlier.
    Taken(u32),
    /// The request was not understood, or its key or rank is wrong.
    Refused,
    /// A rank's part of an exchange. Answered by `Cards` once every rank has sent one.
    Card(Vec<u8>),
    /// Every rank's card, in order of rank.
    Cards(Vec<Vec<u8>>),
    /// A rank has begun to finalize. Answered by `Finalized` once all have.
    Finalizing,
    /// Every rank has begun to finalize.
    Finalized,
    /// A rank ends the job, with this code and message. Not answered.
    Abort(i32, String),
}

/// Why bytes are not a frame.
#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// The sender speaks this other version.
    Version(u32),
    /// The bytes are not a frame of any version, or it is too long.
    Malformed,
}

impl Message {
    /// The frame that carries this message.
    pub fn encode(&self) -> Vec<u8> {
        let (kind, body) = match self {
            Self::Join { key, rank } => (1, JoinBody { key: (*key).into(), rank: (*rank).into() }.as_bytes().to_vec()),
            Self::Welcome(job) => {
                let fixed = WelcomeBody {
                    id: job.id.into(),
                    secret: job.secret,
                    size: job.size.into(),
                    cores: job.cores.into(),
                    launcher_pid: job.launcher_pid.into(),
                };
                (2, [fixed.as_bytes(), job.transport.as_deref().unwrap_or("").as_bytes()].concat())
            }
            Self::Taken(pid) => (3, pid.to_le_bytes().to_vec()),
            Self::Refused => (4, Vec::new()),
            Self::Card(card) => (5, card.clone()),
            Self::Cards(cards) => {
                let mut body = Vec::new();
                for card in cards {
                    body.extend((card.len() as u32).to_le_bytes());
                    body.extend(card);
                }
                (6, body)
            }
            Self::Finalizing => (7, Vec::new()),
            Self::Finalized => (8, Vec::new()),
            Self::Abort(code, text) => (9, [&code.to_le_bytes(), text.as_bytes()].concat()),
        };
        let length = U64::new(body.len() as u64);
        [Header { magic: MAGIC, version: VERSION.into(), kind: U32::new(kind), length }.as_bytes(), &body].concat()
    }

    /// Removes the first frame from `received`, if all of it is there. A body over `limit` bytes is malformed.
    pub fn take(received: &mut Vec<u8>, limit: usize) -> Result<Option<Self>, Unreadable> {
        let Ok((header, rest)) = Header::read_from_prefix(received) else { return Ok(None) };
        if header.magic != MAGIC {
            return Err(Unreadable::Malformed);
        }
        if header.version != VERSION {
            return Err(Unreadable::Version(header.version.get()));
        }
        let length = usize::try_from(header.length.get()).ok().filter(|&length| length <= limit);
        let Some(body) = rest.get(..length.ok_or(Unreadable::Malformed)?) else { return Ok(None) };
        let message = Self::decode(header.kind.get(), body).ok_or(Unreadable::Malformed)?;
        received.drain(..size_of::<Header>() + body.len());
        Ok(Some(message))
    }

    fn decode(kind: u32, mut body: &[u8]) -> Option<Self> {
        Some(match kind {
            1 => {
                JoinBody::read_from_bytes(body).map(|it| Self::Join { key: it.key.get(), rank: it.rank.get() }).ok()?
            }
            2 => {
                let (fixed, transport) = WelcomeBody::read_from_prefix(body).ok()?;
                Self::Welcome(Description {
                    id: fixed.id.get(),
                    secret: fixed.secret,
                    size: fixed.size.get(),
                    cores: fixed.cores.get(),
                    launcher_pid: fixed.launcher_pid.get(),
                    transport: Some(str::from_utf8(transport).ok()?.to_owned()).filter(|name| !name.is_empty()),
                })
            }
            3 => Self::Taken(U32::read_from_bytes(body).ok()?.get()),
            4 => Self::Refused,
            5 => Self::Card(body.to_vec()),
            6 => {
                let mut cards = Vec::new();
                while !body.is_empty() {
                    let (length, rest) = U32::read_from_prefix(body).ok()?;
                    let (card, rest) = rest.split_at_checked(length.get() as usize)?;
                    cards.push(card.to_vec());
                    body = rest;
                }
                Self::Cards(cards)
            }
            7 => Self::Finalizing,
            8 => Self::Finalized,
            9 => {
                let (code, text) = I32::read_from_prefix(body).ok()?;
                Self::Abort(code.get(), String::from_utf8_lossy(text).into_owned())
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_survives_arriving_a_byte_at_a_time() {
        let sent = [
            Message::Join { key: u128::MAX - 1, rank: 7 },
            Message::Welcome(Description::new(3, Some("tcp".into())).unwrap()),
            Message::Welcome(Description::new(1, None).unwrap()),
            Message::Taken(99),
            Message::Refused,
            Message::Card(vec![0, 1, 2]),
            Message::Cards(vec![vec![], vec![5; 300], vec![]]),
            Message::Finalizing,
            Message::Finalized,
            Message::Abort(-3, "größe".into()),
        ];
        let (mut received, mut decoded) = (Vec::new(), Vec::new());
        for byte in sent.iter().flat_map(Message::encode) {
            received.push(byte);
            decoded.extend(Message::take(&mut received, MAX_CARD).unwrap());
        }
        assert!(decoded == sent && received.is_empty());
    }

    #[test]
    fn another_version_garbage_and_long_frames_are_refused_from_the_header() {
        let mut frame = Message::Card(vec![0; 100]).encode();
        frame.truncate(size_of::<Header>());
        assert_eq!(Message::take(&mut frame, 99).err(), Some(Unreadable::Malformed));
        frame[4] = 9;
        assert_eq!(Message::take(&mut frame, 100).err(), Some(Unreadable::Version(9)));
        assert_eq!(Message::take(&mut vec![b'x'; 64], 100).err(), Some(Unreadable::Malformed));
    }
}
