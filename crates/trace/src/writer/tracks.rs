//! Turns calls and the ends of messages into the file's events.

use std::sync::Arc;

use super::pairing::{Key, Pairing};
use crate::Protocol;
use crate::event::{self, Arguments, Event, Number, THREADS, microseconds};
use crate::record::{Begin, Transfer};
use crate::role::Role;

/// How many ends of messages may wait for their other ends: some tens of megabytes. A rank holds back under a
/// thousand in its unsent chunk, so only a flood of unreceived messages comes near it.
const MAX_UNPAIRED: usize = 1 << 18;

pub(super) struct OpenCall {
    pub record: Begin,
    pub name: Arc<str>,
    pub role: Role,
    pub site: Option<Arc<str>>,
    pub communicator: Option<Arc<str>>,
    pub began: u64,
    pub blocked_since: u64,
    /// Whether its beginning is in the file.
    pub written: bool,
}

impl OpenCall {
    fn event(&self, phase: char, track: u32) -> Event<'_> {
        let number = |value: i32| {
            (value != Begin::NO_NUMBER)
                .then(|| u32::try_from(value).map_or(Number::Word("any".into()), Number::Exactly))
        };
        let arguments = Arguments {
            site: self.site.as_deref().map(Into::into),
            communicator: self.communicator.as_deref().map(Into::into),
            peer: number(self.record.peer.get()),
            tag: number(self.record.tag.get()),
            bytes: Some(self.record.bytes.get()).filter(|&bytes| bytes != u64::MAX),
            ..Arguments::default()
        };
        Event { ts: Some(microseconds(self.began)), ..Event::new(phase, &self.name, track, arguments) }
    }
}

/// Either end of a message.
#[derive(Clone)]
pub(super) struct End {
    pub track: u32,
    pub time: u64,
    pub transfer: Transfer,
    pub transport: Arc<str>,
    /// Whether it happened inside a collective.
    pub collective: bool,
    pub site: Option<Arc<str>>,
}

impl End {
    fn arguments(&self) -> Arguments<'_> {
        let protocol = match self.transfer.protocol {
            Protocol::Eager => "eager",
            Protocol::Rendezvous => "rendezvous",
        };
        Arguments {
            site: self.site.as_deref().map(Into::into),
            tag: Some(Number::Exactly(self.transfer.channel.tag.get())),
            bytes: Some(self.transfer.bytes.get()),
            protocol: Some(protocol.into()),
            transport: Some((*self.transport).into()),
            ..Arguments::default()
        }
    }
}

pub(super) struct Matched {
    pub end: End,
    pub unexpected: bool,
    pub waited: u64,
    /// For how long a call that waits for messages had been without one.
    pub blocked: Option<u64>,
}

/// The tail of an arrow.
#[derive(Clone)]
struct Sent {
    arrow: u64,
    end: End,
}

pub(super) struct Tracks {
    /// What is ready for the file.
    pub text: Vec<u8>,
    /// The latest time of any rank.
    pub latest: u64,
    /// `None` is an end at a rank that was paused.
    pairing: Pairing<Option<Sent>, Option<Matched>>,
    arrows: u64,
}

impl Tracks {
    pub fn new(ranks: u32) -> Self {
        let mut tracks = Self { text: b"[".into(), latest: 0, pairing: Pairing::new(MAX_UNPAIRED), arrows: 0 };
        let arguments = Arguments { version: Some(event::VERSION), ranks: Some(ranks), ..Arguments::default() };
        tracks.push(&Event::new('M', event::FIRST, 1, arguments));
        tracks.label("process_name", 1, "MPI job");
        tracks
    }

    fn push(&mut self, event: &Event) {
        serde_json::to_writer(&mut self.text, event).expect("an event is plain data, and memory takes any write");
        self.text.extend(b",\n");
    }

    fn label(&mut self, what: &str, track: u32, name: &str) {
        self.push(&Event::new('M', what, track, Arguments { name: Some(name.into()), ..Arguments::default() }));
    }

    pub fn introduce(&mut self, track: u32) {
        let name = match (track / THREADS - 1, track % THREADS) {
            (rank, 0) => format!("rank {rank}"),
            (rank, thread) => format!("rank {rank}, thread {thread}"),
        };
        self.label("thread_name", track, &name);
    }

