//! Turns a call of a collective into a run of its schedule.

use std::rc::Rc;

use rankwire_collective::{Collective, Root, Schedule, Step, Team};
use rankwire_transport::Transport;

use crate::communicator::{Lane, Route};
use crate::construction::Duplication;
use crate::error::refuse;
use crate::failure::RESERVED_BYTES;
use crate::meeting::{Manner, Meeting};
use crate::persistent::Standing;
use crate::request::{TaskKey, Work};
use crate::run::{Pause, Run, Setup};
use crate::summary::Summary;
use crate::{Buffer, CommId, Engine, Error, ErrorClass, MAX_TAG, Reduction, RequestId, Result, Status, Tag};

/// Enough for the few shapes that a solver's inner loop cycles through.
const CACHED_PLANS: usize = 8;

/// One side of a collective.
#[derive(Clone)]
pub enum Blocks {
    /// The side of a regular form: one stream, with the blocks in order. It is empty where the side is not used.
    One(Buffer),
    /// The side of a v, w or neighbourhood form that has a block a peer.
    Many(Vec<Buffer>),
}

impl Default for Blocks {
    #[inline]
    fn default() -> Self {
        Self::One(Buffer::default())
    }
}

impl Blocks {
    #[inline]
    pub(crate) fn get(&self, block: u32) -> Option<&Buffer> {
        match self {
            Self::One(buffer) => (block == 0).then_some(buffer),
            Self::Many(buffers) => buffers.get(block as usize),
        }
    }

    pub(crate) fn as_mut_slice(&mut self) -> &mut [Buffer] {
        match self {
            Self::One(buffer) => std::slice::from_mut(buffer),
            Self::Many(buffers) => buffers,
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Buffer> {
        (0..).map_while(|block| self.get(block))
    }
}

/// What a collective works on. [`Collective`] says which sides each form uses.
#[derive(Clone, Default)]
pub struct Operands {
    /// Only read.
    pub send: Blocks,
    /// Written, and read too in a broadcast or in place.
    pub receive: Blocks,
    /// For the forms that reduce.
    pub reduction: Option<Reduction>,
}

pub(crate) struct Plan {
    pub schedule: Schedule,
    /// How many rounds on the board it takes.
    pub rounds: u64,
    /// It receives a message.
    pub receives: bool,
    pub summary: Summary,
    /// Only under `--check`.
    pub shape: Option<Collective>,
}

/// How an operation was called for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

/// Blocking and nonblocking collectives are matched apart. The standard demands one order for all, but other MPIs do
/// not, and programs rely on it. Under `--check` all are in the first sequence, so that such a program is found out.
#[derive(Clone, Copy)]
pub(crate) enum Sequence {
    Blocking,
    Nonblocking,
}

/// A collective that is a task.
pub(crate) struct Started {
    pub run: Run,
    pub setup: Setup,
    pub operands: Operands,
    pub form: Form,
    /// Under `--check`, it takes no step until all members are found to agree.
    pub awaits_agreement: bool,
    pub duplication: Option<Box<Duplication>>,
}

/// Who takes part.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// As the standard says for this kind of communicator.
    Usual,
    /// All members as one group, even on an intercommunicator.
    Everyone,
}

/// What a plan is made for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Means {
    Messages,
    /// Those, and the board.
    Slots,
    /// Messages between GPUs.
    Gpus,
}

/// The plans used last.
#[derive(Default)]
pub(crate) struct Plans {
    cached: Vec<(CommId, Scope, Collective, Rc<Plan>)>,
    next_out: usize,
}

impl Plans {
    pub fn forget(&mut self, comm: CommId) {
        self.cached.retain(|entry| entry.0 != comm);
    }

    fn remember(&mut self, entry: (CommId, Scope, Collective, Rc<Plan>)) {
        if self.cached.len() < CACHED_PLANS {
            return self.cached.push(entry);
        }
        self.next_out = (self.next_out + 1) % CACHED_PLANS;
        self.cached[self.next_out] = entry;
    }
}

fn check_root(root: Option<Root>, team: &Team) -> Result<()> {
    let Some(root) = root else { return Ok(()) };
    let size = team.remote_size.unwrap_or(team.size);
    match root {
        Root::Rank(rank) if rank >= size => {
            refuse!(Root, "the root is {}, but the ranks are 0 to {}", rank as i32, size - 1)
        }
        Root::Here | Root::Bystander if team.remote_size.is_none() => {
            refuse!(Root, "MPI_ROOT and MPI_PROC_NULL are roots only on an intercommunicator")
        }
        _ => Ok(()),
    }
}

