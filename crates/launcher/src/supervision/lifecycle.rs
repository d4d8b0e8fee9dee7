//! The state of a job and of those that it spawns, with no I/O and no clock of its own: whether it has failed, who is
//! to blame, and when it ends.

use crate::placement::job_table::JobTable;
use crate::placement::plan::Plan;
use crate::supervision::stopping::Stopping;
use crate::supervision::verdict::{Ending, Rank, Verdict, judge};
use crate::tree::frame::Order;
use rankwire_bootstrap::wire::Message;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// After a failure, how long the other ranks may run on: programs often abort on every rank but explain on one.
pub const ABORT_GRACE: Duration = Duration::from_millis(200);
/// How long a dying rank's wrapper has to report its status, or a rank to act on the loss of a peer. A job must end
/// within 1 s.
const DEATH_GRACE: Duration = Duration::from_millis(600);
/// How long the announcement of a death may wait for its cause to be known.
const CAUSE_WAIT: Duration = Duration::from_millis(100);
/// How long what the ranks leave behind, such as a `tee`, has to finish by itself once the job is over.
const LINGER: Duration = Duration::from_secs(1);
/// How many deaths the living are told of. Each goes to every rank.
const MOST_ANNOUNCED: usize = 256;

/// A cause that is not some rank's end.
enum StatedCause {
    /// The ranks get this long to finish.
    Fault(Verdict, Duration),
    HostLost(String),
}

struct Failure {
    since: Instant,
    stated: Option<StatedCause>,
    /// The ranks that had failed when their host heard of the first failure.
    suspects: Vec<u32>,
    /// The hosts that have not yet said which those are.
    unheard: BTreeSet<u32>,
    /// Whether the cause is a death, which the other ranks are told of. Unknown for up to [`CAUSE_WAIT`].
    is_death: Option<bool>,
    announced: BTreeSet<u32>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Running,
    Failing(Failure),
    Stopping {
        stopping: Stopping,
        /// The ranks that have aborted, or whose MPI process has ended early. A wrapper's end says nothing of that.
        left: BTreeSet<u32>,
    },
    /// Every rank has ended.
    Lingering {
        since: Instant,
    },
}

#[derive(Default)]
pub struct Lifecycle {
    pub job_table: JobTable,
    ranks: Vec<Rank>,
    phase: Phase,
    /// The hosts on which a process may be left, each with the last job that has ranks there.
    busy: BTreeMap<u32, u32>,
    running: usize,
    /// The first rank to end well without having joined. That is a fault only if others join.
    absent: Option<u32>,
    /// The first rank to end badly after `MPI_Finalize`. That does not stop the others.
    failed_late: Option<u32>,
    /// The job has been ended, so that what happens to ranks is our own doing.
    closed: bool,
    /// What the hosts must be told.
    pub orders: Vec<Order>,
}

impl Lifecycle {
    pub fn add(&mut self, plan: Rc<Plan>) {
        self.ranks.resize(plan.numbers().end as usize, Rank::default());
        self.busy.extend(plan.hosts.iter().map(|&host| (host, plan.number)));
        self.running += plan.hosts.len();
        self.job_table.add(plan);
    }

    fn numbers_of_job(&self, rank: u32) -> Range<u32> {
        self.job_table.find(rank).map_or(0..0, |(plan, _)| plan.numbers())
    }

    /// The ranks of the job that `rank` is in.
    fn job_of(&mut self, rank: u32) -> &mut [Rank] {
        let numbers = self.numbers_of_job(rank);
        &mut self.ranks[numbers.start as usize..numbers.end as usize]
    }

