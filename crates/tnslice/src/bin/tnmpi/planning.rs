//! Settles on one plan. Plans travel as their files' text, so every rank checks each for itself.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rankwire::reduce::Sum;
use tnslice::exec::{Gpu, Scalar};
use tnslice::network::Network;
use tnslice::plan::Plan;
use tnslice::search::{self, Effort, Limits, Partition, Planner};

use crate::files;
use crate::job::Job;
use crate::options::Mode;
use crate::report::Bytes;

/// Without `--plan-time`, refining takes at most this share of `--max-time`.
const SHARE_OF_MAX_TIME: f64 = 0.1;
/// Scaling mode suggests refining if that would be worth this long.
const WORTH_A_WARNING: Duration = Duration::from_secs(1);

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
        return within::<T>(job, network, given, limits(job));
    };
    let bytes = shared.least_share(&job.host)?;
    let plan =
        within::<T>(job, network, None, Limits::new(Some(Gpu::target_size::<T>(bytes)), limits(job).min_slices))?;
    let refusal = || {
        let bytes = Bytes(bytes as f64);
        format!("the network is too large for the GPU's memory however it is sliced: a rank has {bytes} there")
    };
    let fitted = || Ok(shared.gpu.fit::<T>(network, &plan, bytes).with_context(refusal)?.to_json(network));
    job.agree(Plan::from_json(network, job.share(0, fitted)?))
}

/// The multiplications a second of all ranks together. It is a whole number, so that they agree on it.
pub fn rate<T: Scalar>(job: &Job) -> Result<f64> {
    Ok(job.world.all_reduce(job.device().rate::<T>() as u64, Sum)? as f64)
}

fn within<T: Scalar>(job: &Job, network: &Network, given: Option<Plan>, limits: Limits) -> Result<Plan> {
    let (options, is_scaling) = (job.options, job.options.mode() == Mode::Scaling);
    let mut planner = Planner::new(limits);
    planner.tries_circuit_paths = options.circuit.is_some();
    (planner.trials, planner.seed, planner.rate) = (options.trials, own_seed(job), rate::<T>(job)?);
    if let Some(time) = options.plan_time {
        (planner.effort, planner.since) = (Effort::Fixed(time.min(options.max_time.unwrap_or(time))), Some(job.start));
    } else if let Some(time) = options.max_time {
        planner.effort = Effort::WhileItPays(time.mul_f64(SHARE_OF_MAX_TIME).min(Effort::DEFAULT_LIMIT));
    }
    let plan = match given {
        Some(plan) if options.plan_time.is_none() => plan,
        None if is_scaling && options.plan_time.is_none_or(|time| time.is_zero()) => repeatable(job, network, planner)?,
        given => {
            if is_scaling && options.plan_time.is_some_and(|time| !time.is_zero()) {
                job.warn(
                    "--plan-time makes the plan differ from run to run; keep it with --plan-out and compare with --plan",
                );
            }
            planner.start = given;
            let outcome = planner.plan_together(network, |own| best(job, network, own));
            // Limits that cannot be met fail on every rank at once.
            match outcome {
                Err(error) if !error.is::<search::SearchError>() => return Err(error),
                outcome => job.agree(outcome)?,
            }
        }
    };
    job.agree(check_size(job, &plan))?;
    Ok(plan)
}

/// The plain searches, by rank 0 alone.
fn repeatable(job: &Job, network: &Network, planner: Planner) -> Result<Plan> {
    let mut plain = planner.clone();
    plain.effort = Effort::Fixed(Duration::ZERO);
    let plan = job.agree(Plan::from_json(network, job.share(0, || Ok(plain.plan(network)?.to_json(network)))?))?;
    let worth = planner.time_for(network, &plan);
    if worth >= WORTH_A_WARNING {
        job.warn(&format!(
            "scaling mode does not refine its plan, and here that would pay; make one with --plan-time {:.0} \
             --plan-out FILE, and run it with --plan FILE",
            worth.as_secs_f64()
        ));
    }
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
