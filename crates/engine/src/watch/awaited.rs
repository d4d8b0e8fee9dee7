//! What a wait is for: whose help it needs, for the analysis, and the same in words.

use rankwire_collective::Root;
use rankwire_diagnose::check::Signature;
use rankwire_diagnose::{Activity, Need, Ranks, Site};
use rankwire_matching::Pattern;
use rankwire_protocol::{Stage, TransferId};
use rankwire_transport::{PeerId, Transport};

use crate::collective::Form;
use crate::communicator::{Lane, Route};
use crate::procedure::Procedure;
use crate::request::{Kind, TaskKey, Work};
use crate::run::{Run, Setup};
use crate::{Buffer, CommId, Engine, MAX_TAG, Operands, Party, Rank, RequestId, Tag};

/// As many operations of one wait as this are written out.
const SHOWN_PARTS: usize = 3;

/// What a blocking call waits for. The engine's `explain_` methods make one, and the default is for what is over.
#[derive(Debug, Default)]
pub struct Awaited {
    pub(super) need: Need,
    /// What the next step of a blocking collective needs.
    pub(super) step: Option<Need>,
    /// What a probe accepts.
    pub(super) probe: Option<Pattern>,
    pub(super) is_final: bool,
    /// It has an operation that may wait only because of `--check`.
    pub(super) is_held: bool,
    /// Its words name the call that began it.
    pub(crate) has_origin: bool,
    /// The first few operations, and how many there are.
    parts: Vec<String>,
    count: usize,
    is_choice: bool,
}

impl Awaited {
    /// Each of `parts`.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, Need::all)
    }

    /// Any one of `parts`.
    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self { is_choice: true, ..Self::join(parts, Need::any) }
    }

    fn join(parts: impl IntoIterator<Item = Self>, combine: fn(Vec<Need>) -> Need) -> Self {
        let (mut whole, mut needs) = (Self::default(), Vec::new());
        for part in parts {
            needs.push(part.need);
            whole.has_origin |= part.has_origin;
            whole.parts.extend(part.parts.into_iter().take(SHOWN_PARTS - whole.parts.len()));
            (whole.count, whole.is_held) = (whole.count + part.count, whole.is_held | part.is_held);
        }
        Self { need: combine(needs), ..whole }
    }

    pub(crate) fn new(need: Need, words: String) -> Self {
        Self { need, parts: vec![words], count: 1, ..Self::default() }
    }

    /// The other ranks, at the end of MPI.
    pub(crate) fn finalization() -> Self {
        Self { is_final: true, ..Self::default() }
    }

    pub(crate) fn words(&self) -> String {
        let words = self.parts.join(if self.is_choice { "; or " } else { "; and " });
        match self.count - self.parts.len() {
            0 => words,
            more => format!("{words}; and {more} more"),
        }
    }

    pub(super) fn activity(&self, site: &Site) -> Activity {
        let is_named = site.call == Some("MPI_Finalize");
        let awaits = if self.is_final && !is_named { "finalizing, as MPI_Finalize does".into() } else { self.words() };
        Activity { site: site.to_string(), awaits }
    }
}

/// The types of the first `bytes` of a buffer.
pub(crate) fn signature(buffer: &Buffer, bytes: usize) -> Signature {
    match (buffer.primitive(), buffer.elements()) {
        (Some(primitive), _) => Signature::uniform(primitive, bytes),
        (_, Some((_, datatype, skip))) => Signature::of(datatype, skip, bytes),
        _ => Signature::untyped(bytes),
    }
}

/// Whose move it is, if a transfer is at this stage. `anyone` gives the ranks that a wildcard stands for.
pub(crate) fn need_of(stage: Option<Stage>, anyone: impl FnOnce() -> Ranks) -> Need {
    let (context, peer) = match stage {
        Some(Stage::Posted(pattern, Some(peer))) => (pattern.context, peer),
        Some(Stage::Offered(envelope, peer)) => (envelope.context, peer),
        Some(Stage::Posted(_, None)) => return Need::AnyProgram(anyone()),
        Some(Stage::Moving(_)) | None => return Need::Nothing,
    };
    match Lane::of(context) {
        Lane::Messages | Lane::Partitions => Need::Program(peer.0),
        Lane::Collectives | Lane::Construction => Need::Progress(peer.0),
    }
}

fn source_and_tag(Pattern { source, tag, .. }: Pattern) -> String {
    let source = source.map_or("MPI_ANY_SOURCE".into(), |rank| format!("rank {rank}"));
    format!("from {source}, {}", tag.map_or("MPI_ANY_TAG".into(), |tag| format!("tag {tag}")))
}

impl<T: Transport> Engine<T> {
    /// For a wait until each of these ranks of `comm` has made some call, such as a fence or an unlock. `words` says
    /// for what, as in `the lock on rank 3`.
    pub fn explain_ranks(&self, comm: CommId, ranks: impl IntoIterator<Item = Rank>, words: &str) -> Awaited {
        let peer = |rank| self.route(comm).and_then(|route| Ok(route.members.peer(route.target(rank)?))).ok();
        let need = Need::all(ranks.into_iter().filter_map(peer).map(|peer| Need::Program(peer.0)));
        Awaited::new(need, format!("{words}, on {}", self.name_of(comm)))
    }

    /// For a wait until [`Engine::probe`] finds something.
    pub fn explain_probe(&self, comm: CommId, from: Party, tag: Option<Tag>) -> Awaited {
        let Ok(Some((pattern, peer))) = self.incoming(comm, from, tag) else { return Awaited::default() };
        let need = need_of(Some(Stage::Posted(pattern, peer)), || self.senders(comm));
        let words = format!("a probe for a message {}, on {}", source_and_tag(pattern), self.name_of(comm));
        Awaited { probe: Some(pattern), ..Awaited::new(need, words) }
    }

