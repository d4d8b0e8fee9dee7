//! Collectives under `--check`. Each member describes its call to the first, the *judge*, and no member takes a step
//! until the judge has found that all agree. So a collective synchronizes, as the standard allows. One
//! with no data does not: no MPI makes it wait, and programs such as HPC Challenge rely on that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use rankwire_diagnose::Need;
use rankwire_diagnose::check::races::Clock;
use rankwire_diagnose::check::{self, CollectiveId, Memo, Participant, disagreement};
use rankwire_transport::PeerId;

use super::shares::{neighbors_of, shares};
use super::{Observer, fault};
use crate::base::hooks::CollectiveCall;
use crate::base::{Collective, Form, Operands, RequestId, Root, Tag};
use crate::comm::Route;
use crate::request::{Core, Link};
use crate::tools::trace;

/// A collective's judge, and its name there.
pub(super) type Judged = (PeerId, CollectiveId);

/// Stands for a blocking collective while its buffers are checked. No request has this id.
const BLOCKING: RequestId = RequestId::from_bits(0);

pub(super) fn identify(route: &Route, tag: Tag) -> Judged {
    (route.peer(0), CollectiveId { context: route.contexts.get(0), tag: tag.0 })
}

#[derive(Default)]
pub(super) struct Verdicts {
    /// The collectives that this rank judges, with the members that have come. One that did not wait may have come again.
    open: BTreeMap<CollectiveId, Vec<Participant>>,
    /// Those that this rank may go on with.
    agreed: BTreeSet<Judged>,
    /// Those that wait here for members that they would not need without `--check`, and since when.
    held: BTreeMap<Judged, Instant>,
    /// How many verdicts are still to come for those that this rank went on with before one.
    waived: BTreeMap<Judged, usize>,
    has_waived: bool,
    /// The reports of overlapping blocks, which wait for the verdict: a wrong count is the better explanation.
    overlaps: BTreeMap<Judged, String>,
}

impl Verdicts {
    pub fn agreed(&mut self, call: Judged) {
        self.overlaps.get(&call).inspect(|report| fault(format_args!("{report}")));
        match self.waived.remove(&call) {
            None => _ = self.agreed.insert(call),
            Some(1) => {}
            Some(count) => _ = self.waived.insert(call, count - 1),
        }
    }

    /// Lets the collectives that have been held since such a time take their steps before they are judged.
    pub fn waive_if(&mut self, is_old: impl Fn(Instant) -> bool) {
        for (call, _) in self.held.extract_if(.., |_, since| is_old(*since)) {
            if self.agreed.insert(call) {
                *self.waived.entry(call).or_default() += 1;
                self.has_waived = true;
            }
        }
    }

    pub fn is_waived(&self, call: Judged) -> bool {
        self.waived.contains_key(&call)
    }

    /// Says, once, that a collective may take its first step.
    pub fn take(&mut self, call: Judged) -> bool {
        self.agreed.take(&call).inspect(|call| _ = self.held.remove(call)).is_some()
    }

    /// What that waits for.
    pub fn need(&self, route: &Route, tag: Tag) -> Need {
        let call = identify(route, tag);
        match self.open.get(&call.1) {
            _ if self.agreed.contains(&call) => Need::Nothing,
            _ if route.me() != 0 => Need::Progress(call.0.0),
            None => Need::Nothing,
            Some(present) => {
                let present: BTreeSet<u32> = present.iter().map(|member| member.rank).collect();
                let absent = route.members().peers().filter(|peer| !present.contains(&peer.0));
                Need::all(absent.map(|peer| Need::Program(peer.0)))
            }
        }
    }

    /// `peer` has described its call to this rank. Once all `size` members have, they are compared.
    pub fn judge<T: Link>(
        &mut self,
        core: &mut Core<T>,
        peer: PeerId,
        call: CollectiveId,
        size: u32,
        mut member: Participant,
    ) {
        if core.peers.others.is_foreign(peer) {
            (member.rank, member.origin) = (peer.0, format!("{} in {}", member.origin, core.peers.others.title(peer)));
        }
        let present = self.open.entry(call).or_default();
        present.push(member);
        if present.len() < size as usize {
            return;
        }
        let mut uncounted: BTreeSet<u32> = present.iter().map(|it| it.member).collect();
        if uncounted.len() < size as usize {
            return;
        }
        let mut members: Vec<_> = present.extract_if(.., |it| uncounted.remove(&it.member)).collect();
        if present.is_empty() {
            self.open.remove(&call);
        }
        members.sort_by_key(|member| member.member);
        if let Some(report) = disagreement(&members) {
            fault(format_args!("{report}"));
        }
        let mut clock = Clock::default();
        members.iter().filter(|member| member.is_awaited()).for_each(|member| clock.merge(&member.clock));
        for member in members.iter().filter(|member| !member.is_ahead) {
            let clock = if member.waits_for_others() { clock.clone() } else { Clock::default() };
            core.endpoint.send_memo(PeerId(member.rank), Memo::Agreed(call, clock).encode());
        }
    }
}

