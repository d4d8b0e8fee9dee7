//! Partitioned sends and receives.
//!
//! When it is set up, the sender tells the receiver how it cuts the buffer and which tags it has reserved. After
//! that each partition is a message of its own, which leaves as soon as it is ready.

use rankwire_diagnose::{Need, Ranks};
use rankwire_matching::Pattern;
use rankwire_protocol::{Endpoint, Outgoing, TransferId};
use rankwire_transport::{PeerId, Transport};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::communicator::Lane;
use crate::error::refuse;
use crate::messaging::check_tag;
use crate::owned::Owned;
use crate::request::{Kind, TaskKey, Work};
use crate::watch::{need_of, signature};
use crate::{
    Buffer, CommId, Completion, Engine, Error, ErrorClass, MAX_TAG, Party, RequestId, RequestState, Result, Status, Tag,
};

const MAX_PARTITIONS: usize = 1 << 24;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Offer {
    bytes: U64,
    partitions: U32,
    first_tag: U32,
}

impl Offer {
    fn partitions(&self) -> usize {
        self.partitions.get() as usize
    }

    /// The tags lie above those of users, which the offers travel under.
    fn tag(&self, partition: usize) -> Tag {
        Tag(self.first_tag.get().wrapping_add(partition as u32) | (MAX_TAG.0 + 1))
    }
}

#[derive(Clone, Copy)]
enum Side {
    Send(Option<Outgoing>),
    Receive(Option<(Pattern, PeerId)>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Waiting,
    Moving(TransferId),
    Done,
}

pub(crate) struct Partitioned {
    side: Side,
    buffer: Buffer,
    /// As the user of this side cuts the buffer.
    partitions: usize,
    offer: Offer,
    /// The offer on its way.
    greeting: Option<(TransferId, Owned)>,
    /// As the sender cuts it; empty until a receiver has the offer.
    parts: Vec<Part>,
    /// The parts before this one are done.
    settled: usize,
    active: bool,
    status: Status,
    error: Option<Error>,
}

impl Partitioned {
    fn new(side: Side, buffer: Buffer, partitions: usize, status: Status) -> Result<Self> {
        if partitions > MAX_PARTITIONS || !buffer.len().is_multiple_of(partitions) {
            refuse!(
                Arg,
                "the buffer cannot be cut into {partitions} equal partitions, or that is past {MAX_PARTITIONS}"
            );
        }
        let offer =
            Offer { bytes: (buffer.len() as u64).into(), partitions: (partitions as u32).into(), first_tag: 0.into() };
        let (greeting, parts, error) = (None, Vec::new(), None);
        Ok(Self { side, buffer, partitions, offer, greeting, parts, settled: 0, active: false, status, error })
    }

    /// If this is a send with some of the `count` tags from `first`, how far past `first` its own end.
    fn tags_in_way(&self, first: u32, count: u32) -> Option<u32> {
        let own = self.offer.partitions.get();
        let end = self.offer.first_tag.get().wrapping_add(own).wrapping_sub(first) & MAX_TAG.0;
        (matches!(self.side, Side::Send(_)) && (1..own + count).contains(&end)).then_some(end)
    }

    fn part(&self, index: usize) -> Buffer {
        let length = self.offer.bytes.get() as usize / self.offer.partitions();
        let start = (index * length).min(self.buffer.len());
        self.buffer.part(start, length.min(self.buffer.len() - start))
    }

    pub fn state(&self) -> RequestState {
        match self.active {
            false => RequestState::Inactive,
            true if self.greeting.is_none() && self.settled == self.offer.partitions() => RequestState::Complete,
            true => RequestState::Pending,
        }
    }

    pub fn report(&self) -> (Status, Option<Error>) {
        if self.active { (self.status, self.error.clone()) } else { (Status::EMPTY, None) }
    }

    /// Returns the memory that it will write.
    pub fn activate(&mut self) -> Buffer {
        (self.active, self.settled) = (true, 0);
        self.parts.clear();
        if let Side::Send(_) = self.side {
            self.parts.resize(self.partitions, Part::Waiting);
        }
        if let Side::Receive(Some(_)) = self.side { self.buffer.clone() } else { Buffer::default() }
    }