    /// For a wait until a request is no longer pending.
    pub fn explain(&mut self, request: RequestId) -> Awaited {
        match request.kind() {
            Kind::Transfer(transfer) => self.explain_transfer(transfer),
            Kind::Task(key) => self.explain_task(key),
        }
    }

    /// Whoever can send on a communicator, which may have been freed.
    fn senders(&self, comm: CommId) -> Ranks {
        let world = self.route(CommId::WORLD).into_iter().flat_map(|world| world.members.peers());
        match self.route(comm) {
            Ok(route) => route.targets.clone().map(|member| route.members.peer(member).0).collect(),
            Err(_) => world.chain(self.others.connected()).map(|peer| peer.0).collect(),
        }
    }

    pub(super) fn explain_transfer(&self, transfer: TransferId) -> Awaited {
        let Some((stage, buffer, label)) = self.endpoint.inspect(transfer) else { return Awaited::default() };
        let (comm, data) = (CommId::from_bits(label), signature(buffer, buffer.len()));
        let rank = |peer: PeerId| match self.route(comm).ok().and_then(|route| route.rank_of(peer)) {
            Some(rank) => format!("rank {rank}"),
            None if self.others.is_foreign(peer) => self.others.title(peer),
            None => format!("rank {} of the job", peer.0),
        };
        let words = match stage {
            Stage::Posted(pattern, _) if Lane::of(pattern.context) == Lane::Messages => {
                format!("a receive of {data} {}, on {}", source_and_tag(pattern), self.name_of(comm))
            }
            Stage::Offered(envelope, peer) if Lane::of(envelope.context) == Lane::Messages => {
                format!("a send of {data} to {}, tag {}, on {}", rank(peer), envelope.tag, self.name_of(comm))
            }
            Stage::Posted(_, peer) => format!("word from {}", peer.map_or("any rank".into(), rank)),
            Stage::Offered(_, peer) | Stage::Moving(peer) => format!("{data} on their way, with {}", rank(peer)),
        };
        Awaited::new(need_of(Some(stage), || self.senders(comm)), words)
    }

    fn explain_task(&mut self, key: TaskKey) -> Awaited {
        let Some(task) = self.tasks.get(key) else { return Awaited::default() };
        let mut awaited = match &task.work {
            Work::Over(..) | Work::Persistent { active: None, .. } | Work::Observing => Awaited::default(),
            &(Work::Persistent { active: Some(inner), .. } | Work::Observed(inner)) => self.explain(inner),
            &Work::Procedure(Procedure { awaited, .. }) => self.explain(awaited),
            &Work::Exchange { send, receive, .. } => Awaited::all([self.explain(receive), self.explain(send)]),
            Work::Flush(sends) => Awaited::all(self.send_buffers.transfers(sends).map(|it| self.explain_transfer(it))),
            Work::Windows | Work::Accesses => Awaited::new(Need::Nothing, "accesses to a window".into()),
            Work::Generalized => Awaited::new(Need::Program(self.me.0), "a generalized request".into()),
            Work::Partitioned(partitioned) => match partitioned.explain(self.me, &self.endpoint) {
                Some((need, words)) => Awaited::new(need, format!("{words}, on {}", self.name_of(task.comm))),
                None => Awaited::default(),
            },
            Work::Collective(_) => {
                let step = self.next_step_of(key).unwrap_or_default();
                let Work::Collective(started) = &self.tasks[key].work else { return Awaited::default() };
                let Setup { route, plan, .. } = &started.setup;
                let is_held = started.awaits_agreement && plan.summary.needed.len() < route.targets.len();
                Awaited { is_held, ..explain_collective(&started.setup, &started.operands, started.form, step) }
            }
        };
        if let (Some(audit), [words]) = (&self.tasks[key].audit, &mut awaited.parts[..]) {
            awaited.is_held |= audit.held_since.is_some() && matches!(self.tasks[key].work, Work::Observed(_));
            if audit.form == Form::Nonblocking && !awaited.has_origin {
                awaited.has_origin = true;
                *words += &format!(" [{}]", audit.origin);
            }
        }
        awaited
    }

    /// What a task needs to take its next step, if it is a collective.
    pub(super) fn next_step_of(&mut self, key: TaskKey) -> Option<Need> {
        let Work::Collective(started) = &self.tasks.get(key)?.work else { return None };
        Some(match &self.observer {
            Some(observer) if started.awaits_agreement => observer.meetings.need(&started.setup, self.me),
            _ => started.run.need(&started.setup, &mut self.endpoint),
        })
    }

    /// For a blocking collective, which is no task.
    pub(crate) fn explain_run(&mut self, run: &Run, setup: &Setup, operands: &Operands) -> Awaited {
        let step = run.need(setup, &mut self.endpoint);
        Awaited { step: Some(step.clone()), ..explain_collective(setup, operands, Form::Blocking, step) }
    }
}

fn explain_collective(
    Setup { route, plan, lane, tag, place, .. }: &Setup,
    operands: &Operands,
    form: Form,
    step: Need,
) -> Awaited {
    let summary = &plan.summary;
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
    if *lane != Lane::Collectives || *tag > MAX_TAG {
        return Awaited::new(step, format!("{words}, on {}", route.name()));
    }
    let members = summary.needed.clone().map(|member| route.members.peer(member).0).collect();
    let joined = Need::Joined { communicator: route.identity(), count: *place, members };
    Awaited::new(Need::all([joined, step]), format!("{words}, collective {place} on {}", route.name()))
}

impl Route {
    /// A number that all members know this communicator by.
    pub(super) fn identity(&self) -> u64 {
        u64::from(self.members.peer(0).0) << 32 | u64::from(self.addresses.get(0))
    }
}
