//! What a profile's totals suggest, in words.

use std::collections::{BTreeMap, BTreeSet};

use super::analysis::{Analysis, Cost, Place};
use crate::event::microseconds;
use crate::report::advice::{Hint, LISTED, MANY, OF_A_KIND, notable, ranks, silent_ranks, time};

/// Gives the time that a place loses in one way, and a hint if that is notable.
type Kind = fn(&Analysis, String, &Place) -> Option<(f64, Hint)>;

pub(super) fn find(all: &Analysis) -> Vec<Hint> {
    let worst = |kind: Kind, limit| {
        let hints = all.places.iter().filter_map(|((call, at), place)| kind(all, format!("{call} at {at}"), place));
        let mut hints: Vec<_> = hints.collect();
        hints.sort_by(|left, right| right.0.total_cmp(&left.0));
        hints.into_iter().take(limit).map(|(_, hint)| hint)
    };
    let advice = [late, imbalance, small].into_iter().flat_map(|kind| worst(kind, OF_A_KIND));
    worst(unfinished, LISTED).chain(shared_cores(all)).chain(advice).collect()
}

pub(super) fn shared_cores(all: &Analysis) -> Option<Hint> {
    let each = all.profile.ranks.iter().map(|rank| (rank.rank, rank.state.ranks_per_core));
    Hint::shared_cores(&each.filter(|&(_, ranks)| ranks > 1).collect()).or_else(|| {
        let waits = all.profile.ranks.iter().map(|rank| (rank.rank, microseconds(rank.state.core_wait_ns)));
        let text = format!(
            "Ranks were ready to run but had no core for {}, and others will have waited for them. Look for other \
             processes on the hosts, too many threads, or ranks that are bound to the same core.",
            notable(waits.clone().map(|wait| wait.1).sum(), all.rank_time)?
        );
        let worst = waits.filter(|wait| notable(wait.1, all.rank_time / all.ranks.len() as f64).is_some());
        Some(Hint::new("Ranks shared cores", ranks(&worst.map(|wait| wait.0).collect()), text))
    })
}

/// What the reader must know before trusting the page.
pub(super) fn caveats(all: &Analysis) -> Vec<String> {
    let each = || all.profile.ranks.iter();
    let cut: BTreeSet<u32> = each().filter(|rank| !rank.state.finalized).map(|rank| rank.rank).collect();
    let cut = (!cut.is_empty()).then(|| {
        format!("The profile stops before {} finalized: the job still runs, failed, or was killed.", ranks(&cut))
    });
    cut.into_iter().chain(silent_ranks(all.profile.size, each().map(|rank| rank.rank))).collect()
}

/// Any rank of a job that is killed may be in a call. Only a long one is news.
fn unfinished(all: &Analysis, name: String, place: &Place) -> Option<(f64, Hint)> {
    let (callers, lasted) = &place.unfinished;
    notable(lasted.most, all.duration.max(1.0))?;
    let text = format!("Called by {}, for up to {}.", ranks(callers), time(lasted.most));
    Some((lasted.sum, Hint { fault: true, ..Hint::new("Under way when the profile stops", name, text) }))
}

fn most(costs: &BTreeMap<u32, Cost>, by: impl Fn(&Cost) -> f64) -> Option<(u32, &Cost)> {
    costs.iter().map(|(&rank, cost)| (rank, cost)).max_by(|left, right| by(left.1).total_cmp(&by(right.1)))
}

fn late(all: &Analysis, name: String, place: &Place) -> Option<(f64, Hint)> {
    let (lost, amount) = (place.total.late, notable(place.total.late, all.rank_time)?);
    let sender = most(&place.peers, |cost| cost.late).filter(|(_, cost)| cost.late > 0.0);
    let sender = sender.map(|(rank, cost)| format!(", {:.0}% of that for rank {rank}", 100.0 * cost.late / lost));
    let text = format!(
        "Ranks waited {amount} for messages to come{}. Send earlier, or do other work while waiting.",
        sender.unwrap_or_default()
    );
    Some((lost, Hint::new("Late sender", name, text)))
}

fn imbalance(all: &Analysis, name: String, place: &Place) -> Option<(f64, Hint)> {
    let (lost, amount) = (place.total.imbalance, notable(place.total.imbalance, all.rank_time)?);
    let ((first, longest), (last, shortest)) =
        (most(&place.ranks, |cost| cost.imbalance)?, most(&place.ranks, |cost| -cost.imbalance)?);
    let cause = if 2.0 * shortest.imbalance > longest.imbalance {
        "They take turns at being late, so synchronize less often, or look for noise on the hosts.".into()
    } else {
        format!(
            "Rank {first} waited longest, and rank {last} is usually the last. Spread the work before it more evenly."
        )
    };
    Some((lost, Hint::new("Imbalance at a collective", name, format!("Ranks waited {amount} for each other. {cause}"))))
}

/// Only messages between the same two ranks can be put together.
fn small(all: &Analysis, name: String, place: &Place) -> Option<(f64, Hint)> {
    let (mut sum, mut most) = (Cost::default(), 0.0);
    for pair in place.small.values().filter(|pair| pair.messages >= MANY as f64) {
        sum.add(pair);
        most = pair.messages.max(most);
    }
    // A call that also receives may have spent its time waiting.
    let cost = sum.time - place.total.late;
    Some((cost, Hint::small_messages(name, sum.messages, most, &notable(cost, all.rank_time)?)))
}
