//! The messages between a rank and the launcher. They change with [`VERSION`].
//!
//! A frame is a header (magic, version, kind, length; little-endian) and a body. The header is the same in every
//! version, so that either end can name the other's version when it refuses it.

use crate::Error;
use crate::errand::{Errand, Outcome};
use sha2::{Digest, Sha256};
use std::net::IpAddr;
use zerocopy::little_endian::{I32, U32, U64, U128};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The version of this protocol.
pub const VERSION: u32 = 5;
/// The longest card, abort message or diagnostic message, in bytes.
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

/// Followed by a list: the transport, the address hint, the ranks' hosts, and each host's name.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct WelcomeBody {
    id: U64,
    secret: [u8; 32],
    size: U32,
    cores: U32,
    application: U32,
    crowded: u8,
    family: U64,
    first: U32,
    universe: U32,
    parents: u8,
}

/// Where the rank is that spawned a job, as seen from the job's rank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parents {
    /// The job was not spawned.
    None,
    /// On the same host.
    Near,
    /// On another host.
    Far,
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
    /// The transport that the user named.
    pub transport: Option<String>,
    /// The host of each rank, as an index into `host_names`.
    pub hosts: Vec<u32>,
    /// The name of each host, in order of its first rank.
    pub host_names: Vec<String>,
    /// Whether some host has more ranks than cores.
    pub crowded: bool,
    /// Which of the job's programs this rank runs.
    pub application: u32,
    /// An address at which another host has reached this one.
    pub address_hint: Option<IpAddr>,
    /// The id of the first job of this job's launcher.
    pub family: u64,
    /// The launcher numbers the ranks of all its jobs in a row. This is its number for rank 0.
    pub first: u32,
    /// How many ranks can usefully run at a time, in all jobs.
    pub universe: u32,
    /// Who spawned the job.
    pub parents: Parents,
}

impl Description {
    /// Describes a new job that the calling process starts on its own host.
    pub fn new(size: u32, transport: Option<String>) -> Result<Self, Error> {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let id = u64::from_le_bytes(random()?);
        Ok(Self {
            id,
            secret: random()?,
            size,
            cores,
            transport,
            hosts: vec![0; size as usize],
            host_names: vec![host_name()],
            crowded: size > cores,
            application: 0,
            address_hint: None,
            family: id,
            first: 0,
            universe: cores,
            parents: Parents::None,
        })
    }

    fn encode(&self) -> Vec<u8> {
        let fixed = WelcomeBody {
            id: self.id.into(),
            secret: self.secret,
            size: self.size.into(),
            cores: self.cores.into(),
            application: self.application.into(),
            crowded: self.crowded.into(),
            family: self.family.into(),
            first: self.first.into(),
            universe: self.universe.into(),
            parents: self.parents as u8,
        };
        let hint = self.address_hint.map(|address| address.to_string()).unwrap_or_default();
        let hosts: Vec<U32> = self.hosts.iter().map(|&host| host.into()).collect();
        let fields = [self.transport.as_deref().unwrap_or("").as_bytes(), hint.as_bytes(), hosts.as_bytes()];
        let names = self.host_names.iter().map(String::as_bytes);
        [fixed.as_bytes(), &encode_list(fields.into_iter().chain(names))].concat()
    }

    fn decode(body: &[u8]) -> Option<Self> {
        let (fixed, list) = WelcomeBody::read_from_prefix(body).ok()?;
        let [transport, hint, hosts, ref names @ ..] = decode_list(list)?[..] else { return None };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let hosts: Vec<u32> = <[U32]>::ref_from_bytes(hosts).ok()?.iter().map(|host| host.get()).collect();
        let sound = hosts.len() == fixed.size.get() as usize && hosts.iter().all(|&host| (host as usize) < names.len());
        let parents = *[Parents::None, Parents::Near, Parents::Far].get(usize::from(fixed.parents))?;
        sound.then(|| Self {
            id: fixed.id.get(),
            secret: fixed.secret,
            size: fixed.size.get(),
            cores: fixed.cores.get(),
            transport: Some(text(transport)).filter(|name| !name.is_empty()),
            hosts,
            host_names: names.iter().map(|name| text(name)).collect(),
            crowded: fixed.crowded != 0,
            application: fixed.application.get(),
            address_hint: text(hint).parse().ok(),
            family: fixed.family.get(),
            first: fixed.first.get(),
            universe: fixed.universe.get(),
            parents,
        })
    }
}

/// The name that this host gives itself.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Tells running kernels apart. Containers and namespaces of one machine have the same, and share its processors.
pub fn kernel_identity() -> [u8; 16] {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| host_name());
    let digest = Sha256::digest(boot);
    std::array::from_fn(|index| digest[index])
}

