//! The messages between a rank and the launcher. They change with [`VERSION`].
//!
//! A frame is a header and one [`Message`] in postcard's format. The header has the same layout in every version, so
//! that either end can name the other's version when it refuses it.

use crate::request::{LauncherRequest, Outcome};
use crate::{Entry, Error, HostMap, Neighbors, PageId, Publication, Summaries};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::net::IpAddr;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The version of this protocol.
pub const VERSION: u32 = 8;
/// The longest publication, abort message or diagnostic message, in bytes.
pub const MAX_PAYLOAD: usize = 1 << 20;
/// The longest body that a rank sends: [`MAX_PAYLOAD`] bytes, and the few numbers beside them.
pub const MAX_BODY: usize = MAX_PAYLOAD + 16;
const MAGIC: [u8; 4] = *b"RkWr";

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    magic: [u8; 4],
    version: U32,
    /// Programs up to version 5 wait for a header of this length before they look at the version.
    unused: [u8; 4],
    length: U64,
}

/// Where the rank is that spawned a job, as seen from the job's rank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parents {
    /// The job was not spawned.
    None,
    /// On the same host.
    Near,
    /// On another host.
    Far,
}

/// What every rank of a job is told.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    /// Tells jobs apart; random, but not secret.
    pub id: u64,
    /// Random bytes that only the job's ranks know. They are on no command line and in no environment.
    pub secret: [u8; 32],
    /// How many ranks there are.
    pub size: u32,
    /// How many cores the job can use on this host, by affinity and cgroup quota, before any rank was bound.
    pub cores: u32,
    /// The transport that the user named.
    pub transport: Option<String>,
    /// The host of each rank. Hosts are numbered in order of their first ranks.
    pub hosts: HostMap,
    /// The name of this rank's host.
    pub host_name: String,
    /// Whether some host has more ranks than cores. All ranks get the same answer.
    pub crowded: bool,
    /// Which program of `mpiexec A : B` this rank runs, counted from 0.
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
            hosts: HostMap::one_host(size),
            host_name: host_name(),
            crowded: size > cores,
            application: 0,
            address_hint: None,
            family: id,
            first: 0,
            universe: cores,
            parents: Parents::None,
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

/// Random bytes fit for a secret.
pub fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::Random(error.into()))?;
    Ok(bytes)
}

/// What all ranks of a job are told once all have published.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The number by which pages are asked for.
    pub exchange: u32,
    /// Of all ranks.
    pub summaries: Summaries,
    /// Of all ranks if they fit one page, and otherwise of none.
    pub entries: Vec<Entry>,
}

