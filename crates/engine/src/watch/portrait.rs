//! What the engine tells the monitor of its state: a stall, its queues, and hints.

use std::hash::{DefaultHasher, Hash, Hasher};

use rankwire_diagnose::{Account, Need, Stall};
use rankwire_matching::{ContextId, Pattern};
use rankwire_protocol::{MessageId, MessageInfo, Stage, Traffic};
use rankwire_transport::{PeerId, Transport};

use super::Awaited;
use crate::communicator::{Lane, Route};
use crate::request::Work;
use crate::{CommId, Engine};

/// A stall says how far the collectives are on this many communicators. On others, a rank's absence shows only when
/// the algorithm gets to it.
const LISTED_COMMUNICATORS: usize = 256;
/// This many entries of each queue are compared, to find a message that nearly matches.
const COMPARED: usize = 1000;
/// And this many are written out.
const SHOWN: usize = 3;

impl<T: Transport> Engine<T> {
    pub(super) fn generalized_requests(&self) -> usize {
        self.tasks.values().filter(|task| matches!(task.work, Work::Generalized)).count()
    }

    /// Changes whenever an operation ends or takes a step.
    pub(super) fn moves(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.endpoint.endings(), self.generalized_requests(), &self.running).hash(&mut hasher);
        for task in self.running.iter().filter_map(|&key| self.tasks.get(key)) {
            if let Work::Collective(started) = &task.work {
                started.run.steps_taken().hash(&mut hasher);
            }
        }
        hasher.finish()
    }

    /// What to tell the monitor if each of the program's threads is in one of these waits.
    pub fn stall(&mut self, waits: &[&Awaited]) -> Stall {
        // A procedure that goes on may send what a program would, so its rank is not stuck for good.
        let mut procedures = self.running.clone();
        procedures.retain(|&key| self.tasks.get(key).is_some_and(|task| matches!(task.work, Work::Procedure(_))));
        let procedures: Vec<Need> = procedures.into_iter().map(|key| self.explain(key.into()).need).collect();
        let mut need = |wait: &&Awaited| match wait.probe.and_then(|pattern| self.endpoint.probe(&pattern)) {
            Some(_) => Need::Nothing,
            None => wait.need.clone(),
        };
        let needs = Need::any(waits.iter().map(&mut need).chain(procedures));
        let needs = if self.windows.owes_lock() { Need::Nothing } else { needs };
        let mut steps: Vec<Need> = self.running.clone().into_iter().filter_map(|key| self.next_step_of(key)).collect();
        steps.extend(waits.iter().filter_map(|wait| wait.step.clone()));
        let finished = self.communicators.values().filter(|comm| !comm.unfinished).take(LISTED_COMMUNICATORS);
        let account = |(peer, Traffic { sent, received, busy, .. })| Account { peer, sent, received, busy };
        let mut stall = Stall {
            moves: self.moves(),
            needs,
            finalizing: waits.iter().any(|wait| wait.is_final),
            steps,
            collectives: finished.map(|comm| (comm.route.identity(), comm.all_collectives())).collect(),
            accounts: (0..).zip(self.endpoint.traffic()).filter(|it| it.1 != Traffic::default()).map(account).collect(),
        };
        if !self.others.are_absent() {
            stall.accounts.retain(|account| !self.others.is_closed(PeerId(account.peer)));
            stall.renumber(&|peer| self.others.number(PeerId(peer)));
        }
        stall
    }

    /// The communicator that receives in a context, unless it has been freed.
    fn route_in(&self, context: ContextId) -> Option<&Route> {
        let mut routes = self.communicators.values().map(|comm| &*comm.route);
        routes.find(|route| route.context(route.me, Lane::Messages) == context)
    }

    fn unexpected(&self) -> impl Iterator<Item = (MessageId, MessageInfo)> {
        self.endpoint.unexpected().filter(|(_, message)| Lane::of(message.envelope.context) == Lane::Messages)
    }

    /// Such as `80 bytes from rank 1, tag 7, on MPI_COMM_WORLD`, with its types and its send if those are known.
    pub(crate) fn describe_message(&self, id: MessageId, MessageInfo { envelope, length, .. }: MessageInfo) -> String {
        let comm = self.route_in(envelope.context).map_or_else(|| self.name_of(CommId::from_bits(0)), Route::name);
        let address = format!("from rank {}, tag {}, on {comm}", envelope.source, envelope.tag);
        match self.observer.as_ref().and_then(|observer| observer.label(id)) {
            Some(label) => format!("{} {address} [{}]", label.signature, label.origin),
            None => format!("{length} bytes {address}"),
        }
    }

    /// The messages that nobody has received, those first that nearly match a receive or a probe.
    pub(super) fn hints(&self, waits: &[&Awaited]) -> Vec<String> {
        let posted = self.endpoint.pending().filter_map(|id| match self.endpoint.inspect(id)?.0 {
            Stage::Posted(pattern, peer) if Lane::of(pattern.context) == Lane::Messages => Some((pattern, peer)),
            _ => None,
        });
        let wanted: Vec<_> =
            waits.iter().filter_map(|wait| Some((wait.probe?, None))).chain(posted).take(COMPARED).collect();
        let difference = |&MessageInfo { peer: sender, envelope, .. }: &MessageInfo| {
            let differences = wanted.iter().filter_map(|&(Pattern { context, source, tag }, peer)| {
                let is_sender = peer.map_or(source.is_none_or(|source| source == envelope.source), |it| it == sender);
                match (context == envelope.context, is_sender, tag.is_none_or(|tag| tag == envelope.tag)) {
                    (true, true, false) => Some((0, "tag")),
                    (false, true, true) => Some((1, "communicator")),
                    (true, false, true) => Some((2, "source")),
                    _ => None,
                }
            });
            differences.min()
        };
        let mut messages: Vec<_> = self.unexpected().take(COMPARED).map(|it| (difference(&it.1), it)).collect();
        messages.sort_by_key(|(difference, _)| (difference.is_none(), *difference));
        let hint = |&(difference, (id, message)): &(Option<(u8, &str)>, _)| match difference {
            Some((_, part)) => format!("a message matches but for its {part}: {}", self.describe_message(id, message)),
            None => format!("a message was never received: {}", self.describe_message(id, message)),
        };
        let mut hints: Vec<String> = messages.iter().take(SHOWN).map(hint).collect();
        hints.dedup();
        let more = self.unexpected().count() - hints.len();
        hints.extend((more > 0).then(|| format!("and {more} more")));
        if waits.iter().any(|wait| wait.is_held) {
            hints.push("buffering may hide this without --check, but a send or collective is allowed to wait".into());
        }
        hints
    }

    pub(super) fn queues(&self) -> Vec<String> {
        let (mut receives, mut sends) = (Vec::new(), Vec::new());
        for id in self.endpoint.pending() {
            match self.endpoint.inspect(id).map(|found| found.0) {
                Some(Stage::Posted(pattern, _)) if Lane::of(pattern.context) == Lane::Messages => receives.push(id),
                Some(Stage::Offered(envelope, _)) if Lane::of(envelope.context) == Lane::Messages => sends.push(id),
                _ => {}
            }
        }
        let (posted, offered, unexpected) = (receives.len(), sends.len(), self.unexpected().count());
        let counts =
            format!("queues: posted receives {posted}, unmatched sends {offered}, unexpected messages {unexpected}");
        let transfers = [receives, sends].into_iter().flat_map(|queue| queue.into_iter().take(SHOWN));
        let transfers = transfers.map(|id| format!("  {}", self.explain_transfer(id).words()));
        let messages =
            self.unexpected().take(SHOWN).map(|(id, it)| format!("  a message of {}", self.describe_message(id, it)));
        std::iter::once(counts).chain(transfers).chain(messages).collect()
    }

    /// A receive from any source cannot be relied on to end once one of its possible senders is lost.
    pub(super) fn fail_wildcards(&mut self) {
        let lost = self.route(CommId::WORLD).ok().and_then(|world| self.lost_target(world));
        if lost.is_none() && self.others.connected().all(|peer| self.endpoint.loss(peer).is_none()) {
            return;
        }
        self.has_losses = true;
        let routes = self.communicators.values().map(|comm| &*comm.route);
        let losses: Vec<_> =
            routes.map(|route| (route.context(route.me, Lane::Messages), self.lost_target(route))).collect();
        self.endpoint.fail_wildcards(|wanted| losses.iter().find(|it| it.0 == wanted.context).map_or(lost, |it| it.1));
    }
}
