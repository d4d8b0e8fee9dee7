//! `tnmpi`: plans and contracts a tensor network across MPI ranks.
//!
//! Every rank goes through the same stages, and whatever can fail for bad input is agreed on before the next. So a
//! fault gets one message, however many ranks meet it.

mod checkpoint;
mod data;
mod files;
mod gpu;
mod host;
mod job;
mod options;
mod parts;
mod planning;
mod progress;
mod report;
mod slices;
mod work;

use std::cell::Cell;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use rankwire::Comm;
use rankwire::reduce::Max;
use tnslice::exec::{Complex32, Complex64, ExecError, Reference, Scalar, input_elements, split_inputs};
use tnslice::network::Network;
use tnslice::plan::Plan;

use data::Data;
use gpu::SharedGpu;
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
    let host = Host::join(world)?;
    let gpu = options.uses_gpu.then(|| SharedGpu::open(&host)).transpose()?;
    let job = Job { world, options: &options, host, start, gpu, computing: Cell::default() };
    let text = job.share(0, || files::read(&options.net))?;
    let network = job.agree(Network::from_json(text).with_context(|| options.net.display().to_string()))?;
    job.on_root(|| files::check_outputs(&options))?;
    match options.dtype {
        Dtype::F32 => run::<f32>(&job, &network),
        Dtype::F64 => run::<f64>(&job, &network),
        Dtype::C64 => run::<Complex32>(&job, &network),
        Dtype::C128 => run::<Complex64>(&job, &network),
    }
}

fn run<T: Scalar>(job: &Job, network: &Network) -> Result<()> {
    let options = job.options;
    // Before planning, so that a wrong file is refused at once.
    let mapped = options.data.is_some().then(|| Data::<T>::load(job, network)).transpose()?;

    let began = Instant::now();
    let planned = Planned::new::<T>(job, network)?;
    let plan = planned.plan().clone();
    if let Some(path) = &options.plan_out {
        job.on_root(|| files::write(path, &[plan.to_json(network).as_bytes(), b"\n"]))?;
    }
    let compiled = planned.compile::<T>(job, network).and_then(|work| Ok((work, input_elements(network)?)));
    let compiled = compiled.map(|(work, elements)| (work, (elements * size_of::<T>()) as u64));
    let own_peak = compiled.as_ref().map_or(u64::MAX, |(work, inputs)| work.peak_bytes().saturating_add(*inputs));
    let own_gpu_peak = compiled.as_ref().map_or(u64::MAX, |(work, _)| work.peak_gpu_bytes());
    let greatest = |own: u64| job.world.all_reduce(own, Max).map(|peak| Some(peak).filter(|&peak| peak < u64::MAX));
    let peaks = [greatest(own_peak)?, greatest(own_gpu_peak)?];
    let mut report = Report::of_plan(job, network, &plan, peaks, began.elapsed())?;
    if !options.exec {
        return report.finish(job);
    }

    job.agree(planning::check_cost(&plan))?;
    let (work, input_bytes) = job.agree::<_, ExecError>(compiled)?;
    let reference = job.on_root(|| Ok(options.check.then(|| Reference::new(network, &plan)).transpose()?))?.flatten();
    if let Some(gpu) = &job.gpu {
        gpu.require_memory(&job.host, work.peak_gpu_bytes())?;
    }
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
    report.executed(began.elapsed(), job.computing.get());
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
                warn_if_out_of_range(job, &result);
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

/// Single precision spans only 10^-38 to 10^38, which a product of many tensors easily leaves.
fn warn_if_out_of_range<T: Scalar>(job: &Job, result: &[T]) {
    // Under this, terms that still count for the last digits have underflowed.
    const LEAST_ACCURATE: f64 = (f32::MIN_POSITIVE / f32::EPSILON) as f64;
    let parts = || result.iter().flat_map(|element| element.parts());
    let (symptom, fault) = match T::IS_SINGLE {
        true if !parts().all(f64::is_finite) => ("is not finite", "overflowed"),
        true if parts().all(|part| part.abs() < LEAST_ACCURATE) => ("is under 1e-31", "underflowed"),
        _ => return,
    };
    job.warn(&format!(
        "the result {symptom}, so single precision may have {fault}; scale the tensors, or use --dtype f64 or c128"
    ));
}