fn encode_list<'a>(items: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut body = Vec::new();
    for item in items {
        body.extend((item.len() as u32).to_le_bytes());
        body.extend(item);
    }
    body
}

fn decode_list(mut body: &[u8]) -> Option<Vec<&[u8]>> {
    let mut items = Vec::new();
    while !body.is_empty() {
        let (length, rest) = U32::read_from_prefix(body).ok()?;
        let (item, rest) = rest.split_at_checked(length.get() as usize)?;
        items.push(item);
        body = rest;
    }
    Some(items)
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
    /// A process asks to be a rank. Answered by `Welcome`, `Taken`, `Alone` or `Refused`.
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
    /// That rank has started the process, which is a world of one.
    Alone,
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
    /// A message between a rank and the job's monitor, in either direction and at any time. Not answered.
    Diagnostic(Vec<u8>),
    /// A rank has died, so no request will be answered. Sent unasked.
    Lost {
        /// The launcher's number for the rank that died.
        rank: u32,
        /// A clause that names the rank and says how.
        cause: String,
    },
    /// A request of one rank's, with a ticket that comes back in its `Outcome`.
    Errand(u64, Errand),
    /// What has come of the errand with this ticket.
    Outcome(u64, Outcome),
}

/// Why bytes are not a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
            Self::Welcome(job) => (2, job.encode()),
            Self::Taken(pid) => (3, pid.to_le_bytes().to_vec()),
            Self::Refused => (4, Vec::new()),
            Self::Card(card) => (5, card.clone()),
            Self::Cards(cards) => (6, encode_list(cards.iter().map(Vec::as_slice))),
            Self::Finalizing => (7, Vec::new()),
            Self::Finalized => (8, Vec::new()),
            Self::Abort(code, text) => (9, [&code.to_le_bytes(), text.as_bytes()].concat()),
            Self::Diagnostic(bytes) => (10, bytes.clone()),
            Self::Lost { rank, cause } => (11, [&rank.to_le_bytes(), cause.as_bytes()].concat()),
            Self::Errand(ticket, errand) => (12, postcard::to_allocvec(&(ticket, errand)).unwrap_or_default()),
            Self::Outcome(ticket, outcome) => (13, postcard::to_allocvec(&(ticket, outcome)).unwrap_or_default()),
            Self::Alone => (14, Vec::new()),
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

    fn decode(kind: u32, body: &[u8]) -> Option<Self> {
        Some(match kind {
            1 => {
                JoinBody::read_from_bytes(body).map(|it| Self::Join { key: it.key.get(), rank: it.rank.get() }).ok()?
            }
            2 => Self::Welcome(Description::decode(body)?),
            3 => Self::Taken(U32::read_from_bytes(body).ok()?.get()),
            4 => Self::Refused,
            5 => Self::Card(body.to_vec()),
            6 => Self::Cards(decode_list(body)?.into_iter().map(<[u8]>::to_vec).collect()),
            7 => Self::Finalizing,
            8 => Self::Finalized,
            9 => {
                let (code, text) = I32::read_from_prefix(body).ok()?;
                Self::Abort(code.get(), String::from_utf8_lossy(text).into_owned())
            }
            10 => Self::Diagnostic(body.to_vec()),
            11 => {
                let (rank, cause) = U32::read_from_prefix(body).ok()?;
                Self::Lost { rank: rank.get(), cause: String::from_utf8_lossy(cause).into_owned() }
            }
            12 => postcard::from_bytes(body).map(|(ticket, errand)| Self::Errand(ticket, errand)).ok()?,
            13 => postcard::from_bytes(body).map(|(ticket, outcome)| Self::Outcome(ticket, outcome)).ok()?,
            14 => Self::Alone,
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
            Message::Welcome(Description {
                hosts: vec![0, 1, 0],
                host_names: vec!["a".into(), "b".into()],
                application: 1,
                first: 5,
                parents: Parents::Far,
                address_hint: "10.0.0.1".parse().ok(),
                ..Description::new(3, None).unwrap()
            }),
            Message::Taken(99),
            Message::Refused,
            Message::Alone,
            Message::Card(vec![0, 1, 2]),
            Message::Cards(vec![vec![], vec![5; 300], vec![]]),
            Message::Finalizing,
            Message::Finalized,
            Message::Abort(-3, "größe".into()),
            Message::Diagnostic(vec![9; 40]),
            Message::Lost { rank: 2, cause: "rank 2 left".into() },
            Message::Errand(4, Errand::Lookup("ocean".into())),
            Message::Outcome(4, Err("no such name".into())),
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
