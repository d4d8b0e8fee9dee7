//! A k-nomial tree in which every subtree is a run of consecutive members, whichever member is the root.
//!
//! So a subtree's blocks are one span, and reducing up the tree keeps rank order.

use alloc::vec::Vec;
use core::ops::Range;

use crate::Peer;
use crate::planner::Planner;
use crate::team::{Group, Order, Team};

/// One member's place in the tree.
#[derive(Clone)]
pub(crate) struct Tree {
    pub me: usize,
    pub parent: Option<Peer>,
    /// The members of its subtree.
    pub members: Range<usize>,
    /// Each child and its subtree, which adjoins the run that this member and the earlier children make up.
    pub children: Vec<(Peer, Range<usize>)>,
    /// That of the highest level that this member is in.
    pub radix: usize,
}

/// Binomial, or wider and shallower where a round costs more than the `bytes` that each further child repeats.
fn radix(plan: &Planner, group: &Group, bytes: usize) -> usize {
    match plan.crowded {
        true => plan.tuning.crowded_radix,
        false if plan.has_radix_four(group, bytes) => 4,
        false => 2,
    }
}

impl Tree {
    /// For blocks, of which each child gets or gives only those of its subtree.
    pub fn new(plan: &Planner, group: &Group, root: usize) -> Tree {
        Tree::for_vector(plan, group, root, 0)
    }

    /// For a vector that passes whole between each member and its parent.
    pub fn for_vector(plan: &Planner, group: &Group, root: usize, bytes: usize) -> Tree {
        let mut tree = Tree::leaf(group.me);
        tree.grow(group, root, radix(plan, group, bytes), |member| member);
        tree
    }

    /// A tree for each level of a team, one on top of the other. Its members are positions. Unless it
    /// `forwards_between_hosts`, the heads of all hosts are children of the root.
    pub fn of_team(plan: &Planner, team: &Team, root: u32, forwards_between_hosts: bool) -> Tree {
        let mut tree = Tree::of_host(plan, team, root);
        if let Some((heads, root)) = team.heads(root) {
            let radix = if forwards_between_hosts { radix(plan, &heads, 0) } else { heads.size };
            tree.grow(&heads, root, radix, |host| team.hosts().start(host));
        }
        tree
    }

    /// The part of [`Tree::of_team`] inside this host.
    pub fn of_host(plan: &Planner, team: &Team, root: u32) -> Tree {
        let mut tree = Tree::leaf(team.position());
        for level in team.levels(root, Order::OfRanks) {
            tree.grow(&level.group, level.head, radix(plan, &level.group, 0), |member| level.starts[member]);
        }
        tree
    }

    /// For some `positions` of this host, this rank's among them. Its root is `root` if that has one, or else the first.
    pub fn of_positions(plan: &Planner, team: &Team, positions: Range<usize>, root: u32) -> Tree {
        let (mut tree, group) = (Tree::leaf(team.position()), team.at_positions(positions.clone()));
        tree.grow(&group, group.head(root), radix(plan, &group, 0), |member| positions.start + member);
        tree
    }

    fn leaf(me: usize) -> Tree {
        Tree { me, parent: None, members: me..me + 1, children: Vec::new(), radix: 2 }
    }

    /// Joins the subtrees of a group's members, each of which begins at `start(member)`.
    fn grow(&mut self, group: &Group, root: usize, radix: usize, start: impl Fn(usize) -> usize) {
        let head = |run: &Range<usize>| if run.contains(&root) { root } else { run.start };
        let run_around = |member: usize, width: usize| {
            let start = member - member % width;
            start..start.saturating_add(width).min(group.size)
        };
        let (mut members, mut width) = (group.me..group.me + 1, 1);
        while width < group.size {
            let wider = width.saturating_mul(radix);
            let joined = run_around(group.me, wider);
            if head(&joined) != group.me {
                self.parent = Some(group.peer(head(&joined)));
                break;
            }
            let below = (joined.start..members.start).step_by(width).rev();
            let above = (members.end..joined.end).step_by(width);
            let runs = below.chain(above).map(|start| run_around(start, width));
            self.children.extend(runs.map(|run| (group.peer(head(&run)), start(run.start)..start(run.end))));
            (members, width) = (joined, wider);
        }
        (self.members, self.radix) = (start(members.start)..start(members.end), radix);
    }
}
