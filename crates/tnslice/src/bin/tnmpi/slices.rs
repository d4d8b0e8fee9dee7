//! The normal and scaling modes: each rank runs its own slices, and the outputs are summed.
//!
//! The ranks meet between rounds, to agree on the deadline, show progress and save. With none of those, there is one
//! round.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rankwire::op;
use rankwire::reduce::{Max, Min, Sum};
use tnslice::exec::{Buffer, Executor, Program, Scalar, split_inputs};
use tnslice::network::Network;
use tnslice::plan::Plan;

use crate::checkpoint::{self, Checkpoint, Header};
use crate::data::Data;
use crate::job::Job;
use crate::progress::{self, Bar};

/// As often as a bar is worth redrawing, and as much work as a kill may lose.
const BAR_PERIOD: Duration = Duration::from_millis(200);
const SAVE_PERIOD: Duration = Duration::from_secs(1);
/// Each period grows to this many times what its meeting took, so that meetings cost at most 2% each.
const WORK_PER_MEETING: u32 = 50;

/// How far a run got.
pub enum Outcome<T> {
    /// Rank 0 has the result.
    Finished(Buffer<T>),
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
    let mut output = job.agree(Buffer::<T>::zeroed(program.output_elements()))?;
    let mut remaining = Vec::from_iter(Some(0..executor.slices()));
    let mut saver = None;
    if let Some(path) = &job.options.checkpoint {
        if let Some(resumed) = resumed {
            let restored = restore(job, &resumed, data, &mut output);
            job.agree(restored.with_context(|| checkpoint::refusal(path)))?;
            remaining = resumed.header.remaining;
        }
        saver = Some((path, Header::new(network, plan, job.options.dtype, data.fingerprint)?));
    }
    let mut own = share_of(&remaining, world.rank(), world.size());
    let mut left = count(&remaining);

    let watched = world.all_reduce(u8::from(job.is_root() && progress::is_watched()), Max)? > 0;
    let bar = (watched && job.is_root()).then(|| Bar::new(executor.slices(), left));
    let mut next_draw = watched.then(|| Instant::now() + BAR_PERIOD);
    // At once, which keeps the plan and shows that the file can be written.
    let mut next_save = saver.is_some().then(Instant::now);
    loop {
        let pause = [job.deadline(), next_draw, next_save].into_iter().flatten().min();
        while let Some(range) = own.front_mut() {
            executor.run(range, &mut output, pause)?;
            if !range.is_empty() {
                break;
            }
            own.pop_front();
        }
        let arrival = Instant::now();
        let due = |moment: Option<Instant>| u64::from(moment.is_some_and(|moment| arrival >= moment));
        let [slices, late, save] = world.all_reduce([count(&own), due(job.deadline()), due(next_save)], Sum)?;
        left = slices;
        let last = left == 0 || late > 0;
        if let Some(bar) = &bar {
            bar.show(left);
        }
        next_draw = next_draw.map(|_| next_meeting(job, arrival, BAR_PERIOD)).transpose()?;
        if let Some((path, header)) = saver.as_mut().filter(|_| last || save > 0) {
            header.remaining = collect_on_root(job, &own, &mut output)?;
            job.on_root(|| header.save(path, bytemuck::cast_slice(&output)))?;
            next_save = Some(next_meeting(job, arrival, SAVE_PERIOD)?);
        }
        if last {
            break;
        }
    }
    if left > 0 {
        return Ok(Outcome::Stopped { slices_left: left });
    }
    drop(executor);
    world.all_reduce_in_place(bytemuck::cast_slice_mut::<T, f64>(&mut output), Sum)?;
    Ok(Outcome::Finished(output))
}

fn restore<T: Scalar>(job: &Job, resumed: &Checkpoint, data: &Data<T>, output: &mut [T]) -> Result<()> {
    resumed.header.check_data(data.fingerprint)?;
    if job.is_root() {
        ensure!(resumed.sum.len() == size_of_val(output), "its sum does not have the output's length");
        bytemuck::cast_slice_mut(output).copy_from_slice(&resumed.sum);
    }
    Ok(())
}

/// The last rank to arrive knows what the meeting itself took. The others may have run out of slices long before.
fn next_meeting(job: &Job, arrival: Instant, period: Duration) -> Result<Instant> {
    let seconds = job.world.all_reduce(arrival.elapsed().as_secs_f64(), Min)?;
    Ok(Instant::now() + period.max(Duration::from_secs_f64(seconds) * WORK_PER_MEETING))
}

/// Moves every rank's sum into rank 0's, and returns the slices that are not in it.
fn collect_on_root<T: Scalar>(job: &Job, own: &VecDeque<Range<u64>>, output: &mut [T]) -> Result<Vec<Range<u64>>> {
    job.world.run(op::reduce_in_place(bytemuck::cast_slice_mut::<T, f64>(output), Sum, 0))?;
    if !job.is_root() {
        output.fill(T::zeroed());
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
