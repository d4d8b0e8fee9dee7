//! This rank's GPU, and the memory that the ranks on it share.

use anyhow::{Result, ensure};
use rankwire::reduce::Min;
use tnslice::exec::Gpu;

use crate::host::Host;
use crate::job::agree;
use crate::report::Bytes;

/// What each rank leaves free for the code of the kernels, its graphs and the state of cuBLAS, which take tens of
/// megabytes, or some hundreds if CUDA loads its modules eagerly.
const RESERVED_BYTES: u64 = 512 << 20;

pub struct SharedGpu {
    pub gpu: Gpu,
    /// The ranks of this host that use it, this one included.
    users: Vec<usize>,
    /// By all of them together.
    usable_bytes: u64,
}

impl SharedGpu {
    /// The ranks on a host take its GPUs in turn.
    pub fn open(host: &Host) -> Result<Self> {
        let gpu = agree(host.world, Gpu::count().and_then(|count| Gpu::open(host.ranks.rank() % count)))?;
        // A launcher may show each rank other GPUs, so their numbers mean nothing to the others.
        let uuids = host.ranks.all_gather(&gpu.uuid())?;
        let (uuids, _) = uuids.as_chunks();
        let users: Vec<_> = (0..uuids.len()).filter(|&rank| uuids[rank] == gpu.uuid()).collect();
        // All ranks have their contexts by now, and none has any tensor.
        let free = agree(host.world, gpu.free_bytes())?;
        Ok(Self { usable_bytes: free.saturating_sub(RESERVED_BYTES * users.len() as u64), gpu, users })
    }

    /// The bytes that every rank of the job can have at once.
    pub fn least_share(&self, host: &Host) -> Result<u64> {
        Ok(host.world.all_reduce(self.usable_bytes / self.users.len() as u64, Min)?)
    }

    /// Fails on every rank unless each GPU has room for the `bytes` that each of its ranks gives.
    pub fn require_memory(&self, host: &Host, bytes: u64) -> Result<()> {
        let all = host.ranks.all_gather(&bytes)?;
        let needed = self.users.iter().map(|&rank| all[rank]).fold(0, u64::saturating_add);
        let check = || {
            ensure!(
                needed <= self.usable_bytes,
                "the plan is too large for the GPU's memory: it needs {} of the {} on {}, for {} rank(s), and {} are \
                 available; slice it with a smaller --target-size, or use fewer ranks a GPU",
                Bytes(needed as f64),
                self.gpu.name(),
                rankwire::processor_name(),
                self.users.len(),
                Bytes(self.usable_bytes as f64)
            );
            Ok(())
        };
        agree(host.world, check())
    }
}