impl Observer {
    /// Says whether the collective must wait for its verdict.
    pub(super) fn announce<T: Link>(&mut self, core: &mut Core<T>, call: CollectiveCall<'_, Route>) -> bool {
        let CollectiveCall { route, shape, operands, form, root, .. } = call;
        if self.duties.traces {
            let root = if let Some(Root::Rank(root)) = root { Some(root.cast_signed()) } else { None };
            trace::describe(&route.name(), root, None, call.bytes);
        }
        if self.duties.compares_types {
            self.collective_types.announce(core, &call);
            self.catch_up(core);
        }
        if !self.duties.checks {
            return false;
        }
        // The starts of a persistent collective share a tag, so none may run ahead of its verdict.
        let (origin, waits) = (self.origin(), form == Form::Persistent || call.bytes != Some(0));
        let (is_root, is_member) = match root {
            Some(Root::Rank(root)) => (route.boundary().is_none() && root == route.rank().0, true),
            root => (root == Some(Root::Here), root.is_none()),
        };
        let mut member = Participant {
            rank: core.peers.me.0,
            member: route.me(),
            partners: route.targets(),
            origin: origin.to_string(),
            is_ahead: !waits,
            kind: call.name,
            root: root.map(|root| match root {
                Root::Rank(rank) => check::Root::Rank(rank),
                Root::Here => check::Root::Here,
                Root::Bystander => check::Root::Bystander,
            }),
            operation: operands.reduction.as_ref().filter(|_| is_root || is_member).map(|it| it.identity(shape)),
            ..Participant::default()
        };
        match self.windows.send_clock() {
            _ if route.spans_jobs() => self.windows.lose_track(),
            clock => member.clock = clock,
        }
        let (request, judged) = (call.request.unwrap_or(BLOCKING), identify(route, call.tag));
        self.begin_audit(request, if form == Form::Blocking { form } else { Form::Nonblocking }, origin, false);
        if !call.constructs {
            (member.gives, member.takes) = shares(shape, operands, route, (is_root, is_member));
            match self.audit_operands(request, shape, operands, is_root) {
                Err(report) if waits && !route.spans_jobs() => drop(self.verdicts.overlaps.insert(judged, report)),
                Err(report) => fault(format_args!("{report}")),
                Ok(()) => {}
            }
        }
        self.end_audit(BLOCKING);
        if route.spans_jobs() && !route.members().peers().all(|peer| core.peers.others.is_checked(peer)) {
            return false;
        }
        // The first rank of an exclusive scan receives nothing, and a neighbour may be missing.
        let is_filled = !matches!(shape, Collective::Exscan { .. }) || route.me() > 0;
        let is_sent = is_root && matches!(shape, Collective::Broadcast { .. });
        if waits && form != Form::Blocking && !call.constructs && is_filled && !is_sent && neighbors_of(shape).is_none()
        {
            self.sample_collective(judged, request, origin, &operands.receive);
        }
        self.addressees.extend((!waits).then_some(judged.0));
        self.attend(core, judged, route.members().size(), member);
        if waits && call.may_end_early {
            self.verdicts.held.insert(judged, Instant::now());
            if self.verdicts.has_waived {
                self.verdicts.waive_if(|_| true);
            }
        }
        waits
    }

    fn audit_operands(
        &mut self,
        request: RequestId,
        shape: &Collective,
        operands: &Operands,
        is_root: bool,
    ) -> Result<(), String> {
        operands.send.iter().for_each(|block| self.audit_read(request, block));
        for (index, block) in operands.receive.iter().enumerate() {
            if is_root && matches!(shape, Collective::Broadcast { .. }) {
                self.audit_read(request, block);
            } else if neighbors_of(shape).is_none_or(|neighbors| neighbors.sources.get(index) != Some(&None)) {
                self.audit_write(request, block)?;
            }
        }
        Ok(())
    }

    pub(super) fn attend<T: Link>(
        &mut self,
        core: &mut Core<T>,
        (judge, call): Judged,
        size: u32,
        member: Participant,
    ) {
        core.endpoint.send_memo(judge, Memo::Arrived(call, size, member).encode());
        self.catch_up(core);
    }
}
