//! Gives a call of a collective its plan, from its communicator's cache, and its tag.

use std::rc::Rc;

use rankwire_collective::Peer;
use rankwire_diagnose::Need;
use rankwire_matching::Pattern;
use rankwire_protocol::Outgoing;
use rankwire_transport::PeerId;

use super::cache::Cache;
use super::plan::{Means, Plan, Spare};
use super::summary::Scope;
use crate::base::hooks::CollectiveCall;
use crate::base::{Awaited, Collective, CommId, Form, MAX_TAG, Operands, RequestId, Result, Root, signature};
use crate::comm::{Lane, Route, Sequence, SharedSlots, Turn};
use crate::request::{Core, Link};

/// What collectives keep from one call to the next.
#[derive(Default)]
pub struct Collectives {
    /// By the index of their communicators.
    caches: Vec<Cache>,
    spare: Spare,
}

impl Collectives {
    /// For a communicator that is being freed.
    pub(crate) fn forget(&mut self, comm: CommId) {
        self.caches.get_mut(comm.index()).map(std::mem::take);
    }

    /// A plan that is not cached.
    pub(super) fn plan<T: Link>(
        &self,
        core: &mut Core<T>,
        route: &Route,
        how: (Scope, Means),
        collective: &Collective,
    ) -> Result<Plan> {
        Plan::new(core, route, how, collective, &self.spare)
    }

    /// Takes the next turn of `sequence`, unless the call is refused.
    #[inline(always)]
    pub(super) fn set_up<T: Link>(
        &mut self,
        core: &mut Core<T>,
        comm: CommId,
        (scope, sequence): (Scope, Sequence),
        collective: &Collective,
    ) -> Result<Setup> {
        let plan = Rc::clone(self.cached_plan(core, comm, scope, collective)?);
        let (route, turn) = (Rc::clone(core.route(comm)?), core.comms.take_turn(comm, sequence));
        Ok(Setup { route, plan, lane: Lane::Collectives, turn })
    }

    #[inline(always)]
    pub(super) fn cached_plan<T: Link>(
        &mut self,
        core: &mut Core<T>,
        comm: CommId,
        scope: Scope,
        collective: &Collective,
    ) -> Result<&Rc<Plan>> {
        core.comms.route(comm)?;
        if !self.caches.get_mut(comm.index()).is_some_and(|cache| cache.find(scope, collective)) {
            self.plan_and_remember(core, comm, scope, collective)?;
        }
        Ok(self.caches[comm.index()].last_found())
    }

    #[inline(never)]
    fn plan_and_remember<T: Link>(
        &mut self,
        core: &mut Core<T>,
        comm: CommId,
        scope: Scope,
        collective: &Collective,
    ) -> Result<()> {
        let route = Rc::clone(core.route(comm)?);
        let plan = Rc::new(self.plan(core, &route, (scope, Means::Slots), collective)?);
        self.caches.resize_with(self.caches.len().max(comm.index() + 1), Cache::default);
        self.caches[comm.index()].insert(scope, collective, plan);
        Ok(())
    }
}

/// A plan and the way to its ranks.
#[derive(Clone)]
pub(super) struct Setup {
    pub route: Rc<Route>,
    pub plan: Rc<Plan>,
    pub lane: Lane,
    pub turn: Turn,
}

/// The same, borrowed.
#[derive(Clone, Copy)]
pub(super) struct SetupRef<'a> {
    pub route: &'a Route,
    pub plan: &'a Plan,
    pub lane: Lane,
    pub turn: Turn,
}

impl<'a> SetupRef<'a> {
    #[inline(always)]
    pub fn slots(self, level: u8) -> Option<&'a SharedSlots> {
        self.route.slots_of_level(level.into(), self.turn.sequence)
    }

    #[inline(always)]
    fn member(self, peer: Peer) -> u32 {
        match peer {
            Peer::Local(rank) => self.plan.first + rank,
            Peer::Remote(rank) => self.route.targets().start + rank,
        }
    }

    #[inline(always)]
    pub fn to(self, peer: Peer) -> Outgoing {
        self.route.to(self.member(peer), self.lane, self.turn.tag)
    }

    #[inline(always)]
    pub fn from(self, peer: Peer) -> (Pattern, PeerId) {
        self.route.from(self.member(peer), self.lane, self.turn.tag)
    }
}

impl Setup {
    #[inline(always)]
    pub fn as_ref(&self) -> SetupRef<'_> {
        SetupRef { route: &self.route, plan: &self.plan, lane: self.lane, turn: self.turn }
    }

    /// Tells the tool of the call. Says whether the first step must wait until [`Setup::may_step`].
    #[cold]
    #[inline(never)]
    pub fn report<T: Link>(
        &self,
        core: &mut Core<T>,
        (shape, operands): (&Collective, &Operands),
        form: Form,
        request: Option<RequestId>,
    ) -> bool {
        let (route, summary) = (&*self.route, &self.plan.summary);
        let is_duplication = summary.constructs && form != Form::Blocking;
        let call = CollectiveCall {
            route,
            tag: self.turn.tag,
            shape,
            operands,
            form,
            request,
            name: if is_duplication { "the duplication of a communicator".into() } else { summary.name(form) },
            constructs: summary.constructs,
            root: summary.root,
            bytes: summary.bytes,
            may_end_early: summary.needed.len() < route.members().size() as usize,
        };
        core.with_tool(|tool, core| tool.begin_collective(core, call)) == Some(true)
    }

    /// Says so once.
    pub fn may_step<T: Link>(&self, core: &mut Core<T>) -> bool {
        core.with_tool(|tool, _| tool.may_step(&self.route, self.turn.tag)) == Some(true)
    }

    /// Whom [`Setup::may_step`] waits for.
    pub fn tools_need<T: Link>(&self, core: &Core<T>) -> Need {
        core.tool().map(|tool| tool.step_need(&self.route, self.turn.tag)).unwrap_or_default()
    }

    /// For a collective whose next step needs `step`. It `is_held` if that is the tool's need.
    pub fn explain(&self, operands: &Operands, form: Form, step: Need, is_held: bool) -> Awaited {
        let (Self { route, lane, turn, .. }, summary) = (self, &self.plan.summary);
        let mut words = summary.name(form);
        let mut buffers = operands.send.iter().chain(operands.receive.iter());
        if let Some((bytes, buffer)) = summary.bytes.zip(buffers.find(|buffer| !buffer.is_empty())) {
            words += &format!(" of {}", signature(buffer, bytes));
        }
        words.extend(operands.reduction.as_ref().map(|reduction| format!(" with {}", reduction.name())));
        if let Some(Root::Rank(root)) = summary.root {
            words += &format!(", root {root}");
        }
        // Persistent collectives, and constructions among a group, have no place in their communicator's order.
        let mut awaited = if *lane != Lane::Collectives || turn.tag > MAX_TAG {
            Awaited::new(step.clone(), format!("{words}, on {}", route.name()))
        } else {
            let members = summary.needed.clone().map(|member| route.peer(member).0).collect();
            let joined = Need::Joined { communicator: route.identity(), count: turn.number, members };
            let words = format!("{words}, collective {} on {}", turn.number, route.name());
            Awaited::new(Need::all([joined, step.clone()]), words)
        };
        awaited.is_held = is_held && summary.needed.len() < route.targets().len();
        awaited.step = Some(step);
        awaited
    }
}
