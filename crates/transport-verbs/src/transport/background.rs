//! The thread that answers datagrams and probes, so that a process that is computing can be reached.

use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use rankwire_transport::liveness::Responder;
use rankwire_transport::{BackgroundThread, LinkError, PeerId, spawn_background};

use super::exchange::Exchange;
use super::liveness;
use super::mailbox::{Mailbox, MailboxSender, mailbox, wait};
use crate::datagram::Verdict;

/// While the program takes datagrams itself, the thread only looks this often: well before a peer would repeat one.
const NAP: Duration = Duration::from_millis(4);
/// How often an overloaded process looks whether it may answer probes again.
const OVERLOAD_CHECK: Duration = Duration::from_secs(1);
/// Each takes a thread and a socket.
const MOST_PROBES: usize = 16;

enum Command {
    Wake,
    ProbeEnded(PeerId, Verdict),
    Stop,
}

struct Shared {
    exchange: Exchange,
    /// Since the thread last looked.
    has_program_driven: bool,
    is_program_asleep: bool,
    /// No datagram will wake the thread.
    is_thread_napping: bool,
    thread_wakes: Duration,
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The program's side. Its descriptor is readable when there is news after [`Background::prepare_to_sleep`].
pub(super) struct Background {
    pub(super) thread: BackgroundThread,
    shared: Arc<Mutex<Shared>>,
    commands: MailboxSender<Command>,
    news: Mailbox<()>,
}

impl Background {
    pub(super) fn start(exchange: Exchange, responder: Responder) -> Result<Self, LinkError> {
        let shared = Arc::new(Mutex::new(Shared {
            exchange,
            has_program_driven: false,
            is_program_asleep: false,
            is_thread_napping: false,
            thread_wakes: Duration::ZERO,
        }));
        let ((announcer, news), (commands, inbox)) = (mailbox()?, mailbox()?);
        let mut worker = Worker {
            shared: shared.clone(),
            inbox,
            commands: commands.clone(),
            announcer,
            responder,
            probes: 0,
            datagrams: 0,
        };
        let thread = BackgroundThread::spawn("rankwire-verbs", move || while worker.turn().is_continue() {});
        let thread = thread.map_err(|error| LinkError(format!("cannot start a thread: {error}")))?;
        Ok(Self { thread, shared, commands, news })
    }

    /// Lets `work` use the exchange, and sends what it has queued.
    pub(super) fn with<R>(&self, work: impl FnOnce(&mut Exchange) -> R) -> R {
        let shared = &mut *lock(&self.shared);
        let exchange = &mut shared.exchange;
        let result = work(exchange);
        if exchange.streams.deadline() == Some(Duration::ZERO) {
            exchange.drive();
        }
        (shared.has_program_driven, shared.is_program_asleep) = (true, false);
        let is_needed =
            exchange.streams.deadline().is_some_and(|due| due < shared.thread_wakes) || !exchange.silent.is_empty();
        if is_needed && !shared.is_thread_napping && mem::take(&mut shared.thread_wakes) != Duration::ZERO {
            self.commands.post(Command::Wake);
        }
        result
    }

    /// Leaves the datagrams to the thread, unless there is news already.
    pub(super) fn prepare_to_sleep(&self) -> bool {
        self.news.clear();
        while self.news.take().is_some() {}
        let mut shared = lock(&self.shared);
        shared.is_program_asleep = !shared.exchange.has_news();
        shared.exchange.streams.has_advanced = false;
        if shared.is_program_asleep && mem::take(&mut shared.is_thread_napping) {
            self.commands.post(Command::Wake);
        }
        shared.is_program_asleep
    }
}

impl AsFd for Background {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.news.as_fd()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if !self.thread.is_inherited() {
            self.commands.post(Command::Stop);
        }
    }
}

struct Worker {
    shared: Arc<Mutex<Shared>>,
    inbox: Mailbox<Command>,
    commands: MailboxSender<Command>,
    announcer: MailboxSender<()>,
    responder: Responder,
    probes: usize,
    /// How many had been sent and received when it last looked.
    datagrams: u64,
}

impl Worker {
    fn turn(&mut self) -> ControlFlow<()> {
        self.inbox.clear();
        let shared = self.shared.clone();
        let mut guard = lock(&shared);
        let shared = &mut *guard;
        let exchange = &mut shared.exchange;
        while let Some(command) = self.inbox.take() {
            match command {
                Command::Wake => {}
                Command::ProbeEnded(peer, verdict) => {
                    self.probes -= 1;
                    exchange.streams.take_verdict(peer, verdict);
                }
                Command::Stop => return ControlFlow::Break(()),
            }
        }
        let is_program_busy = mem::take(&mut shared.has_program_driven) && !shared.is_program_asleep;
        let channel = exchange.datagrams.channel.clone();
        channel.clear();
        // Being woken for each datagram would take the core from a program that is reading them.
        let naps = (is_program_busy && exchange.datagrams.count != self.datagrams) || exchange.datagrams.arm().is_err();
        exchange.drive();
        self.datagrams = exchange.datagrams.count;
        self.start_probes(exchange);
        if exchange.has_news() && mem::take(&mut shared.is_program_asleep) {
            self.announcer.post(());
        }

        let now = exchange.now();
        let answers = !exchange.streams.is_overloaded(now);
        // A deadline that has passed waits for a send buffer.
        let due = exchange.streams.deadline().map(|due| due.saturating_sub(now).max(NAP / 16));
        let limit = [due, naps.then_some(NAP), (!answers).then_some(OVERLOAD_CHECK)].into_iter().flatten().min();
        (shared.is_thread_napping, shared.thread_wakes) = (naps, limit.map_or(Duration::MAX, |limit| now + limit));
        drop(guard);

        if answers && self.responder.answer().is_err() {
            thread::sleep(NAP);
        }
        wait([self.inbox.as_fd(), channel.as_fd()].into_iter().chain(answers.then(|| self.responder.as_fd())), limit);
        ControlFlow::Continue(())
    }

    fn start_probes(&mut self, exchange: &mut Exchange) {
        while let Some(peer) = exchange.silent.pop_front() {
            let commands = self.commands.clone();
            let ask = move || commands.post(Command::ProbeEnded(peer.rank(), liveness::probe(&peer)));
            if self.probes < MOST_PROBES && spawn_background("rankwire-liveness", ask).is_ok() {
                self.probes += 1;
            } else {
                // That gives it another round.
                exchange.streams.take_verdict(peer.rank(), Verdict::Stopped);
            }
        }
    }
}
