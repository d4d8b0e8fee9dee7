//! What the engine tells the monitor of its state: a stall, its queues, and hints.

use rankwire_diagnose::{Account, Need, Stall};
use rankwire_matching::Pattern;
use rankwire_protocol::{MessageId, MessageInfo, Stage, Traffic};
use rankwire_transport::PeerId;

use crate::base::Awaited;
use crate::comm::Lane;
use crate::request::{Core, Link, Outlook};
use crate::tools::observer::{Observer, describe_message};

/// A stall says how far the collectives are on this many communicators. On others, a rank's absence shows only when
/// the algorithm gets to it.
const LISTED_COMMUNICATORS: usize = 256;
/// This many entries of each queue are compared, to find a message that nearly matches.
const COMPARED: usize = 1000;
/// And this many are written out.
const SHOWN: usize = 3;

/// What to tell the monitor if each of the program's threads is in one of these waits.
pub(crate) fn stall<T: Link>(core: &mut Core<T>, waits: &[&Awaited]) -> Stall {
    let Outlook { mut next_steps, acts_for_program } = core.outlook();
    next_steps.extend(waits.iter().filter_map(|wait| wait.step.clone()));
    let need = |wait: &&Awaited| match wait.probe.and_then(|pattern| core.endpoint.probe(&pattern)) {
        Some(_) => Need::Nothing,
        None => wait.need.clone(),
    };
    let needs = Need::any(waits.iter().map(need).chain(acts_for_program));
    let account = |(PeerId(peer), Traffic { sent, received, busy, .. })| Account { peer, sent, received, busy };
    let mut stall = Stall {
        moves: core.moves(),
        needs,
        finalizing: waits.iter().any(|wait| wait.is_final),
        steps: next_steps,
        collectives: core.routes().take(LISTED_COMMUNICATORS).map(|(route, count)| (route.identity(), count)).collect(),
        accounts: core.endpoint.traffic().into_iter().map(account).collect(),
    };
    let others = &core.peers.others;
    if !others.are_absent() {
        stall.accounts.retain(|account| !others.is_closed(PeerId(account.peer)));
        stall.renumber(&|peer| others.number(PeerId(peer)));
    }
    stall
}

fn unexpected<T: Link>(core: &Core<T>) -> impl Iterator<Item = (MessageId, MessageInfo)> {
    core.endpoint.unexpected().filter(|(_, message)| Lane::of(message.envelope.context) == Lane::Messages)
}

/// The messages that nobody has received, those first that nearly match a receive or a probe.
pub(super) fn hints<T: Link>(core: &Core<T>, waits: &[&Awaited]) -> Vec<String> {
    let posted = core.endpoint.pending().filter_map(|id| match core.endpoint.inspect(id)?.0 {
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
    let mut messages: Vec<_> = unexpected(core).take(COMPARED).map(|it| (difference(&it.1), it)).collect();
    messages.sort_by_key(|(difference, _)| (difference.is_none(), *difference));
    let hint = |&(difference, (id, message)): &(Option<(u8, &str)>, _)| {
        let fate = difference.map_or("was never received".into(), |(_, part)| format!("matches but for its {part}"));
        format!("a message {fate}: {}", describe_message(core, Observer::of(core), id, message))
    };
    let mut hints: Vec<String> = messages.iter().take(SHOWN).map(hint).collect();
    hints.dedup();
    let more = unexpected(core).count() - hints.len();
    hints.extend((more > 0).then(|| format!("and {more} more")));
    if waits.iter().any(|wait| wait.is_held) {
        hints.push("buffering may hide this without --check, but a send or collective is allowed to wait".into());
    }
    if waits.iter().any(|wait| wait.is_dictated) {
        hints.push(
            "the replay has diverged from the record here or before, since this wait ended in the recorded run".into(),
        );
    }
    hints
}

pub(super) fn queues<T: Link>(core: &Core<T>) -> Vec<String> {
    let (mut receives, mut sends) = (Vec::new(), Vec::new());
    for id in core.endpoint.pending() {
        match core.endpoint.inspect(id).map(|found| found.0) {
            Some(Stage::Posted(pattern, _)) if Lane::of(pattern.context) == Lane::Messages => receives.push(id),
            Some(Stage::Offered(envelope, _)) if Lane::of(envelope.context) == Lane::Messages => sends.push(id),
            _ => {}
        }
    }
    let (posted, offered, early) = (receives.len(), sends.len(), unexpected(core).count());
    let counts = format!("queues: posted receives {posted}, unmatched sends {offered}, unexpected messages {early}");
    let transfers = [receives, sends].into_iter().flat_map(|queue| queue.into_iter().take(SHOWN));
    let transfers = transfers.map(|id| format!("  {}", core.explain_transfer(id).words()));
    let messages = unexpected(core)
        .take(SHOWN)
        .map(|(id, it)| format!("  a message of {}", describe_message(core, Observer::of(core), id, it)));
    std::iter::once(counts).chain(transfers).chain(messages).collect()
}
