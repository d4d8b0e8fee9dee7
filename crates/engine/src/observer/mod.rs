//! What a rank does besides its work under `--check` or `--trace`.
//!
//! An engine with an observer takes one branch off each short path. There every message gets a note, and every
//! request becomes a task with an [`Audit`]. The observer is a task too, that never ends, and so sees all progress.

mod audit;
mod ending;
mod holds;
mod meetings;
mod messages;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::time::Instant;

use rankwire_diagnose::Site;
use rankwire_diagnose::check::{Claims, Label, Memo};
use rankwire_protocol::{Event, TransferId};
use rankwire_transport::{PeerId, Transport};

pub(crate) use audit::Audit;
use meetings::Meetings;
use messages::{Posted, Shelved};

use crate::request::Work;
use crate::{Buffer, CommId, Engine, MessageId, tracing};

/// What an observer is for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Duties {
    pub checks: bool,
    /// Standard sends wait for their receives, so that a deadlock which buffering would hide happens.
    pub holds_sends: bool,
    pub counts_leaks: bool,
    pub traces: bool,
}

/// The call that began an operation.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    site: &'static Site,
    /// The call that set it up, if it is persistent.
    prepared: Option<&'static Site>,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.prepared {
            Some(prepared) => write!(formatter, "{prepared}, started by {}", self.site),
            None => self.site.fmt(formatter),
        }
    }
}

#[derive(Default)]
pub(crate) struct Observer {
    pub duties: Duties,
    /// The name of each peer's transport.
    transports: Vec<&'static str>,
    /// The origin of whatever is begun now, while a call begins several things.
    pinned: Option<Origin>,
    posted: HashMap<TransferId, Posted>,
    shelved: HashMap<MessageId, Shelved>,
    /// A time in the trace from before any message that is still to be recorded left.
    before_departures: u64,
    claims: Claims,
    pub meetings: Meetings,
    /// The peers that messages have been sent to, and at the end those that have yet to echo.
    addressees: BTreeSet<PeerId>,
    /// When a rank that polls next tells the others so.
    tell_polling_at: Option<Instant>,
    /// The origins of the receives that the program has let go of.
    dropped: BTreeSet<String>,
    /// Kinds of object that the caller keeps, and how many of each are left.
    leaks: Vec<(&'static str, usize)>,
}

impl Observer {
    /// What the sender said about an unexpected message.
    pub fn label(&self, message: MessageId) -> Option<&Label> {
        self.shelved.get(&message)?.label.as_ref()
    }
}

/// Ends the job for a mistake that a check has found.
fn fault(report: fmt::Arguments<'_>) -> ! {
    crate::abort(1, &report.to_string())
}

impl Engine {
    /// Gives a new engine an observer, if it has any duties.
    pub(crate) fn start_observing(&mut self, duties: Duties) {
        if !duties.checks && !duties.traces {
            return;
        }
        if duties.checks {
            Buffer::keep_datatypes();
        }
        self.endpoint.observe();
        let peers = (0..self.size(CommId::WORLD).unwrap_or(0)).map(PeerId);
        let transports = peers.map(|peer| self.endpoint.link().transport_to(peer)).collect();
        self.recent = Default::default();
        self.observer = Some(Box::new(Observer { duties, transports, ..Observer::default() }));
        let key = self.add_task(CommId::SELF, Work::Observing);
        self.tasks[key].detached = true;
        self.running.push(key);
    }
}

impl<T: Transport> Engine<T> {
    #[inline(always)]
    pub(crate) fn is_observed(&self) -> bool {
        self.observer.is_some()
    }

    pub(crate) fn is_checked(&self) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.duties.checks)
    }

    fn observer(&mut self) -> &mut Observer {
        self.observer.as_mut().expect("only an observed engine comes here")
    }

    fn origin(&mut self) -> Origin {
        let here = || Origin { site: tracing::site().unwrap_or_else(Site::here), prepared: None };
        self.observer().pinned.unwrap_or_else(here)
    }

    fn with_origin<R>(&mut self, origin: Origin, begin: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.observer().pinned.replace(origin);
        let result = begin(self);
        self.observer().pinned = outer;
        result
    }

    /// Acts on all that has happened to notes and their messages, and says whether anything had.
    #[cold]
    pub(crate) fn observe(&mut self) -> bool {
        let mut any = false;
        while let Some(event) = self.endpoint.next_event() {
            any = true;
            match event {
                Event::Left(message) => self.record_departure(message),
                Event::Matched(message, note, receive) => self.matched_on_arrival(message, &note, receive),
                Event::Unexpected(message, note, id) => self.shelved(message, &note, id),
                Event::Taken(id, receive) => self.taken(id, receive),
                Event::Retracted(id) => self.retracted(id),
                Event::Memo(peer, memo) => match Memo::decode(&memo) {
                    Some(Memo::Arrived(meeting, size, member)) => self.arrived(peer, meeting, size, member),
                    Some(Memo::Agreed(meeting)) => self.observer().meetings.agreed(peer, meeting),
                    Some(Memo::Echo) => self.endpoint.send_memo(peer, Memo::Echoed.encode()),
                    Some(Memo::Echoed) => _ = self.observer().addressees.remove(&peer),
                    Some(Memo::Polling) => self.end_old_holds(Instant::now()),
                    Some(Memo::Label(_)) | None => {}
                },
            }
        }
        self.observer().note_time();
        any
    }
}
