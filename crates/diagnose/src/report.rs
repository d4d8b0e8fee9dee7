//! The words of a deadlock report and of a job's status.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use crate::fold::{Entry, fold};
use crate::graph::Graph;
use crate::{Activity, IDLE_AFTER, Ranks, Snapshot};

/// A report has at most this many entries, of a line or three each.
const SHOWN_ENTRIES: usize = 16;
/// And names at most this many ranks of a cycle.
const SHOWN_LINKS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Stuck,
    Waiting,
    Running,
    Ended,
}

fn lines(snapshot: &Snapshot, details: &[String]) -> String {
    let after = |separator, text: &str| if text.is_empty() { String::new() } else { format!("{separator}{text}") };
    let activity = |Activity { site, awaits, path }: &Activity| {
        format!(" in {site}{}{}", after(": ", awaits), after("\n    ", path))
    };
    let threads: Vec<String> = snapshot.activities.iter().map(activity).collect();
    details.iter().fold(threads.join("\n    and another thread"), |text, line| format!("{text}\n    {line}"))
}

fn state(rank: usize, snapshot: Option<String>, ended: &[bool]) -> (u32, State, String) {
    match snapshot {
        _ if ended[rank] => (rank as u32, State::Ended, String::new()),
        Some(text) => (rank as u32, State::Waiting, text),
        None => (rank as u32, State::Running, String::new()),
    }
}

fn line(Entry { ranks, key, text }: &Entry<State>) -> String {
    match key {
        State::Stuck | State::Waiting => format!("{ranks} {}{text}", ranks.verb("is", "are")),
        State::Running => format!("{ranks} {} running", ranks.verb("is", "are")),
        State::Ended => format!("{ranks} {} ended", ranks.verb("has", "have")),
    }
}

pub(crate) fn status(snapshots: &[Option<Snapshot>], ended: &[bool]) -> String {
    let text = |snapshot: &Snapshot| lines(snapshot, &snapshot.queues);
    let states: Vec<_> = (0..ended.len()).map(|rank| state(rank, snapshots[rank].as_ref().map(text), ended)).collect();
    fold(&states, ended.len()).iter().map(line).collect::<Vec<_>>().join("\n")
}

/// `title`, and below it the first entries, each in the words of `line`.
fn listing(title: String, entries: &[Entry<State>], line: impl Fn(&Entry<State>) -> String) -> String {
    let mut report = entries.iter().take(SHOWN_ENTRIES).fold(title, |report, entry| report + "\n  " + &line(entry));
    let others: Ranks = entries.iter().skip(SHOWN_ENTRIES).flat_map(|entry| entry.ranks.iter()).collect();
    if !others.is_empty() {
        report += &format!("\n  {others} {} not shown", others.verb("is", "are"));
    }
    report
}

pub(crate) fn stall(snapshots: &[Option<Snapshot>], ended: &[bool]) -> String {
    let text = |snapshot: &Snapshot| lines(snapshot, &snapshot.hints);
    let states: Vec<_> = (0..ended.len()).map(|rank| state(rank, snapshots[rank].as_ref().map(text), ended)).collect();
    let title = format!(
        "stall: for {} s every rank has only waited or polled, and nothing has moved; that does not prove a deadlock, so \
         the job runs on",
        IDLE_AFTER.as_secs()
    );
    listing(title, &fold(&states, ended.len()), line)
}

/// A rank that has said nothing was outside MPI, with a handler of its own.
pub(crate) fn termination(snapshots: &[Option<Snapshot>]) -> String {
    let text = |snapshot: &Snapshot| lines(snapshot, &snapshot.queues);
    let none_ended = alloc::vec![false; snapshots.len()];
    let states =
        snapshots.iter().enumerate().map(|(rank, snapshot)| state(rank, snapshot.as_ref().map(text), &none_ended));
    listing(
        "the job has been sent SIGTERM, at this point:".into(),
        &fold(&Vec::from_iter(states), snapshots.len()),
        line,
    )
}

pub(crate) fn deadlock(graph: &Graph<'_>, snapshots: &[Option<Snapshot>], ended: &[bool]) -> String {
    let text = |snapshot: &Snapshot| lines(snapshot, &snapshot.hints);
    let states = (0..ended.len()).map(|rank| match state(rank, snapshots[rank].as_ref().map(text), ended) {
        (rank, _, text) if graph.is_stuck(rank) => (rank, State::Stuck, text),
        other => other,
    });
    let (stuck, mut entries) = (graph.stuck(), fold(&Vec::from_iter(states), ended.len()));
    entries.sort_by_key(|entry| entry.key);

    let mut report =
        listing(format!("deadlock: {stuck} can never go on"), &entries, |entry @ Entry { ranks, key, text }| {
            if *key != State::Stuck {
                return line(entry);
            }
            let blockers: Ranks = ranks.iter().flat_map(|rank| Vec::from_iter(graph.blockers(rank).iter())).collect();
            let whom =
                if blockers == *ranks { ranks.verb("itself", "each other").into() } else { blockers.to_string() };
            format!("{ranks} {} for {whom}{text}", ranks.verb("waits", "wait"))
        });
    if let Some(cycle) = stuck.iter().next().and_then(|start| cycle(graph, start)) {
        report += &format!("\n  a cycle of waits: {cycle}");
    }
    report
}

/// The cycle that the waits of `start` lead to, if it has more than one rank.
fn cycle(graph: &Graph<'_>, start: u32) -> Option<String> {
    let mut path = alloc::vec![start];
    let first = loop {
        let next = graph.blockers(*path.last()?).iter().find(|&rank| graph.is_stuck(rank))?;
        match path.iter().position(|&rank| rank == next) {
            Some(first) => break first,
            None => path.push(next),
        }
    };
    let mut links: Vec<String> = path[first..].iter().chain([&path[first]]).map(u32::to_string).collect();
    if links.len() > SHOWN_LINKS {
        links.splice(SHOWN_LINKS / 2..links.len() - 2, ["...".into()]);
    }
    (links.len() > 2).then(|| links.join(" -> "))
}

pub(crate) fn leaks(counts: Vec<(u32, String)>, ranks: usize) -> String {
    let states: Vec<_> = counts.into_iter().map(|(rank, text)| (rank, (), text)).collect();
    let lines = fold(&states, ranks).into_iter().map(|entry| format!("\n  {}: {}", entry.ranks, entry.text));
    format!("not freed by MPI_Finalize:{}", String::from_iter(lines))
}
