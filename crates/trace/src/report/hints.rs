//! What the totals suggest, in words.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::reading::Extent;
use super::summary::{Place, SMALL, Summary, Total, largest};
use super::survey::Job;
use super::texts::{Id, Texts};

// These are judgements of what is worth a reader's time, and not measurements.
/// The hints of one kind.
const OF_A_KIND: usize = 2;
/// The places at which calls never returned, and the runs of ranks named for each.
const LISTED: usize = 12;
/// How many messages are many.
const MANY: u64 = 100;
/// The share of all ranks' time from which waiting is worth a hint.
const NOTABLE: f64 = 0.02;

#[derive(Serialize)]
pub(super) struct Hint {
    title: &'static str,
    /// Whether it is a fault, and not just slow.
    fault: bool,
    place: String,
    text: String,
}

pub(super) fn find(job: &Job, summary: &Summary, texts: &Texts) -> Vec<Hint> {
    let hints = Hints { job, summary, texts };
    let advice = [hints.late(), hints.imbalance(), hints.small(), hints.unexpected()];
    hints.unreturned().into_iter().chain(advice.into_iter().flat_map(|kind| kind.into_iter().take(OF_A_KIND))).collect()
}

/// What the reader must know before trusting the page.
pub(super) fn caveats(job: &Job, extent: &Extent, overflowed: bool) -> Vec<String> {
    let shift = job.shifts.iter().copied().fold(0.0, f64::max);
    let mut silent: BTreeSet<u32> = (0..job.ranks).collect();
    job.tracks.iter().for_each(|(rank, _)| _ = silent.remove(rank));
    let caveats = [
        (!job.whole)
            .then(|| "The trace stops short: the job still runs, mpiexec was killed, or the file was cut.".into()),
        (!silent.is_empty()).then(|| format!("Nothing was recorded by {}.", ranks(&silent))),
        (shift > 0.0).then(|| {
            format!(
                "Clocks differed: ranks were shifted by up to {}, so that messages arrive after they leave.",
                time(shift)
            )
        }),
        extent.arrows_dropped.then(|| "So many messages were unreceived at once that some have no arrow.".into()),
        overflowed.then(|| "There were too many distinct names or places, so the tables leave some out.".into()),
    ];
    caveats.into_iter().flatten().collect()
}

struct Hints<'a> {
    job: &'a Job,
    summary: &'a Summary,
    texts: &'a Texts,
}

