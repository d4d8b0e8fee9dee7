//! Finds and opens GPUs.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::cublas::{self, CudaBlas, result::CublasError};
use cudarc::driver::sys::{CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{self, CudaContext, CudaFunction, DriverError};
use cudarc::nvrtc;

use super::model::Hardware;
use super::module::Module;

/// As the driver counts: 12.0, the first whose cuBLAS takes sizes of 64 bits.
const LEAST_VERSION: i32 = 12_000;
/// What a copy reaches of the bandwidth that the memory's clock and width give.
const USABLE_BANDWIDTH: f64 = 0.9;

/// Why a GPU cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// The machine has no NVIDIA driver.
    #[error("there is no GPU: NVIDIA's driver, libcuda.so.1, cannot be loaded")]
    NoDriver,
    /// The driver offers no GPU.
    #[error("there is no GPU: NVIDIA's driver finds none, or CUDA_VISIBLE_DEVICES hides them")]
    NoGpu,
    /// The driver is older than CUDA 12.
    #[error("NVIDIA's driver is for CUDA {}.{}, but 12.0 or later is needed", .0 / 1000, .0 % 1000 / 10)]
    OldDriver(i32),
    /// A library of the CUDA toolkit is missing, or older than CUDA 12.
    #[error("lib{0}.so of CUDA 12 or later cannot be loaded; add its folder to LD_LIBRARY_PATH")]
    NoLibrary(&'static str),
    /// The GPU refused memory.
    #[error("the plan is too large for the GPU's memory: it refused {0} bytes")]
    OutOfMemory(usize),
    /// A step has an axis that the kernels cannot count.
    #[error("a step is too long for the GPU, which counts in 32 bits; slice the network's largest leg")]
    StepTooLong,
    /// NVRTC does not know this GPU, or refused a kernel.
    #[error("NVRTC cannot compile for this GPU: {0}")]
    Compilation(String),
    /// A call of the driver or of cuBLAS failed.
    #[error("CUDA failed: {0}")]
    Call(String),
}

impl From<DriverError> for GpuError {
    fn from(error: DriverError) -> Self {
        let text = error.error_string().map_or("the driver has no words for it".into(), |text| text.to_string_lossy());
        Self::Call(format!("{text} (error {})", error.0 as u32))
    }
}

impl From<CublasError> for GpuError {
    fn from(error: CublasError) -> Self {
        Self::Call(format!("{:?}", error.0))
    }
}

/// An open NVIDIA GPU, in its primary context. Clones share the kernels that have been compiled for it.
#[derive(Clone)]
pub struct Gpu {
    pub(super) context: Arc<CudaContext>,
    name: String,
    uuid: [u8; 16],
    pub(super) capability: (i32, i32),
    pub(in crate::exec) hardware: Hardware,
    loaded: Arc<Mutex<Loaded>>,
}

/// What is slow to make, and so is made when a program first needs it and then kept.
#[derive(Default)]
pub(super) struct Loaded {
    pub functions: HashMap<Module, CudaFunction>,
    pub cublas: Option<CudaBlas>,
}

impl Gpu {
    /// How many GPUs this process may use: at least one, or else the error says why not.
    pub fn count() -> Result<usize, GpuError> {
        let mut version = 0;
        // SAFETY: loading NVIDIA's library runs only its own initialisers, and the call writes one integer.
        unsafe {
            if !driver::sys::is_culib_present() {
                return Err(GpuError::NoDriver);
            }
            driver::sys::cuDriverGetVersion(&raw mut version).result()?;
        }
        match CudaContext::device_count() {
            Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => Err(GpuError::NoGpu),
            Ok(_) if version < LEAST_VERSION => Err(GpuError::OldDriver(version)),
            count => Ok(count? as usize),
        }
    }

    /// Opens the GPU with this number, counted from 0 among those that [`Gpu::count`] finds.
    pub fn open(number: usize) -> Result<Self, GpuError> {
        if number >= Self::count()? {
            return Err(DriverError(CUresult::CUDA_ERROR_INVALID_DEVICE).into());
        }
        require_toolkit()?;
        let context = CudaContext::new(number)?;
        // SAFETY: it only orders the uses of `CudaSlice`s, and there are none.
        unsafe { context.disable_event_tracking() };
        let capability = context.compute_capability()?;
        Ok(Self {
            name: context.name()?,
            uuid: bytemuck::cast(context.uuid()?.bytes),
            hardware: hardware(&context, capability)?,
            capability,
            context,
            loaded: Arc::default(),
        })
    }

    /// Its model, such as `NVIDIA H200`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same in every process that uses this GPU, whatever its number there.
    pub fn uuid(&self) -> [u8; 16] {
        self.uuid
    }

    /// The bytes of its memory that no process holds now.
    pub fn free_bytes(&self) -> Result<u64, GpuError> {
        Ok(self.context.mem_get_info()?.0 as u64)
    }

    pub(super) fn loaded(&self) -> MutexGuard<'_, Loaded> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gpu").field(&self.name).finish()
    }
}

/// `cudarc` would panic at the first call of what is missing.
fn require_toolkit() -> Result<(), GpuError> {
    // SAFETY: loading NVIDIA's library runs only its own initialisers, and the symbol is not used.
    let has_cublas = unsafe {
        cublas::sys::is_culib_present()
            && cublas::sys::culib().get::<*const ()>("cublasGemmStridedBatchedEx_64").is_ok()
    };
    if !has_cublas {
        return Err(GpuError::NoLibrary("cublas"));
    }
    if !has_nvrtc() {
        return Err(GpuError::NoLibrary("nvrtc"));
    }
    Ok(())
}

pub(super) fn has_nvrtc() -> bool {
    // SAFETY: as for cuBLAS. This symbol came with CUDA 12.
    unsafe { nvrtc::sys::is_culib_present() && nvrtc::sys::culib().get::<*const ()>("nvrtcGetLTOIR").is_ok() }
}

fn hardware(context: &CudaContext, capability: (i32, i32)) -> Result<Hardware, GpuError> {
    // No figure may be 0, since estimates divide by them.
    let figure = |attribute: Attribute| context.attribute(attribute).map(|value| f64::from(value.max(1)));
    let double_slowdown = figure(Attribute::CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)?;
    let has_double_tensor_cores = capability.0 >= 8 && double_slowdown <= 2.0;
    // Clocks are in kilohertz, and memory moves data on both edges of its own.
    let transfers = 2e3 * figure(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?;
    Ok(Hardware {
        processors: figure(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
        clock: 1e3 * figure(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?,
        lanes: if capability <= (8, 0) { 64.0 } else { 128.0 },
        double_slowdown,
        gemm_double_slowdown: if has_double_tensor_cores { 1.0 } else { double_slowdown },
        bandwidth: USABLE_BANDWIDTH * transfers * figure(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)? / 8.0,
    })
}
