//! Gathers and scatters through a team's tree, of more data than a rank may hold.
//!
//! A subtree with too much is cut into the subtrees that it was made of, down to single hosts, and each of those *runs*
//! is a message. The subtree's head collects or deals out the first run, and relays the others. So the root has the same
//! few partners however long the blocks are.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use super::{gather, scatter};
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::{Hosts, Team};
use crate::tree::Tree;
use crate::{Peer, Span};

fn runs(plan: &Planner, hosts: &Hosts, radix: usize, pieces: &Pieces, subtree: Range<usize>) -> Vec<Range<usize>> {
    let (first, last) = (hosts.at(subtree.start), hosts.at(subtree.end - 1));
    if first == last || pieces.bytes(subtree.clone()) <= plan.tuning.longest_forwarded {
        return vec![subtree];
    }
    let width = radix.pow((last - first).ilog(radix));
    let parts = (first..=last).step_by(width).map(|host| hosts.start(host)..hosts.start((host + width).min(last + 1)));
    parts.flat_map(|part| runs(plan, hosts, radix, pieces, part)).collect()
}

/// The tree with a child for each message, so that a rank may be several of them.
pub(crate) fn by_message(plan: &Planner, team: &Team, tree: Tree, pieces: &Pieces) -> Tree {
    let messages = tree.children.into_iter().flat_map(|(child, subtree)| {
        runs(plan, team.hosts(), tree.radix, pieces, subtree).into_iter().map(move |run| (child, run))
    });
    Tree { children: messages.collect(), ..tree }
}

/// A rank that relays. It receives a run in one of its two buffers while it sends the run before from the other.
struct Relay {
    parent: Peer,
    /// The tree of the first run, of which this rank is the root.
    first: Tree,
    /// Where each run is held, from the first on.
    held: Vec<Span>,
    /// The child of each run after the first.
    children: Vec<Peer>,
}

impl Relay {
    fn of(plan: &mut Planner, team: &Team, tree: &Tree, pieces: &Pieces) -> Option<Relay> {
        let (parent, runs) = (tree.parent?, runs(plan, team.hosts(), tree.radix, pieces, tree.members.clone()));
        let end_of_first = runs.get(1)?.start;
        let lengths = runs.into_iter().map(|run| pieces.bytes(run));
        let buffers = [0, 1].map(|turn| plan.scratch(lengths.clone().skip(turn).step_by(2).fold(0, usize::max)));
        let held = lengths.enumerate().map(|(run, bytes)| buffers[run % 2].part(0, bytes)).collect();
        let mut first = by_message(plan, team, tree.clone(), pieces);
        let children = first.children.extract_if(.., |(_, run)| run.start >= end_of_first).map(|it| it.0).collect();
        (first.parent, first.members.end) = (None, end_of_first);
        Some(Relay { parent, first, held, children })
    }
}

/// What a rank other than the root does in a gather.
pub(crate) fn pass_up(plan: &mut Planner, team: &Team, tree: &Tree, pieces: &Pieces, own: Span) {
    let Some(Relay { parent, first, held, children }) = Relay::of(plan, team, tree, pieces) else {
        gather::up_tree(plan, tree, pieces, own, Span::EMPTY);
        return;
    };
    gather::up_tree(plan, &first, pieces, own, held[0]);
    for run in 0..held.len() {
        if let Some(&child) = children.get(run) {
            plan.receive(child, held[run + 1]);
        }
        plan.send(parent, held[run]);
        plan.wait();
    }
}

/// What a rank other than the root does in a scatter, in which the last run comes first.
pub(crate) fn pass_down(plan: &mut Planner, team: &Team, tree: &Tree, pieces: &Pieces, own: Span) {
    let Some(Relay { parent, first, held, children }) = Relay::of(plan, team, tree, pieces) else {
        scatter::down_tree(plan, tree, pieces, Span::EMPTY, own);
        return;
    };
    for run in (0..held.len()).rev() {
        plan.receive(parent, held[run]);
        if let Some(&child) = children.get(run) {
            plan.send(child, held[run + 1]);
        }
        plan.wait();
    }
    scatter::down_tree(plan, &first, pieces, held[0], own);
}
