//! Partitioned sends and receives.
//!
//! When it is set up, the sender tells the receiver how it cuts the buffer and which tags it has reserved. After
//! that each partition is a message of its own, which leaves as soon as it is ready.

use std::cell::RefCell;
use std::rc::Rc;

use rankwire_diagnose::{Need, Ranks};
use rankwire_matching::Pattern;
use rankwire_protocol::{Endpoint, Outgoing, TransferId};
use rankwire_replay::{Call, CallKind};
use rankwire_transport::{PeerId, Transport};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::send::transmit;
use crate::base::hooks::Event;
use crate::base::{
    Awaited, Buffer, CommId, Error, ErrorClass, Form, Kind, MAX_TAG, Owned, Party, RequestId, Result, SendMode, Status,
    Tag, TaskKey, check_tag, device, refuse, signature,
};
use crate::comm::{Lane, Route};
use crate::peers::completion;
use crate::request::{Core, Link, Persistent, Step, Task, need_of};
use crate::wait::{Caller, Holder};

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

struct Partitioned {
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
        Ok(Self { side, buffer, partitions, offer, greeting, parts, settled: 0, status, error })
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

    fn is_complete(&self) -> bool {
        self.greeting.is_none() && self.settled == self.offer.partitions()
    }

    /// The transfer that it cannot go on without. If there is none, it waits for a partition to be marked as ready.
    fn awaited(&self) -> Option<TransferId> {
        match (&self.greeting, self.parts.get(self.settled)) {
            (&Some((transfer, _)), _) | (None, Some(&Part::Moving(transfer))) => Some(transfer),
            _ => None,
        }
    }

    /// What it needs and what it is.
    fn explain<T: Transport>(&self, me: PeerId, endpoint: &Endpoint<T>) -> Option<(Need, String)> {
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
        Some((need, words))
    }

    fn advance<T: Transport>(&mut self, endpoint: &mut Endpoint<T>) {
        if let Some((transfer, bytes)) = &self.greeting {
            let Some(outcome) = endpoint.finish(*transfer) else { return };
            self.error = completion(outcome, endpoint).error;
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
    }

    /// Says whether a part is done.
    fn settle<T: Transport>(&mut self, index: usize, endpoint: &mut Endpoint<T>) -> bool {
        if let Part::Moving(transfer) = self.parts[index]
            && let Some(outcome) = endpoint.finish(transfer)
        {
            self.parts[index] = Part::Done;
            self.error = self.error.take().or(completion(outcome, endpoint).error);
        }
        self.parts[index] == Part::Done
    }
}

/// The persistent request's operation, which each start's task shares.
struct Shared(RefCell<Partitioned>);

impl<T: Link> Persistent<T> for Shared {
    fn start(self: Rc<Self>, core: &mut Core<T>, comm: CommId) -> Result<RequestId> {
        let written = {
            let Partitioned { side, buffer, partitions, parts, settled, .. } = &mut *self.0.borrow_mut();
            *settled = 0;
            *parts = vec![Part::Waiting; if let Side::Send(_) = side { *partitions } else { 0 }];
            if let Side::Receive(Some(_)) = side { buffer.clone() } else { Buffer::default() }
        };
        device::await_copies(&written);
        let key = core.requests.add_task(comm, self);
        core.report(Event::Began { request: key.into(), form: Form::Nonblocking, sent: None });
        core.report(Event::Writes(key.into(), &written));
        Ok(core.launch(key))
    }

    fn close(&self, core: &mut Core<T>, is_pending: bool) -> Result<()> {
        if is_pending {
            refuse!(Request, "a partitioned request cannot be freed while active");
        }
        // An offer that is still on its way keeps its place in the order of matching, and so its few bytes.
        if let Some((transfer, bytes)) = self.0.borrow_mut().greeting.take()
            && core.endpoint.finish(transfer).is_none()
        {
            core.endpoint.detach(transfer);
            std::mem::forget(bytes);
        }
        Ok(())
    }
}

impl<T: Link> Task<T> for Rc<Shared> {
    fn advance(&mut self, core: &mut Core<T>, key: TaskKey) -> Step {
        let mut operation = self.0.borrow_mut();
        operation.advance(&mut core.endpoint);
        operation.awaited().into_iter().for_each(|transfer| core.wake_after_transfer(key, transfer));
        if operation.is_complete() { Step::Over((operation.status, operation.error.clone())) } else { Step::Blocked }
    }

    fn explain(&self, core: &mut Core<T>, key: TaskKey) -> Awaited {
        let (explained, comm) = (self.0.borrow().explain(core.peers.me, &core.endpoint), core.requests.comm(key));
        let on_comm = |(need, words)| Awaited::new(need, format!("{words}, on {}", core.name_of(comm)));
        explained.map(on_comm).unwrap_or_default()
    }

