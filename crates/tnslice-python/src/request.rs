//! One rank's part of planning or contracting.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use tnslice::exec::{Device, Executor, Gpu, Program, Scalar, Scaled, order_slices};
use tnslice::network::Network;
use tnslice::plan::Plan;
use tnslice::search::{Effort, Limits, Planner};

/// How soon a contraction notices Ctrl-C, if its steps are short.
const CANCEL_PERIOD: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dtype {
    Float32,
    Float64,
    Complex64,
    Complex128,
}

#[derive(Deserialize)]
pub struct Request {
    /// Legs are numbers, and index `sizes`.
    inputs: Vec<Vec<i64>>,
    output: Vec<i64>,
    sizes: Vec<u64>,
    pub dtype: Dtype,
    uses_gpu: bool,
    target_size: Option<u64>,
    min_slices: u64,
    plan_time: Option<f64>,
    seed: u64,
    rank: u64,
    ranks: u64,
    rank_on_host: usize,
    /// This rank's share of its host's.
    cores: usize,
    pub plan: Option<Value>,
}

impl Request {
    pub fn network(&self) -> Result<Network> {
        Ok(Network::new(self.inputs.clone(), self.output.clone(), (0..).zip(self.sizes.iter().copied()))?)
    }

    /// For this call alone. A lasting pool would have no threads in a process that Python forks.
    pub fn threads(&self) -> Result<ThreadPool> {
        let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse().ok());
        let share = self.cores.min(std::thread::available_parallelism().map_or(1, usize::from));
        Ok(ThreadPoolBuilder::new().num_threads(asked.filter(|&threads| threads > 0).unwrap_or(share)).build()?)
    }

    fn device(&self) -> Result<Device> {
        /// Never dropped, so that CUDA need not make its context again for each call.
        static FIRST_OPENED: OnceLock<Gpu> = OnceLock::new();
        if !self.uses_gpu {
            return Ok(Device::Cpu);
        }
        let gpu = Gpu::open(self.rank_on_host % Gpu::count()?)?;
        FIRST_OPENED.get_or_init(|| gpu.clone());
        Ok(Device::Cuda(gpu))
    }

    /// Replies with a `plan` as in a plan file, and its `log10_cost`.
    pub fn plan<T: Scalar>(&self, network: &Network, cancelled: &AtomicBool) -> Result<Value> {
        let mut planner = Planner::new(Limits::new(self.target_size, self.min_slices));
        planner.tries_circuit_paths = true;
        planner.seed = self.seed.wrapping_add(self.rank);
        planner.rate = self.device()?.rate::<T>() * self.ranks as f64;
        if let Some(seconds) = self.plan_time {
            planner.effort = Effort::Fixed(Duration::try_from_secs_f64(seconds)?);
        }
        let plan = planner.plan_together(network, |own| go_on(cancelled).map(|()| own.clone()))?;
        let file: Value = serde_json::from_str(&plan.to_json(network))?;
        Ok(json!({"plan": file, "log10_cost": plan.report().objective()}))
    }

    /// Writes the mantissas of the sum of this rank's slices, and replies with their binary `exponent`.
    pub fn contract<T: Scalar>(
        &self,
        network: &Network,
        plan: &Value,
        inputs: &[&[T]],
        output: &mut [T],
        cancelled: &AtomicBool,
    ) -> Result<Value> {
        let plan = order_slices(network, &Plan::from_json(network, plan.to_string())?);
        let program = Program::on(&self.device()?, network, &plan)?;
        let mut executor = Executor::new(&program, inputs)?;
        let before = |rank: u64| (u128::from(executor.slices()) * u128::from(rank) / u128::from(self.ranks)) as u64;
        let mut slices = before(self.rank)..before(self.rank + 1);
        while !slices.is_empty() {
            go_on(cancelled)?;
            executor.run(&mut slices, Some(Instant::now() + CANCEL_PERIOD))?;
        }
        let sum = Scaled::<T>::rounded_for_plain(executor.into_sum()?)?;
        output.copy_from_slice(sum.mantissas());
        Ok(json!({"exponent": sum.scale().exponent}))
    }
}

fn go_on(cancelled: &AtomicBool) -> Result<()> {
    ensure!(!cancelled.load(Ordering::Relaxed), "cancelled");
    Ok(())
}
