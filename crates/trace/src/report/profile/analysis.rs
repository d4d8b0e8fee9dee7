//! Adds a profile's rows up by place, by rank and by size. Times are in microseconds.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use crate::event::microseconds;
use crate::profile::file::{Operation, Profile, Row};
use crate::report::advice::SMALL;
use crate::report::paths::Paths;
use crate::report::tally::{MAX_CELLS, Total};

/// A collective's members differ by up to this much because of their parts in it, when none is late.
const SPREAD: f64 = 5.0;

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Cost {
    pub calls: f64,
    pub time: f64,
    pub longest: f64,
    /// These two are parts of `time`.
    pub late: f64,
    pub imbalance: f64,
    /// Of sends and collectives; a receive's buffer may be far longer than its message.
    pub bytes: f64,
    pub messages: f64,
}

impl Cost {
    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.time += other.time;
        self.longest = self.longest.max(other.longest);
        self.late += other.late;
        self.imbalance += other.imbalance;
        self.bytes += other.bytes;
        self.messages += other.messages;
    }

    fn of(row: &Row) -> Self {
        Self {
            calls: row.calls as f64,
            time: microseconds(row.time_ns),
            longest: microseconds(row.longest_ns),
            late: microseconds(row.late_ns),
            imbalance: 0.0,
            bytes: if row.operation == Some(Operation::Receive) { 0.0 } else { row.bytes as f64 },
            messages: if row.operation == Some(Operation::Send) { row.operations as f64 } else { 0.0 },
        }
    }
}

/// One call at one place, from all its callers.
#[derive(Default)]
pub(super) struct Place<'a> {
    pub total: Cost,
    pub callers: BTreeMap<&'a str, Cost>,
    pub sizes: BTreeMap<u64, Cost>,
    pub peers: BTreeMap<u32, Cost>,
    pub ranks: BTreeMap<u32, Cost>,
    /// The small messages, by sender and receiver.
    pub small: BTreeMap<(u32, u32), Cost>,
    /// The ranks that were in it when they last sent their totals, and for how long.
    pub unfinished: (BTreeSet<u32>, Total),
}

pub(super) struct Analysis<'a> {
    pub profile: &'a Profile,
    pub paths: Paths,
    /// The time of all ranks together, and of the one that ran longest.
    pub rank_time: f64,
    pub duration: f64,
    pub total: Cost,
    /// By call and shortened place.
    pub places: BTreeMap<(&'a str, String), Place<'a>>,
    /// In the order of the profile's ranks.
    pub ranks: Vec<Cost>,
    /// Of the messages that were sent.
    pub sent: Cost,
    pub sizes: BTreeMap<u64, Cost>,
    /// How many ranks share a cell of the matrix.
    pub block: u32,
    pub traffic: BTreeMap<(u32, u32), Total>,
}

/// Calls of a collective that would take equally long if nobody were late: its name, place, members and size.
type Alike<'a> = (&'a str, &'a str, u32, Option<u64>);

fn alike<'a>(profile: &'a Profile, row: &Row) -> Option<Alike<'a>> {
    let site = &profile.sites[row.site as usize];
    // In these the members of one call have different sizes, and the one with the most is often the late one.
    let varies = site.call.trim_end_matches("_c").ends_with(['v', 'w']) || site.call.contains("_varying");
    let members = row.members.filter(|&members| members > 1 && row.calls > 0)?;
    Some((&site.call, &site.place, members, row.size.filter(|_| !varies)))
}

/// One member in each call comes last and waits for nobody, so the quickest of that part of the calls show the cost.
fn costs_of_collectives(profile: &Profile) -> HashMap<Alike<'_>, f64> {
    let mut groups = HashMap::<Alike, Vec<(f64, f64)>>::new();
    for row in profile.ranks.iter().flat_map(|rank| &rank.rows) {
        if let Some(key) = alike(profile, row) {
            groups.entry(key).or_default().push((microseconds(row.time_ns) / row.calls as f64, row.calls as f64));
        }
    }
    let cost = |(key, mut rows): (Alike<'_>, Vec<(f64, f64)>)| {
        rows.sort_by(|left, right| left.0.total_cmp(&right.0));
        let wanted = rows.iter().map(|row| row.1).sum::<f64>() / f64::from(key.2);
        let add = |(time, missing): (f64, f64), &(mean, calls): &(f64, f64)| {
            (time + mean * calls.min(missing), (missing - calls).max(0.0))
        };
        rows.iter().fold((0.0, wanted), add).0 / wanted
    };
    groups.into_iter().map(|group| (group.0, cost(group))).collect()
}

impl<'a> Analysis<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let elapsed = profile.ranks.iter().map(|rank| microseconds(rank.state.elapsed_ns));
        let mut all = Self {
            profile,
            paths: Paths::new(profile.sites.iter().map(|site| &*site.place)),
            rank_time: elapsed.clone().sum::<f64>().max(1.0),
            duration: elapsed.fold(0.0, f64::max),
            total: Cost::default(),
            places: BTreeMap::new(),
            ranks: Vec::new(),
            sent: Cost::default(),
            sizes: BTreeMap::new(),
            block: profile.size.div_ceil(MAX_CELLS).max(1),
            traffic: BTreeMap::new(),
        };
        let collectives = costs_of_collectives(profile);
        for rank in &profile.ranks {
            all.ranks.push(Cost::default());
            for row in &rank.rows {
                let mut cost = Cost::of(row);
                let excess = alike(profile, row).map_or(0.0, |key| cost.time - collectives[&key] * cost.calls);
                cost.imbalance = if excess > SPREAD * cost.calls { excess } else { 0.0 };
                all.add(rank.rank, row, &cost);
            }
            for call in &rank.state.unfinished {
                let row = Row {
                    site: call.site,
                    calls: 1,
                    time_ns: call.time_ns,
                    longest_ns: call.time_ns,
                    ..Row::default()
                };
                let (ranks, time) = &mut all.add(rank.rank, &row, &Cost::of(&row)).unfinished;
                ranks.insert(rank.rank);
                time.add(microseconds(call.time_ns));
            }
        }
        all
    }

    fn add(&mut self, rank: u32, row: &Row, cost: &Cost) -> &mut Place<'a> {
        let site = &self.profile.sites[row.site as usize];
        let place = self.places.entry((&site.call, self.paths.shorten(&site.place))).or_default();
        let mut sums = vec![&mut self.total, &mut place.total, place.callers.entry(&site.callers).or_default()];
        sums.extend(self.ranks.last_mut());
        sums.push(place.ranks.entry(rank).or_default());
        sums.extend(row.size.map(|size| place.sizes.entry(size).or_default()));
        sums.extend(row.peer.map(|peer| place.peers.entry(peer).or_default()));
        if row.operation == Some(Operation::Send) {
            sums.push(&mut self.sent);
            sums.extend(row.size.map(|size| self.sizes.entry(size).or_default()));
            if let Some(peer) = row.peer {
                let pair = self.traffic.entry((rank / self.block, peer / self.block)).or_default();
                (pair.count, pair.sum) = (pair.count.saturating_add(row.operations), pair.sum + cost.bytes);
                if row.size.is_some_and(|size| size < SMALL) {
                    sums.push(place.small.entry((rank, peer)).or_default());
                }
            }
        }
        sums.into_iter().for_each(|sum| sum.add(cost));
        place
    }
}
