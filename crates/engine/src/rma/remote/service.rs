//! The target's side of a remote access: one task that carries out each origin's RMA requests in their order.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;

use rankwire_diagnose::Need;
use rankwire_protocol::{Endpoint, Outgoing, TransferId};
use rankwire_transport::{PeerId, Transport};

use super::Outbox;
use super::backlog::ACCESSES;
use super::wire::{self, Header, Kind, REQUEST};
use crate::base::{Awaited, Buffer, CommId, Owned, Platform, Result, Status, TaskKey, abort};
use crate::request::{Core, Link, Step, Task};
use crate::rma::local::{Direction, Lock, LockWaiter, NO_RESULT, locate};
use crate::rma::place::Place;
use crate::rma::{State, Window, WindowId, Windows};
use crate::wait::{Caller, Holds};

/// It runs only while some window has remote members.
#[derive(Default)]
pub struct Service {
    has_task: bool,
    windows: usize,
    /// It serves while the program makes no calls.
    progress_thread: Option<Box<dyn Any>>,
    /// Each origin's requests as they arrive. One with no bytes stands for the data of a long put.
    inboxes: BTreeMap<PeerId, VecDeque<(TransferId, Owned)>>,
    /// The remote origins that wait for this rank's locks, and where the grants go.
    waiters: Vec<(WindowId, LockWaiter, Outgoing)>,
    /// The same for those that have announced exclusive locks, and wait for the whole window to be unlocked.
    announcers: Vec<(WindowId, Outgoing)>,
}

impl Service {
    /// One window fewer needs it.
    pub fn stop_serving(&mut self) {
        self.windows -= 1;
        self.progress_thread.take_if(|_| self.windows == 0);
    }
}

/// One more window needs the service.
pub fn start_serving<H: Holds<Windows>>(caller: &mut Caller<H>) -> Result<()> {
    if caller.windows().0.service.progress_thread.is_none() {
        caller.windows().0.service.progress_thread = Some(caller.0.start_progress_thread()?);
    }
    let (windows, core) = caller.part::<Windows>();
    windows.0.borrow_mut().service.windows += 1;
    if !std::mem::replace(&mut windows.0.borrow_mut().service.has_task, true) {
        let key = core.requests.add_task(CommId::SELF, ServiceTask::<H::Platform>(windows.clone(), PhantomData));
        core.requests.detach(key);
        core.launch(key);
    }
    Ok(())
}

struct ServiceTask<P>(Windows, PhantomData<P>);

impl<T: Link, P: Platform + 'static> Task<T> for ServiceTask<P> {
    fn advance(&mut self, core: &mut Core<T>, key: TaskKey) -> Step {
        // Requests end no transfer as they arrive, and locks are released in shared memory.
        core.requests.wake(key);
        let state = &mut *self.0.0.borrow_mut();
        let moved = state.take_requests::<P>(&mut core.endpoint)
            | state.grant_locks::<P>(&mut core.endpoint)
            | state.outbox.retire(&mut state.table, core);
        let service = &mut state.service;
        service.has_task = service.windows > 0 || !service.inboxes.is_empty() || !state.outbox.leaving.is_empty();
        match (service.has_task, moved) {
            (false, _) => Step::Over((Status::EMPTY, None)),
            (true, true) => Step::Moved,
            (true, false) => Step::Blocked,
        }
    }

    fn explain(&self, _: &mut Core<T>, _: TaskKey) -> Awaited {
        Awaited::new(Need::Nothing, ACCESSES.into())
    }

    /// A remote origin may wait for a lock that is free, though this rank has yet to see that.
    fn acts_for_program(&self, _: &mut Core<T>) -> Option<Need> {
        let state = self.0.0.borrow();
        let is_free = |id, lock| state.table.find(id).is_some_and(|it| it.own_control().obstacle(lock).is_none());
        let is_unlocked = |id| state.table.find(id).is_some_and(|it| !it.own_control().is_whole_locked());
        let Service { waiters, announcers, .. } = &state.service;
        (waiters.iter().any(|(id, waiter, _)| is_free(*id, waiter.lock))
            || announcers.iter().any(|it| is_unlocked(it.0)))
        .then_some(Need::Nothing)
    }
}