    pub fn shares_core(&mut self, track: u32, ranks: u32) {
        let arguments = Arguments { ranks: Some(ranks), ..Arguments::default() };
        self.push(&Event::new('M', event::SHARED_CORE, track, arguments));
    }

    pub fn mark(&mut self, name: &str, track: u32, time: u64) {
        self.push(&Event { args: None, ..Event::mark(name, track, time, Arguments::default()) });
    }

    /// Writes the beginning of a call whose end is not yet known.
    pub fn open(&mut self, track: u32, call: &mut OpenCall) {
        if !std::mem::replace(&mut call.written, true) {
            self.push(&call.event('B', track));
        }
    }

    pub fn close(&mut self, track: u32, call: &OpenCall, time: u64) {
        self.push(&if call.written {
            Event { ts: Some(microseconds(time)), args: None, ..call.event('E', track) }
        } else {
            Event { dur: Some(microseconds(time - call.began)), ..call.event('X', track) }
        });
    }

    pub fn send(&mut self, key: Key, end: Option<End>) {
        let sent = end.map(|end| {
            self.arrows += 1;
            let (to, collective) = (Some(end.transfer.channel.peer.get()), end.collective.then_some(true));
            let arguments = Arguments { to, collective, ..end.arguments() };
            let mark = Event::mark(event::SEND, end.track, end.time, arguments);
            self.push(&Event { bind_id: Some(self.arrows), flow_out: Some(true), ..mark });
            Sent { arrow: self.arrows, end }
        });
        if let Some(Some(matched)) = self.pairing.send(key, sent.clone()) {
            self.arrive(&matched, sent);
        }
        let unpaired = self.pairing.trim();
        self.arrive_alone(unpaired);
    }

    /// A match is written only once its send is known, since it names that.
    pub fn matched(&mut self, key: Key, matched: Option<Matched>) {
        if let Some((Some(matched), sent)) = self.pairing.matched(key, matched) {
            self.arrive(&matched, sent.flatten());
        }
        let unpaired = self.pairing.trim();
        self.arrive_alone(unpaired);
    }

    fn arrive_alone(&mut self, matches: Vec<Option<Matched>>) {
        matches.iter().flatten().for_each(|matched| self.arrive(matched, None));
    }

    fn arrive(&mut self, matched: &Matched, sent: Option<Sent>) {
        let end = &matched.end;
        let (arrow, sent) = sent.as_ref().map(|sent| (sent.arrow, &sent.end)).unzip();
        // Perfetto drops an arrow that points back in time, as it can between two hosts' clocks.
        let time = sent.map_or(end.time, |sent| end.time.max(sent.time + 1));
        let arguments = Arguments {
            from: Some(end.transfer.channel.peer.get()),
            order: Some(if matched.unexpected { event::UNEXPECTED } else { event::POSTED }.into()),
            collective: sent.is_some_and(|sent| sent.collective).then_some(true),
            waited_us: Some(microseconds(matched.waited)),
            blocked_us: matched.blocked.map(microseconds),
            sent_us: sent.map(|sent| microseconds(sent.time)),
            sent_from: sent.and_then(|sent| sent.site.as_deref()).map(Into::into),
            sent_by_thread: sent.map(|sent| sent.track % THREADS).filter(|&thread| thread != 0),
            clock_behind_us: (time > end.time).then(|| microseconds(time - end.time)),
            ..end.arguments()
        };
        let mark = Event::mark(event::MATCH, end.track, time, arguments);
        self.push(&Event { bind_id: arrow, flow_in: sent.map(|_| true), ..mark });
    }

    /// The last event gives the calls that never returned their length.
    pub fn finish(&mut self, time: u64) {
        let unpaired = self.pairing.drain();
        self.arrive_alone(unpaired);
        let arguments = Arguments { arrows_dropped: Some(self.pairing.overflowed), ..Arguments::default() };
        self.push(&Event::mark(event::LAST, 1, time.max(self.latest + 1), arguments));
        self.text.truncate(self.text.len() - ",\n".len());
        self.text.extend(b"]\n");
    }
}