impl Hints<'_> {
    fn site(&self, site: Id) -> &str {
        if site == 0 { "an unknown line" } else { &self.texts[site] }
    }

    fn place(&self, (name, site, communicator): Place) -> String {
        let part = |word, id: Id| if id == 0 { String::new() } else { format!(" {word} {}", &self.texts[id]) };
        format!("{}{}{}", &self.texts[name], part("at", site), part("on", communicator))
    }

    /// `amount` and its share of the job, if that is notable.
    fn notable(&self, amount: f64) -> Option<String> {
        let share = amount / self.job.rank_time();
        (share >= NOTABLE).then(|| format!("{} ({:.0}% of all ranks' time)", time(amount), 100.0 * share))
    }

    fn unreturned(&self) -> Vec<Hint> {
        let title = if self.job.whole { "Never returned" } else { "Under way when the trace stops" };
        let hints = self.summary.unreturned.iter().take(LISTED).map(|(&place, calls)| {
            let shared = |word, values: &BTreeSet<Option<i64>>| match values.first() {
                Some(Some(-1)) if values.len() == 1 => format!(", any {word}"),
                Some(Some(value)) if values.len() == 1 => format!(", {word} {value}"),
                _ => String::new(),
            };
            let (peer, tag) = (shared("peer", &calls.peers), shared("tag", &calls.tags));
            let text = format!("Called by {}{peer}{tag}.", ranks(&calls.ranks));
            Hint { title, fault: true, place: self.place(place), text }
        });
        let rest = self.summary.unreturned.len().saturating_sub(LISTED);
        let text = "The timeline shows them.".into();
        hints
            .chain((rest > 0).then(|| Hint { title, fault: true, place: format!("{rest} more places"), text }))
            .collect()
    }

    fn late(&self) -> Vec<Hint> {
        let hint = |((receive, send), lost): ((Id, Id), Total)| {
            let text = format!(
                "Receives waited {} for messages not yet sent from {}. Send earlier, or do other work while waiting.",
                self.notable(lost.sum)?,
                self.site(send)
            );
            Some(Hint { title: "Late sender", fault: false, place: self.site(receive).into(), text })
        };
        largest(&self.summary.late).into_iter().map_while(hint).collect()
    }

    /// The rank that is quickest on average shows what a collective costs. The others' excess is waiting.
    fn imbalance(&self) -> Vec<Hint> {
        let mean = |total: &Total| total.sum / total.count as f64;
        let rows: Vec<_> =
            self.summary.collectives.iter().map(|(&(place, rank), total)| (place, rank, total)).collect();
        let mut hints: Vec<_> = (rows.chunk_by(|left, right| left.0 == right.0))
            .filter_map(|rows| {
                let &(place, quickest, least) = rows.iter().min_by(|a, b| mean(a.2).total_cmp(&mean(b.2)))?;
                let &(_, slowest, most) = rows.iter().max_by(|a, b| mean(a.2).total_cmp(&mean(b.2)))?;
                let excess: f64 = rows.iter().map(|row| row.2.sum - mean(least) * row.2.count as f64).sum();
                let text = format!(
                    "Ranks waited {} for each other. A call takes {} on rank {slowest} but {} on rank {quickest}; \
                     the quickest is usually the last to arrive. Spread the work before it more evenly.",
                    self.notable(excess)?,
                    time(mean(most)),
                    time(mean(least)),
                );
                Some((
                    excess,
                    Hint { title: "Imbalance at a collective", fault: false, place: self.place(place), text },
                ))
            })
            .collect();
        hints.sort_by(|left, right| right.0.total_cmp(&left.0));
        hints.into_iter().map(|(_, hint)| hint).collect()
    }

    /// Only messages between the same two ranks can be put together.
    fn small(&self) -> Vec<Hint> {
        let mut sites = BTreeMap::<Id, Total>::new();
        for (&(site, ..), pair) in self.summary.small.iter().filter(|(_, pair)| pair.count >= MANY) {
            sites.entry(site).or_default().add(pair.count as f64);
        }
        let hint = |(site, messages): (Id, Total)| {
            let text = format!(
                "{} messages of at most {SMALL} bytes, up to {} between the same two ranks. \
                 Aggregate those that do not wait for a reply into fewer, longer ones.",
                messages.sum, messages.most
            );
            Hint { title: "Many small messages", fault: false, place: self.site(site).into(), text }
        };
        largest(&sites).into_iter().map(hint).collect()
    }

    fn unexpected(&self) -> Vec<Hint> {
        let hint = |(site, matches): (Id, Total)| {
            let text = format!(
                "{} of {} messages came before their receive, and had to be held. Post the receives earlier.",
                matches.sum, matches.count
            );
            (matches.sum >= MANY as f64 && 2.0 * matches.sum >= matches.count as f64).then(|| Hint {
                title: "Many unexpected messages",
                fault: false,
                place: self.site(site).into(),
                text,
            })
        };
        largest(&self.summary.receives).into_iter().filter_map(hint).collect()
    }
}

fn time(microseconds: f64) -> String {
    let units = [(1e6, "s"), (1e3, "ms"), (1.0, "µs")];
    let (size, unit) = units.into_iter().find(|unit| microseconds >= unit.0).unwrap_or((1e-3, "ns"));
    let value = microseconds / size;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

/// As in `ranks 0-3, 7`.
fn ranks(set: &BTreeSet<u32>) -> String {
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