    pub fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running) && !self.closed
    }

    /// The ranks whose processes have not ended.
    pub fn living(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.ranks).filter(|(_, rank)| rank.ending.is_none() && !rank.dismissed).map(|(number, _)| number)
    }

    pub fn is_dismissed(&self, rank: u32) -> bool {
        self.ranks[rank as usize].dismissed
    }

    /// Gives up the job of `plan`, which has failed to start. Nothing more may be told of its ranks.
    pub fn dismiss(&mut self, plan: &Plan, now: Instant) {
        self.job_of(plan.first).iter_mut().for_each(|rank| rank.dismissed = true);
        self.orders.push(Order::Cancel(plan.number));
        self.count_ended(plan.hosts.len(), now);
    }

    fn count_ended(&mut self, ranks: usize, now: Instant) {
        self.running -= ranks;
        if self.running == 0 && matches!(self.phase, Phase::Running) {
            self.phase = Phase::Lingering { since: now };
        }
    }

    /// Whether `rank` is the first of its job to begin this MPI program.
    pub fn joined(&mut self, rank: u32, wrapped: bool, now: Instant) -> bool {
        let program = self.ranks[rank as usize].programs + 1;
        let is_first = program > self.ranks[rank as usize].programs_of_job;
        for number in if is_first { self.numbers_of_job(rank) } else { 0..0 } {
            let state = &mut self.ranks[number as usize];
            state.programs_of_job = program;
            if std::mem::take(&mut state.finalized) {
                (state.joined, state.gone) = (false, state.ending.is_some());
                self.absent = self.absent.or(state.gone.then_some(number));
            }
        }
        let state = &mut self.ranks[rank as usize];
        (state.joined, state.wrapped, state.programs) = (true, wrapped, program);
        self.absent.into_iter().for_each(|absent| self.suspect(absent, now));
        is_first
    }

    /// How many MPI programs `rank` has begun.
    pub fn programs(&self, rank: u32) -> u32 {
        self.ranks.get(rank as usize).map_or(0, |rank| rank.programs)
    }

    pub fn aborted(&mut self, rank: u32, status: u8, message: String, now: Instant) {
        self.ranks[rank as usize].error.get_or_insert((status, message));
        self.left_while_stopping(rank);
        self.suspect(rank, now);
    }

    /// Keeps the lines in which a rank says where it has crashed. Its death follows.
    pub fn crashing(&mut self, rank: u32, lines: String) {
        self.ranks[rank as usize].crash = lines;
    }

    pub fn disconnected(&mut self, rank: u32, now: Instant) {
        if self.ranks[rank as usize].is_in_mpi() && !self.closed {
            self.ranks[rank as usize].gone = true;
            self.left_while_stopping(rank);
            self.suspect(rank, now);
        }
    }

    /// The others may still be saving their work, so they run on. They are told, lest they wait for `rank` in vain.
    fn left_while_stopping(&mut self, rank: u32) {
        if let Phase::Stopping { left, .. } = &mut self.phase
            && left.insert(rank)
            && left.len() <= MOST_ANNOUNCED
        {
            let cause = format!("{} has ended, since the job is being stopped", self.job_table.name(rank));
            self.orders.push(Order::TellAll(Message::Lost { rank, cause }.encode().into()));
        }
    }

    pub fn ended(&mut self, rank: u32, ending: Ending, now: Instant) {
        let (state, failed) = (&mut self.ranks[rank as usize], ending != Ending::Exited(0));
        let is_new = state.ending.replace(ending).is_none();
        if state.finalized {
            self.failed_late = self.failed_late.or(failed.then_some(rank));
        } else if failed || state.programs_of_job > 0 {
            state.gone = true;
            self.suspect(rank, now);
        } else {
            self.absent.get_or_insert(rank);
        }
        self.count_ended(is_new.into(), now);
    }

    /// All ranks of the job that `rank` is in have begun to finalize.
    pub fn all_finalizing(&mut self, rank: u32) {
        let finalized = matches!(self.phase, Phase::Running | Phase::Stopping { .. });
        self.job_of(rank).iter_mut().for_each(|rank| rank.finalized = finalized);
    }

    /// Takes a host's answer to [`Order::ListDying`]. A peer can report a rank's death before the kernel does.
    pub fn dying(&mut self, host: u32, ranks: Vec<u32>) {
        if let Phase::Failing(failure) = &mut self.phase
            && failure.unheard.remove(&host)
        {
            let is_early =
                |&rank: &u32| self.ranks.get(rank as usize).is_some_and(|it| it.is_in_mpi() && !it.dismissed);
            failure.suspects.extend(ranks.into_iter().filter(is_early));
        }
    }

    pub fn quiet(&mut self, host: u32, job: u32) {
        if self.busy.get(&host) == Some(&job) {
            self.busy.remove(&host);
        }
    }

    /// Fails the job for a reason of the launcher's own, unless it has failed already.
    pub fn fail(&mut self, verdict: Verdict, grace: Duration, now: Instant) {
        if matches!(self.phase, Phase::Running | Phase::Lingering { .. }) {
            self.begin_failing(Some(StatedCause::Fault(verdict, grace)), now);
        }
    }

    pub fn lost(&mut self, hosts: &[u32], cause: String, now: Instant) {
        let hosts: BTreeSet<u32> = hosts.iter().copied().collect();
        for (rank, _) in self.ranks.iter_mut().zip(self.job_table.hosts()).filter(|(_, host)| hosts.contains(host)) {
            (rank.gone, rank.unreachable) = (true, true);
        }
        self.busy.retain(|host, _| !hosts.contains(host));
        match &mut self.phase {
            Phase::Running | Phase::Lingering { .. } => self.begin_failing(Some(StatedCause::HostLost(cause)), now),
            // It has not been heard from since the first failure, which its ranks' silence will have caused.
            Phase::Failing(failure) if !failure.unheard.is_disjoint(&hosts) => {
                failure.stated.get_or_insert(StatedCause::HostLost(cause));
                failure.unheard.retain(|host| !hosts.contains(host));
            }
            _ => {}
        }
    }

    /// Begins to end the job at the user's wish. Whether that is new.
    pub fn stop(&mut self, stopping: Stopping) -> bool {
        let new = matches!(self.phase, Phase::Running | Phase::Lingering { .. });
        if new {
            self.phase = Phase::Stopping { stopping, left: BTreeSet::new() };
            // A rank that started now would never get the signal.
            self.orders.push(Order::ListDying);
        }
        new
    }

    pub fn stopping(&mut self) -> Option<&mut Stopping> {
        if let Phase::Stopping { stopping, .. } = &mut self.phase { Some(stopping) } else { None }
    }

    fn begin_failing(&mut self, stated: Option<StatedCause>, since: Instant) {
        let unheard = if stated.is_none() { self.job_table.hosts().collect() } else { BTreeSet::new() };
        let (suspects, announced) = (Vec::new(), BTreeSet::new());
        self.phase = Phase::Failing(Failure { since, stated, suspects, unheard, is_death: None, announced });
        self.orders.push(Order::ListDying);
    }

    fn suspect(&mut self, rank: u32, now: Instant) {
        if matches!(self.phase, Phase::Running) {
            self.begin_failing(None, now);
        }
        if let Phase::Failing(failure) = &mut self.phase
            && self.job_table.host(rank).is_some_and(|host| failure.unheard.contains(&host))
            && !self.closed
        {
            failure.suspects.push(rank);
        }
    }

    fn cause_is_known(&self, failure: &Failure) -> bool {
        failure.unheard.is_empty() && failure.suspects.iter().all(|&rank| self.ranks[rank as usize].is_settled())
    }

    /// Tells the living of the dead, once it is known that a death is what the job fails of.
    pub fn announce(&mut self, now: Instant) {
        let Phase::Failing(failure) = &self.phase else { return };
        if failure.is_death.is_none() && !self.cause_is_known(failure) && now < failure.since + CAUSE_WAIT {
            return;
        }
        let Phase::Failing(failure) = &mut self.phase else { return };
        let is_dead = |&rank: &u32| self.ranks[rank as usize].gone && self.ranks[rank as usize].error.is_none();
        let is_death = match failure.stated {
            Some(StatedCause::Fault(..)) => false,
            Some(StatedCause::HostLost(_)) => true,
            None => failure.is_death == Some(true) || failure.suspects.iter().any(is_dead),
        };
        failure.is_death = Some(is_death && self.ranks.iter().any(Rank::is_in_mpi));
        if failure.is_death == Some(false) {
            return;
        }
        for rank in failure.suspects.iter().copied().chain(0..self.job_table.size()).filter(is_dead) {
            if failure.announced.len() < MOST_ANNOUNCED && failure.announced.insert(rank) {
                let cause = self.ranks[rank as usize].describe(&self.job_table.name(rank));
                self.orders.push(Order::TellAll(Message::Lost { rank, cause }.encode().into()));
            }
        }
    }

    /// When something is next due.
    pub fn next_deadline(&self) -> Option<Instant> {
        let sooner = match &self.phase {
            Phase::Failing(failure) if failure.is_death.is_none() => Some(failure.since + CAUSE_WAIT),
            Phase::Stopping { stopping, .. } => stopping.note_due(),
            _ => None,
        };
        sooner.into_iter().chain(self.end()).min().filter(|_| !self.closed)
    }

    /// When to stop waiting and kill what is left.
    fn end(&self) -> Option<Instant> {
        Some(match &self.phase {
            Phase::Running => return None,
            Phase::Failing(Failure { since, stated: Some(StatedCause::Fault(_, grace)), .. }) if self.running > 0 => {
                *since + *grace
            }
            Phase::Failing(failure) if !self.cause_is_known(failure) => failure.since + DEATH_GRACE,
            Phase::Failing(failure) if self.ranks.iter().all(Rank::is_settled) => failure.since,
            Phase::Failing(failure) if failure.is_death == Some(false) => failure.since + ABORT_GRACE,
            Phase::Failing(failure) => failure.since + DEATH_GRACE,
            Phase::Stopping { stopping, .. } => stopping.deadline(),
            Phase::Lingering { since } => *since + LINGER,
        })
    }

    /// Whether the time has come to end the job. True only once.
    pub fn close(&mut self, now: Instant) -> bool {
        let is_done = self.busy.is_empty() || self.only_aborted_ranks_are_left();
        let due = !self.closed && (is_done || self.end().is_some_and(|end| now >= end));
        self.closed |= due;
        due
    }

    /// They wait to be killed, so a job that is being stopped never falls quiet.
    fn only_aborted_ranks_are_left(&self) -> bool {
        let Phase::Stopping { left, .. } = &self.phase else { return false };
        let is_over = |(number, rank): (u32, &Rank)| {
            left.contains(&number) || rank.unreachable || (rank.is_settled() && (rank.finalized || !rank.wrapped))
        };
        self.ranks.iter().any(|rank| rank.error.is_some()) && (0..).zip(&self.ranks).all(is_over)
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// The exit status of each of a job's ranks, host by host. One that had to be killed has none.
    pub fn exit_codes(&self, plan: &Plan) -> String {
        let code = |&rank: &u32| match self.ranks[(plan.first + rank) as usize].ending {
            Some(Ending::Exited(status)) => status.to_string(),
            Some(Ending::Killed(signal)) => (128 + signal).to_string(),
            None => "killed".to_owned(),
        };
        let hosts = plan.host_names.iter().zip(plan.ranks_by_host()).filter(|(_, ranks)| !ranks.is_empty());
        let hosts =
            hosts.map(|(name, ranks)| format!(" [{name}] {}", Vec::from_iter(ranks.iter().map(code)).join(",")));
        format!("Exit codes:{}", String::from_iter(hosts))
    }

    /// `reader_left` says that the reader of our output has closed it.
    pub fn verdict(&self, reader_left: bool) -> Verdict {
        let suspects = match &self.phase {
            Phase::Stopping { stopping, .. } => return stopping.verdict(),
            Phase::Failing(Failure { stated: Some(StatedCause::Fault(verdict, _)), .. }) => return verdict.clone(),
            Phase::Failing(Failure { stated: Some(StatedCause::HostLost(cause)), .. }) => {
                return Verdict::new(1, cause.clone());
            }
            Phase::Failing(failure) => &failure.suspects,
            Phase::Running | Phase::Lingering { .. } => self.failed_late.as_slice(),
        };
        let mut verdict = judge(&self.ranks, suspects, |rank| self.job_table.name(rank));
        // As in any pipeline, dying because `head` has seen enough is not worth a message.
        if reader_left && suspects.iter().any(|&rank| self.ranks[rank as usize].signal() == Some(libc::SIGPIPE)) {
            verdict.messages.clear();
        }
        verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A job with a rank on each of the hosts a and b, in which rank 0 has just aborted for want of its peer.
    fn after_an_abort(now: Instant) -> Lifecycle {
        let host_names = vec!["a".into(), "b".into()];
        let mut lifecycle = Lifecycle::default();
        lifecycle.add(Rc::new(Plan { hosts: vec![0, 1], host_names, is_remote: true, ..Plan::default() }));
        (0..2).for_each(|rank| _ = lifecycle.joined(rank, false, now));
        lifecycle.aborted(0, 9, "no answer".into(), now);
        lifecycle.dying(0, Vec::new());
        lifecycle
    }

    #[test]
    fn a_crash_that_is_reported_after_the_abort_that_it_caused_is_still_the_cause() {
        let now = Instant::now();
        let mut lifecycle = after_an_abort(now);
        lifecycle.dying(1, vec![1]);
        assert!(!lifecycle.close(now + ABORT_GRACE));
        lifecycle.ended(1, Ending::Killed(libc::SIGSEGV), now);
        assert_eq!(lifecycle.verdict(false).messages, ["rank 1 on b was killed by SIGSEGV (segmentation fault)"]);
    }

    #[test]
    fn a_death_after_the_hosts_have_answered_is_not_the_cause_and_is_not_announced() {
        let now = Instant::now();
        let mut lifecycle = after_an_abort(now);
        lifecycle.dying(1, Vec::new());
        lifecycle.ended(1, Ending::Killed(libc::SIGSEGV), now);
        lifecycle.announce(now);
        assert_eq!(lifecycle.orders, [Order::ListDying]);
        assert_eq!(lifecycle.verdict(false), Verdict::new(9, "rank 0 on a: no answer".into()));
    }

    #[test]
    fn the_end_of_a_slow_rank_s_first_program_is_no_fault_of_the_second() {
        let (now, mut lifecycle) = (Instant::now(), Lifecycle::default());
        lifecycle.add(Rc::new(Plan { hosts: vec![0, 0], ..Plan::default() }));
        assert_eq!([0, 1].map(|rank| lifecycle.joined(rank, true, now)), [true, false]);
        lifecycle.all_finalizing(0);
        assert!(lifecycle.joined(0, true, now));
        lifecycle.disconnected(1, now);
        assert!(lifecycle.is_running());

        lifecycle.aborted(0, 9, "gave up".into(), now);
        lifecycle.dying(0, vec![1]);
        assert_eq!(lifecycle.verdict(false), Verdict::new(9, "rank 0: gave up".into()));
    }

    #[test]
    fn a_host_that_never_lists_its_dying_ranks_is_the_cause() {
        let now = Instant::now();
        let mut lifecycle = after_an_abort(now);
        assert!(lifecycle.close(now + DEATH_GRACE));
        lifecycle.lost(&[1], "lost host b".into(), now + Duration::from_secs(5));
        assert_eq!(lifecycle.verdict(false), Verdict::new(1, "lost host b".into()));
    }
}
