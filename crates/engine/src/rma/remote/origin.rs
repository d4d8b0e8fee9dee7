//! The origin's side of an access to a remote target.

use std::cell::RefMut;

use rankwire_protocol::{Endpoint, TransferId};
use rankwire_transport::{PeerId, Transport, Urgency};

use super::backlog::{Outstanding, await_retired, explain_answer};
use super::rdma::WORD;
use super::wire::{self, Header, Kind, REQUEST};
use super::{Backlog, MOST_OUTSTANDING, Outbox, refusal};
use crate::base::{Awaited, Buffer, Owned, Result};
use crate::request::Link;
use crate::rma::local::Direction;
use crate::rma::place::Place;
use crate::rma::{Target, Update, Window, WindowId, Windows, await_transfer, no_window};
use crate::wait::{Caller, Holds};

/// A longer put is worth a second message, which saves a copy on each side.
const LONGEST_ENCLOSED: usize = 16 << 10;
/// A longer update travels in pieces, which stay in the second-level cache and are applied while the next ones move.
const LONGEST_UPDATE: usize = 512 << 10;

/// This process, as it sends to one rank of one window. None of its methods blocks.
pub struct Origin<'a, T> {
    pub(super) endpoint: &'a mut Endpoint<T>,
    pub(super) outbox: RefMut<'a, Outbox>,
    pub(super) window: RefMut<'a, Window>,
    pub(super) rank: u32,
    pub(super) peer: PeerId,
}

impl<'a, T: Link> Origin<'a, T> {
    pub fn new(caller: &'a mut Caller<impl Holds<Windows, Link = T>>, id: WindowId, rank: u32) -> Result<Self> {
        let (state, core) = caller.windows();
        let (table, outbox) = RefMut::map_split(state, |state| (&mut state.table, &mut state.outbox));
        let mut window = RefMut::filter_map(table, |table| table.find_mut(id)).map_err(|_| no_window())?;
        Ok(Self { endpoint: &mut core.endpoint, outbox, peer: window.member(rank)?.peer, window, rank })
    }

    pub(super) fn backlog(&mut self) -> &mut Backlog {
        self.window.backlog(self.rank)
    }

    fn header(&mut self, kind: Kind) -> Header {
        self.outbox.last_ticket = (self.outbox.last_ticket + 1) % REQUEST.0;
        self.backlog().contacted = true;
        Header::new(kind, self.window.members[self.rank as usize].window, self.window.me, self.outbox.last_ticket)
    }

    fn receive_answer(&mut self, header: &Header, answer: Buffer) -> TransferId {
        self.endpoint.receive(wire::from(Some(self.peer), header.answer_tag()), Some(self.peer), answer)
    }

    /// Sends an RMA request by way of the backlog. `answer` is where the answer goes, if it has one.
    fn send(&mut self, header: Header, place: Option<&Place>, operand: &Buffer, answer: Option<Buffer>) -> Result<()> {
        let message = header.write(place, operand, &mut self.outbox.pool)?;
        let mut outgoing = wire::to(self.peer, REQUEST);
        // Whatever completes a write flushes the link, but an answer should be on its way while the program computes.
        outgoing.urgency = if answer.is_some() && header.kind != Kind::Flush { Urgency::Soon } else { Urgency::Later };
        if let transfer @ Some(_) = self.endpoint.send(outgoing, message.buffer()) {
            self.push(Outstanding { transfer, held: message, ..Outstanding::default() });
        } else {
            self.outbox.pool.give(message);
        }
        if let Some(answer) = answer {
            let (due, transfer) = (Some(answer.len()), Some(self.receive_answer(&header, answer)));
            self.push(Outstanding { transfer, due, confirms: header.kind == Kind::Flush, ..Outstanding::default() });
        } else {
            self.backlog().unconfirmed = true;
        }
        Ok(())
    }

    /// Sends an RMA request that is only a header. Nothing waits for it to leave.
    pub fn tell(&mut self, kind: Kind) -> Result<()> {
        self.send_unlisted(kind, &Buffer::default()).map(drop)
    }

    /// Sends an RMA request about no place, past the backlog.
    fn send_unlisted(&mut self, kind: Kind, operand: &Buffer) -> Result<Header> {
        let header = self.header(kind);
        let message = header.write(None, operand, &mut self.outbox.pool)?;
        self.outbox.send_and_keep(self.endpoint, wire::to(self.peer, REQUEST), message);
        Ok(header)
    }

    /// Asks for an answer that covers the writes sent so far, unless there is no need.
    fn ask_to_confirm(&mut self) -> Result<()> {
        let backlog = self.window.members[self.rank as usize].backlog.as_mut();
        if backlog.is_some_and(|backlog| std::mem::take(&mut backlog.unconfirmed)) {
            let (header, held) = (self.header(Kind::Flush), self.outbox.pool.take(1)?);
            self.send(header, None, &Buffer::default(), Some(held.buffer()))?;
            self.push(Outstanding { held, ..Outstanding::default() });
        }
        Ok(())
    }

