//! The half of a reliable connection that sends requests, and goes back to the oldest one when packets are lost.
//!
//! Packets are counted from zero in 64 bits, so only the edge of this file sees sequence numbers wrap.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem;
use core::time::Duration;

use super::settings::MAX_FETCHES;
use super::window::Window;
use super::{Completion, Done, Fault, Settings, Work};
use crate::copy::{self, append};
use crate::packet::{Operation, Packet, Service, Syndrome};

/// How often the timeout doubles. With the default one, a peer that wakes is tried within a second.
const MAX_DOUBLINGS: u32 = 5;

/// How many packets must get through after a loss before the path counts as sound again: a loss rate of 0.1%.
const LOSSY_PACKETS: u64 = 1000;

/// Running totals over the requests.
#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    packets: u64,
    receives: u64,
    fetches: u64,
}

#[derive(Debug)]
struct Request {
    id: u64,
    work: Work,
    before: Totals,
    /// One past its last packet.
    end: u64,
}

#[derive(Clone, Copy, Debug, Default)]
enum Timer {
    #[default]
    Off,
    Answer(Duration),
    NotReady(Duration),
}

#[derive(Debug, Default)]
pub(super) struct Requester {
    queue: VecDeque<Request>,
    posted: Totals,
    /// The first packet that is not acknowledged, the next to send, and the first that was never sent.
    oldest: u64,
    next: u64,
    sent: u64,
    /// How many receives the peer is known to have posted since the start.
    credit: u64,
    /// What has arrived of the read at the front of the queue.
    read: Vec<u8>,
    pub(super) window: Window,
    /// The path counts as lossy until this packet is acknowledged.
    lossy_until: u64,
    timer: Timer,
    /// Both since the last progress.
    retries: u32,
    not_ready_retries: u32,
}

impl Requester {
    pub(super) fn new(settings: &Settings) -> Self {
        Self { credit: u64::MAX, window: Window::new(settings.window), ..Self::default() }
    }

    pub(super) fn post(&mut self, settings: &Settings, id: u64, work: Work) {
        let before = self.posted;
        self.posted.packets += settings.mtu.packets(work.length());
        self.posted.receives += u64::from(work.takes_receive());
        self.posted.fetches += u64::from(work.fetches());
        self.queue.push_back(Request { id, work, before, end: self.posted.packets });
    }

    pub(super) fn unfinished(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        match self.timer {
            Timer::Off => None,
            Timer::Answer(at) | Timer::NotReady(at) => Some(at),
        }
    }

    pub(super) fn slow_down(&mut self) {
        self.window.shrink(self.oldest, self.sent);
    }

    /// The oldest request gets `first` as its outcome, and the others are flushed.
    pub(super) fn fail(&mut self, mut first: Fault, done: &mut VecDeque<Completion>) {
        self.timer = Timer::Off;
        for Request { id, .. } in self.queue.drain(..) {
            done.push_back(Completion { id, outcome: Err(mem::replace(&mut first, Fault::Flushed)) });
        }
    }

    pub(super) fn expire(&mut self, settings: &Settings, now: Duration) -> Result<(), Fault> {
        match self.timer {
            Timer::Answer(at) if at <= now => {
                self.window.restart();
                return self.go_back(settings);
            }
            Timer::NotReady(at) if at <= now => self.timer = Timer::Off,
            _ => {}
        }
        Ok(())
    }

    fn go_back(&mut self, settings: &Settings) -> Result<(), Fault> {
        if settings.retries.is_some_and(|limit| self.retries >= limit) {
            return Err(Fault::RetriesExceeded);
        }
        self.retries = self.retries.saturating_add(1);
        (self.next, self.timer) = (self.oldest, Timer::Off);
        Ok(())
    }

    /// One loss shows in many responses, so only the first sends packets again.
    fn recover(&mut self, settings: &Settings) -> Result<(), Fault> {
        self.lossy_until = self.sent + LOSSY_PACKETS;
        if self.retries > 0 || !matches!(self.timer, Timer::Answer(_)) {
            return Ok(());
        }
        self.slow_down();
        self.go_back(settings)
    }

    fn answer_timer(&self, settings: &Settings, now: Duration) -> Timer {
        let first = settings.lossy_timeout.filter(|_| self.oldest < self.lossy_until).unwrap_or(settings.timeout);
        let doubled = first.saturating_mul(2u32.saturating_pow(self.retries));
        Timer::Answer(now.saturating_add(doubled.min(settings.timeout.saturating_mul(1 << MAX_DOUBLINGS))))
    }

