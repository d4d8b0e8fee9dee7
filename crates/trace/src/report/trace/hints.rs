//! What the totals suggest, in words.

use std::collections::{BTreeMap, BTreeSet};

use super::reading::Extent;
use super::summary::{Place, Summary};
use super::survey::Job;
use super::texts::{Id, Texts};
use crate::report::advice::{Hint, LISTED, MANY, OF_A_KIND, notable, ranks, silent_ranks, time};
use crate::report::tally::{Total, largest};

pub(super) fn find(job: &Job, extent: &Extent, summary: &Summary, texts: &Texts) -> Vec<Hint> {
    let hints = Hints { job, summary, texts };
    let advice = [hints.late(), hints.imbalance(), hints.small(), hints.unexpected()];
    let advice = advice.into_iter().flat_map(|kind| kind.into_iter().take(OF_A_KIND));
    hints.unreturned().into_iter().chain(Hint::shared_cores(&extent.ranks_per_core)).chain(advice).collect()
}

/// What the reader must know before trusting the page.
pub(super) fn caveats(job: &Job, extent: &Extent, overflowed: bool) -> Vec<String> {
    let shift = job.shifts.iter().copied().fold(0.0, f64::max);
    let caveats = [
        (!job.whole)
            .then(|| "The trace stops short: the job still runs, mpiexec was killed, or the file was cut.".into()),
        silent_ranks(job.ranks, job.tracks.iter().map(|track| track.0)),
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
                notable(lost.sum, self.job.rank_time())?,
                self.site(send)
            );
            Some(Hint::new("Late sender", self.site(receive), text))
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
                    notable(excess, self.job.rank_time())?,
                    time(mean(most)),
                    time(mean(least)),
                );
                Some((excess, Hint::new("Imbalance at a collective", self.place(place), text)))
            })
            .collect();
        hints.sort_by(|left, right| right.0.total_cmp(&left.0));
        hints.into_iter().map(|(_, hint)| hint).collect()
    }

    /// The time of the calls at a site that was not lost to late senders, if that is notable. Only `share` of it counts.
    fn cost(&self, site: Id, share: f64) -> Option<String> {
        let calls = self.summary.places.iter().filter(|(place, _)| place.1 == site).map(|(_, total)| total.sum);
        let lost = self.summary.late.range((site, 0)..=(site, Id::MAX)).map(|(_, total)| total.sum);
        notable(share * (calls.sum::<f64>() - lost.sum::<f64>()), self.job.rank_time())
    }

    /// Only messages between the same two ranks can be put together.
    fn small(&self) -> Vec<Hint> {
        let mut sites = BTreeMap::<Id, Total>::new();
        for (&(site, ..), pair) in self.summary.small.iter().filter(|(_, pair)| pair.count >= MANY) {
            sites.entry(site).or_default().add(pair.count as f64);
        }
        let hint = |(site, messages): (Id, Total)| {
            // Where most are long, the time is theirs.
            let share = messages.sum / self.summary.sends.get(&site)?.count as f64;
            let cost = self.cost(site, share).filter(|_| share > 0.5)?;
            Some(Hint::small_messages(self.site(site), messages.sum, messages.most, &cost))
        };
        largest(&sites).into_iter().filter_map(hint).collect()
    }

    fn unexpected(&self) -> Vec<Hint> {
        let hint = |(site, matches): (Id, Total)| {
            let share = matches.sum / matches.count as f64;
            (matches.sum >= MANY as f64 && share >= 0.5).then_some(())?;
            let text = format!(
                "{} of {} messages came before their receive, and taking them took {}. Post the receives earlier.",
                matches.sum,
                matches.count,
                self.cost(site, share)?
            );
            Some(Hint::new("Many unexpected messages", self.site(site), text))
        };
        largest(&self.summary.receives).into_iter().filter_map(hint).collect()
    }
}
