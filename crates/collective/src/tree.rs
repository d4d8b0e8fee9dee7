//! A k-nomial tree in which every subtree is a run of consecutive members, whichever member is the root.
//!
//! So a subtree's blocks are one span, and reducing up the tree keeps rank order.

use alloc::vec::Vec;
use core::ops::Range;

use crate::planner::Planner;
use crate::team::Group;

/// One member's place in the tree.
pub(crate) struct Tree {
    pub parent: Option<usize>,
    /// The members of its subtree.
    pub members: Range<usize>,
    /// Each child and its subtree, which adjoins the run that this member and the earlier children make up.
    pub children: Vec<(usize, Range<usize>)>,
}

impl Tree {
    /// Binomial, or wide and shallow when crowded.
    pub fn new(plan: &Planner, group: &Group, root: usize) -> Tree {
        let radix = if plan.crowded { plan.tuning.crowded_radix } else { 2 };
        let head = |run: &Range<usize>| if run.contains(&root) { root } else { run.start };
        let run_around = |member: usize, width: usize| {
            let start = member - member % width;
            start..start.saturating_add(width).min(group.size)
        };
        let mut tree = Tree { parent: None, members: group.me..group.me + 1, children: Vec::new() };
        let mut width = 1;
        while width < group.size {
            let wider = width.saturating_mul(radix);
            let joined = run_around(group.me, wider);
            if head(&joined) != group.me {
                tree.parent = Some(head(&joined));
                break;
            }
            let below = (joined.start..tree.members.start).step_by(width).rev();
            let above = (tree.members.end..joined.end).step_by(width);
            let runs = below.chain(above).map(|start| run_around(start, width));
            tree.children.extend(runs.map(|run| (head(&run), run)));
            (tree.members, width) = (joined, wider);
        }
        tree
    }
}
