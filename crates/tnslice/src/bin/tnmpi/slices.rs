//! The normal and scaling modes: each rank runs its own slices, and the outputs are summed.
//!
//! Between rounds, an allreduce lets the ranks agree on the deadline, show progress and save. They work on through one
//! that is only for the bar. With none of the three, there is no allreduce before the sum.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rankwire::op;
use rankwire::reduce::{Max, Sum};
use tnslice::exec::{Buffer, Executor, Program, Scalar, Scaled, split_inputs};
use tnslice::network::Network;
use tnslice::plan::Plan;

use crate::checkpoint::{self, Checkpoint, Header};
use crate::data::Data;
use crate::job::Job;
use crate::progress::{self, Bar};

/// As often as a bar is worth redrawing, and as much work as a kill may lose.
const BAR_PERIOD: Duration = Duration::from_millis(200);
const SAVE_PERIOD: Duration = Duration::from_secs(1);
/// The time between saves grows to this many times what the last cost, so that they take about 2%.
const WORK_PER_SAVE: u32 = 50;
/// How often a rank that works through an allreduce moves it on: a few times for each drawing of the bar.
const POLL_PERIOD: Duration = Duration::from_millis(20);
/// Outputs are summed in pieces of 4 MiB, since a reduction takes scratch space in proportion to its buffer.
const REDUCTION_PIECE: usize = 1 << 19;
/// Room for a piece that arrives and for a partial sum.
pub const REDUCTION_SCRATCH_BYTES: u64 = (2 * REDUCTION_PIECE * size_of::<f64>()) as u64;

/// How far a run got.
pub enum Outcome<T> {
    /// Only rank 0 has the result.
    Finished(Option<Scaled<T>>),
    Stopped {
        slices_left: u64,
    },
}

pub fn run<T: Scalar>(
    job: &Job,
    (network, plan, program): (&Network, &Plan, &Program<T>),
    data: &Data<T>,
    resumed: Option<Checkpoint>,
) -> Result<Outcome<T>> {
    let world = job.world;
    let mut executor = job.agree(Executor::new(program, &split_inputs(network, data.elements())?))?;
    let mut remaining = Vec::from_iter(Some(0..executor.slices()));
    let mut saver = None;
    if let Some(path) = &job.options.checkpoint {
        if let Some(resumed) = resumed {
            let restored = restore(job, &resumed, data, &mut executor);
            job.agree(restored.with_context(|| checkpoint::refusal(path)))?;
            remaining = resumed.header.remaining;
        }
        saver = Some((path, Header::new(network, plan, job.options.dtype, data.fingerprint)?));
    }
    let mut own = share_of(&remaining, world.rank(), world.size());

    let watched = world.all_reduce(u8::from(job.is_root() && progress::is_watched()), Max)? > 0;
    let bar = (watched && job.is_root()).then(|| Bar::new(executor.slices(), count(&remaining)));
    let mut next_draw = watched.then(|| Instant::now() + BAR_PERIOD);
    // At once, which keeps the plan.
    let mut next_save = saver.is_some().then(Instant::now);
    let earliest = |moments: [Option<Instant>; 3]| moments.into_iter().flatten().min();
    let is_due = |moment: Option<Instant>| moment.is_some_and(|moment| Instant::now() >= moment);

    let first_pause = earliest([job.deadline(), next_draw, next_save]);
    work(job, &mut executor, &mut own, first_pause)?;
    let mut is_over = first_pause.is_none();
    while !is_over {
        let news = vec![count(&own), is_due(job.deadline()).into(), is_due(next_save).into()];
        let allreduce = world.start(op::all_reduce_in_place(news, Sum))?;
        while !(allreduce.test()? || own.is_empty() || is_due(job.deadline()) || is_due(next_save)) {
            let pause = earliest([job.deadline(), Some(Instant::now() + POLL_PERIOD), next_save]);
            work(job, &mut executor, &mut own, pause)?;
        }
        let arrival = Instant::now();
        let (news, _) = allreduce.wait()?;
        let (left, late, save) = (news[0], news[1] > 0, news[2] > 0);
        is_over = left == 0 || late;
        if let Some(bar) = &bar {
            bar.show(left);
        }
        if let Some((path, header)) = saver.as_mut().filter(|_| is_over || save) {
            let output = job.agree(executor.sum())?;
            header.remaining = collect_on_root(job, &own, output)?;
            job.on_root(|| header.save(path, bytemuck::cast_slice(output.mantissas()), output.scale()))?;
            // A rank with no slices left loses nothing by waiting.
            let lost = if own.is_empty() { 0.0 } else { arrival.elapsed().as_secs_f64() };
            let longest = Duration::from_secs_f64(world.all_reduce(lost, Max)?);
            next_save = Some(Instant::now() + SAVE_PERIOD.max(longest * WORK_PER_SAVE));
        }
        next_draw = next_draw.map(|_| Instant::now() + BAR_PERIOD);
        if !is_over && !is_due(job.deadline()) {
            work(job, &mut executor, &mut own, earliest([job.deadline(), next_draw, next_save]))?;
        }
    }
    // Counted afresh, since ranks may have worked through the last allreduce.
    let slices_left = if job.deadline().is_some() { world.all_reduce(count(&own), Sum)? } else { 0 };
    if slices_left > 0 {
        return Ok(Outcome::Stopped { slices_left });
    }
    job.agree(job.compute(|| executor.sum().map(drop)))?;
    let mut output = executor.into_sum()?;
    share_exponent(job, &mut output)?;
    pieces(output.mantissas_mut()).try_for_each(|piece| world.all_reduce_in_place(piece, Sum))?;
    Ok(Outcome::Finished(job.on_root(|| Ok(Scaled::rounded(output)?))?))
}

