//! The target's side of a far origin's access: one task, a part of all progress, that grants petitions in order.

use std::collections::{BTreeMap, VecDeque};

use rankwire_protocol::{Outgoing, TransferId};
use rankwire_transport::{PeerId, Transport};
use zerocopy::IntoBytes;

use super::control::{Claim, Lock};
use super::errands::contents;
use super::helper::Helper;
use super::memory::Direction;
use super::place::Place;
use super::update::NO_RESULT;
use super::wire::{self, Header, Kind, PETITION};
use super::{Window, WindowId};
use crate::owned::Owned;
use crate::request::{TaskKey, Work};
use crate::{Access, Buffer, CommId, Engine, Result, abort};

/// It runs only while some window has far members.
#[derive(Default)]
pub(super) struct Service {
    task: Option<TaskKey>,
    windows: usize,
    helper: Option<Helper>,
    /// Each origin's petitions as they arrive. One with no bytes stands for the data of a long put.
    inboxes: BTreeMap<PeerId, VecDeque<(TransferId, Owned)>>,
    /// Far origins' wishes for this rank's locks, and where the grants go.
    pub claims: Vec<(WindowId, Claim, Outgoing)>,
    leaving: Vec<(TransferId, Owned)>,
    /// How often it has looked for work.
    pub rounds: u64,
}

/// What a petition is answered with.
enum Answer {
    Nothing,
    Bytes(Owned),
    /// A part of the window, which the origin's epoch keeps as it is.
    Memory(Buffer),
}

impl Window {
    fn holds(&mut self, place: &Place) -> bool {
        if self.is_dynamic { self.own().attached.covers(place) } else { place.span.end <= self.own().size }
    }

    /// The memory of a place that is one run.
    fn run(&mut self, place: &Place) -> Option<Buffer> {
        place.only_run().filter(|_| self.holds(place))?;
        // SAFETY: it lies in the window, which is not freed while an origin's access is under way.
        unsafe { place.locate(self.own().base) }.ok()
    }

    /// Carries out a petition that is about a place. `None` refuses it.
    fn access(&mut self, header: &Header, place: Place, operand: &[u8]) -> Option<Answer> {
        if let (Kind::Get, Some(memory)) = (header.kind, self.run(&place)) {
            return Some(Answer::Memory(memory));
        }
        let reach = self.own().reach().filter(|_| self.holds(&place))?;
        let is_answered = matches!(header.kind, Kind::Get | Kind::Fetch);
        let old = Owned::new(if is_answered { place.bytes } else { 0 }).ok()?;
        let (given, into) = (operand.as_ptr().cast_mut(), if is_answered { old.start() } else { NO_RESULT });
        // SAFETY: the place lies in the window, and each arm has memory of the size that it needs.
        let outcome = unsafe {
            match header.kind {
                Kind::Get => reach.copy(Direction::Get, &place, into),
                Kind::Put if operand.len() == place.bytes => reach.copy(Direction::Put, &place, given),
                Kind::Update | Kind::Fetch => header
                    .update()
                    .filter(|update| update.fits(place.bytes) && update.operand_bytes(place.bytes) == operand.len())?
                    .apply((reach, self.own_control(), self.own().allows_atomics), &place, given, into),
                _ => return None,
            }
        };
        outcome.ok().map(|()| if is_answered { Answer::Bytes(old) } else { Answer::Nothing })
    }
}

impl<T: Transport> Engine<T> {
    /// Sends `bytes`, and keeps them for as long as that takes.
    pub(super) fn send_and_keep(&mut self, outgoing: Outgoing, bytes: Owned) {
        if let Some(transfer) = self.endpoint.send(outgoing, bytes.buffer()) {
            self.windows.service.leaving.push((transfer, bytes));
        }
    }

    /// One round of the task; says whether it goes on.
    pub(crate) fn serve_windows(&mut self, moved: &mut bool) -> bool {
        // Petitions end no transfer as they arrive, and locks are released in shared memory.
        self.advanced_at = None;
        self.windows.service.rounds += 1;
        *moved |= self.take_petitions() | self.grant_locks() | self.retire_errands();
        let service = &mut self.windows.service;
        service.leaving.retain(|&(transfer, _)| self.endpoint.finish(transfer).is_none());
        let goes_on = service.windows > 0 || !service.leaving.is_empty() || !service.inboxes.is_empty();
        if let Some(key) = service.task.take_if(|_| !goes_on) {
            self.tasks.remove(key);
        }
        goes_on
    }

