//! Receives, whose answer comes after their call has returned.
//!
//! To wait for a wish, a receive is *held*: it is posted for a sender that does not exist. Later receives that could take
//! the same messages are held behind it. That is as if the program had posted them all later, in the same order.

use std::collections::HashMap;
use std::time::Instant;

use rankwire_matching::{Envelope, Pattern};
use rankwire_protocol::TransferId;
use rankwire_replay::{Call, CallKind, Turn};
use rankwire_transport::PeerId;

use super::{Choices, Replay};
use crate::base::chooser::{Chooser, Question, Wish};
use crate::base::{CommId, Party, Rank};
use crate::comm::Incoming;
use crate::request::{Core, Link};

const NOBODY: Option<Rank> = Some(Rank(u32::MAX));

/// A receive from any source that has not matched.
struct Wildcard {
    step: u64,
    call: Call,
    pattern: Pattern,
    turn: Option<Turn>,
    is_dictated: bool,
}

struct Held {
    pattern: Pattern,
    wish: Option<(Turn, Wish)>,
}

#[derive(Default)]
pub(super) struct Receives {
    /// What the receive that is being posted is.
    next: (Option<Wildcard>, Option<Held>),
    wildcards: HashMap<TransferId, Wildcard>,
    /// The earliest first.
    held: Vec<(TransferId, Held)>,
}

/// Whether some message would match both.
fn overlap(one: &Pattern, other: &Pattern) -> bool {
    one.context == other.context
        && one.source.zip(other.source).is_none_or(|(one, other)| one == other)
        && one.tag.zip(other.tag).is_none_or(|(one, other)| one == other)
}

impl Receives {
    pub fn posted(&mut self, receive: TransferId) {
        let (wildcard, held) = std::mem::take(&mut self.next);
        self.wildcards.extend(wildcard.map(|wildcard| (receive, wildcard)));
        self.held.extend(held.map(|held| (receive, held)));
    }

    /// Says whether it was a wildcard that has not been seen to match.
    pub fn forget(&mut self, receive: TransferId) -> bool {
        self.wildcards.remove(&receive).is_some()
    }

    pub fn is_held(&self, receive: TransferId) -> bool {
        self.held.iter().any(|held| held.0 == receive)
    }

    pub fn is_dictated(&self, receive: TransferId) -> bool {
        self.wildcards.get(&receive).is_some_and(|wildcard| wildcard.is_dictated)
    }

    pub fn holds_overlapping(&self, pattern: &Pattern) -> bool {
        self.held.iter().any(|(_, held)| overlap(&held.pattern, pattern))
    }
}

impl Choices {
    /// Whether a wait that seems endless may end when a wish is given up.
    pub fn holds_receives(&self) -> bool {
        !self.receives.held.is_empty()
    }

    pub(super) fn direct_receive<T: Link>(&mut self, core: &Core<T>, comm: CommId, wanted: Incoming) -> Incoming {
        let (is_withheld, (pattern, peer)) = (self.begin_operation(), wanted);
        let (mut sender, mut wish) = (None, None);
        if pattern.source.is_none() {
            // A persistent receive outlives its communicator.
            let ranks = core.find_route(comm).map_or(u32::MAX, |route| route.targets().len() as u32);
            let call = Call { kind: CallKind::Receive, argument: pattern.tag.map(|tag| tag.0) };
            let question = Question { call, is_possible: &|rank| rank < ranks, pattern: Some(pattern) };
            let (step, answer) = Chooser::<Core<T>>::begin(self, &question);
            let turn = self.steerer.as_mut().and_then(|steerer| steerer.take_turn(call.kind));
            (sender, wish) = (answer.map(|answer| Rank(answer[0])), turn.and_then(|(turn, wish)| Some((turn, wish?))));
            let (turn, is_dictated) = (turn.map(|(turn, _)| turn), sender.is_some());
            self.receives.next.0 = Some(Wildcard { step, call, pattern, turn, is_dictated });
        }
        let is_held = wish.is_some() || self.receives.holds_overlapping(&pattern);
        self.receives.next.1 = is_held.then_some(Held { pattern, wish });
        match sender {
            _ if is_held || is_withheld => (Pattern { source: NOBODY, ..pattern }, peer),
            Some(rank) => (Pattern { source: Some(rank), ..pattern }, peer_of(core, comm, rank)),
            None => wanted,
        }
    }

    /// Lets the held receives match that need wait no longer, or `all`. Says whether there were any.
    pub fn release_receives<T: Link>(&mut self, core: &mut Core<T>, all: bool) -> bool {
        let (Some(steerer), held @ [_, ..]) = (&mut self.steerer, &self.receives.held[..]) else { return false };
        let (now, count, mut staying) = (Instant::now(), held.len(), Vec::<Pattern>::new());
        self.receives.held.retain(|&(receive, Held { pattern, wish })| {
            let from = |rank| Pattern { source: Some(Rank(rank)), ..pattern };
            let is_first = staying.iter().all(|earlier| !overlap(earlier, &pattern));
            let released = is_first.then(|| {
                let Some((turn, Wish { answer, until })) = wish else { return Some(pattern) };
                match answer.map(from).filter(|wished| core.endpoint.probe(wished).is_some()) {
                    None if all || now >= until || !steerer.still_wishes(turn) => {
                        Some(steerer.pick(turn, &core.waiting_senders(&pattern)).map_or(pattern, from))
                    }
                    wished => wished,
                }
            });
            match released.flatten() {
                Some(pattern) => core.endpoint.repost(receive, pattern),
                None if staying.contains(&pattern) => {}
                None => staying.push(pattern),
            }
            released.flatten().is_none()
        });
        self.receives.held.len() < count
    }

    /// A message has arrived, or a receive has taken one that had.
    pub fn hear<T: Link>(&mut self, core: &Core<T>, envelope: Envelope, receive: Option<TransferId>) {
        self.steerer.iter_mut().for_each(|steerer| steerer.arrived(&envelope));
        let wildcard = receive.and_then(|receive| self.receives.wildcards.remove(&receive));
        let Some(Wildcard { step, call, pattern, turn, is_dictated }) = wildcard else { return };
        self.conclude(step, call, &[envelope.source.0]);
        self.replay.iter_mut().filter(|_| !is_dictated).for_each(Replay::note_open_answer);
        if let Some((steerer, turn)) = self.steerer.as_mut().zip(turn) {
            steerer.matched(turn, pattern, envelope.source.0, core.waiting_senders(&pattern).into_iter());
        }
    }
}

fn peer_of<T: Link>(core: &Core<T>, comm: CommId, rank: Rank) -> Option<PeerId> {
    core.incoming(comm, Party::Rank(rank), None).ok()??.1
}
