//! The file: Chrome's trace events in a JSON array, one to a line.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

pub(crate) const VERSION: u32 = 1;
/// The names of the first event and the last.
pub(crate) const FIRST: &str = "rankwire_trace";
pub(crate) const LAST: &str = "job ended";
/// Metadata of a rank on a host with more ranks than cores.
pub(crate) const SHARED_CORE: &str = "shared core";
/// The names of the events that are not calls. Only calls have no category.
pub(crate) const SEND: &str = "send";
pub(crate) const MATCH: &str = "match";
pub(crate) const PAUSE: &str = "pause";
pub(crate) const RESUME: &str = "resume";

/// With [`THREADS`], as many as keep a track's number in 31 bits.
pub(crate) const MAX_RANKS: u32 = 1 << 20;
/// A rank's threads share this many tracks. It is round so that the rank can be read from a track's number.
pub(crate) const THREADS: u32 = 1000;

/// Perfetto reserves track 0, so rank 0's first is 1000.
pub(crate) fn track(rank: u32, thread: u32) -> u32 {
    (rank + 1) * THREADS + thread % THREADS
}

pub(crate) fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

pub(crate) type Text<'a> = Cow<'a, str>;

/// A struct whose fields are all left out of the file when they are `None`.
macro_rules! sparse {
    ($(#[$meta:meta])* $name:ident { $($(#[$inner:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Default, Serialize, Deserialize)]
        pub(crate) struct $name<'a> {
            $($(#[$inner])* #[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)*
        }
    };
}

sparse! {
    /// Times are in microseconds since the job began.
    Event {
        ph: char,
        name: Text<'a>,
        cat: Text<'a>,
        pid: u32,
        tid: u32,
        ts: f64,
        dur: f64,
        bind_id: u64,
        flow_out: bool,
        flow_in: bool,
        args: Arguments<'a>,
    }
}

sparse! {
    /// Of every kind of event; `docs/tracing.md` says which has which.
    Arguments {
        version: u32,
        ranks: u32,
        name: Text<'a>,
        site: Text<'a>,
        communicator: Text<'a>,
        peer: Number<'a>,
        to: u32,
        from: u32,
        tag: Number<'a>,
        bytes: u64,
        protocol: Text<'a>,
        transport: Text<'a>,
        collective: bool,
        order: Text<'a>,
        waited_us: f64,
        blocked_us: f64,
        sent_us: f64,
        sent_from: Text<'a>,
        sent_by_thread: u32,
        clock_behind_us: f64,
        arrows_dropped: bool,
    }
}

/// A peer or a tag, which may be `any`.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Number<'a> {
    Exactly(u32),
    Word(Text<'a>),
}

pub(crate) const UNEXPECTED: &str = "unexpected";
pub(crate) const POSTED: &str = "posted first";

impl<'a> Event<'a> {
    /// The whole job is one process, so that Perfetto shows the ranks side by side.
    pub fn new(phase: char, name: &'a str, track: u32, arguments: Arguments<'a>) -> Self {
        let (ph, name, args) = (Some(phase), Some(name.into()), Some(arguments));
        Self { ph, name, pid: Some(1), tid: Some(track), args, ..Self::default() }
    }

    /// A slice of no length, since an arrow can only join slices.
    pub fn mark(name: &'a str, track: u32, time: u64, arguments: Arguments<'a>) -> Self {
        let (cat, ts, dur) = (Some("mark".into()), Some(microseconds(time)), Some(0.0));
        Self { cat, ts, dur, ..Self::new('X', name, track, arguments) }
    }
}
