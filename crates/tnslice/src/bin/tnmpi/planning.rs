//! Settles on one plan. Plans travel as their files' text, so every rank checks each for itself.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tnslice::exec::{Gpu, Scalar};
use tnslice::network::Network;
use tnslice::plan::Plan;
use tnslice::search::{self, Limits, Partition, Refiner};

use crate::files;
use crate::job::Job;
use crate::options::Mode;
use crate::report::Bytes;

/// How many times the ranks share their best while refining.
const ROUNDS: u32 = 10;
/// With `--plan-time`, the greedy searches stop after this part of it, however many trials were asked for.
const GREEDY_SHARE: f64 = 0.05;

fn limits(job: &Job) -> Limits {
    let options = job.options;
    let free = options.target_size.is_none() && options.mode() == Mode::Normal;
    let floor = if free { options.slices_min.saturating_mul(job.world.size() as u64) } else { 0 };
    Limits::new(options.target_size, floor)
}

/// The plan of `--plan`, if there is one.
pub fn given(job: &Job, network: &Network) -> Result<Option<Plan>> {
    let Some(path) = &job.options.plan else { return Ok(None) };
    let text = job.share(0, || files::read(path))?;
    job.agree(Plan::from_json(network, text).with_context(|| path.display().to_string())).map(Some)
}

/// The plan of the normal and scaling modes.
pub fn sliced<T: Scalar>(job: &Job, network: &Network, given: Option<Plan>) -> Result<Plan> {
    let Some(shared) = job.gpu.as_ref().filter(|_| given.is_none() && job.options.target_size.is_none()) else {
        return within(job, network, given, limits(job));
    };
    let bytes = shared.least_share(&job.host)?;
    let plan = within(job, network, None, Limits::new(Some(Gpu::target_size::<T>(bytes)), limits(job).min_slices))?;
    let refusal = || {
        let bytes = Bytes(bytes as f64);
        format!("the network is too large for the GPU's memory however it is sliced: a rank has {bytes} there")
    };
    let fitted = || Ok(shared.gpu.fit::<T>(network, &plan, bytes).with_context(refusal)?.to_json(network));
    job.agree(Plan::from_json(network, job.share(0, fitted)?))
}

fn within(job: &Job, network: &Network, given: Option<Plan>, limits: Limits) -> Result<Plan> {
    let options = job.options;
    let plan = match (options.plan_time, given) {
        (Some(time), given) => refined(job, network, given, limits, time.min(options.max_time.unwrap_or(time)))?,
        (None, Some(plan)) => plan,
        (None, None) => {
            let path = match options.mode() {
                Mode::Scaling => job.is_root().then(|| search::greedy(network, options.trials, options.seed)),
                _ => Some(best(job, network, &search::greedy(network, options.trials, own_seed(job)))?),
            };
            let slice = || Ok(search::slice(network, &path.context("no path")?, limits)?.to_json(network));
            job.agree(Plan::from_json(network, job.share(0, slice)?))?
        }
    };
    job.agree(check_size(job, &plan))?;
    Ok(plan)
}

pub fn check_size(job: &Job, plan: &Plan) -> Result<()> {
    let (largest, target) = (plan.report().largest, job.options.target_size.unwrap_or(u64::MAX));
    ensure!(
        limits(job).fits(plan),
        "the plan has a result of {largest} elements, which is over --target-size {target}; \
         the least that this plan can meet is {largest}"
    );
    Ok(())
}

/// Fails if the plan could never be run, and says so if slicing is to blame.
pub fn check_cost(plan: &Plan) -> Result<()> {
    let report = plan.report();
    match (report.exact_cost(), report.unsliced_cost.exact()) {
        (Ok(_), _) => Ok(()),
        (Err(error), None) => Err(error.into()),
        (Err(error), Some(unsliced)) => bail!(
            "{error}, in {} slices; unsliced it costs {unsliced}, so plan with a larger --target-size",
            report.slices
        ),
    }
}

/// Each rank searches from its own seed. The search is repeatable, so the others learn the winner by repeating it.
pub fn partitioned(job: &Job, network: &Network) -> Result<Partition> {
    let parts = NonZeroUsize::new(job.world.size()).context("a world with no ranks")?;
    let search = |rank: usize| search::partition(network, parts, job.options.trials, seed_of(job, rank));
    let own = search(job.world.rank());
    let winner = winner(job, own.plan())?;
    let partition = if winner == job.world.rank() { own } else { search(winner) };
    let text = partition.plan().to_json(network);
    let same = job.share(winner, || Ok(text.clone()))? == text.as_bytes();
    job.agree(same.then_some(partition).context("the ranks cut the network differently; run one build of tnmpi on all"))
}

fn seed_of(job: &Job, rank: usize) -> u64 {
    job.options.seed.wrapping_add(rank as u64)
}

fn own_seed(job: &Job) -> u64 {
    seed_of(job, job.world.rank())
}

/// The first rank whose plan has the least objective.
fn winner(job: &Job, own: &Plan) -> Result<usize> {
    let objectives = job.world.all_gather(&own.report().objective())?;
    (0..objectives.len()).min_by(|&a, &b| objectives[a].total_cmp(&objectives[b])).context("a world with no ranks")
}

fn best(job: &Job, network: &Network, own: &Plan) -> Result<Plan> {
    let text = job.share(winner(job, own)?, || Ok(own.to_json(network)))?;
    job.agree(Plan::from_json(network, text))
}

fn refined(job: &Job, network: &Network, given: Option<Plan>, limits: Limits, time: Duration) -> Result<Plan> {
    if job.options.mode() == Mode::Scaling {
        job.warn("--plan-time makes the plan differ from run to run; keep it with --plan-out and compare with --plan");
    }
    let first = given.unwrap_or_else(|| greedy_until(job, network, job.start + time.mul_f64(GREEDY_SHARE)));
    let mut refiner = job.agree(Refiner::new(network, &first, limits, own_seed(job)))?;
    for round in 1..ROUNDS {
        refiner.run(job.start + time / ROUNDS * round, job.start + time);
        refiner.offer(&best(job, network, refiner.best())?);
    }
    refiner.run(job.start + time, job.start + time);
    best(job, network, refiner.best())
}

fn greedy_until(job: &Job, network: &Network, end: Instant) -> Plan {
    let (mut seeds, batch) = (fastrand::Rng::with_seed(own_seed(job)), rayon::current_num_threads());
    let mut search = || search::greedy(network, batch, seeds.u64(..));
    let mut best = search();
    for _ in (batch..job.options.trials).step_by(batch).take_while(|_| Instant::now() < end) {
        best = std::cmp::min_by(best, search(), |a, b| a.report().objective().total_cmp(&b.report().objective()));
    }
    best
}
