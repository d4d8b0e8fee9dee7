//! What the hints of a trace and of a profile have in common: when one is worth giving, and its words.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

// These are judgements of what is worth a reader's time, and not measurements.
/// The hints of one kind.
pub(super) const OF_A_KIND: usize = 2;
/// The places at which calls never returned, and the runs of ranks named for each.
pub(super) const LISTED: usize = 12;
/// How many messages are many.
pub(super) const MANY: u64 = 100;
/// Below this many bytes, a message costs mostly for being one.
pub(super) const SMALL: u64 = 256;
/// The share of all ranks' time from which a cost is worth a hint.
const NOTABLE: f64 = 0.02;

#[derive(Serialize)]
pub(super) struct Hint {
    pub title: &'static str,
    /// Whether it is a fault, and not just slow.
    pub fault: bool,
    pub place: String,
    pub text: String,
}

impl Hint {
    pub fn new(title: &'static str, place: impl Into<String>, text: String) -> Self {
        Self { title, fault: false, place: place.into(), text }
    }

    /// From how many ranks there were to a core on each rank's host.
    pub fn shared_cores(ranks_per_core: &BTreeMap<u32, u32>) -> Option<Self> {
        let text = format!(
            "Up to {} ranks ran on one core. Much of the waiting is then for a rank that has no core, so measure with a \
             core for each rank before you change the program.",
            ranks_per_core.values().max()?
        );
        Some(Self::new("Ranks shared cores", ranks(&ranks_per_core.keys().copied().collect()), text))
    }

    pub fn small_messages(place: impl Into<String>, messages: f64, most: f64, cost: &str) -> Self {
        let text = format!(
            "Sending {messages} messages of under {SMALL} bytes took {cost}, with up to {most} between the same two \
             ranks. Aggregate those that do not wait for a reply into fewer, longer ones."
        );
        Self::new("Many small messages", place, text)
    }
}

/// So many microseconds and their share of the time of all ranks, if that is notable.
pub(super) fn notable(microseconds: f64, rank_time: f64) -> Option<String> {
    let share = microseconds / rank_time;
    (share >= NOTABLE).then(|| format!("{} ({:.0}% of all ranks' time)", time(microseconds), 100.0 * share))
}

/// Says which of a job's ranks are not among those that `recorded`, if any.
pub(super) fn silent_ranks(size: u32, recorded: impl Iterator<Item = u32>) -> Option<String> {
    let mut silent: BTreeSet<u32> = (0..size).collect();
    recorded.for_each(|rank| _ = silent.remove(&rank));
    (!silent.is_empty()).then(|| format!("Nothing was recorded by {}.", ranks(&silent)))
}

pub(super) fn time(microseconds: f64) -> String {
    let units = [(1e6, "s"), (1e3, "ms"), (1.0, "µs")];
    let (size, unit) = units.into_iter().find(|unit| microseconds >= unit.0).unwrap_or((1e-3, "ns"));
    let value = microseconds / size;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

/// As in `ranks 0-3, 7`.
pub(super) fn ranks(set: &BTreeSet<u32>) -> String {
    let list = Vec::from_iter(set.iter().copied());
    let mut runs = list.chunk_by(|left, right| left + 1 == *right);
    let describe = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let named = runs.by_ref().take(LISTED).map(describe).collect::<Vec<_>>().join(", ");
    match (list.len(), runs.flatten().count()) {
        (1, _) => format!("rank {named}"),
        (_, 0) => format!("ranks {named}"),
        (_, rest) => format!("ranks {named} and {rest} more"),
    }
}
