//! What `--record`, `--replay` and `--explore` are asked wherever timing would choose a call's answer.

use std::time::Instant;

use rankwire_matching::Pattern;
use rankwire_protocol::TransferId;
use rankwire_replay::{Call, Turn};
use rankwire_transport::PeerId;

use super::CommId;

/// A call whose answer is yet to be chosen.
pub(crate) struct Question<'a> {
    pub call: Call,
    /// Whether a number could ever be in its answer.
    pub is_possible: &'a dyn Fn(u32) -> bool,
    /// What a probe accepts.
    pub pattern: Option<Pattern>,
}

/// An answer that a call should wait for, though it has another.
#[derive(Clone, Copy)]
pub(crate) struct Wish {
    /// With none, it only lets more answers come.
    pub answer: Option<u32>,
    pub until: Instant,
}

/// `Core` is the engine's type of that name.
pub(crate) trait Chooser<Core> {
    /// A receive is about to be posted. Gives the pattern and the peer to post it with.
    fn receive(
        &mut self,
        core: &mut Core,
        comm: CommId,
        wanted: (Pattern, Option<PeerId>),
    ) -> (Pattern, Option<PeerId>);

    /// Begins a step. Gives its number, and its answer if that is dictated. An empty one is that of a failed poll.
    fn begin(&mut self, question: &Question<'_>) -> (u64, Option<Vec<u32>>);

    /// A poll that is dictated to fail could have succeeded.
    fn withhold(&mut self);

    /// The call has an answer, which is not dictated. Gives its turn, if the run can be steered there.
    fn take_turn(&mut self, question: &Question<'_>) -> Option<(Turn, Option<Wish>)>;

    /// Picks one of the answers that a turn has `ready` after any wait for its wish.
    fn pick(&mut self, question: &Question<'_>, turn: Turn, ready: &[u32]) -> u32;

    /// Ends a step.
    fn end(&mut self, step: u64, call: Call, answer: &[u32]);

    /// Whether it has wishes, whose time may run out with no message to wake the rank.
    fn explores(&self) -> bool;

    /// Whether a receive that is being held back might take a message before this probe may see it.
    fn precedes(&self, probe: &Pattern) -> bool;

    /// Cancels a send or a receive, unless that must fail.
    fn cancel(&mut self, core: &mut Core, transfer: TransferId);
}
