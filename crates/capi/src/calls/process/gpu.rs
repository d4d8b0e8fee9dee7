//! The extensions by which programs ask Open MPI and MPICH whether buffers may be on a GPU.

use crate::abi::*;
use crate::failure::{Result, fail};
use rankwire_engine::device;

/// MPICH's `MPIX_GPU_SUPPORT_CUDA`, and its last such constant, `MPIX_GPU_SUPPORT_HIP`.
const CUDA: c_int = 0;
const LAST_KIND: c_int = 2;

pub(crate) fn query_cuda_support() -> c_int {
    device::is_supported().into()
}

pub(crate) fn query_other_gpus() -> c_int {
    0
}

pub(crate) fn gpu_query_support(kind: c_int, is_supported: &Cell<c_int>) -> Result {
    if !(CUDA..=LAST_KIND).contains(&kind) {
        fail!(ERR_ARG, "{kind} is none of MPIX_GPU_SUPPORT_CUDA, MPIX_GPU_SUPPORT_ZE and MPIX_GPU_SUPPORT_HIP");
    }
    is_supported.set((kind == CUDA && device::is_supported()).into());
    Ok(())
}
