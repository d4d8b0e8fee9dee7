//! The data of a profile's page, and of the page that compares two.

mod analysis;
mod hints;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::tally::{SHOWN, table};
use crate::event::microseconds;
use crate::profile::file::Profile;
use analysis::{Analysis, Cost};

/// The rows of each table of a place's details.
const DETAILS: usize = 8;
/// With more ranks than this, neighbours share a bar.
const MAX_BARS: usize = 32;

/// The `shown` rows that `weight` makes heaviest, with each as `row` gives it.
fn heaviest<T>(
    rows: impl Iterator<Item = T>,
    shown: usize,
    weight: impl Fn(&T) -> f64,
    row: impl Fn(&T) -> Value,
) -> Value {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by(|left, right| weight(right).total_cmp(&weight(left)));
    json!({ "of": rows.len(), "rows": rows.iter().take(shown).map(row).collect::<Value>() })
}

fn details<K: Serialize>(costs: &BTreeMap<K, Cost>) -> Value {
    heaviest(costs.iter(), DETAILS, |row| row.1.time.max(row.1.late), |row| json!(row))
}

/// What both pages say of a run as a whole.
fn overview(all: &Analysis) -> Value {
    let together = all.ranks.len().div_ceil(MAX_BARS).max(1);
    let bars = all.profile.ranks.chunks(together).zip(all.ranks.chunks(together)).map(|(ranks, costs)| {
        let mut cost = Cost::default();
        costs.iter().for_each(|one| cost.add(one));
        let elapsed: f64 = ranks.iter().map(|rank| microseconds(rank.state.elapsed_ns)).sum();
        let (first, last) = (ranks[0].rank, ranks[ranks.len() - 1].rank);
        json!({ "first": first, "last": last, "count": ranks.len(), "elapsed": elapsed, "cost": cost })
    });
    json!({
        "ranks": all.profile.size,
        "heard": all.ranks.len().max(1),
        "duration": all.duration,
        "rankTime": all.rank_time,
        "total": all.total,
        "sent": all.sent,
        "bars": bars.collect::<Value>(),
    })
}

pub(super) fn data(profile: &Profile) -> Value {
    let all = Analysis::new(profile);
    let places = heaviest(
        all.places.iter(),
        SHOWN,
        |row| row.1.total.time,
        |((call, at), place)| {
            json!({
                "call": call,
                "at": at,
                "cost": place.total,
                "callers": details(&place.callers),
                "sizes": details(&place.sizes),
                "peers": details(&place.peers),
            })
        },
    );
    json!({
        "ranks": profile.size,
        "rankTime": all.rank_time,
        "paths": all.paths.whole(),
        "hints": hints::find(&all),
        "notes": hints::caveats(&all),
        "run": overview(&all),
        "places": places,
        "sizes": Vec::from_iter(&all.sizes),
        "block": all.block,
        "traffic": table(&all.traffic, usize::MAX, |pair| json!(pair)),
    })
}

pub(super) fn comparison(names: &[String; 2], profiles: [&Profile; 2]) -> Value {
    let runs = profiles.map(Analysis::new);
    let (mut calls, mut places) = (BTreeMap::<_, [Cost; 2]>::new(), BTreeMap::<_, [Cost; 2]>::new());
    let (mut notes, mut paths) = (Vec::new(), BTreeMap::new());
    for (side, all) in runs.iter().enumerate() {
        for ((call, at), place) in &all.places {
            calls.entry(vec![*call]).or_default()[side].add(&place.total);
            places.entry(vec![*call, at]).or_default()[side].add(&place.total);
        }
        let shared = hints::shared_cores(all).map(|hint| hint.text);
        notes.extend(hints::caveats(all).into_iter().chain(shared).map(|note| format!("{}: {note}", names[side])));
        paths.extend(all.paths.whole());
    }
    let per_rank = |costs: &[Cost; 2], side: usize| costs[side].time / runs[side].ranks.len().max(1) as f64;
    let changes = |rows: &BTreeMap<Vec<&str>, [Cost; 2]>| {
        heaviest(rows.iter(), SHOWN, |row| (per_rank(row.1, 1) - per_rank(row.1, 0)).abs(), |row| json!(row))
    };
    json!({
        "names": names,
        "runs": runs.each_ref().map(overview),
        "notes": notes,
        "paths": paths,
        "calls": changes(&calls),
        "places": changes(&places),
    })
}