    /// What it needs and what it is, if it is pending.
    pub fn explain<T: Transport>(&self, me: PeerId, endpoint: &Endpoint<T>) -> Option<(Need, String)> {
        let of = |transfer| need_of(endpoint.inspect(transfer).map(|found| found.0), Ranks::default);
        let parts = self.parts.iter().map(|&part| match part {
            Part::Waiting => Need::Program(me.0),
            Part::Moving(transfer) => of(transfer),
            Part::Done => Need::Nothing,
        });
        let need = Need::all(parts.chain(self.greeting.as_ref().map(|greeting| of(greeting.0))));
        let (data, unready) =
            (signature(&self.buffer, self.buffer.len()), self.parts.iter().filter(|&&it| it == Part::Waiting));
        let words = match self.side {
            Side::Receive(from) => {
                let (pattern, peer) = from?;
                format!("a partitioned receive of {data} from rank {} of the job, tag {}", peer.0, pattern.tag?)
            }
            Side::Send(to) => {
                let to = to.map_or("MPI_PROC_NULL".into(), |to| {
                    format!("rank {} of the job, tag {}", to.peer.0, to.envelope.tag)
                });
                format!("a partitioned send of {data} to {to}, with {} partitions not ready", unready.count())
            }
        };
        (self.state() == RequestState::Pending).then_some((need, words))
    }

    pub fn deactivate(&mut self) {
        self.active = false;
    }

    /// An offer that is still on its way keeps its place in the order of matching, and so its few bytes.
    pub fn close<T: Transport>(&mut self, endpoint: &mut Endpoint<T>) {
        if let Some((transfer, bytes)) = self.greeting.take()
            && endpoint.finish(transfer).is_none()
        {
            endpoint.detach(transfer);
            std::mem::forget(bytes);
        }
    }

    /// Says whether it is still pending.
    pub fn advance<T: Transport>(&mut self, endpoint: &mut Endpoint<T>) -> bool {
        if let Some((transfer, bytes)) = &self.greeting {
            let Some(outcome) = endpoint.finish(*transfer) else { return true };
            self.error = Completion::of(outcome, endpoint).error;
            bytes.buffer().read(0, self.offer.as_mut_bytes());
            self.greeting = None;
            let (offered, room) = (self.offer.bytes.get(), self.buffer.len());
            if offered != room as u64 {
                let class = if offered > room as u64 { ErrorClass::Truncate } else { ErrorClass::Count };
                let message = format_args!("a partitioned send of {offered} bytes meets a receive of {room}");
                self.error.get_or_insert(Error::new(class, message));
            }
        }
        if let Side::Receive(from) = self.side {
            for index in self.parts.len()..self.offer.partitions() {
                self.parts.push(from.map_or(Part::Done, |(pattern, peer)| {
                    let pattern = Pattern { tag: Some(self.offer.tag(index)), ..pattern };
                    Part::Moving(endpoint.receive(pattern, Some(peer), self.part(index)))
                }));
            }
        }
        while self.settled < self.parts.len() && self.settle(self.settled, endpoint) {
            self.settled += 1;
        }
        self.state() == RequestState::Pending
    }

    /// Says whether a part is done.
    fn settle<T: Transport>(&mut self, index: usize, endpoint: &mut Endpoint<T>) -> bool {
        if let Part::Moving(transfer) = self.parts[index]
            && let Some(outcome) = endpoint.finish(transfer)
        {
            self.parts[index] = Part::Done;
            self.error = self.error.take().or(Completion::of(outcome, endpoint).error);
        }
        self.parts[index] == Part::Done
    }
}

impl<T: Transport> Engine<T> {
    /// An inactive request to send `buffer` in `partitions` equal parts.
    pub fn prepare_partitioned_send(
        &mut self,
        comm: CommId,
        to: Party,
        tag: Tag,
        partitions: usize,
        buffer: Buffer,
    ) -> Result<RequestId> {
        let outgoing = self
            .partner(comm, to, tag)?
            .map(|member| self.route(comm).map(|route| route.to(member, Lane::Partitions, tag)));
        let outgoing = outgoing.transpose()?;
        let mut send = Partitioned::new(Side::Send(outgoing), buffer, partitions, Status::EMPTY)?;
        send.offer.first_tag = self.reserve_tags(comm, partitions as u32)?.into();
        if let Some(outgoing) = outgoing {
            let bytes = Owned::of_bytes(send.offer.as_bytes())?;
            send.greeting = self.send_own_copy(outgoing, &bytes, &send.buffer).map(|transfer| (transfer, bytes));
        }
        Ok(self.add_inactive(comm, Work::Partitioned(Box::new(send))).into())
    }