/// One frame, in either direction.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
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
    /// A rank's part of an exchange. Answered by `Published` once every rank has sent one.
    Publish(Publication),
    /// Every rank has published.
    Published(Answer, Neighbors),
    /// A rank wants some addresses, at any time after that. Answered by `Page`.
    WantPage(PageId),
    /// Those addresses, or none if there is no such page.
    Page(PageId, Vec<Entry>),
    /// A rank has begun to finalize. Answered by `Finalized` once all have.
    Finalizing,
    /// Every rank has begun to finalize.
    Finalized,
    /// A rank ends the job, with this code and message. Not answered.
    Abort(i32, String),
    /// A message between a rank and the job's monitor, in either direction and at any time. Not answered.
    Diagnostic(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A rank has died, so no request will be answered. Sent unasked.
    Lost {
        /// The launcher's number for the rank that died.
        rank: u32,
        /// A clause that names the rank and says how.
        cause: String,
    },
    /// A request of one rank's, with a ticket that comes back in its `Outcome`.
    Request(u64, LauncherRequest),
    /// What has come of the request with this ticket.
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
        let body = postcard::to_allocvec(self).expect("every list in a message knows its length");
        let length = U64::new(body.len() as u64);
        [Header { magic: MAGIC, version: VERSION.into(), unused: [0; 4], length }.as_bytes(), &body].concat()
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
        let message = Self::decode(body).ok_or(Unreadable::Malformed)?;
        received.drain(..size_of::<Header>() + body.len());
        Ok(Some(message))
    }

    fn decode(body: &[u8]) -> Option<Self> {
        match postcard::take_from_bytes(body).ok()? {
            (Self::Welcome(job), _) if !job.hosts.covers(job.size) => None,
            (message, rest) => rest.is_empty().then_some(message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: PageId = PageId { exchange: 1, first: 64 };

    #[test]
    fn every_message_survives_arriving_a_byte_at_a_time() {
        let sent = [
            Message::Join { key: u128::MAX - 1, rank: 7 },
            Message::Welcome(Description::new(3, Some("tcp".into())).unwrap()),
            Message::Welcome(Description {
                hosts: HostMap::from_iter([0, 1, 0]),
                host_name: "b".into(),
                application: 1,
                first: 5,
                parents: Parents::Far,
                address_hint: "10.0.0.1".parse().ok(),
                ..Description::new(3, None).unwrap()
            }),
            Message::Taken(99),
            Message::Refused,
            Message::Alone,
            Message::Publish(Publication { summary: vec![0], for_host: vec![1], address: vec![2] }),
            Message::Published(Answer::default(), Neighbors::default()),
            Message::WantPage(PAGE),
            Message::Page(PAGE, vec![Entry { host_name: "a".into(), address: vec![5; 300] }]),
            Message::Finalizing,
            Message::Finalized,
            Message::Abort(-3, "größe".into()),
            Message::Diagnostic(vec![9; 40]),
            Message::Lost { rank: 2, cause: "rank 2 left".into() },
            Message::Request(4, LauncherRequest::Lookup("ocean".into())),
            Message::Outcome(4, Err("no such name".into())),
        ];
        let (mut received, mut decoded) = (Vec::new(), Vec::new());
        for byte in sent.iter().flat_map(Message::encode) {
            received.push(byte);
            decoded.extend(Message::take(&mut received, MAX_BODY).unwrap());
        }
        assert!(decoded == sent && received.is_empty());
    }

    #[test]
    fn another_version_garbage_and_long_frames_are_refused_from_the_header() {
        let mut frame = Message::Diagnostic(vec![0; 98]).encode();
        frame.truncate(size_of::<Header>());
        assert_eq!(Message::take(&mut frame, 99).err(), Some(Unreadable::Malformed));
        frame[4] = 9;
        assert_eq!(Message::take(&mut frame, 100).err(), Some(Unreadable::Version(9)));
        assert_eq!(Message::take(&mut vec![b'x'; 64], 100).err(), Some(Unreadable::Malformed));
    }

    #[test]
    fn the_longest_messages_of_a_rank_fit_the_limit() {
        let abort = Message::Abort(i32::MIN, "x".repeat(MAX_PAYLOAD));
        let third = || vec![0; MAX_PAYLOAD / 3];
        let publication = Publication { summary: third(), for_host: third(), address: third() };
        for message in [Message::Publish(publication), Message::Diagnostic(vec![0; MAX_PAYLOAD]), abort] {
            assert!(Message::take(&mut message.encode(), MAX_BODY) == Ok(Some(message)));
        }
    }

    #[test]
    fn a_body_that_is_cut_padded_or_inconsistent_is_refused() {
        let body = |message: Message| message.encode().split_off(size_of::<Header>());
        let job = || Description::new(2, None).unwrap();
        let mut endless_list = body(Message::Page(PAGE, Vec::new()));
        endless_list.splice(3.., postcard::to_allocvec(&u64::MAX).unwrap());
        for bad in [
            endless_list,
            body(Message::Diagnostic(vec![0; 9]))[..5].to_vec(),
            [body(Message::Finalized), vec![0]].concat(),
            body(Message::Welcome(Description { hosts: HostMap::one_host(1), ..job() })),
            body(Message::Welcome(Description { hosts: HostMap::from_iter([0, 1, 0]), ..job() })),
        ] {
            assert!(Message::decode(&bad).is_none(), "{bad:?}");
        }
    }

    /// Version 5 reads 20 bytes, and expects the version in the second four.
    #[test]
    fn a_refusal_has_the_header_that_earlier_versions_read() {
        let refusal = Message::Refused.encode();
        assert!(refusal.len() >= 20 && refusal.starts_with(&[*b"RkWr", VERSION.to_le_bytes()].concat()));
    }
}
