//! Streams a trace's events, checks them, and joins each call's beginning to its end.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error as _, SeqAccess, Visitor};

use crate::Error;
use crate::event::{self, Arguments, Event, MAX_RANKS, THREADS, Text};
use crate::storage::{FOREIGN, Input};

/// In microseconds; no writer goes beyond it.
const MAX_TIME: f64 = 1e16;

pub(super) enum What {
    Call { name: Text<'static>, duration: f64, returned: bool },
    Send { to: u32 },
    Match(Arrival),
    Pause,
    Resume,
}

pub(super) struct Arrival {
    pub from: u32,
    /// When it was sent, unless that was not recorded.
    pub sent: Option<f64>,
    pub unexpected: bool,
}

/// Something that happened on a rank. Times are in microseconds.
pub(super) struct Item {
    pub rank: u32,
    pub thread: u32,
    pub time: f64,
    pub what: What,
    pub arguments: Arguments<'static>,
}

impl Item {
    /// For how long the receiver of a match was blocked before the message was even sent.
    pub fn lost_to_sender(&self) -> f64 {
        match (&self.what, self.arguments.blocked_us) {
            (What::Match(Arrival { sent: Some(sent), .. }), Some(blocked)) => {
                (sent - (self.time - blocked)).clamp(0.0, blocked)
            }
            _ => 0.0,
        }
    }
}

/// What is known of the file as a whole.
#[derive(Default)]
pub(super) struct Extent {
    pub ranks: u32,
    /// When the job ended, unless the file stops short of that.
    pub ended: Option<f64>,
    pub arrows_dropped: bool,
    /// Of the ranks that shared cores.
    pub ranks_per_core: BTreeMap<u32, u32>,
    events: u64,
}

pub(super) struct Trace<'a> {
    input: Input<'a>,
    /// How many events the first reading found. Later ones stop there, though a running job may have added more.
    events: u64,
}

impl<'a> Trace<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self { input, events: u64::MAX }
    }

    /// Gives each item to `take`; last of all, the calls that never returned, with no duration.
    pub fn read(&mut self, take: &mut dyn FnMut(Item)) -> Result<Extent, Error> {
        let refused = |fault: String| Err(self.input.refusal(fault));
        let mut pass =
            Pass { version: None, extent: Extent::default(), limit: self.events, open: BTreeMap::new(), take };
        let mut json = serde_json::Deserializer::from_reader(self.input.text()?);
        match (json.deserialize_seq(&mut pass).and_then(|()| json.end()), pass.version) {
            (Err(error), _) if error.is_io() => return Err(self.input.unreadable(error.into())),
            (_, None) => return refused(FOREIGN.into()),
            (_, Some(version)) if version != event::VERSION => {
                return refused(format!(
                    "the trace is of version {version}, and this release reads version {}: use a later Rankwire",
                    event::VERSION
                ));
            }
            (Err(error), _) if !error.is_eof() && pass.extent.events < self.events => {
                return refused(format!("the trace is damaged: {error}"));
            }
            _ => {}
        }
        pass.open.into_values().flatten().for_each(pass.take);
        self.events = pass.extent.events;
        Ok(pass.extent)
    }
}

/// All of the first event that every version has.
#[derive(Deserialize)]
struct Heading {
    name: String,
    args: Versioned,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
    ranks: Option<u32>,
}

struct Pass<'a> {
    version: Option<u32>,
    extent: Extent,
    limit: u64,
    /// The calls that have begun on each track.
    open: BTreeMap<u32, Vec<Item>>,
    take: &'a mut dyn FnMut(Item),
}

impl<'de> Visitor<'de> for &mut Pass<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        let heading = events.next_element::<Heading>()?.filter(|heading| heading.name == event::FIRST);
        self.version = heading.as_ref().map(|heading| heading.args.version);
        let Some(Heading { args: Versioned { version: event::VERSION, ranks }, .. }) = heading else { return Ok(()) };
        self.extent.ranks = checked(ranks, "ranks", ..=MAX_RANKS).map_err(A::Error::custom)?;
        while self.extent.events < self.limit
            && let Some(event) = events.next_element()?
        {
            // The parser adds where it is.
            self.event(event).map_err(|fault| A::Error::custom(format!("{fault} in the event that ends")))?;
            self.extent.events += 1;
        }
        Ok(())
    }
}

fn checked<T: PartialOrd + fmt::Debug>(
    value: Option<T>,
    field: &str,
    range: impl std::ops::RangeBounds<T>,
) -> Result<T, String> {
    match value {
        Some(value) if range.contains(&value) => Ok(value),
        Some(value) => Err(format!("`{field}` cannot be {value:?}")),
        None => Err(format!("`{field}` is missing")),
    }
}

impl Pass<'_> {
    fn event(&mut self, event: Event<'static>) -> Result<(), String> {
        let phase = checked(event.ph, "ph", ..)?;
        let track = || checked(event.tid, "tid", THREADS..event::track(MAX_RANKS, 0));
        if phase == 'M' {
            if event.name.as_deref() == Some(event::SHARED_CORE) {
                let ranks = checked(event.args.and_then(|arguments| arguments.ranks), "ranks", ..)?;
                self.extent.ranks_per_core.insert(track()? / THREADS - 1, ranks);
            }
            return Ok(());
        }
        let span = |value, field| checked(value, field, 0.0..=MAX_TIME);
        let optional = |value: Option<f64>, field| value.map(|_| span(value, field)).transpose();
        let (time, name) = (span(event.ts, "ts")?, checked(event.name, "name", ..)?);
        let (is_mark, arguments) = (event.cat.is_some(), event.args.unwrap_or_default());
        if is_mark && name == event::LAST {
            (self.extent.ended, self.extent.arrows_dropped) = (Some(time), arguments.arrows_dropped == Some(true));
            return Ok(());
        }
        let track = track()?;
        let what = match (phase, is_mark, &*name) {
            ('X', false, _) => What::Call { name, duration: span(event.dur, "dur")?, returned: true },
            ('B', false, _) => What::Call { name, duration: 0.0, returned: false },
            ('E', false, _) => {
                let mut call = self.open.get_mut(&track).and_then(Vec::pop).ok_or("a call ends that never began")?;
                call.what = What::Call { name, duration: span(Some(time - call.time), "dur")?, returned: true };
                (self.take)(call);
                return Ok(());
            }
            ('X', true, event::SEND) => What::Send { to: checked(arguments.to, "to", ..MAX_RANKS)? },
            ('X', true, event::MATCH) => What::Match(Arrival {
                from: checked(arguments.from, "from", ..MAX_RANKS)?,
                sent: optional(arguments.sent_us, "sent_us")?,
                unexpected: arguments.order.as_deref() == Some(event::UNEXPECTED),
            }),
            ('X', true, event::PAUSE) => What::Pause,
            ('X', true, event::RESUME) => What::Resume,
            _ => return Err(format!("phase {phase:?} and name {name:?} are unknown")),
        };
        optional(arguments.blocked_us, "blocked_us")?;
        let time = time - optional(arguments.clock_behind_us, "clock_behind_us")?.unwrap_or(0.0);
        let item = Item { rank: track / THREADS - 1, thread: track % THREADS, time, what, arguments };
        if phase == 'B' {
            self.open.entry(track).or_default().push(item);
        } else {
            (self.take)(item);
        }
        Ok(())
    }
}
