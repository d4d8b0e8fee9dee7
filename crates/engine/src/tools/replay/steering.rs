//! One run of `--explore`: which answers to wait for, and which others the launcher should hear of.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use rankwire_matching::{Envelope, Pattern};
use rankwire_replay::{CallKind, Note, Steering, Subject, Turn};

use super::Channel;
use crate::base::chooser::Wish;
use crate::tools::trace;

/// The launcher hears of this many turns of each subject. Later ones change only in shuffled runs.
const TURNS_TOLD: u64 = 4096;
/// And of this many rivals for each.
const RIVALS_TOLD: usize = 32;
/// A message counts as a rival for this many of the latest wildcards.
const RECENT_WILDCARDS: usize = 32;
/// How long a turn of a shuffled run lets answers gather: a few time slices of ranks that share a core.
const GATHERING: Duration = Duration::from_millis(10);

pub(super) struct Steerer {
    channel: Channel,
    wishes: BTreeMap<Turn, u32>,
    patience: Duration,
    shuffler: Option<fastrand::Rng>,
    /// How much of its patience a shuffled run has left.
    unspent: Duration,
    turns: BTreeMap<Subject, u64>,
    /// Each with the senders that the launcher knows of.
    recent: VecDeque<(Turn, Pattern, BTreeSet<u32>)>,
}

impl Steerer {
    pub fn new(channel: Channel, Steering { wishes, patience, seed }: Steering) -> Self {
        let (shuffler, turns, recent) = (seed.map(fastrand::Rng::with_seed), BTreeMap::new(), VecDeque::new());
        Self { channel, wishes, patience, shuffler, unspent: patience, turns, recent }
    }

    pub fn take_turn(&mut self, kind: CallKind) -> Option<(Turn, Option<Wish>)> {
        let subject = Subject::of(kind)?;
        let count = self.turns.entry(subject).or_default();
        let turn = Turn { subject, number: std::mem::replace(count, *count + 1) };
        let wait = |answer, time| Wish { answer, until: Instant::now() + time };
        let wish = match &mut self.shuffler {
            // Ever fewer turns wait, so that the patience is spread over a run of any length.
            Some(shuffler) => {
                let waits = shuffler.u64(..=turn.number) < 8;
                let time = if waits { GATHERING.min(self.unspent) } else { Duration::ZERO };
                self.unspent -= time;
                Some(wait(None, time))
            }
            None => self.wishes.get(&turn).map(|&answer| wait(Some(answer), self.patience)),
        };
        Some((turn, wish))
    }

    pub fn still_wishes(&self, turn: Turn) -> bool {
        self.shuffler.is_some() || self.wishes.contains_key(&turn)
    }

    /// One of the answers that are `ready`, unless timing may decide.
    pub fn pick(&mut self, turn: Turn, ready: &[u32]) -> Option<u32> {
        match (self.wishes.get(&turn), &mut self.shuffler) {
            (Some(wished), _) if ready.contains(wished) => Some(*wished),
            // The run has left the path that the other wishes lie on.
            (Some(_), _) => {
                self.wishes.clear();
                None
            }
            (None, shuffler) => shuffler.as_mut()?.choice(ready).copied(),
        }
    }

    /// Tells the launcher of a turn's answer and its rivals, and gives them all.
    pub fn chosen(&self, turn: Turn, answer: u32, rivals: impl Iterator<Item = u32>) -> Option<BTreeSet<u32>> {
        (turn.number < TURNS_TOLD).then(|| {
            self.channel.send(&Note::Chosen { turn, answer, time: trace::now() });
            let mut known = BTreeSet::from([answer]);
            let new = rivals.filter(|&rival| known.insert(rival)).take(RIVALS_TOLD);
            new.for_each(|rival| self.channel.send(&Note::Rival(turn, rival)));
            known
        })
    }

    /// The same for a wildcard, whose rivals may be yet to arrive.
    pub fn matched(&mut self, turn: Turn, pattern: Pattern, sender: u32, rivals: impl Iterator<Item = u32>) {
        self.recent.extend(self.chosen(turn, sender, rivals).map(|known| (turn, pattern, known)));
        if self.recent.len() > RECENT_WILDCARDS {
            self.recent.pop_front();
        }
    }

    pub fn arrived(&mut self, envelope: &Envelope) {
        for (turn, pattern, known) in &mut self.recent {
            if pattern.matches(envelope) && known.len() <= RIVALS_TOLD && known.insert(envelope.source.0) {
                self.channel.send(&Note::Rival(*turn, envelope.source.0));
            }
        }
    }
}
