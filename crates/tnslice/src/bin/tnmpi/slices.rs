//! The normal and scaling modes: each rank runs its own slices, and the outputs are summed.
//!
//! Between rounds, an allgather lets the ranks agree on the deadline, pass slices to those that have run out, show
//! progress and save. They work on through one unless it is time to stop or save. With none of the four, the ranks do
//! not meet before the sum.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rankwire::op;
use rankwire::reduce::{Max, Sum};
use tnslice::exec::{Executor, Program, Scalar, Scaled, split_inputs};
use tnslice::network::Network;
use tnslice::plan::Plan;

use crate::checkpoint::{self, Checkpoint, Header};
use crate::data::Data;
use crate::job::Job;
use crate::options::Mode;
use crate::progress::{self, Bar};
use crate::share::{Share, count, even_out, share_of};
use crate::sum::{Adding, PartialSum};

/// As often as a bar is worth redrawing, and as much work as a kill may lose.
const BAR_PERIOD: Duration = Duration::from_millis(200);
const SAVE_PERIOD: Duration = Duration::from_secs(1);
/// The time between saves grows to this many times what the last cost, so that they take about 2%.
const WORK_PER_SAVE: u32 = 50;
/// How often a rank that has work starts an allgather or moves one on. A rank that has run out waits a few of these.
const POLL_PERIOD: Duration = Duration::from_millis(10);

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
    adding: Adding,
    data: &Data<T>,
    resumed: Option<Checkpoint>,
) -> Result<Outcome<T>> {
    let world = job.world;
    let executor = job.agree(Executor::new(program, &split_inputs(network, data.elements())?))?;
    let (slices, mut sum) = (executor.slices(), PartialSum::new(executor, adding));
    let mut remaining = Vec::from_iter(Some(0..slices));
    let mut saver = None;
    if let Some(path) = &job.options.checkpoint {
        if let Some(resumed) = resumed {
            let restore = |()| if job.is_root() { sum.restore(&resumed) } else { Ok(()) };
            let restored = resumed.header.check_data(data.fingerprint).and_then(restore);
            job.agree(restored.with_context(|| checkpoint::refusal(path)))?;
            remaining = resumed.header.remaining;
        }
        let mut header = Header::new(network, plan, job.options.dtype, data.fingerprint)?;
        header.is_binned = sum.is_binned();
        saver = Some((path, header));
    }
    let mut own = share_of(&remaining, adding.block, world.rank(), world.size());
    let may_move = job.options.mode() == Mode::Normal && adding.is_reproducible && world.size() > 1;

    let watched = world.all_reduce(u8::from(job.is_root() && progress::is_watched()), Max)? > 0;
    let bar = (watched && job.is_root()).then(|| Bar::new(slices, count(&remaining)));
    let period = may_move.then_some(POLL_PERIOD).or(watched.then_some(BAR_PERIOD));
    let next_round = || period.map(|period| Instant::now() + period);
    let mut next_draw = Instant::now();
    // At once, which keeps the plan.
    let mut next_save = saver.is_some().then(Instant::now);
    let earliest = |moments: [Option<Instant>; 3]| moments.into_iter().flatten().min();
    let is_due = |moment: Option<Instant>| moment.is_some_and(|moment| Instant::now() >= moment);
    let work = |sum: &mut PartialSum<T>, own: &mut Share, pause| job.compute(|| sum.work(own, pause));

    let first_pause = earliest([job.deadline(), next_round(), next_save]);
    work(&mut sum, &mut own, first_pause)?;
    let (mut is_over, mut taken) = (first_pause.is_none(), 0);
    while !is_over {
        let news = vec![[count(&own), is_due(job.deadline()).into(), is_due(next_save).into()]];
        let allgather = world.start(op::all_gather(news, vec![[0u64; 3]; world.size()]))?;
        while !(allgather.test()? || own.is_empty() || is_due(job.deadline()) || is_due(next_save)) {
            work(&mut sum, &mut own, earliest([job.deadline(), Some(Instant::now() + POLL_PERIOD), next_save]))?;
        }
        let arrival = Instant::now();
        let ((_, news), _) = allgather.wait()?;
        let [left, late, save] = [0, 1, 2].map(|field| news.iter().map(|news| news[field]).sum::<u64>());
        is_over = left == 0 || late > 0;
        if let Some(bar) = bar.as_ref().filter(|_| is_over || is_due(Some(next_draw))) {
            bar.show(left);
            next_draw = Instant::now() + BAR_PERIOD;
        }
        if may_move && !is_over {
            taken += even_out(world, &mut own, adding.block, &Vec::from_iter(news.iter().map(|news| news[0])))?;
        }
        if let Some((path, header)) = saver.as_mut().filter(|_| is_over || save > 0) {
            let (bytes, scale) = sum.collect_on_root(job)?;
            let all = world.all_gather_varying(&Vec::from_iter(own.iter().map(|range| [range.start, range.end])))?;
            header.remaining = all.items().iter().map(|&[start, end]| start..end).collect();
            header.remaining.sort_by_key(|range| range.start);
            job.on_root(|| header.save(path, bytes, scale))?;
            // A rank with no slices left loses nothing by waiting.
            let lost = if own.is_empty() { 0.0 } else { arrival.elapsed().as_secs_f64() };
            let longest = Duration::from_secs_f64(world.all_reduce(lost, Max)?);
            next_save = Some(Instant::now() + SAVE_PERIOD.max(longest * WORK_PER_SAVE));
        }
        if !is_over && !is_due(job.deadline()) {
            work(&mut sum, &mut own, earliest([job.deadline(), next_round(), next_save]))?;
        }
    }
    // Counted afresh, since ranks may have worked through the last allgather.
    let mut counts = [count(&own), taken];
    world.all_reduce_in_place(&mut counts[..], Sum)?;
    job.slices_moved.set(counts[1]);
    match counts[0] {
        0 => sum.finish(job).map(Outcome::Finished),
        slices_left => Ok(Outcome::Stopped { slices_left }),
    }
}
