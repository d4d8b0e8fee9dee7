//! Says what a request waits for, in reports of deadlocks.

use std::hash::{DefaultHasher, Hash, Hasher};

use rankwire_diagnose::{Need, Ranks};
use rankwire_matching::{Envelope, Pattern};
use rankwire_protocol::{Stage, TransferId};
use rankwire_transport::PeerId;

use super::progress::Work;
use super::{Core, Link};
use crate::base::{Awaited, CommId, Kind, Party, Rank, RequestId, Tag, TaskKey, signature};
use crate::comm::Lane;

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

/// What the running tasks could still do while the program waits.
pub(crate) struct Outlook {
    /// See [`Task::next_step`](super::Task::next_step).
    pub next_steps: Vec<Need>,
    /// See [`Task::acts_for_program`](super::Task::acts_for_program).
    pub acts_for_program: Vec<Need>,
}

impl<T: Link> Core<T> {
    /// For a wait until each of these ranks of `comm` has made some call, such as a fence or an unlock. `words` says
    /// for what, as in `the lock on rank 3`.
    pub fn explain_ranks(&self, comm: CommId, ranks: impl IntoIterator<Item = Rank>, words: &str) -> Awaited {
        let peer = |rank| self.route(comm).and_then(|route| Ok(route.peer(route.target(rank)?))).ok();
        let need = Need::all(ranks.into_iter().filter_map(peer).map(|peer| Need::Program(peer.0)));
        Awaited::new(need, format!("{words}, on {}", self.name_of(comm)))
    }

    /// For a wait until a probe finds something.
    pub fn explain_probe(&self, comm: CommId, from: Party, tag: Option<Tag>) -> Awaited {
        let Ok(Some((pattern, peer))) = self.incoming(comm, from, tag) else { return Awaited::default() };
        let need = need_of(Some(Stage::Posted(pattern, peer)), || self.senders(comm));
        let words = format!("a probe for a message {}, on {}", source_and_tag(pattern), self.name_of(comm));
        let mut awaited = Awaited::new(need, words);
        awaited.probe = Some(pattern);
        awaited
    }

    /// For a wait until a request is no longer pending.
    pub fn explain(&mut self, request: RequestId) -> Awaited {
        let mut awaited = match request.kind() {
            Kind::Transfer(transfer) => self.explain_transfer(transfer),
            Kind::Task(key) => self.explain_entry(key),
        };
        self.tool().inspect(|tool| tool.annotate(request, &mut awaited));
        awaited
    }

    fn explain_entry(&mut self, key: TaskKey) -> Awaited {
        match self.requests.table.get(key).map(|entry| &entry.work) {
            Some(Work::Generalized) => Awaited::new(Need::Program(self.peers.me.0), "a generalized request".into()),
            Some(&Work::Pending(what)) => Awaited::new(Need::Nothing, what.into()),
            Some(&Work::Persistent { active: Some(inner), .. }) => self.explain(inner),
            _ => self.with_task(key, |task, core| task.explain(core, key)).unwrap_or_default(),
        }
    }

    /// Whoever can send on a communicator, which may have been freed.
    fn senders(&self, comm: CommId) -> Ranks {
        match self.route(comm) {
            Ok(route) => route.targets().map(|member| route.peer(member).0).collect(),
            Err(_) => self.peers.of_job().chain(self.peers.others.connected()).map(|peer| peer.0).collect(),
        }
    }

    pub(crate) fn explain_transfer(&self, transfer: TransferId) -> Awaited {
        let Some((stage, buffer, label)) = self.endpoint.inspect(transfer) else { return Awaited::default() };
        let (comm, data) = (CommId::from_bits(label), signature(buffer, buffer.len()));
        let rank = |peer: PeerId| match self.route(comm).ok().and_then(|route| route.rank_of(peer)) {
            Some(rank) => format!("rank {rank}"),
            None if self.peers.others.is_foreign(peer) => self.peers.others.title(peer),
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

    /// For a program that polls, and so may be waiting for any of its operations.
    pub(crate) fn explain_pending(&mut self) -> Awaited {
        let is_programs = |&transfer: &TransferId| match self.endpoint.inspect(transfer).map(|found| found.0) {
            Some(Stage::Posted(Pattern { context, .. }, _) | Stage::Offered(Envelope { context, .. }, _)) => {
                Lane::of(context) == Lane::Messages
            }
            _ => true,
        };
        let is_under_way = |work: &Work<T>| matches!(work, Work::Task(_) | Work::Generalized | Work::Pending(_));
        let others = self.requests.table.iter().filter(|(_, entry)| !entry.is_detached && is_under_way(&entry.work));
        let transfers = self.endpoint.pending().filter(is_programs).map(RequestId::from);
        let requests = Vec::from_iter(transfers.chain(others.map(|(key, _)| key.into())));
        Awaited::any(requests.into_iter().map(|request| self.explain(request)))
    }

    pub(crate) fn outlook(&mut self) -> Outlook {
        let mut outlook = Outlook { next_steps: Vec::new(), acts_for_program: Vec::new() };
        for key in Vec::from_iter(self.requests.table.iter().map(|(key, _)| key)) {
            self.with_task(key, |task, core| {
                outlook.next_steps.extend(task.next_step(core));
                outlook.acts_for_program.extend(task.acts_for_program(core));
            });
        }
        outlook
    }

    pub(crate) fn generalized_requests(&self) -> usize {
        self.requests.table.values().filter(|entry| matches!(entry.work, Work::Generalized)).count()
    }

    /// Changes whenever an operation ends or takes a step.
    pub(crate) fn moves(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.endpoint.endings(), self.generalized_requests()).hash(&mut hasher);
        for (key, entry) in self.requests.table.iter() {
            if let Work::Task(Some(task)) = &entry.work {
                (key, task.steps_taken()).hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}
