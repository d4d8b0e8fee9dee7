//! Chooses what each run of `--explore` should do differently.
//!
//! The runs form a tree. A run is a *path*: its choices in order. Each rival of a choice is a *branch*: a wish for the
//! same choices up to there, and then for the rival. Some rivals were sent only because of the choice itself. Ranks
//! cannot tell, so such a branch costs a run that waits in vain.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::time::Duration;

use crate::{Process, Steering, Turn};

/// Added to the first run's time, within which a message that does not depend on the wait should come.
const EXTRA_PATIENCE: Duration = Duration::from_millis(200);

/// A turn and its answer.
type Choice = ((Process, Turn), u32);

struct Branch {
    path: Rc<[Choice]>,
    /// How much of the path comes before the rival.
    shared: usize,
    rival: u32,
    identity: u64,
}

/// What has been heard of the current run.
#[derive(Default)]
struct Run {
    wishes: Vec<Choice>,
    is_shuffled: bool,
    /// With their times.
    choices: Vec<(u64, Choice)>,
    rivals: BTreeMap<(Process, Turn), BTreeSet<u32>>,
}

/// Hears each run's choices, and plans the next.
#[derive(Default)]
pub struct Explorer {
    run: Run,
    runs: u64,
    patience: Duration,
    branches: VecDeque<Branch>,
    /// The identities of the beginnings of paths that runs have taken, and of all branches that there have been.
    taken: HashSet<u64>,
    listed: HashSet<u64>,
    /// One for each different set of choices.
    outcomes: HashSet<u64>,
}

/// The identity of a path, given that of all but its last choice.
fn extend(identity: u64, choice: Choice) -> u64 {
    let mut hasher = DefaultHasher::new();
    (identity, choice).hash(&mut hasher);
    hasher.finish()
}

impl Explorer {
    /// For a process of the current run. The first run is not steered.
    pub fn steering(&self, process: Process) -> Steering {
        let own = self.run.wishes.iter().filter(|((owner, _), _)| *owner == process);
        Steering {
            wishes: own.map(|&((_, turn), answer)| (turn, answer)).collect(),
            patience: self.patience,
            seed: self.run.is_shuffled.then_some(self.runs << 32 | u64::from(process.rank)),
        }
    }

    /// Takes a [`Note::Chosen`](crate::Note::Chosen).
    pub fn chosen(&mut self, process: Process, turn: Turn, answer: u32, time: u64) {
        self.run.choices.push((time, ((process, turn), answer)));
    }

    /// Takes a [`Note::Rival`](crate::Note::Rival).
    pub fn rival(&mut self, process: Process, turn: Turn, answer: u32) {
        self.run.rivals.entry((process, turn)).or_default().insert(answer);
    }

    /// Ends the current run, which `took` so long, and plans the first of the `remaining` ones.
    pub fn end_run(&mut self, took: Duration, remaining: usize) {
        if self.runs == 0 {
            self.patience = took + EXTRA_PATIENCE;
        }
        self.runs += 1;
        self.learn();
        // With more branches than runs, one change a run would leave most of a long program as it was.
        let is_too_wide = self.branches.len() > remaining;
        let index = if is_too_wide { fastrand::Rng::with_seed(self.runs).usize(..self.branches.len()) } else { 0 };
        let is_due = remaining > 0 && !(is_too_wide && self.runs.is_multiple_of(2));
        match is_due.then(|| self.branches.remove(index)).flatten() {
            Some(Branch { path, shared, rival, .. }) => {
                self.run.wishes = [&path[..shared], &[(path[shared].0, rival)]].concat()
            }
            None => self.run.is_shuffled = true,
        }
    }

    fn learn(&mut self) {
        let Run { wishes, mut choices, mut rivals, .. } = std::mem::take(&mut self.run);
        // The wishes keep their order, so that the path passes through the branch that it was made for.
        let places: BTreeMap<_, _> = wishes.iter().enumerate().map(|(place, wish)| (wish.0, place)).collect();
        choices.sort_by_key(|&(time, (turn, _))| (places.get(&turn).copied().unwrap_or(usize::MAX), time));
        let path: Rc<[Choice]> = choices.into_iter().map(|(_, choice)| choice).collect();
        self.outcomes.insert(path.iter().fold(0, |sum, &choice| extend(0, choice).wrapping_add(sum)));
        let mut so_far = 0;
        for (shared, &(turn, answer)) in path.iter().enumerate() {
            for rival in rivals.remove(&turn).unwrap_or_default() {
                let identity = extend(so_far, (turn, rival));
                if self.listed.insert(identity) {
                    self.branches.push_back(Branch { path: path.clone(), shared, rival, identity });
                }
            }
            so_far = extend(so_far, (turn, answer));
            self.taken.insert(so_far);
        }
        self.branches.retain(|branch| !self.taken.contains(&branch.identity));
    }

    /// How many different sets of choices the runs have had.
    pub fn outcomes(&self) -> usize {
        self.outcomes.len()
    }

    /// Whether some rival has been seen but not tried.
    pub fn has_branches(&self) -> bool {
        !self.branches.is_empty()
    }
}
