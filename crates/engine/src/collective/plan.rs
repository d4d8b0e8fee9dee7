//! Makes the schedule of a collective for the members of a route.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use rankwire_collective::{SLOT_LEVELS, Schedule, Step, Team};

use super::at_once;
use super::failure::RESERVED_BYTES;
use super::stages::Rest;
use super::summary::{Scope, Summary};
use super::workspace::Workspace;
use crate::base::{Collective, Error, ErrorClass, Result, Root, refuse};
use crate::comm::Route;
use crate::request::{Core, Link};

/// The workspace of the last run, which all plans of an engine share.
pub(super) type Spare = Rc<Cell<Option<Box<Workspace>>>>;

pub(super) struct Plan {
    pub schedule: Schedule,
    /// The member that is the schedule's local rank 0.
    pub first: u32,
    /// How many rounds in the shared slots it takes at each level.
    pub rounds: [u64; SLOT_LEVELS],
    /// How many levels, from the lowest, it takes to have all those rounds.
    pub levels: usize,
    /// How many of its first steps may be taken [at once](super::at_once).
    pub steps_at_once: usize,
    /// What its second stage is planned for, if it has one.
    pub rest: Option<Box<Rest>>,
    /// It receives a message.
    pub receives: bool,
    /// A message need not fill its block.
    pub may_be_short: bool,
    pub summary: Summary,
    pub spare: Spare,
}

/// What a plan may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Means {
    Messages,
    /// Those, and the communicator's shared slots.
    Slots,
    /// Messages between GPUs.
    Gpus,
}

fn check_root(root: Option<Root>, team: &Team) -> Result<()> {
    let size = team.remote_size.unwrap_or(team.size());
    match root {
        Some(Root::Rank(rank)) if rank >= size => {
            refuse!(Root, "the root is {}, but the ranks are 0 to {}", rank as i32, size - 1)
        }
        Some(Root::Here | Root::Bystander) if team.remote_size.is_none() => {
            refuse!(Root, "MPI_ROOT and MPI_PROC_NULL are roots only on an intercommunicator")
        }
        _ => Ok(()),
    }
}

/// All members must plan alike, so one crowded job counts for all.
pub(super) fn is_crowded<T: Link>(core: &Core<T>, route: &Route) -> bool {
    core.peers.is_crowded()
        || route.spans_jobs() && route.members().peers().any(|peer| core.peers.others.is_crowded(peer))
}

impl Plan {
    #[inline(never)]
    pub fn new<T: Link>(
        core: &mut Core<T>,
        route: &Route,
        (scope, means): (Scope, Means),
        collective: &Collective,
        spare: &Spare,
    ) -> Result<Self> {
        let members = if scope == Scope::Usual { route.local() } else { 0..route.members().size() };
        let mut team = Team::of(Arc::clone(route.hierarchy(&core.peers, members.clone())));
        team.remote_size = route.boundary().filter(|_| scope == Scope::Usual).map(|_| route.targets().len() as u32);
        team.crowded = is_crowded(core, route);
        if means == Means::Slots && route.has_slots() {
            team.slot_bytes = core.endpoint.link().slots().map_or(0, |slots| slots.bytes() - RESERVED_BYTES);
        }
        let (summary, mut schedule) = (Summary::new(collective, scope, route), Schedule::default());
        check_root(summary.root, &team)?;
        let reduces = matches!(collective, Collective::Reduce { .. } | Collective::Allreduce { .. });
        let cores = if reduces { core.peers.preferred_cores(route.members().peers()) } else { Vec::new() };
        let planned = match means {
            Means::Gpus => collective.plan_on_gpus(&team, &mut schedule),
            Means::Messages | Means::Slots => collective.plan_on_cores(&team, &cores, &mut schedule),
        };
        let class = if team.remote_size.is_some() { ErrorClass::Comm } else { ErrorClass::Arg };
        planned.map_err(|cause| Error::new(class, cause))?;
        let steps = schedule.steps();
        let mut rounds = [0; SLOT_LEVELS];
        for step in steps {
            if let Step::Signal { level, .. } = *step {
                rounds[usize::from(level)] += 1;
            }
        }
        let receives = steps.iter().any(|step| matches!(step, Step::Receive { .. } | Step::ReceiveReduce { .. }));
        let may_be_short = matches!(
            collective,
            Collective::Gatherv { may_be_short: true, .. } | Collective::Scatterv { may_be_short: true, .. }
        );
        let rest = Rest::of(collective, team, &mut schedule);
        Ok(Self {
            levels: rounds.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1),
            steps_at_once: at_once::count(schedule.steps()),
            schedule,
            first: members.start,
            rounds,
            rest,
            receives,
            may_be_short,
            summary,
            spare: Rc::clone(spare),
        })
    }
}