impl<T: Transport> Engine<T> {
    #[inline(never)]
    pub(crate) fn plan(&mut self, route: &Route, scope: Scope, collective: &Collective, means: Means) -> Result<Plan> {
        let mut team = match scope {
            Scope::Usual => Team::new(route.rank().0, route.local.len() as u32),
            Scope::Everyone => Team::new(route.me, route.members.size()),
        };
        team.remote_size = route.boundary().filter(|_| scope == Scope::Usual).map(|_| route.targets.len() as u32);
        team.crowded = self.crowded || self.others.crowd(route);
        if !self.hosts.is_empty() {
            let members = if scope == Scope::Usual { route.local.clone() } else { 0..route.members.size() };
            team.hosts = members.map(|member| self.hosts[route.members.peer(member).index()]).collect();
        }
        if means == Means::Slots && route.boards.is_some() {
            team.slot_bytes = self.endpoint.link().slots().map_or(0, |slots| slots.bytes() - RESERVED_BYTES);
        }
        let summary = Summary::new(collective, scope, route);
        check_root(summary.root, &team)?;
        let class = if team.remote_size.is_some() { ErrorClass::Comm } else { ErrorClass::Arg };
        let reduces = matches!(collective, Collective::Reduce { .. } | Collective::Allreduce { .. });
        let (homes, mut schedule) = (if reduces { self.homes(route) } else { Vec::new() }, Schedule::default());
        let planned = match means {
            Means::Gpus => collective.plan_on_gpus(&team, &mut schedule),
            Means::Messages | Means::Slots => collective.plan_on_cores(&team, &homes, &mut schedule),
        };
        planned.map_err(|cause| Error::new(class, cause))?;
        let rounds = schedule.steps().iter().filter(|step| matches!(step, Step::Signal { .. })).count() as u64;
        let receives =
            schedule.steps().iter().any(|step| matches!(step, Step::Receive { .. } | Step::ReceiveReduce { .. }));
        Ok(Plan { schedule, rounds, receives, summary, shape: self.is_checked().then(|| collective.clone()) })
    }

    /// Takes the next tag of a sequence, and the next place among all of the communicator's collectives.
    #[inline]
    fn next_turn(&mut self, comm: CommId, sequence: Sequence) -> (Tag, u32) {
        let communicator = &mut self.communicators[comm.key()];
        let count = communicator.count_collective(sequence);
        (Tag((count << 1 | sequence as u32) & MAX_TAG.0), communicator.all_collectives())
    }

    #[inline(always)]
    pub(crate) fn set_up(&mut self, comm: CommId, scope: Scope, collective: &Collective) -> Result<Setup> {
        self.set_up_in(Sequence::Blocking, comm, scope, collective)
    }

    #[inline(always)]
    fn set_up_in(&mut self, sequence: Sequence, comm: CommId, scope: Scope, collective: &Collective) -> Result<Setup> {
        let route = Rc::clone(self.route(comm)?);
        let cached =
            self.plans.cached.iter().find(|entry| entry.0 == comm && entry.1 == scope && entry.2 == *collective);
        let plan = match cached {
            Some(entry) => Rc::clone(&entry.3),
            None => {
                let plan = Rc::new(self.plan(&route, scope, collective, Means::Slots)?);
                self.plans.remember((comm, scope, collective.clone(), Rc::clone(&plan)));
                plan
            }
        };
        let first = if scope == Scope::Usual { route.local.start } else { 0 };
        let (tag, place) = self.next_turn(comm, sequence);
        Ok(Setup { route, plan, first, lane: Lane::Collectives, tag, sequence, place })
    }

    /// Starts a collective. All members must start theirs in the same order.
    #[inline]
    pub fn start_collective(&mut self, comm: CommId, collective: &Collective, operands: Operands) -> Result<RequestId> {
        // With its note out first, the rest of the start overlaps with that note's way to the others.
        let meeting = self.meet_if_short(comm, collective, &operands, Manner::NONBLOCKING);
        if let Meeting::Over = meeting {
            return Ok(self.add_task(comm, Work::Over(Status::EMPTY, None)).into());
        }
        let setup = self.set_up_nonblocking(comm, collective)?;
        let mut run = Run::begin(&setup, &operands, &mut self.spare_space);
        if let Meeting::Begun = meeting {
            run.skip_signal(&setup);
        }
        Ok(self.add_run(comm, run, setup, operands, Form::Nonblocking, None))
    }