    /// An inactive request to receive `buffer` in `partitions` equal parts, which need not be the sender's.
    pub fn prepare_partitioned_receive(
        &mut self,
        comm: CommId,
        from: Party,
        tag: Tag,
        partitions: usize,
        buffer: Buffer,
    ) -> Result<RequestId> {
        let incoming = self
            .partner(comm, from, tag)?
            .map(|member| self.route(comm).map(|route| route.from(member, Lane::Partitions, tag)));
        let incoming = incoming.transpose()?;
        let status = incoming.map_or(Status::NOBODY, |_| Status {
            source: from,
            tag: Some(tag),
            bytes: buffer.len(),
            cancelled: false,
        });
        let mut receive = Partitioned::new(Side::Receive(incoming), buffer, partitions, status)?;
        if let Some((pattern, peer)) = incoming {
            let bytes = Owned::of_bytes(Offer::new_zeroed().as_bytes())?;
            receive.greeting = Some((self.endpoint.receive(pattern, Some(peer), bytes.buffer()), bytes));
        }
        let expected =
            receive.greeting.as_ref().filter(|_| self.is_observed()).map(|it| (it.0, receive.buffer.clone()));
        let key = self.add_inactive(comm, Work::Partitioned(Box::new(receive)));
        if let Some((greeting, buffer)) = expected {
            self.expect_message(key, greeting, &buffer);
        }
        Ok(key.into())
    }

    /// The first of `count` consecutive tags that no live send on `comm` has.
    fn reserve_tags(&mut self, comm: CommId, count: u32) -> Result<u32> {
        let (all, start) = (u64::from(MAX_TAG.0) + 1, self.communicator(comm)?.partition_tags);
        let mut first = start;
        // Until the numbers wrap, none can be taken.
        while first + u64::from(count) > all
            && let Some(skip) = self.tasks.values().find_map(|task| match &task.work {
                Work::Partitioned(live) if task.comm == comm => live.tags_in_way(first as u32, count),
                _ => None,
            })
        {
            first += u64::from(skip);
            if first - start > all {
                refuse!(Other, "the partitioned sends on this communicator have {all} partitions between them already");
            }
        }
        self.communicator_mut(comm)?.partition_tags = first + u64::from(count);
        Ok(first as u32)
    }

    fn partner(&self, comm: CommId, party: Party, tag: Tag) -> Result<Option<u32>> {
        check_tag(tag)?;
        match (self.route(comm)?, party) {
            (route, Party::Rank(rank)) => route.target(rank).map(Some),
            (_, Party::Any) => refuse!(Rank, "a partitioned operation cannot use MPI_ANY_SOURCE"),
            (_, Party::Nobody) => Ok(None),
        }
    }

    fn partitioned(&mut self, request: RequestId, partition: usize) -> Result<(&mut Partitioned, &mut Endpoint<T>)> {
        let key: Option<TaskKey> = self.work(request)?.map(|(key, _)| key);
        let Some(Work::Partitioned(found)) = key.map(|key| &mut self.tasks[key].work) else {
            refuse!(Request, "the request is not a partitioned one");
        };
        let partitions = found.partitions;
        if partition >= partitions {
            refuse!(Arg, "there is no partition {}: the request has {partitions}", partition as isize);
        }
        Ok((found, &mut self.endpoint))
    }

    /// Sends one partition of an active partitioned send.
    pub fn mark_ready(&mut self, request: RequestId, partition: usize) -> Result<()> {
        let (send, endpoint) = self.partitioned(request, partition)?;
        let (Side::Send(outgoing), true) = (send.side, send.active) else {
            refuse!(Request, "only a partitioned send that has been started has partitions to mark as ready");
        };
        if send.parts[partition] != Part::Waiting {
            refuse!(Arg, "partition {partition} has been marked as ready already");
        }
        crate::device::await_copies(&send.buffer);
        let transfer = outgoing.and_then(|mut outgoing| {
            outgoing.envelope.tag = send.offer.tag(partition);
            endpoint.send(outgoing, send.part(partition))
        });
        send.parts[partition] = transfer.map_or(Part::Done, Part::Moving);
        let part = send.part(partition);
        if let (Kind::Task(key), true) = (request.kind(), self.is_observed()) {
            self.audit_read(key, &part);
        }
        self.advanced_at = None;
        Ok(())
    }

    /// Whether one partition of a partitioned receive is there. It makes no progress.
    pub fn has_arrived(&mut self, request: RequestId, partition: usize) -> Result<bool> {
        let (receive, endpoint) = self.partitioned(request, partition)?;
        if let Side::Send(_) = receive.side {
            refuse!(Request, "only a partitioned receive has partitions that arrive");
        }
        // After an error the two sides may differ in length, and then their parts do not line up.
        if receive.state() != RequestState::Pending || receive.greeting.is_some() || receive.error.is_some() {
            return Ok(receive.state() != RequestState::Pending);
        }
        let (theirs, ours) = (receive.parts.len(), receive.partitions);
        let mut covering = partition * theirs / ours..((partition + 1) * theirs).div_ceil(ours);
        Ok(covering.all(|index| receive.settle(index, endpoint)))
    }
}
