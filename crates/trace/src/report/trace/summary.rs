//! Totals over every event, however few of those the timeline keeps.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::reading::{Item, What};
use super::survey::Job;
use super::texts::{Id, Texts, number};
use crate::report::advice::SMALL;
use crate::report::tally::{MAX_CELLS, SHOWN, Total, table};
use crate::role::Role;

/// The most rows of a tally: some tens of megabytes.
const MAX_ROWS: usize = 1 << 18;
/// A call's name, site and communicator.
pub(super) type Place = (Id, Id, Id);

#[derive(Default)]
pub(super) struct Summary {
    /// How many ranks share a cell of the matrix.
    block: u32,
    calls: Total,
    sent: Total,
    lost: f64,
    traffic: BTreeMap<(u32, u32), Total>,
    /// By transport and protocol.
    routes: BTreeMap<(Id, Id), Total>,
    pub places: BTreeMap<Place, Total>,
    /// By the receive's site and the send's.
    pub late: BTreeMap<(Id, Id), Total>,
    /// By place and rank.
    pub collectives: BTreeMap<(Place, u32), Total>,
    /// By site.
    pub sends: BTreeMap<Id, Total>,
    /// By site, sender and receiver.
    pub small: BTreeMap<(Id, u32, u32), Total>,
    /// By site: the matches, and how many of them were unexpected.
    pub receives: BTreeMap<Id, Total>,
    pub unreturned: BTreeMap<Place, Unreturned>,
    pub overflowed: bool,
}

#[derive(Default)]
pub(super) struct Unreturned {
    pub ranks: BTreeSet<u32>,
    pub peers: BTreeSet<Option<i64>>,
    pub tags: BTreeSet<Option<i64>>,
}

/// Returns whether there was room.
fn tally<K: Ord>(rows: &mut BTreeMap<K, Total>, key: K, amount: f64) -> bool {
    let room = rows.len() < MAX_ROWS || rows.contains_key(&key);
    if room {
        rows.entry(key).or_default().add(amount);
    }
    room
}

impl Summary {
    pub fn new(job: &Job) -> Self {
        Self { block: job.ranks.div_ceil(MAX_CELLS), ..Self::default() }
    }

    pub fn add(&mut self, item: &Item, texts: &mut Texts) {
        let arguments = &item.arguments;
        let site = texts.place(&arguments.site);
        // The user cannot change how a collective sends.
        let users = arguments.collective.is_none();
        let mut room = true;
        match item.what {
            What::Call { ref name, duration, returned } => {
                let place = (texts.id(name), site, texts.optional(&arguments.communicator));
                self.calls.add(duration);
                room &= tally(&mut self.places, place, duration);
                if !returned {
                    let calls = self.unreturned.entry(place).or_default();
                    calls.ranks.insert(item.rank);
                    calls.peers.insert(number(&arguments.peer));
                    calls.tags.insert(number(&arguments.tag));
                } else if Role::of(name) == Role::Collective {
                    room &= tally(&mut self.collectives, (place, item.rank), duration);
                }
            }
            What::Send { to } => {
                let bytes = arguments.bytes.unwrap_or(0) as f64;
                let route = (texts.optional(&arguments.transport), texts.optional(&arguments.protocol));
                self.sent.add(bytes);
                room &= tally(&mut self.traffic, (item.rank / self.block, to / self.block), bytes);
                room &= tally(&mut self.routes, route, bytes);
                room &= tally(&mut self.sends, site, bytes);
                if users && bytes < SMALL as f64 {
                    room &= tally(&mut self.small, (site, item.rank, to), bytes);
                }
            }
            What::Match(ref arrival) if users => {
                room &= tally(&mut self.receives, site, arrival.unexpected.into());
                let lost = item.lost_to_sender();
                if lost > 0.0 {
                    self.lost += lost;
                    room &= tally(&mut self.late, (site, texts.place(&arguments.sent_from)), lost);
                }
            }
            What::Match(_) | What::Pause | What::Resume => {}
        }
        self.overflowed |= !room;
    }

    pub fn to_json(&self, texts: &Texts) -> Value {
        let late = table(&self.late, SHOWN, |(receive, send)| json!([texts[receive], texts[send]]));
        let places = table(&self.places, SHOWN, |place| json!([texts[place.0], texts[place.1], texts[place.2]]));
        let routes = table(&self.routes, SHOWN, |(transport, protocol)| json!([texts[transport], texts[protocol]]));
        json!({
            "calls": self.calls.count,
            "inCalls": self.calls.sum,
            "messages": self.sent.count,
            "bytes": self.sent.sum,
            "lost": self.lost,
            "block": self.block,
            "traffic": table(&self.traffic, usize::MAX, |pair| json!(pair)),
            "routes": routes,
            "late": late,
            "places": places,
        })
    }
}