    #[inline(always)]
    fn set_up_nonblocking(&mut self, comm: CommId, collective: &Collective) -> Result<Setup> {
        // Another job need not be under `--check`.
        let is_strict = self.is_checked() && self.route(comm)?.holds.is_empty();
        self.set_up_in(
            if is_strict { Sequence::Blocking } else { Sequence::Nonblocking },
            comm,
            Scope::Usual,
            collective,
        )
    }

    /// Takes this rank's part in a collective, blocking or not, to which it has nothing to give. The request ends with
    /// `error`, and the members that needed its data fail too.
    #[cold]
    pub fn fail_collective(
        &mut self,
        comm: CommId,
        collective: &Collective,
        is_blocking: bool,
        error: Error,
    ) -> Result<RequestId> {
        let (setup, form) = match is_blocking {
            true => (self.set_up(comm, Scope::Usual, collective)?, Form::Blocking),
            false => (self.set_up_nonblocking(comm, collective)?, Form::Nonblocking),
        };
        let mut run = Run::begin(&setup, &Operands::default(), &mut self.spare_space);
        run.fail(error);
        Ok(self.add_run(comm, run, setup, Operands::default(), form, None))
    }

    /// An inactive request for a collective. Members may start such requests in different orders, so it keeps a tag
    /// of its own and stays off the board.
    pub fn prepare_collective(
        &mut self,
        comm: CommId,
        collective: &Collective,
        operands: Operands,
    ) -> Result<RequestId> {
        let route = Rc::clone(self.route(comm)?);
        let plan = Rc::new(self.plan(&route, Scope::Usual, collective, Means::Messages)?);
        let ((tag, place), sequence) = (self.next_turn(comm, Sequence::Blocking), Sequence::Blocking);
        let (first, tag) = (route.local.start, Tag(tag.0 | (MAX_TAG.0 + 1)));
        Ok(self.add_standing(
            comm,
            Standing::Collective(Setup { route, plan, first, lane: Lane::Collectives, tag, sequence, place }, operands),
        ))
    }

    pub(crate) fn start_run(
        &mut self,
        comm: CommId,
        setup: Setup,
        operands: Operands,
        form: Form,
        duplication: Option<Box<Duplication>>,
    ) -> Result<RequestId> {
        let run = Run::begin(&setup, &operands, &mut self.spare_space);
        Ok(self.add_run(comm, run, setup, operands, form, duplication))
    }

    fn add_run(
        &mut self,
        comm: CommId,
        run: Run,
        setup: Setup,
        operands: Operands,
        form: Form,
        duplication: Option<Box<Duplication>>,
    ) -> RequestId {
        // The starts of a persistent collective share a tag, so none may run ahead of its verdict.
        let awaits_agreement =
            setup.plan.shape.is_some() && (form == Form::Persistent || setup.plan.summary.bytes != Some(0));
        let started = Started { run, setup, operands, form, awaits_agreement, duplication };
        let key = self.add_task(comm, Work::Collective(Box::new(started)));
        if self.is_observed() {
            self.observe_collective(key);
        }
        self.launch(key);
        key.into()
    }

    /// Returns how the run ended, if it has.
    pub(crate) fn advance_run(&mut self, key: TaskKey, moved: &mut bool) -> Option<(Status, Option<Error>)> {
        let Work::Collective(started) = &mut self.tasks[key].work else { return None };
        let Started { run, setup, operands, awaits_agreement, duplication, .. } = &mut **started;
        if *awaits_agreement && !self.observer.as_mut()?.meetings.clears(setup) {
            return None;
        }
        *awaits_agreement = false;
        let before = run.steps_taken();
        let pause = run.advance(setup, operands, &mut self.endpoint);
        *moved |= run.steps_taken() != before;
        match pause {
            Some(Pause::Transfer(_)) => {}
            // No transfer ends when a note appears.
            Some(pause @ (Pause::Note { .. } | Pause::EarlierRound(_))) => {
                self.advanced_at = None;
                if pause.is_futile(setup, &self.endpoint) {
                    run.give_up(pause, setup, &self.endpoint);
                    *moved = true;
                }
            }
            Some(Pause::Jobs) => self.jobs.extend(std::iter::from_fn(|| Some((key, run.next_job()?.into())))),
            None => {
                let error = run.end(&mut self.spare_space);
                if let Some(duplication) = duplication.take() {
                    self.finish_duplicate(*duplication, error.is_none());
                }
                return Some((Status::EMPTY, error));
            }
        }
        None
    }

    pub(crate) fn job_done(&mut self, key: TaskKey, result: Result<()>) {
        if let Work::Collective(started) = &mut self.tasks[key].work {
            started.run.job_done(result);
            self.advanced_at = None;
        }
    }
}
