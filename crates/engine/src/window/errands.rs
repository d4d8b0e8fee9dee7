//! The origin's side of an access to a far target: petitions and remote operations, and waiting for them.

use std::ops::Range;

use rankwire_protocol::{Ending, TransferId};
use rankwire_transport::{Operation, PeerId, Region, Transport, Urgency};

use super::memory::{Direction, Packed};
use super::place::Place;
use super::update::Method;
use super::wire::{self, Header, Kind, PETITION};
use super::{Account, Lock, Target, Update, WindowId};
use crate::owned::Owned;
use crate::request::{TaskKey, Work};
use crate::{Access, Awaited, Buffer, Completion, Engine, Error, ErrorClass, Rank, RequestId, Result, Status, status};

/// A longer put is worth a second message, which saves a copy on each side.
const LONGEST_ENCLOSED: usize = 16 << 10;
/// Shorter runs go better packed into a message than as a remote operation each: this is one packet.
const SHORTEST_REMOTE_RUN: usize = 4096;
/// An origin waits once its errands for one target weigh this much. The weight is the memory that they hold.
pub(super) const HEAVIEST_LOAD: u64 = 4 << 20;
/// So at most 1,024 are under way.
const LEAST_WEIGHT: u64 = HEAVIEST_LOAD >> 10;
/// A longer update travels in pieces, which stay in the second-level cache and are applied while the next ones move.
const LONGEST_UPDATE: usize = 512 << 10;
const WORD: usize = size_of::<u64>();

/// Something to wait for. A member's errands are retired in their order.
#[derive(Default)]
pub(super) struct Errand {
    serial: u64,
    transfer: Option<TransferId>,
    /// The length of the answer that the transfer receives.
    due: Option<usize>,
    held: Owned,
    /// It is complete once this errand is retired.
    request: Option<TaskKey>,
}

impl Account {
    fn oldest(&self, up_to: u64) -> Option<&Errand> {
        self.errands.front().filter(|errand| errand.serial <= up_to)
    }
}

#[cold]
pub(super) fn refusal(rank: u32) -> Error {
    let cause = format_args!("rank {rank} refused an access to its window: the memory is no longer part of it");
    Error::new(ErrorClass::RmaRange, cause)
}

impl<T: Transport> Engine<T> {
    fn add_errand(&mut self, id: WindowId, rank: u32, errand: Errand) -> Result<u64> {
        let account = &mut self.windows.member(id, rank)?.far;
        account.issued += LEAST_WEIGHT.max(errand.held.len() as u64);
        let (serial, was_idle) = (account.issued, account.errands.is_empty());
        account.errands.push_back(Errand { serial, ..errand });
        if was_idle {
            self.windows.busy.push((id, rank));
        }
        Ok(serial)
    }

    /// Retires the errands that are over, and says whether there were any.
    pub(super) fn retire_errands(&mut self) -> bool {
        let (mut busy, mut moved) = (std::mem::take(&mut self.windows.busy), false);
        let mut spares = std::mem::take(&mut self.windows.spares);
        busy.retain(|&(id, rank)| {
            let Some(window) = self.windows.find_mut(id) else { return false };
            let errands = &mut window.members[rank as usize].far.errands;
            while let Some(errand) = errands.front() {
                if let Some(transfer) = errand.transfer {
                    let Some(outcome) = self.endpoint.finish(transfer) else { return true };
                    let refused = || errand.due.filter(|&due| due != outcome.length).map(|_| refusal(rank));
                    let error = Completion::of(outcome, &self.endpoint).error.or_else(refused);
                    window.failure = window.failure.take().or(error);
                }
                if let Some(task) = errand.request.and_then(|key| self.tasks.get_mut(key)) {
                    task.work = Work::Over(Status::EMPTY, window.failure.take());
                }
                errands.pop_front().into_iter().for_each(|errand| spares.give(errand.held));
                moved = true;
            }
            false
        });
        (self.windows.busy, self.windows.spares) = (busy, spares);
        moved
    }