/// What an RMA request is answered with.
enum Answer {
    Nothing,
    Bytes(Owned),
    /// A part of the window, which the origin's epoch keeps as it is.
    Memory(Buffer),
}

impl Answer {
    fn yes() -> Self {
        static YES: u8 = 1;
        // SAFETY: it lives for ever, and an answer is only read.
        Self::Memory(unsafe { Buffer::bytes(&YES, 1) })
    }

    fn send(self, back: Outgoing, outbox: &mut Outbox, endpoint: &mut Endpoint<impl Transport>) {
        match self {
            Self::Nothing => {}
            Self::Bytes(bytes) => outbox.send_and_keep(endpoint, back, bytes),
            Self::Memory(memory) => endpoint.send(back, memory).into_iter().for_each(|it| endpoint.detach(it)),
        }
    }
}

impl Window {
    fn holds(&mut self, place: &Place) -> bool {
        if self.is_dynamic { self.attached.own.regions.covers(place) } else { place.span.end <= self.own().size }
    }

    /// The memory of a place that is one run.
    fn run(&mut self, place: &Place) -> Option<Buffer> {
        place.only_run().filter(|_| self.holds(place))?;
        // SAFETY: it lies in the window, which is not freed while an origin's access is under way.
        unsafe { locate(place, self.own().base) }.ok()
    }

    /// Carries out a request that is about a place. `None` refuses it.
    fn access<P: Platform>(&mut self, header: &Header, place: Place, operand: &[u8]) -> Option<Answer> {
        if let (Kind::Get, Some(memory)) = (header.kind, self.run(&place)) {
            return Some(Answer::Memory(memory));
        }
        let memory = self.own().local.filter(|_| self.holds(&place))?;
        let is_answered = matches!(header.kind, Kind::Get | Kind::Fetch);
        let old = Owned::new(if is_answered { place.bytes } else { 0 }).ok()?;
        let (given, into) = (operand.as_ptr().cast_mut(), if is_answered { old.start() } else { NO_RESULT });
        // SAFETY: the place lies in the window, and each arm has memory of the size that it needs.
        let outcome = unsafe {
            match header.kind {
                Kind::Get => memory.copy(Direction::Get, &place, into),
                Kind::Put if operand.len() == place.bytes => memory.copy(Direction::Put, &place, given),
                Kind::Update | Kind::Fetch => header
                    .update()
                    .filter(|update| update.fits(place.bytes) && update.operand_bytes(place.bytes) == operand.len())?
                    .apply(
                        (memory, self.own_control().guard::<P>(), self.own().allows_atomics),
                        None,
                        &place,
                        given,
                        into,
                    ),
                _ => return None,
            }
        };
        outcome.ok().map(|()| if is_answered { Answer::Bytes(old) } else { Answer::Nothing })
    }
}

impl State {
    /// Receives new requests and carries out those that are whole. Says whether there were any.
    fn take_requests<P: Platform>(&mut self, endpoint: &mut Endpoint<impl Transport>) -> bool {
        let (mut inboxes, mut moved) = (std::mem::take(&mut self.service.inboxes), false);
        while let Some((envelope, length)) = endpoint.probe(&wire::from(None, REQUEST)) {
            let (peer, message) = (PeerId(envelope.source.0), self.outbox.pool.take(length));
            let message = message.unwrap_or_else(|cause| abort(1, &format!("cannot serve a window: {cause}")));
            let transfer = endpoint.receive(wire::from(Some(peer), REQUEST), Some(peer), message.buffer());
            inboxes.entry(peer).or_default().push_back((transfer, message));
            moved = true;
        }
        inboxes.retain(|&peer, inbox| {
            while let Some((_, message)) = inbox.pop_front_if(|(transfer, _)| endpoint.finish(*transfer).is_some()) {
                if message.len() > 0 && endpoint.loss(peer).is_none() {
                    // SAFETY: the bytes are initialized, and no transfer uses them any more.
                    let bytes = unsafe { std::slice::from_raw_parts(message.start(), message.len()) };
                    if let Some(data) = self.carry_out::<P>(endpoint, peer, bytes) {
                        inbox.push_front((data, Owned::default()));
                    }
                }
                self.outbox.pool.give(message);
                moved = true;
            }
            !inbox.is_empty()
        });
        self.service.inboxes = inboxes;
        moved
    }