/// Gives every rank's sum the same exponent, at which their total cannot overflow.
fn share_exponent<T: Scalar>(job: &Job, output: &mut Scaled<T>) -> Result<()> {
    let mut logarithms = [output.log2_largest(), output.scale().log2_lost];
    job.world.all_reduce_in_place(&mut logarithms[..], Max)?;
    output.make_room(logarithms[0] + (job.world.size() as f64).log2(), logarithms[1]);
    Ok(())
}

/// Runs slices off the front of `own`, until there is none or `pause` has come.
fn work<T: Scalar>(
    job: &Job,
    executor: &mut Executor<T>,
    own: &mut VecDeque<Range<u64>>,
    pause: Option<Instant>,
) -> Result<()> {
    while let Some(range) = own.front_mut() {
        job.compute(|| executor.run(range, pause))?;
        if !range.is_empty() {
            break;
        }
        own.pop_front();
    }
    Ok(())
}

/// Of a sum, which has double precision.
fn pieces<T: Scalar>(output: &mut [T]) -> impl Iterator<Item = &mut [f64]> {
    bytemuck::cast_slice_mut(output).chunks_mut(REDUCTION_PIECE)
}

fn restore<T: Scalar>(job: &Job, resumed: &Checkpoint, data: &Data<T>, executor: &mut Executor<T>) -> Result<()> {
    resumed.header.check_data(data.fingerprint)?;
    if job.is_root() {
        let mut sum = Buffer::<T::Double>::zeroed(executor.sum()?.mantissas().len())?;
        ensure!(resumed.sum.len() == size_of_val(&sum[..]), "its sum does not have the output's length");
        bytemuck::cast_slice_mut(&mut sum).copy_from_slice(&resumed.sum);
        let sum = Scaled::new(sum, resumed.header.scale()).ok();
        *executor.sum()? = sum.context("its sum has overflowed; delete it to start afresh")?;
    }
    Ok(())
}

/// Moves every rank's sum into rank 0's, and returns the slices that are not in it.
fn collect_on_root<T: Scalar>(
    job: &Job,
    own: &VecDeque<Range<u64>>,
    output: &mut Scaled<T>,
) -> Result<Vec<Range<u64>>> {
    share_exponent(job, output)?;
    for piece in pieces(output.mantissas_mut()) {
        job.world.run(op::reduce_in_place(piece, Sum, 0))?;
    }
    if !job.is_root() {
        output.mantissas_mut().fill(T::zeroed());
    }
    let own: Vec<_> = own.iter().map(|range| [range.start, range.end]).collect();
    let all = job.world.all_gather_varying(&own)?;
    Ok(all.items().iter().map(|&[start, end]| start..end).collect())
}

pub fn count<'a>(ranges: impl IntoIterator<Item = &'a Range<u64>>) -> u64 {
    ranges.into_iter().map(|range| range.end - range.start).sum()
}

/// A rank's even share of the slices, which are consecutive among those that remain.
fn share_of(remaining: &[Range<u64>], rank: usize, ranks: usize) -> VecDeque<Range<u64>> {
    let before = |rank: usize| (u128::from(count(remaining)) * rank as u128).div_ceil(ranks as u128) as u64;
    let (mut skip, mut take) = (before(rank), before(rank + 1) - before(rank));
    let cut = |range: &Range<u64>| {
        let start = range.start + skip.min(range.end - range.start);
        let end = start + take.min(range.end - start);
        (skip, take) = (skip - (start - range.start), take - (end - start));
        start..end
    };
    remaining.iter().map(cut).filter(|range| !range.is_empty()).collect()
}
