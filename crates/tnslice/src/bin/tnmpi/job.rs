//! The ranks, acting as one.

use std::cell::Cell;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rankwire::Comm;
use rankwire::reduce::Min;
use tnslice::exec::Device;

use crate::gpu::SharedGpu;
use crate::host::Host;
use crate::options::Options;

/// What every stage of a run needs.
pub struct Job<'a> {
    pub world: &'a Comm<'a>,
    pub options: &'a Options,
    pub host: Host<'a>,
    /// When this process began, from which `--plan-time` and `--max-time` count.
    pub start: Instant,
    /// With `--device cuda`.
    pub gpu: Option<SharedGpu>,
    /// The time in [`Job::compute`] so far.
    pub computing: Cell<Duration>,
    /// How many times a slice has passed to a rank that had run out.
    pub slices_moved: Cell<u64>,
}

/// Succeeds only if every rank has. Otherwise the first rank that failed returns its error, which ends the job with
/// that one message while the others wait.
pub fn agree<T, E: Into<anyhow::Error>>(world: &Comm<'_>, outcome: Result<T, E>) -> Result<T> {
    let first = world.all_reduce(if outcome.is_err() { world.rank() } else { usize::MAX }, Min)?;
    if first != usize::MAX && first != world.rank() {
        world.barrier()?;
        bail!("rank {first} failed");
    }
    outcome.map_err(Into::into)
}

impl Job<'_> {
    pub fn is_root(&self) -> bool {
        self.world.rank() == 0
    }

    /// See [`agree`].
    pub fn agree<T, E: Into<anyhow::Error>>(&self, outcome: Result<T, E>) -> Result<T> {
        agree(self.world, outcome)
    }

    /// Runs `work` on rank 0, where its value stays. No rank goes on unless it succeeds.
    pub fn on_root<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        self.agree(self.is_root().then(work).transpose())
    }

    /// Gives every rank the bytes that `make` returns on rank `from`.
    pub fn share<B: Into<Vec<u8>>>(&self, from: usize, make: impl FnOnce() -> Result<B>) -> Result<Vec<u8>> {
        let bytes = self.agree((self.world.rank() == from).then(make).transpose())?;
        let mut bytes = bytes.map(Into::into).unwrap_or_default();
        self.world.broadcast_vec(&mut bytes, from)?;
        Ok(bytes)
    }

    pub fn device(&self) -> Device {
        self.gpu.as_ref().map_or(Device::Cpu, |shared| Device::Cuda(shared.gpu.clone()))
    }

    /// Counts the time of `work` as that of contracting, as opposed to preparing for it or waiting for other ranks.
    pub fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let value = work();
        self.computing.update(|time| time + began.elapsed());
        value
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.options.max_time.map(|time| self.start + time)
    }

    /// Prints once for the whole job.
    pub fn warn(&self, message: &str) {
        if self.is_root() {
            let _ = writeln!(std::io::stderr(), "rankwire: warning: {message}");
        }
    }
}