    fn send_transfer(&mut self, direction: Direction, data: Buffer, place: &Place) -> Result<()> {
        if direction == Direction::Get {
            let header = self.header(Kind::Get);
            return self.send(header, Some(place), &Buffer::default(), Some(data));
        }
        if place.bytes <= LONGEST_ENCLOSED || place.only_run().is_none() {
            let header = self.header(Kind::Put);
            return self.send(header, Some(place), &data, None);
        }
        let header = self.header(Kind::LongPut);
        self.send(header, Some(place), &Buffer::default(), None)?;
        // The request shares a packet with the data, and is answered after them.
        self.ask_to_confirm()?;
        let transfer = self.endpoint.send(wire::to(self.peer, header.data_tag()), data);
        self.push(Outstanding { transfer, ..Outstanding::default() });
        Ok(())
    }
}

/// Sends an RMA request about no place, and gives the length of its answer, of which `answer` has the start.
pub fn exchange<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    (id, rank): (WindowId, u32),
    (kind, operand): (Kind, &Buffer),
    answer: &Owned,
    explain: impl Fn(&mut Caller<H>) -> Awaited,
) -> Result<usize> {
    let mut origin = Origin::new(caller, id, rank)?;
    let transfer = origin.send_unlisted(kind, operand).map(|header| origin.receive_answer(&header, answer.buffer()))?;
    drop(origin);
    await_transfer(caller, transfer, explain)
}

/// Sends an RMA request that is only a header, and gives the one byte of its answer.
pub fn ask_and_explain<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    (id, rank): (WindowId, u32),
    kind: Kind,
    explain: impl Fn(&mut Caller<H>) -> Awaited,
) -> Result<u8> {
    let (answer, mut byte) = (Owned::new(1)?, [0]);
    if exchange(caller, (id, rank), (kind, &Buffer::default()), &answer, explain)? != 1 {
        return Err(refusal(rank));
    }
    answer.buffer().read(0, &mut byte);
    Ok(byte[0])
}

/// The same, for an answer that the target gives whatever any program does.
pub fn ask<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32, kind: Kind) -> Result<u8> {
    ask_and_explain(caller, (id, rank), kind, |caller| explain_answer(caller, id, rank))
}

/// Starts a put or a get.
pub fn transfer<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    direction: Direction,
    data: Buffer,
    target: &Target,
    place: &Place,
) -> Result<()> {
    let (id, rank) = (target.window, target.rank.0);
    await_retired(caller, (id, rank), |backlog| backlog.issued.saturating_sub(MOST_OUTSTANDING))?;
    let mut origin = Origin::new(caller, id, rank)?;
    if origin.transfer_by_rdma(direction, &data, place)? {
        Ok(())
    } else {
        origin.send_transfer(direction, data, place)
    }
}

/// Starts an update.
pub fn update<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    update: Update,
    operand: Buffer,
    result: Option<Buffer>,
    target: &Target,
    place: &Place,
) -> Result<()> {
    if let Some(offset) = place.only_run().filter(|_| place.bytes > LONGEST_UPDATE) {
        let step = LONGEST_UPDATE - LONGEST_UPDATE % update.primitive.size();
        return (0..place.bytes).step_by(step).try_for_each(|done| {
            let bytes = step.min(place.bytes - done);
            let operand = operand.part(update.operand_bytes(done), update.operand_bytes(bytes));
            let result = result.as_ref().map(|result| result.part(done, bytes));
            self::update(caller, update, operand, result, target, &Place::run(offset + done, bytes))
        });
    }
    let (id, rank) = (target.window, target.rank.0);
    let word = place.only_run().filter(|_| place.bytes == WORD && update.primitive.size() == WORD);
    if let (Some(offset), Some(result)) = (word, &result)
        && Origin::new(caller, id, rank)?.fetch_by_rdma(&update, &operand, result, offset).is_some()
    {
        return Ok(());
    }
    // An RMA request could overtake an atomic of the transport's.
    await_retired(caller, (id, rank), |it| it.issued.saturating_sub(MOST_OUTSTANDING).max(it.last_atomic))?;
    let mut origin = Origin::new(caller, id, rank)?;
    let header = origin.header(if result.is_some() { Kind::Fetch } else { Kind::Update });
    origin.send(header.with_update(&update), Some(place), &operand, result)?;
    // The target will widen its own range likewise.
    if let (Some(offset), Some(range)) = (word, &mut origin.backlog().atomic_range) {
        *range = if range.end == 0 { offset } else { range.start.min(offset) }..range.end.max(offset + WORD);
    }
    Ok(())
}

/// Completes the accesses to a rank, or to all: `at_target`, or only so far that their buffers are free.
#[inline(never)]
pub fn complete<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    id: WindowId,
    rank: Option<u32>,
    at_target: bool,
) -> Result<()> {
    // A copy, since other threads may change the list during a wait.
    let all = if rank.is_none() { caller.window(id)?.unflushed.clone() } else { Vec::new() };
    let ranks = all.iter().copied().chain(rank);
    let asked =
        ranks.clone().filter(|_| at_target).try_for_each(|rank| Origin::new(caller, id, rank)?.ask_to_confirm());
    caller.endpoint.link().flush();
    for rank in ranks {
        await_retired(caller, (id, rank), |backlog| if at_target { backlog.issued } else { backlog.last_with_buffer })?;
    }
    let mut window = caller.window(id)?;
    if rank.is_none() {
        window.forget_flushed();
    }
    window.failure.take().map_or(asked, Err)
}