    fn allow_cancel(&self) -> Result<()> {
        refuse!(Request, "a partitioned operation cannot be cancelled")
    }
}

impl<H: Holder> Caller<H> {
    /// An inactive request to send `buffer` in `partitions` equal parts.
    pub fn prepare_partitioned_send(
        &mut self,
        comm: CommId,
        to: Party,
        tag: Tag,
        partitions: usize,
        buffer: Buffer,
    ) -> Result<RequestId> {
        let outgoing = self.partner(comm, to, tag)?.map(|(route, member)| route.to(member, Lane::Partitions, tag));
        let mut send = Partitioned::new(Side::Send(outgoing), buffer, partitions, Status::EMPTY)?;
        send.offer.first_tag = self.reserve_tags(comm, partitions as u32)?.into();
        if let Some(mut to) = outgoing {
            let bytes = Owned::of_bytes(send.offer.as_bytes())?;
            // Like a buffered send, the offer never waits for its receive.
            let label = self.with_tool(|tool, core| tool.label(core, comm, &mut to, SendMode::Buffered, &send.buffer));
            send.greeting = transmit(self, comm, to, bytes.buffer(), label.map(|it| it.bytes)).zip(Some(bytes));
        }
        Ok(self.add_persistent(comm, Shared(send.into())))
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
        let incoming = self.partner(comm, from, tag)?.map(|(route, member)| route.from(member, Lane::Partitions, tag));
        let whole = Status { source: from, tag: Some(tag), bytes: buffer.len(), cancelled: false };
        let status = if incoming.is_some() { whole } else { Status::NOBODY };
        let mut receive = Partitioned::new(Side::Receive(incoming), buffer, partitions, status)?;
        if let Some((pattern, peer)) = incoming {
            let bytes = Owned::of_bytes(Offer::new_zeroed().as_bytes())?;
            receive.greeting = Some((self.endpoint.receive(pattern, Some(peer), bytes.buffer()), bytes));
        }
        let (greeting, like) = (receive.greeting.as_ref().map(|it| it.0), &receive.buffer.clone());
        let request = self.add_persistent(comm, Shared(receive.into()));
        greeting.into_iter().for_each(|receive| self.report(Event::Expects { request, comm, receive, like }));
        Ok(request)
    }

    /// The first of `count` consecutive tags that no live send on `comm` has.
    fn reserve_tags(&mut self, comm: CommId, count: u32) -> Result<u32> {
        let (all, start) = (u64::from(MAX_TAG.0) + 1, *self.partition_tags(comm)?);
        let mut first = start;
        // Until the numbers wrap, none can be taken.
        while first + u64::from(count) > all
            && let Some(skip) = self.persistent_requests().filter(|it| it.0 == comm).find_map(|(_, operation)| {
                operation.downcast_ref::<Shared>()?.0.borrow().tags_in_way(first as u32, count)
            })
        {
            first += u64::from(skip);
            if first - start > all {
                refuse!(Other, "the partitioned sends on this communicator have {all} partitions between them already");
            }
        }
        *self.partition_tags(comm)? = first + u64::from(count);
        Ok(first as u32)
    }

    fn partner(&self, comm: CommId, party: Party, tag: Tag) -> Result<Option<(&Route, u32)>> {
        check_tag(tag)?;
        match (self.route(comm)?, party) {
            (route, Party::Rank(rank)) => Ok(Some((route, route.target(rank)?))),
            (_, Party::Any) => refuse!(Rank, "a partitioned operation cannot use MPI_ANY_SOURCE"),
            (_, Party::Nobody) => Ok(None),
        }
    }

    /// The operation, and the request of its current start.
    fn partitioned(&mut self, request: RequestId, partition: usize) -> Result<(Rc<Shared>, Option<RequestId>)> {
        let Some(found) = self.persistent::<Shared>(request)? else {
            refuse!(Request, "the request is not a partitioned one");
        };
        let partitions = found.0.0.borrow().partitions;
        if partition >= partitions {
            refuse!(Arg, "there is no partition {}: the request has {partitions}", partition as isize);
        }
        Ok(found)
    }

    /// Sends one partition of an active partitioned send.
    pub fn mark_ready(&mut self, request: RequestId, partition: usize) -> Result<()> {
        let (shared, active) = self.partitioned(request, partition)?;
        let mut send = shared.0.borrow_mut();
        let (Side::Send(outgoing), Some(active)) = (send.side, active) else {
            refuse!(Request, "only a partitioned send that has been started has partitions to mark as ready");
        };
        if send.parts[partition] != Part::Waiting {
            refuse!(Arg, "partition {partition} has been marked as ready already");
        }
        device::await_copies(&send.buffer);
        let transfer = outgoing.and_then(|mut outgoing| {
            outgoing.envelope.tag = send.offer.tag(partition);
            self.endpoint.send(outgoing, send.part(partition))
        });
        send.parts[partition] = transfer.map_or(Part::Done, Part::Moving);
        self.report(Event::Reads(active, &send.part(partition)));
        if let Kind::Task(key) = active.kind() {
            self.requests.wake(key);
        }
        Ok(())
    }

    /// Makes progress once, and says whether one partition of a partitioned receive is there.
    #[inline]
    pub fn test_partition(&mut self, request: RequestId, partition: usize) -> Result<bool> {
        let call = Call { kind: CallKind::Parrived, argument: Some(partition as u32) };
        self.poll_whether(call, |it| it.has_arrived(request, partition), |it| it.explain(request))
    }

    /// Whether one partition of a partitioned receive is there. It makes no progress.
    pub fn has_arrived(&mut self, request: RequestId, partition: usize) -> Result<bool> {
        let (shared, active) = self.partitioned(request, partition)?;
        let (mut receive, is_pending) = (shared.0.borrow_mut(), active.is_some_and(|it| self.is_pending(it)));
        if let Side::Send(_) = receive.side {
            refuse!(Request, "only a partitioned receive has partitions that arrive");
        }
        // After an error the two sides may differ in length, and then their parts do not line up.
        if !is_pending || receive.greeting.is_some() || receive.error.is_some() {
            return Ok(!is_pending);
        }
        let (theirs, ours) = (receive.parts.len(), receive.partitions);
        let mut covering = partition * theirs / ours..((partition + 1) * theirs).div_ceil(ours);
        Ok(covering.all(|index| receive.settle(index, &mut self.endpoint)))
    }
}
