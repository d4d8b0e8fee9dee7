//! The ranks that have a file open, and the exchanges among them.

use rankwire_engine::{
    Blocks, Buffer, Collective, CommId, Error, Operands, Party, Rank, RequestId, Result, Root, SendMode, Tag,
};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::driving::{finish, own_request};
use crate::error::{error_of_code, refuse};

/// What a rank tells the others when they agree.
pub(crate) type Values = [u64; 5];

/// The point of a collective call at which ranks agree, so that different calls are told apart.
#[derive(Clone, Copy)]
pub(crate) enum Topic {
    Open,
    Close,
    Resize,
    Preallocate,
    Sync,
    View,
    Atomicity,
    Seek,
    Order,
    Read,
    Write,
}

/// The kinds of message on a file's communicator.
#[derive(Clone, Copy)]
pub(crate) enum Channel {
    Stripes,
    Data,
    PointerChange,
    PointerValue,
    LockQuestion,
    LockGrant,
    LockRelease,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Contribution {
    topic: u32,
    /// Of the rank's error, or 0.
    class: i32,
    message_bytes: u64,
    values: Values,
}

#[derive(Clone, Copy)]
pub(crate) struct Team {
    /// The file's own.
    pub comm: CommId,
    pub rank: usize,
    pub size: usize,
}

/// # Safety
/// `values` is kept, and not changed, until the requests that use the result have ended.
pub(crate) unsafe fn readable(values: &(impl IntoBytes + Immutable + ?Sized)) -> Buffer {
    // SAFETY: passed on to the caller.
    unsafe { Buffer::bytes(values.as_bytes().as_ptr(), size_of_val(values)) }
}

/// # Safety
/// `values` is kept, and not used, until the requests that use the result have ended.
pub(crate) unsafe fn writable(values: &mut (impl FromBytes + IntoBytes + ?Sized)) -> Buffer {
    let bytes = values.as_mut_bytes();
    // SAFETY: passed on to the caller, and any bytes are valid.
    unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) }
}

impl Team {
    pub fn is_leader(self) -> bool {
        self.rank == 0
    }

    pub fn send(self, to: usize, channel: Channel, buffer: Buffer) -> Result<RequestId> {
        let (to, tag) = (Party::Rank(Rank(to as u32)), Tag(channel as u32));
        own_request(|engine| engine.start_send(self.comm, to, tag, SendMode::Standard, buffer))
    }

    /// From any rank, if none is named.
    pub fn receive(self, from: Option<usize>, channel: Channel, buffer: Buffer) -> Result<RequestId> {
        let from = from.map_or(Party::Any, |rank| Party::Rank(Rank(rank as u32)));
        own_request(|engine| engine.start_receive(self.comm, from, Some(Tag(channel as u32)), buffer))
    }

    async fn in_place<T: FromBytes + IntoBytes>(self, collective: Collective, values: &mut [T]) -> Result<()> {
        let request = {
            // SAFETY: the request is awaited below.
            let operands = Operands { receive: Blocks::One(unsafe { writable(values) }), ..Operands::default() };
            own_request(|engine| engine.start_collective(self.comm, &collective, operands))?
        };
        finish(request).await.map(drop)
    }

    /// Replaces the value for each rank with that rank's value for this one.
    pub async fn all_to_all<T: FromBytes + IntoBytes>(self, values: &mut [T]) -> Result<()> {
        let bytes = size_of::<T>();
        self.in_place(Collective::Alltoall { send: bytes, receive: bytes, in_place: true }, values).await
    }

    /// Gives every rank's values. If any has an error instead, all fail: with their own, or else the lowest rank's.
    pub async fn agree(self, topic: Topic, mine: Result<Values>) -> Result<Vec<Values>> {
        let mut message = mine.as_ref().err().map(Error::to_string).unwrap_or_default().into_bytes();
        let mut contributions = vec![Contribution::new_zeroed(); self.size];
        contributions[self.rank] = Contribution {
            topic: topic as u32,
            class: mine.as_ref().err().map_or(0, |error| error.class() as i32),
            message_bytes: message.len() as u64,
            values: mine.clone().unwrap_or_default(),
        };
        let bytes = size_of::<Contribution>();
        self.in_place(Collective::Allgather { send: bytes, receive: bytes, in_place: true }, &mut contributions)
            .await?;

        if let Some(rank) = contributions.iter().position(|contribution| contribution.class != 0) {
            message.resize(contributions[rank].message_bytes as usize, 0);
            let broadcast = Collective::Broadcast { bytes: message.len(), root: Root::Rank(rank as u32) };
            self.in_place(broadcast, &mut message).await?;
            mine?;
            let message = String::from_utf8_lossy(&message);
            return Err(error_of_code(
                contributions[rank].class,
                format_args!("on rank {rank} of the file: {message}"),
            ));
        }
        if let Some(rank) = contributions.iter().position(|contribution| contribution.topic != topic as u32) {
            refuse!(NotSame, "ranks {} and {rank} made different collective calls on the file", self.rank);
        }
        Ok(contributions.iter().map(|contribution| contribution.values).collect())
    }

    /// Like [`Team::agree`], for one value a rank.
    pub async fn gather(self, topic: Topic, mine: Result<u64>) -> Result<Vec<u64>> {
        let all = self.agree(topic, mine.map(|value| [value, 0, 0, 0, 0])).await?;
        Ok(all.iter().map(|values| values[0]).collect())
    }

    /// Gives `mine` back once all ranks are known to have succeeded.
    pub async fn confirm<T>(self, topic: Topic, mine: Result<T>) -> Result<T> {
        let outcome = mine.as_ref().map(|_| 0).map_err(Error::clone);
        self.gather(topic, outcome).await?;
        mine
    }

    /// Gives a value that all ranks must have.
    pub async fn same(self, topic: Topic, what: &str, mine: Result<i64>) -> Result<i64> {
        let all = self.gather(topic, mine.map(i64::cast_unsigned)).await?;
        if let Some(rank) = all.iter().position(|&value| value != all[0]) {
            refuse!(NotSame, "{what} is {} on rank 0 but {} on rank {rank}", all[0] as i64, all[rank] as i64);
        }
        Ok(all[0].cast_signed())
    }
}