    fn take_petitions(&mut self) -> bool {
        let (mut inboxes, mut moved) = (std::mem::take(&mut self.windows.service.inboxes), false);
        while let Some((envelope, length)) = self.endpoint.probe(&wire::from(None, PETITION)) {
            let peer = PeerId(envelope.source.0);
            let message = self.windows.spares.take(length);
            let message = message.unwrap_or_else(|cause| abort(1, &format!("cannot serve a window: {cause}")));
            let transfer = self.endpoint.receive(wire::from(Some(peer), PETITION), Some(peer), message.buffer());
            inboxes.entry(peer).or_default().push_back((transfer, message));
            moved = true;
        }
        inboxes.retain(|&peer, inbox| {
            while let Some((_, message)) = inbox.pop_front_if(|(transfer, _)| self.endpoint.finish(*transfer).is_some())
            {
                let is_whole = self.endpoint.loss(peer).is_none();
                if let Some(data) = is_whole.then(|| self.grant(peer, contents(&message))).flatten() {
                    inbox.push_front((data, Owned::default()));
                }
                self.windows.spares.give(message);
                moved = true;
            }
            !inbox.is_empty()
        });
        self.windows.service.inboxes = inboxes;
        moved
    }

    /// Carries out a petition. Gives the receive of a long put's data, which later petitions wait for.
    fn grant(&mut self, peer: PeerId, message: &[u8]) -> Option<TransferId> {
        let (header, place, operand) = Header::read(message)?;
        let (id, origin) = (WindowId(CommId::from_bits(header.window)), header.origin);
        let back = wire::to(peer, header.answer_tag());
        let mut window = self.windows.find_mut(id).filter(|window| (origin as usize) < window.members.len());
        let lock =
            if matches!(header.kind, Kind::LockShared | Kind::UnlockShared) { Lock::Shared } else { Lock::Exclusive };
        let mut data = None;
        let answer = match (header.kind, window.as_deref_mut()) {
            (Kind::LongPut, window) => {
                let memory = window.zip(place).and_then(|(window, place)| window.run(&place));
                let answer = memory.is_some().then_some(Answer::Nothing);
                let pattern = wire::from(Some(peer), header.data_tag());
                data = Some(self.endpoint.receive(pattern, Some(peer), memory.unwrap_or_default()));
                answer
            }
            (_, None) => None,
            (Kind::Put | Kind::Get | Kind::Update | Kind::Fetch, Some(window)) => {
                place.and_then(|place| window.access(&header, place, operand))
            }
            (Kind::Flush, Some(window)) => (!window.refused.remove(&origin)).then(yes),
            (Kind::LockShared | Kind::LockExclusive, Some(_)) => {
                self.windows.service.claims.push((id, Claim::new(lock, origin), back));
                return None;
            }
            (Kind::UnlockShared | Kind::UnlockExclusive, Some(window)) => {
                if window.own_control().unlock(lock, origin) {
                    self.wake_neighbors(id);
                }
                return None;
            }
            (Kind::List, Some(window)) => {
                window.informed.insert(origin);
                Owned::of_bytes(window.own().attached.list.as_bytes()).ok().map(Answer::Bytes)
            }
            (Kind::Forget, Some(window)) => {
                window.members[origin as usize].attached.forget();
                Some(yes())
            }
        };
        match (answer, header.kind) {
            (Some(answer), _) => self.answer(back, answer),
            (None, Kind::Put | Kind::LongPut | Kind::Update) => drop(window.map(|it| it.refused.insert(origin))),
            (None, Kind::UnlockShared | Kind::UnlockExclusive) => {}
            (None, _) => self.answer(back, Answer::Bytes(Owned::default())),
        }
        data
    }

    fn answer(&mut self, back: Outgoing, answer: Answer) {
        match answer {
            Answer::Nothing => {}
            Answer::Bytes(bytes) => self.send_and_keep(back, bytes),
            Answer::Memory(memory) => {
                self.endpoint.send(back, memory).into_iter().for_each(|it| self.endpoint.detach(it))
            }
        }
    }

    /// Says whether it granted any, or must look again soon whatever happens.
    fn grant_locks(&mut self) -> bool {
        let (mut claims, mut moved) = (std::mem::take(&mut self.windows.service.claims), false);
        claims.retain_mut(|(id, claim, back)| {
            let Some(window) = self.windows.find(*id) else { return false };
            let is_granted = claim.attempt(window.own_control());
            if is_granted {
                self.answer(*back, yes());
            }
            moved |= is_granted || claim.is_courteous();
            !is_granted
        });
        self.windows.service.claims = claims;
        moved
    }

    /// One window fewer needs the service.
    pub(super) fn stop_serving(&mut self) {
        let service = &mut self.windows.service;
        service.windows -= 1;
        service.helper.take_if(|_| service.windows == 0);
    }
}

fn yes() -> Answer {
    static YES: u8 = 1;
    // SAFETY: it lives for ever, and an answer is only read.
    Answer::Memory(unsafe { Buffer::bytes(&YES, 1) })
}

impl Access {
    /// One more window needs the service.
    pub(super) fn start_serving(&mut self) -> Result<()> {
        if self.windows.service.helper.is_none() {
            self.windows.service.helper = Some(Helper::start(self)?);
        }
        self.windows.service.windows += 1;
        if self.windows.service.task.is_none() {
            let key = self.add_task(CommId::SELF, Work::Windows);
            self.tasks[key].detached = true;
            self.windows.service.task = Some(key);
            self.launch(key);
        }
        Ok(())
    }
}