    /// A request that completes once the buffers of all accesses to `rank` so far are free.
    pub fn window_request(&mut self, id: WindowId, rank: Option<Rank>) -> Result<RequestId> {
        let is_busy = |rank: Rank| self.windows.member(id, rank.0).map(|member| !member.far.errands.is_empty());
        let (Some(true), Some(Rank(rank))) = (rank.map(is_busy).transpose()?, rank) else {
            return Ok(self.add_task(id.comm(), Work::Over(Status::EMPTY, None)).into());
        };
        let key = self.add_task(id.comm(), Work::Accesses);
        self.add_errand(id, rank, Errand { request: Some(key), ..Errand::default() })?;
        Ok(key.into())
    }

    fn header(&mut self, id: WindowId, rank: u32, kind: Kind) -> Result<(Header, PeerId)> {
        self.windows.tickets = (self.windows.tickets + 1) % PETITION.0;
        let (ticket, window) = (self.windows.tickets, self.windows.get(id)?);
        let (me, member) = (window.me, window.member(rank)?);
        member.far.contacted = true;
        Ok((Header::new(kind, member.window, me, ticket), member.peer))
    }

    /// Sends a petition about a place. `answer` is where the answer goes, if it has one.
    fn petition(
        &mut self,
        (id, rank): (WindowId, u32),
        (header, peer): (Header, PeerId),
        message: Owned,
        answer: Option<Buffer>,
    ) -> Result<()> {
        let mut outgoing = wire::to(peer, PETITION);
        if header.kind != Kind::Flush {
            outgoing.urgency = Urgency::Soon;
        }
        if let transfer @ Some(_) = self.endpoint.send(outgoing, message.buffer()) {
            self.add_errand(id, rank, Errand { transfer, held: message, ..Errand::default() })?;
        } else {
            self.windows.spares.give(message);
        }
        let Some(answer) = answer else {
            self.windows.member(id, rank)?.far.unconfirmed = true;
            return Ok(());
        };
        let due = Some(answer.len());
        let transfer = Some(self.endpoint.receive(wire::from(Some(peer), header.answer_tag()), Some(peer), answer));
        self.add_errand(id, rank, Errand { transfer, due, ..Errand::default() }).map(drop)
    }

    /// Sends a petition that is only a header. Nothing waits for it to leave.
    pub(super) fn tell(&mut self, id: WindowId, rank: u32, kind: Kind) -> Result<(Header, PeerId)> {
        let (header, peer) = self.header(id, rank, kind)?;
        let message = header.write(None, &Buffer::default(), &mut self.windows.spares)?;
        self.send_and_keep(wire::to(peer, PETITION), message);
        Ok((header, peer))
    }

    /// Asks for an answer that covers the writes sent so far, unless there is no need.
    pub(super) fn ask_to_confirm(&mut self, id: WindowId, rank: u32) -> Result<()> {
        if std::mem::take(&mut self.windows.member(id, rank)?.far.unconfirmed) {
            let ((header, peer), held) = (self.header(id, rank, Kind::Flush)?, Owned::new(1)?);
            let message = header.write(None, &Buffer::default(), &mut self.windows.spares)?;
            self.petition((id, rank), (header, peer), message, Some(held.buffer()))?;
            self.add_errand(id, rank, Errand { held, ..Errand::default() })?;
        }
        Ok(())
    }

    /// How the transport names `span` of a member's memory, if it is exposed.
    fn remote_region(&mut self, id: WindowId, rank: u32, span: &Range<usize>) -> Option<(PeerId, Region)> {
        let window = self.windows.find(id)?;
        let member = &window.members[rank as usize];
        let (start, region) = if window.is_dynamic { member.attached.region(span)? } else { (0, member.region) };
        let address = region.address.wrapping_sub(start as u64);
        (region.key != 0).then_some((member.peer, Region { address, ..region }))
    }