    pub(super) fn transmit(&mut self, settings: &Settings, now: Duration) -> Option<Packet<'_>> {
        let (in_flight, window) = (self.next - self.oldest, self.window.packets());
        if self.next == self.posted.packets || in_flight >= window || matches!(self.timer, Timer::NotReady(_)) {
            return None;
        }
        let request = self.queue.get(self.queue.partition_point(|request| request.end <= self.next))?;
        // Without credit, one packet at a time asks whether a receive has been posted.
        let probing = request.work.takes_receive() && request.before.receives >= self.credit;
        let fetching = request.before.fetches - self.queue[0].before.fetches;
        // Nothing else holds back the responses, so all of them must fit the window.
        let overflows =
            request.work.fetches() && (fetching >= MAX_FETCHES as u64 || request.end - self.oldest > window);
        if in_flight > 0 && (probing || overflows) {
            return None;
        }
        let (index, psn) = (self.next - request.before.packets, settings.local.first.after(self.next));
        let mut packet = request.work.packet(Service::Reliable, settings, index, psn)?;
        self.next = if request.work.fetches() { request.end } else { self.next + 1 };
        self.sent = self.sent.max(self.next);
        // Twice a window, so that one half is on its way while the other is acknowledged.
        let is_milestone = in_flight + 1 == window || self.next.is_multiple_of(window / 2);
        packet.ack_request = probing || self.next == request.end || is_milestone;
        if matches!(self.timer, Timer::Off) {
            self.timer = self.answer_timer(settings, now);
        }
        Some(packet)
    }

    fn advance(&mut self, settings: &Settings, now: Duration, to: u64) {
        if to > self.oldest {
            self.window.grow(to - self.oldest);
            (self.oldest, self.next) = (to, self.next.max(to));
            (self.retries, self.not_ready_retries) = (0, 0);
            self.timer = if self.next > to { self.answer_timer(settings, now) } else { Timer::Off };
        }
    }

    /// Takes the packets before `to` as done. `false` means that a read or atomic among them lost its response.
    fn acknowledge(&mut self, settings: &Settings, now: Duration, to: u64, done: &mut VecDeque<Completion>) -> bool {
        while let Some(request) = self.queue.front().filter(|request| !request.work.fetches()) {
            self.advance(settings, now, to.min(request.end));
            let Some(Request { id, work, .. }) = self.queue.pop_front_if(|request| request.end <= to) else { break };
            done.push_back(Completion { id, outcome: Ok(Done::Sent(work.into_data())) });
        }
        self.oldest == to
    }

    fn receives_used(&self) -> u64 {
        self.queue.front().map_or(self.posted, |request| request.before).receives
    }

    pub(super) fn receive(
        &mut self,
        settings: &Settings,
        now: Duration,
        packet: &Packet<'_>,
        done: &mut VecDeque<Completion>,
    ) -> Result<(), Fault> {
        let (syndrome, fetched) = (packet.aeth.syndrome(), packet.opcode.operation() != Operation::Acknowledge);
        let is_ack = matches!(syndrome, Syndrome::Ack(_));
        // An ACK names the last packet that is done; everything else names the one after that.
        let inclusive = is_ack && !fetched;
        let ahead = packet.psn.after(inclusive.into()).since(settings.local.first.after(self.oldest));
        let Ok(to) = u64::try_from(ahead).map(|ahead| self.oldest + ahead) else { return Ok(()) };
        if to + u64::from(!inclusive) > self.sent || syndrome == Syndrome::Reserved || (fetched && !is_ack) {
            return Ok(());
        }
        let reached = self.acknowledge(settings, now, to, done);
        match syndrome {
            Syndrome::InvalidRequest => return Err(Fault::InvalidRequest),
            Syndrome::AccessError => return Err(Fault::Access),
            Syndrome::OperationalError => return Err(Fault::RemoteOperation),
            _ if !reached => return self.recover(settings),
            _ if fetched => return self.take_response(settings, now, packet, done),
            Syndrome::Ack(credits) => {
                self.credit = credits.map_or(u64::MAX, |credits| self.receives_used() + u64::from(credits));
                if credits.is_some_and(|credits| credits > 0) && matches!(self.timer, Timer::NotReady(_)) {
                    self.timer = Timer::Off;
                }
            }
            Syndrome::NotReady(wait) if matches!(self.timer, Timer::Answer(_)) => {
                if settings.not_ready_retries.is_some_and(|limit| self.not_ready_retries >= limit) {
                    return Err(Fault::NotReady);
                }
                (self.retries, self.not_ready_retries) = (0, self.not_ready_retries.saturating_add(1));
                (self.next, self.credit) = (self.oldest, self.receives_used());
                self.timer = Timer::NotReady(now.saturating_add(wait));
            }
            Syndrome::SequenceError => return self.recover(settings),
            Syndrome::NotReady(_) | Syndrome::Reserved => {}
        }
        Ok(())
    }

    /// `packet` has the sequence number of the oldest packet.
    fn take_response(
        &mut self,
        settings: &Settings,
        now: Duration,
        packet: &Packet<'_>,
        done: &mut VecDeque<Completion>,
    ) -> Result<(), Fault> {
        let Request { id, work, before, end } = self.queue.front_mut().ok_or(Fault::BadResponse)?;
        let (id, last, payload) = (*id, self.oldest + 1 == *end, packet.payload);
        let offset = (self.oldest - before.packets) as usize * settings.mtu.bytes();
        let fits = payload.len() == settings.mtu.bytes().min(work.length() - offset)
            && packet.opcode.position().ends() == last;
        let outcome = match (work, packet.opcode.operation()) {
            (Work::Read { .. }, Operation::ReadResponse) if fits => {
                append(&mut self.read, payload);
                last.then(|| Done::Read(mem::take(&mut self.read)))
            }
            (Work::ReadLent { into, .. }, Operation::ReadResponse) if fits => {
                copy::fill(into.get_mut(offset, payload.len()).ok_or(Fault::BadResponse)?, payload);
                last.then(|| Done::Read(Vec::new()))
            }
            (Work::CompareSwap { .. } | Work::FetchAdd { .. }, Operation::AtomicResponse) => {
                Some(Done::Atomic(packet.original.get()))
            }
            _ => return Err(Fault::BadResponse),
        };
        self.advance(settings, now, self.oldest + 1);
        if let Some(outcome) = outcome {
            self.queue.pop_front();
            done.push_back(Completion { id, outcome: Ok(outcome) });
        }
        Ok(())
    }
}
