//! `tnmpi`: plans and contracts a tensor network across MPI ranks.
//!
//! Every rank goes through the same stages, and whatever can fail for bad input is agreed on before the next. So a
//! fault gets one message, however many ranks meet it.

mod arrays;
mod checkpoint;
mod data;
mod files;
mod gpu;
mod host;
mod job;
mod options;
mod parts;
mod planning;
mod problem;
mod progress;
mod report;
mod share;
mod slices;
mod sum;
mod work;

use std::cell::Cell;
use std::path::PathBuf;
use std::process::ExitCode;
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

/// `EX_TEMPFAIL` of `sysexits.h`: there is no result yet, and the same command will go on.
const STOPPED_STATUS: u8 = 75;

fn main() -> ExitCode {
    let start = Instant::now();
    rankwire::run(|world| Ok(serve(world, start)?))
}

fn serve(world: &Comm<'_>, start: Instant) -> Result<ExitCode> {
    let mut options = match agree(world, options::parse(lexopt::Parser::from_env()))? {
        Request::Run(options) => options,
        Request::Print(text) => {
            return if world.rank() == 0 { report::print(text) } else { Ok(()) }.map(|()| ExitCode::SUCCESS);
        }
    };
    options.dtype = data::dtype(world, &options)?;
    let host = Host::join(world)?;
    let gpu = options.uses_gpu.then(|| SharedGpu::open(&host)).transpose()?;
    let job =
        Job { world, options: &options, host, start, gpu, computing: Cell::default(), slices_moved: Cell::default() };
    let (network, gates) = problem::load(&job)?;
    job.on_root(|| files::check_outputs(&options))?;
    job.agree(options.out.iter().try_for_each(|path| arrays::check_result(path, options.dtype)))?;
    match options.dtype {
        Dtype::F32 => run::<f32>(&job, &network, gates.as_deref()),
        Dtype::F64 => run::<f64>(&job, &network, gates.as_deref()),
        Dtype::C64 => run::<Complex32>(&job, &network, gates.as_deref()),
        Dtype::C128 => run::<Complex64>(&job, &network, gates.as_deref()),
    }
}

fn run<T: Scalar>(job: &Job, network: &Network, gates: Option<&[Complex64]>) -> Result<ExitCode> {
    let options = job.options;
    // Before planning, so that a wrong file is refused at once.
    let loaded = options.data.is_some().then(|| Data::<T>::load(job, network, gates)).transpose()?;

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
    // A plan that cannot be compiled has only its cost to go by.
    let by_cost = plan.report().cost.to_f64() / planning::rate::<T>(job)?;
    let own_seconds = compiled.as_ref().ok().and_then(|(work, _)| work.estimated_seconds(job.world.size()));
    report.estimated(job.world.all_reduce(own_seconds.unwrap_or(by_cost), Max)?);
    if !options.exec {
        return report.finish(job).map(|()| ExitCode::SUCCESS);
    }

    job.agree(planning::check_cost(&plan))?;
    let (work, input_bytes) = job.agree::<_, ExecError>(compiled)?;
    let reference = job.on_root(|| Ok(options.check.then(|| Reference::new(network, &plan)).transpose()?))?.flatten();
    if let Some(gpu) = &job.gpu {
        gpu.require_memory(&job.host, work.peak_gpu_bytes())?;
    }
    // A data file has its memory by now, or is mapped: then its pages are shared, and the kernel can drop them.
    let bytes = work.peak_bytes().max(reference.as_ref().map_or(0, Reference::peak_bytes::<T>));
    let bytes = bytes.saturating_add(sum::REDUCTION_SCRATCH_BYTES);
    job.host.require_memory(bytes.saturating_add(if loaded.is_some() { 0 } else { input_bytes }))?;
    let data = loaded.map_or_else(|| Data::load(job, network, gates), Ok)?;
    execute(job, (network, &plan), work, &data, reference, report)
}

fn execute<T: Scalar>(
    job: &Job,
    (network, plan): (&Network, &Plan),
    work: Work<T>,
    data: &Data<T>,
    reference: Option<Reference>,
    mut report: Report,
) -> Result<ExitCode> {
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
    report.moved(job.slices_moved.get());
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
            Outcome::Stopped { slices_left } if options.checkpoint.is_some() => {
                report.stopped(slices_left);
                report.finish(job)?;
                return Ok(ExitCode::from(STOPPED_STATUS));
            }
            Outcome::Stopped { slices_left } => bail!(
                "--max-time ran out with {slices_left} of {slices} slice(s) left, and there is no --checkpoint to resume from"
            ),
            Outcome::Finished(result) => {
                let result = result.expect("rank 0 has the result");
                let shape: Vec<_> = network.output().iter().map(|&leg| network.size(leg)).collect();
                report.result(&shape, &result);
                if let Some(reference) = reference {
                    let inputs = split_inputs(network, data.elements())?;
                    report.checked(reference.check(&inputs, result.mantissas(), result.scale().exponent)?);
                }
                let write = |path: &PathBuf| {
                    let plain = result.into_plain().with_context(|| format!("cannot write {}", path.display()))?;
                    arrays::write_result(path, options.dtype, &shape, bytemuck::cast_slice(&plain))
                };
                // The report has the result even if the file cannot.
                let written = options.out.as_ref().map_or(Ok(()), write);
                report.finish(job)?;
                written?;
            }
        }
        Ok(ExitCode::SUCCESS)
    };
    // The launcher gives the job the status of rank 0, if the others succeed.
    Ok(job.on_root(finish)?.unwrap_or(ExitCode::SUCCESS))
}
