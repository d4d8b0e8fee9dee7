//! `tnmpi`: plans and contracts a tensor network across MPI ranks.
//!
//! Every rank goes through the same stages, and whatever can fail for bad input is agreed on before the next. So a
//! fault gets one message, however many ranks meet it.

mod checkpoint;
mod data;
mod files;
mod host;
mod job;
mod options;
mod parts;
mod planning;
mod progress;
mod report;
mod slices;
mod work;

use std::time::Instant;

use anyhow::{Context, Result, bail};
use rankwire::Comm;
use rankwire::reduce::Max;
use tnslice::exec::{Complex64, ExecError, Reference, Scalar, input_elements, split_inputs};
use tnslice::network::Network;
use tnslice::plan::Plan;

use data::Data;
use host::Host;
use job::{Job, agree};
use options::{Dtype, Request};
use report::Report;
use slices::Outcome;
use work::{Planned, Work};

fn main() {
    let start = Instant::now();
    rankwire::run(|world| Ok(serve(world, start)?));
}

fn serve(world: &Comm<'_>, start: Instant) -> Result<()> {
    let options = match agree(world, options::parse(lexopt::Parser::from_env()))? {
        Request::Run(options) => options,
        Request::Print(text) => return if world.rank() == 0 { report::print(text) } else { Ok(()) },
    };
    let job = Job { world, options: &options, host: Host::join(world)?, start };
    let text = job.share(0, || files::read(&options.net))?;
    let network = job.agree(Network::from_json(text).with_context(|| options.net.display().to_string()))?;
    job.on_root(|| files::check_outputs(&options))?;
    match options.dtype {
        Dtype::F64 => run::<f64>(&job, &network),
        Dtype::C128 => run::<Complex64>(&job, &network),
    }
}

fn run<T: Scalar>(job: &Job, network: &Network) -> Result<()> {
    let options = job.options;
    // Before planning, so that a wrong file is refused at once.
    let mapped = options.data.is_some().then(|| Data::<T>::load(job, network)).transpose()?;

    let began = Instant::now();
    let planned = Planned::new(job, network)?;
    let plan = planned.plan().clone();
    if let Some(path) = &options.plan_out {
        job.on_root(|| files::write(path, &[plan.to_json(network).as_bytes(), b"\n"]))?;
    }
    let compiled = planned.compile::<T>(job, network).and_then(|work| Ok((work, input_elements(network)?)));
    let compiled = compiled.map(|(work, elements)| (work, (elements * size_of::<T>()) as u64));
    let own_peak = compiled.as_ref().map_or(u64::MAX, |(work, inputs)| work.peak_bytes().saturating_add(*inputs));
    let peak = Some(job.world.all_reduce(own_peak, Max)?).filter(|&peak| peak < u64::MAX);
    let mut report = Report::of_plan(job, network, &plan, peak, began.elapsed())?;
    if !options.exec {
        return report.finish(job);
    }

    job.agree(planning::check_cost(&plan))?;
    let (work, input_bytes) = job.agree::<_, ExecError>(compiled)?;
    let reference = job.on_root(|| Ok(options.check.then(|| Reference::new(network, &plan)).transpose()?))?.flatten();
    // The pages of a mapped file are shared, and the kernel can drop them.
    let bytes = work.peak_bytes().max(reference.as_ref().map_or(0, Reference::peak_bytes::<T>));
    let bytes = bytes.saturating_add(slices::REDUCTION_SCRATCH_BYTES);
    job.host.require_memory(bytes.saturating_add(if mapped.is_some() { 0 } else { input_bytes }))?;
    let data = mapped.map_or_else(|| Data::load(job, network), Ok)?;
    execute(job, (network, &plan), work, &data, reference, &mut report)?;
    report.finish(job)
}

fn execute<T: Scalar>(
    job: &Job,
    (network, plan): (&Network, &Plan),
    work: Work<T>,
    data: &Data<T>,
    reference: Option<Reference>,
    report: &mut Report,
) -> Result<()> {
    let (options, slices) = (job.options, plan.report().slices);
    let done_before = work.slices_done();
    if let Some(done) = done_before {
        report.resumed(done);
    }
    report.flush(job)?;
    job.world.barrier()?;
    let began = Instant::now();
    let outcome = work.run(job, network, data)?;
    report.executed(began.elapsed());
    if let (Outcome::Stopped { .. }, Some(path)) = (&outcome, options.out.as_ref().filter(|path| path.is_file())) {
        job.warn(&format!("this run has no result, so {} still holds what it held before", path.display()));
    }
    let is_stuck = |left: u64| slices.exact() == Some(left + done_before.unwrap_or(0));
    let finish = || {
        match outcome {
            Outcome::Stopped { slices_left } if options.checkpoint.is_some() && is_stuck(slices_left) => bail!(
                "--max-time ran out before this run finished any slice, with {slices_left} of {slices} left; \
                 resume with a larger --max-time"
            ),
            Outcome::Stopped { slices_left } if options.checkpoint.is_some() => report.stopped(slices_left),
            Outcome::Stopped { slices_left } => bail!(
                "--max-time ran out with {slices_left} of {slices} slice(s) left, and there is no --checkpoint to resume from"
            ),
            Outcome::Finished(result) => {
                let shape: Vec<_> = network.output().iter().map(|&leg| network.size(leg)).collect();
                report.result(&shape, &result);
                if let Some(reference) = reference {
                    report.checked(reference.check(&split_inputs(network, data.elements())?, &result)?);
                }
                if let Some(path) = &options.out {
                    files::write_result(path, options.dtype, &shape, &result)?;
                }
            }
        }
        Ok(())
    };
    job.on_root(finish).map(drop)
}