    /// Gives the receive of a long put's data, which the origin's later requests wait for.
    fn carry_out<P: Platform>(
        &mut self,
        endpoint: &mut Endpoint<impl Transport>,
        peer: PeerId,
        message: &[u8],
    ) -> Option<TransferId> {
        let (header, place, operand) = Header::read(message)?;
        let (id, origin) = (WindowId(CommId::from_bits(header.window)), header.origin);
        let back = wire::to(peer, header.answer_tag());
        let mut window = self.table.find_mut(id).filter(|window| origin < window.size());
        let lock =
            if matches!(header.kind, Kind::LockShared | Kind::UnlockShared) { Lock::Shared } else { Lock::Exclusive };
        let mut data = None;
        let answer = match (header.kind, window.as_deref_mut()) {
            (Kind::LongPut, window) => {
                let memory = window.zip(place).and_then(|(window, place)| window.run(&place));
                let (answer, pattern) = (memory.is_some(), wire::from(Some(peer), header.data_tag()));
                data = Some(endpoint.receive(pattern, Some(peer), memory.unwrap_or_default()));
                answer.then_some(Answer::Nothing)
            }
            (_, None) => None,
            (Kind::Put | Kind::Get | Kind::Update | Kind::Fetch, Some(window)) => {
                place.and_then(|place| window.access::<P>(&header, place, operand))
            }
            (Kind::Flush, Some(window)) => (!window.refused.remove(&origin)).then(Answer::yes),
            (Kind::LockShared | Kind::LockExclusive, Some(_)) => {
                self.service.waiters.push((id, LockWaiter::new(lock, origin, P::now()), back));
                return None;
            }
            (Kind::UnlockShared | Kind::UnlockExclusive, Some(window)) => {
                if window.own_control().unlock(lock, origin) {
                    window.wake_neighbors(endpoint.link());
                }
                return None;
            }
            (Kind::LockWhole, Some(window)) => {
                Owned::of_bytes(&[window.own_control().lock_whole().into()]).ok().map(Answer::Bytes)
            }
            (Kind::UnlockWhole, Some(window)) => {
                if window.own_control().unlock_whole() {
                    window.wake_neighbors(endpoint.link());
                }
                return None;
            }
            (Kind::Announce, Some(window)) => {
                window.own_control().announce_exclusive_locks();
                self.service.announcers.push((id, back));
                return None;
            }
            (Kind::Withdraw, Some(window)) => {
                window.own_control().withdraw_announcement();
                Some(Answer::yes())
            }
            (Kind::List, Some(window)) => window.attached.inform(origin, operand).map(Answer::Bytes),
            (Kind::Forget, Some(window)) => {
                window.attached.invalidate(origin);
                Some(Answer::yes())
            }
        };
        match (answer, header.kind) {
            (None, Kind::Put | Kind::LongPut | Kind::Update) => drop(window.map(|it| it.refused.insert(origin))),
            (None, Kind::UnlockShared | Kind::UnlockExclusive | Kind::UnlockWhole) => {}
            (answer, _) => answer.unwrap_or(Answer::Bytes(Owned::default())).send(back, &mut self.outbox, endpoint),
        }
        data
    }

    /// Says whether it granted any, or must look again soon whatever happens.
    fn grant_locks<P: Platform>(&mut self, endpoint: &mut Endpoint<impl Transport>) -> bool {
        let mut moved = false;
        self.service.announcers.retain(|&(id, back)| {
            let Some(window) = self.table.find(id) else { return false };
            let must_wait = window.own_control().is_whole_locked();
            if !must_wait {
                Answer::yes().send(back, &mut self.outbox, endpoint);
                moved = true;
            }
            must_wait
        });
        self.service.waiters.retain_mut(|(id, waiter, back)| {
            let Some(window) = self.table.find(*id) else { return false };
            let is_granted = waiter.attempt::<P>(window.own_control());
            if is_granted {
                Answer::yes().send(*back, &mut self.outbox, endpoint);
            } else if waiter.is_deferring() {
                // A wait does not spin after a round that moved, and a simulated clock must advance meanwhile.
                P::spin();
            }
            moved |= is_granted || waiter.is_deferring();
            !is_granted
        });
        moved
    }
}