    /// Starts a remote operation at `offset`, and gives its errand unless the transport cannot.
    ///
    /// # Safety
    /// The operation's memory stays valid until the errand is retired.
    unsafe fn start_remote(
        &mut self,
        (id, rank): (WindowId, u32),
        (peer, region): (PeerId, Region),
        offset: usize,
        operation: Operation,
    ) -> Option<u64> {
        let there = Region { address: region.address.wrapping_add(offset as u64), ..region };
        // SAFETY: an errand is retired only once its transfer has ended.
        let transfer = Some(unsafe { self.endpoint.start_remote(peer, there, operation) }?);
        self.add_errand(id, rank, Errand { transfer, ..Errand::default() }).ok()
    }

    /// Moves `origin` by remote operations, if they suit. If only some could start, a petition repeats those.
    fn transfer_remotely(
        &mut self,
        direction: Direction,
        origin: &Buffer,
        to: (WindowId, u32),
        place: &Place,
    ) -> Result<bool> {
        let suits = place.only_run().is_some() || place.bytes / place.run_count() >= SHORTEST_REMOTE_RUN;
        let suits = suits && (direction == Direction::Put || origin.start().is_some());
        let Some(region) = self.remote_region(to.0, to.1, &place.span).filter(|_| suits) else { return Ok(false) };
        let Packed { mut start, stand_in } = Packed::of(origin)?;
        let started = place.runs().all(|(offset, length)| {
            let operation = match direction {
                Direction::Get => Operation::Read { into: start, length },
                Direction::Put => Operation::Write { from: start, length },
            };
            start = start.wrapping_add(length);
            // SAFETY: the origin is lent until a flush, and a stand-in is held by the errand that follows.
            unsafe { self.start_remote(to, region, offset, operation) }.is_some()
        });
        if stand_in.len() > 0 {
            self.add_errand(to.0, to.1, Errand { held: stand_in, ..Errand::default() })?;
        }
        Ok(started)
    }

    /// Fetches and updates a word with the transport's own atomic, if that keeps updates atomic and in order.
    fn fetch_remotely(
        &mut self,
        update: &Update,
        operand: &Buffer,
        result: &Buffer,
        to: (WindowId, u32),
        offset: usize,
    ) -> Option<()> {
        let span = offset..offset + WORD;
        let region = self.remote_region(to.0, to.1, &span)?;
        let account = &self.windows.member(to.0, to.1).ok()?.far;
        let (words, old) = (account.words.as_ref()?, result.start()?.cast());
        let is_word = words.start <= span.start && span.end <= words.end;
        let is_aligned = region.1.address.wrapping_add(offset as u64).is_multiple_of(WORD as u64);
        if !is_word || !is_aligned || account.unconfirmed || !account.errands.is_empty() {
            return None;
        }
        let mut given = [[0; WORD]; 2];
        operand.read(0, &mut given.as_flattened_mut()[..operand.len()]);
        let [first, second] = given.map(u64::from_ne_bytes);
        let operation = match update.method {
            Method::Add | Method::Load => Operation::FetchAdd { addend: first, old },
            Method::CompareSwap => Operation::CompareSwap { expected: second, new: first, old },
            Method::Swap | Method::Other(_) => return None,
        };
        // SAFETY: the result is lent until a flush.
        let serial = unsafe { self.start_remote(to, region, offset, operation) }?;
        self.windows.member(to.0, to.1).ok()?.far.last_atomic = serial;
        Some(())
    }
}

impl Access {
    /// Waits until a member's errands up to `serial` have been retired.
    pub(super) fn await_errands(&mut self, id: WindowId, rank: u32, serial: u64) {
        let oldest = |engine: &Engine| {
            engine.windows.find(id)?.members[rank as usize].far.oldest(serial).map(|errand| errand.transfer)
        };
        let is_over = |engine: &mut Engine| oldest(engine).is_none().then_some(());
        if self.wait_briefly(|engine| oldest(engine).flatten(), is_over).is_none() {
            self.wait_until(|engine| engine.explain_answer(id, rank), is_over);
        }
    }

