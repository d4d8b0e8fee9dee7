//! What the timeline draws, thinned to what a browser handles.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::reading::{Arrival, Item, What};
use super::survey::Job;
use super::texts::{Id, Texts, number};
use crate::role::Role;

// Together these keep a page to about ten megabytes.
/// How many of the earliest are kept, and as many again of the rest.
const CALLS: usize = 40_000;
const MESSAGES: usize = 20_000;
const PAUSES: usize = 5_000;
const MAX_ROWS: usize = 1024;
/// The slices of time over all rows, in each of which the share of each colour is kept.
const SLICES: usize = 1 << 17;
const MAX_SLICES_IN_ROW: usize = 4096;

/// Send, receive, collective and other.
const COLOURS: usize = 4;

fn colour(role: Role) -> usize {
    match role {
        Role::Send => 0,
        Role::Receive | Role::Probe => 1,
        Role::Collective => 2,
        Role::Other => 3,
    }
}

/// Keeps the earliest items, so that the start of a job is complete, and the weightiest of the rest.
struct Thinned<T> {
    limit: usize,
    seen: u64,
    earliest: BTreeMap<(i64, u64), (i64, T)>,
    weightiest: BTreeMap<(Reverse<i64>, u64), (i64, T)>,
    /// The time of the earliest that was dropped.
    complete_until: Option<i64>,
}

impl<T: Serialize> Thinned<T> {
    fn new(limit: usize) -> Self {
        Self { limit, seen: 0, earliest: BTreeMap::new(), weightiest: BTreeMap::new(), complete_until: None }
    }

    fn add(&mut self, time: i64, weight: i64, item: T) {
        self.seen += 1;
        self.earliest.insert((time, self.seen), (weight, item));
        if self.earliest.len() > self.limit
            && let Some(((time, order), (weight, item))) = self.earliest.pop_last()
        {
            self.weightiest.insert((Reverse(weight), order), (time, item));
        }
        if self.weightiest.len() > self.limit
            && let Some((_, (time, _))) = self.weightiest.pop_last()
        {
            self.complete_until = Some(self.complete_until.map_or(time, |until| until.min(time)));
        }
    }

    fn into_json(self) -> Value {
        let mut rest: Vec<_> = self.weightiest.into_values().collect();
        rest.sort_by_key(|&(time, _)| time);
        let kept: Vec<_> = self.earliest.into_values().chain(rest).map(|(_, item)| item).collect();
        json!({ "of": self.seen, "completeUntil": self.complete_until, "kept": kept })
    }
}

/// Row, start, duration, colour, name, site, communicator, peer, tag, bytes and whether it returned.
type Call = (usize, i64, i64, usize, Id, Id, Id, Option<i64>, Option<i64>, Option<u64>, u8);
/// The sender's row, time and site; the receiver's; tag, bytes, protocol, transport, order, time waited and time lost.
type Message = (usize, i64, Id, usize, i64, Id, Option<i64>, Option<u64>, Id, Id, Id, i64, i64);

pub(super) struct Timeline<'a> {
    job: &'a Job,
    /// By rank and thread.
    rows: BTreeMap<(u32, u32), usize>,
    calls: Thinned<Call>,
    messages: Thinned<Message>,
    /// Row, time, and whether it pauses or resumes.
    pauses: Thinned<(usize, i64, bool)>,
    /// For each row and slice of time, the share that calls of each colour take.
    shares: Vec<Vec<[f64; COLOURS]>>,
}

fn nanoseconds(microseconds: f64) -> i64 {
    (microseconds * 1e3).round() as i64
}

impl<'a> Timeline<'a> {
    pub fn new(job: &'a Job) -> Self {
        let rows: BTreeMap<_, _> = job.tracks.iter().copied().zip(0..MAX_ROWS).collect();
        let slices = (SLICES / rows.len().max(1)).min(MAX_SLICES_IN_ROW);
        let shares = vec![vec![[0.0; COLOURS]; slices]; rows.len()];
        let (calls, messages, pauses) = (Thinned::new(CALLS), Thinned::new(MESSAGES), Thinned::new(PAUSES));
        Self { job, rows, calls, messages, pauses, shares }
    }

    pub fn add(&mut self, item: &Item, texts: &mut Texts) {
        let Some(&row) = self.rows.get(&(item.rank, item.thread)) else { return };
        let (arguments, time) = (&item.arguments, nanoseconds(item.time));
        let (site, tag, bytes) = (texts.place(&arguments.site), number(&arguments.tag), arguments.bytes);
        match item.what {
            What::Call { ref name, duration, returned } => {
                let (colour, length) = (colour(Role::of(name)), nanoseconds(duration));
                self.shade(row, colour, item.time, duration);
                let (name, communicator) = (texts.id(name), texts.optional(&arguments.communicator));
                let peer = number(&arguments.peer);
                let call = (row, time, length, colour, name, site, communicator, peer, tag, bytes, returned.into());
                self.calls.add(time, if returned { length } else { i64::MAX }, call);
            }
            What::Match(Arrival { from, sent: Some(sent), .. }) => {
                let Some(&source) = self.rows.get(&(from, arguments.sent_by_thread.unwrap_or(0))) else { return };
                let origin = texts.place(&arguments.sent_from);
                let [protocol, transport, order] =
                    [&arguments.protocol, &arguments.transport, &arguments.order].map(|text| texts.optional(text));
                let [sent, waited, lost] =
                    [sent, arguments.waited_us.unwrap_or(0.0), item.lost_to_sender()].map(nanoseconds);
                let message =
                    (source, sent, origin, row, time, site, tag, bytes, protocol, transport, order, waited, lost);
                self.messages.add(sent, nanoseconds(arguments.blocked_us.unwrap_or(0.0)), message);
            }
            What::Pause | What::Resume => {
                self.pauses.add(time, time.saturating_neg(), (row, time, matches!(item.what, What::Pause)));
            }
            What::Match(_) | What::Send { .. } => {}
        }
    }

    fn shade(&mut self, row: usize, colour: usize, start: f64, duration: f64) {
        let slices = &mut self.shares[row];
        let scale = slices.len() as f64 / (self.job.end - self.job.start);
        let from = (start - self.job.start) * scale;
        let to = from + duration * scale;
        for (index, slice) in slices.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
            slice[colour] += to.min(index as f64 + 1.0) - from.max(index as f64);
        }
    }

    pub fn into_json(self) -> Value {
        let percents = |row: &Vec<[f64; COLOURS]>| -> Vec<u8> {
            row.as_flattened().iter().map(|share| (100.0 * share.min(1.0)).round() as u8).collect()
        };
        json!({
            "rows": Vec::from_iter(self.rows.keys()),
            "tracks": self.job.tracks.len(),
            "shares": self.calls.complete_until.map(|_| Vec::from_iter(self.shares.iter().map(percents))),
            "calls": self.calls.into_json(),
            "messages": self.messages.into_json(),
            "pauses": self.pauses.into_json(),
        })
    }
}