    /// Waits for a transfer that is no request of the user's, and finishes it.
    pub(super) fn await_outcome(
        &mut self,
        transfer: TransferId,
        explain: impl Fn(&mut Engine) -> Awaited,
    ) -> Result<usize> {
        let finish = |engine: &mut Engine| engine.endpoint.finish(transfer);
        let outcome = self.wait_briefly(|_| Some(transfer), finish).unwrap_or_else(|| self.wait_until(explain, finish));
        match outcome.ending {
            Ending::Lost(peer) => Err(status::lost(peer, &self.endpoint)),
            _ => Ok(outcome.length),
        }
    }

    fn lighten(&mut self, id: WindowId, rank: u32) -> Result<()> {
        let issued = self.windows.member(id, rank)?.far.issued;
        self.await_errands(id, rank, issued.saturating_sub(HEAVIEST_LOAD));
        Ok(())
    }

    /// Sends a petition that is only a header, and gives the length of its answer, of which `answer` has the start.
    pub(super) fn ask(&mut self, id: WindowId, rank: u32, kind: Kind, answer: &Owned) -> Result<usize> {
        let (header, peer) = self.tell(id, rank, kind)?;
        let transfer = self.endpoint.receive(wire::from(Some(peer), header.answer_tag()), Some(peer), answer.buffer());
        self.await_outcome(transfer, |engine| match kind {
            Kind::LockShared => engine.explain_lock(id, rank, Lock::Shared),
            Kind::LockExclusive => engine.explain_lock(id, rank, Lock::Exclusive),
            _ => engine.explain_answer(id, rank),
        })
    }

    pub(super) fn transfer_far(
        &mut self,
        direction: Direction,
        origin: Buffer,
        target: &Target,
        place: &Place,
    ) -> Result<()> {
        let to @ (id, rank) = (target.window, target.rank.0);
        self.lighten(id, rank)?;
        if self.transfer_remotely(direction, &origin, to, place)? {
            return Ok(());
        }
        let kind = match direction {
            Direction::Get => Kind::Get,
            Direction::Put if place.bytes > LONGEST_ENCLOSED && place.only_run().is_some() => Kind::LongPut,
            Direction::Put => Kind::Put,
        };
        let ((header, peer), nothing) = (self.header(id, rank, kind)?, Buffer::default());
        let enclosed = if kind == Kind::Put { &origin } else { &nothing };
        let message = header.write(Some(place), enclosed, &mut self.windows.spares)?;
        self.petition(to, (header, peer), message, (kind == Kind::Get).then(|| origin.clone()))?;
        if kind == Kind::LongPut {
            let transfer = self.endpoint.send(wire::to(peer, header.data_tag()), origin);
            self.add_errand(id, rank, Errand { transfer, ..Errand::default() })?;
        }
        Ok(())
    }

    pub(super) fn update_far(
        &mut self,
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
                self.update_far(update, operand, result, target, &Place::run(offset + done, bytes))
            });
        }
        let to @ (id, rank) = (target.window, target.rank.0);
        let word = place.only_run().filter(|_| place.bytes == WORD && update.primitive.size() == WORD);
        if let (Some(offset), Some(result)) = (word, &result)
            && self.fetch_remotely(&update, &operand, result, to, offset).is_some()
        {
            return Ok(());
        }
        self.lighten(id, rank)?;
        // A petition could overtake a remote atomic.
        let last_atomic = self.windows.member(id, rank)?.far.last_atomic;
        self.await_errands(id, rank, last_atomic);
        let (header, peer) = self.header(id, rank, if result.is_some() { Kind::Fetch } else { Kind::Update })?;
        let message = header.with_update(&update).write(Some(place), &operand, &mut self.windows.spares)?;
        // The target will widen its words likewise.
        if let (Some(offset), Some(words)) = (word, &mut self.windows.member(id, rank)?.far.words) {
            *words = if words.end == 0 { offset } else { words.start.min(offset) }..words.end.max(offset + WORD);
        }
        self.petition(to, (header, peer), message, result)
    }
}

/// The bytes of a message that has arrived.
pub(super) fn contents(message: &Owned) -> &[u8] {
    // SAFETY: they are initialized, and no transfer uses them any more.
    unsafe { std::slice::from_raw_parts(message.start(), message.len()) }
}
