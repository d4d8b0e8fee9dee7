//! A GPU's memory, and the copies, launches and graphs that use it, in order on one stream.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::cublas::sys::{cublasComputeType_t, cublasGemmAlgo_t, cublasOperation_t, cudaDataType};
use cudarc::cublas::{self, CudaBlas};
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUresult, CUstreamCaptureMode};
use cudarc::driver::{CudaGraph, CudaStream, DeviceRepr, DriverError, LaunchConfig, PushKernelArg, result};

use super::fused::THREADS;
use super::gemm::Gemm;
use super::gpu::Loaded;
use super::module::{Module, Source};
use super::product::Kernel;
use super::{Gpu, GpuError};
use crate::exec::Scalar;
use crate::exec::axis::{Axis, LEFT, Nest, RESULT, RIGHT};

/// A step whose tensors fit any memory has fewer axes.
pub const MOST_LOOPS: usize = 64;
/// The kernel that adds up slices strides through them with at most this many blocks.
const MOST_ACCUMULATING_BLOCKS: usize = 1 << 14;

/// An array in the GPU's memory, which is freed after the work on its stream.
#[derive(Debug)]
pub struct Memory<T> {
    stream: Arc<CudaStream>,
    address: u64,
    length: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Memory<T> {
    /// Its content is undefined.
    pub fn new(stream: &Arc<CudaStream>, length: usize) -> Result<Self, GpuError> {
        let bytes = length.saturating_mul(size_of::<T>()).max(1);
        stream.context().bind_to_thread()?;
        // SAFETY: the host never reads it in place.
        match unsafe { result::malloc_sync(bytes) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Err(GpuError::OutOfMemory(bytes)),
            address => Ok(Self { stream: stream.clone(), address: address?, length, element: PhantomData }),
        }
    }

    pub fn address(&self, element: usize) -> u64 {
        assert!(element <= self.length);
        self.address + (element * size_of::<T>()) as u64
    }

    pub fn write(&mut self, start: usize, elements: &[T]) -> Result<(), GpuError> {
        assert!(start + elements.len() <= self.length);
        self.stream.context().bind_to_thread()?;
        // SAFETY: it is within the array. The driver has copied pageable memory by the time that it returns; if the
        // caller's is pinned, `GpuRunner::new` waits before it gives that back.
        Ok(unsafe { result::memcpy_htod_async(self.address(start), elements, self.stream.cu_stream()) }?)
    }

    pub fn read(&self, elements: &mut [T]) -> Result<(), GpuError> {
        assert!(elements.len() == self.length);
        self.stream.context().bind_to_thread()?;
        // SAFETY: the lengths are equal, any bytes are a `T`, and the copy is waited for.
        unsafe { result::memcpy_dtoh_async(elements, self.address, self.stream.cu_stream()) }?;
        Ok(self.stream.synchronize()?)
    }

    pub fn zero(&mut self) -> Result<(), GpuError> {
        self.stream.context().bind_to_thread()?;
        // SAFETY: these are the array's bytes.
        Ok(unsafe { result::memset_d8_async(self.address, 0, self.length * size_of::<T>(), self.stream.cu_stream()) }?)
    }
}

impl<T> Drop for Memory<T> {
    fn drop(&mut self) {
        // A failure here was already reported by the call that met it first.
        let _ = self.stream.synchronize();
        // SAFETY: it came from `malloc_sync`, and the work that used it is over.
        let _ = unsafe { result::free_sync(self.address) };
    }
}

/// Where a launch finds its arrays.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Addresses {
    pub arrays: [u64; 3],
    /// For each operand, 0 or the address of a count of elements to add to its own.
    pub shifts: [u64; 2],
}

/// The argument of our kernels, as in `kernels/step.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Step {
    addresses: Addresses,
    /// Each nest's first loop, the end of its loops, and its turns.
    nests: [[u32; 3]; 4],
    tiles_per_block: u32,
    loops: [Loop; MOST_LOOPS],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Loop {
    size: u32,
    /// 2^32 over the size, rounded down.
    reciprocal: u32,
    strides: [u64; 3],
}

// SAFETY: it is plain numbers, in C's layout.
unsafe impl DeviceRepr for Step {}

impl Step {
    fn new(addresses: Addresses, nests: &[&Vec<Axis>], tiles_per_block: usize) -> Result<Self, GpuError> {
        let (tiles_per_block, loops) = (count(tiles_per_block)?, [Loop::default(); MOST_LOOPS]);
        let (mut step, mut end) = (Self { addresses, nests: [[0; 3]; 4], tiles_per_block, loops }, 0);
        for (number, nest) in nests.iter().map(|axes| Nest::new(axes)).enumerate() {
            step.nests[number] = [count(end)?, count(end + nest.loops().len())?, count(nest.turns())?];
            for &(size, strides) in nest.loops() {
                let (size, strides) = (count(size)?, strides.map(|stride| stride as u64));
                let reciprocal = ((1 << 32) / u64::from(size)) as u32;
                *step.loops.get_mut(end).ok_or(GpuError::StepTooLong)? = Loop { size, reciprocal, strides };
                end += 1;
            }
        }
        Ok(step)
    }
}

/// 31 bits, so that a kernel can round it up to whole tiles.
fn count(value: usize) -> Result<u32, GpuError> {
    i32::try_from(value).map(i32::cast_unsigned).map_err(|_| GpuError::StepTooLong)
}

fn configuration(grid: usize) -> Result<LaunchConfig, GpuError> {
    Ok(LaunchConfig { grid_dim: (count(grid)?, 1, 1), block_dim: (THREADS as u32, 1, 1), shared_mem_bytes: 0 })
}

/// Launches that were recorded once, to be replayed with one call.
pub struct Graph(CudaGraph);

// SAFETY: CUDA lets any thread use a graph, as long as only one does at a time.
unsafe impl Send for Graph {}

impl Graph {
    /// Our kernels must be loaded. `workspace` is for cuBLAS, and must be there if a launch is a `Gemm`.
    ///
    /// # Safety
    /// Each launch's strides must stay inside its arrays at any shift, and all memory must outlive the graph's replays.
    pub unsafe fn record<'a, T: Scalar>(
        gpu: &Gpu,
        stream: &Arc<CudaStream>,
        workspace: Option<&Memory<u8>>,
        mut launches: impl Iterator<Item = (&'a Kernel, Addresses)>,
    ) -> Result<Self, GpuError> {
        let mut loaded = gpu.loaded();
        if let Some(workspace) = workspace {
            let blas = match &mut loaded.cublas {
                Some(blas) => blas,
                none => none.insert(CudaBlas::new(stream.clone())?),
            };
            // SAFETY: the lock keeps the handle ours until the recording ends; the workspace is the caller's promise.
            unsafe {
                blas.set_stream(stream.clone())?;
                cublas::sys::cublasSetWorkspace_v2(*blas.handle(), workspace.address as _, workspace.length)
                    .result()?;
            }
        }
        // The other modes would end the recording if cuBLAS allocated while it loads a kernel.
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        // SAFETY: the caller's promise.
        let launched =
            launches.try_for_each(|(kernel, addresses)| unsafe { launch::<T>(&loaded, stream, kernel, addresses) });
        let graph = stream.end_capture(CUgraphInstantiate_flags(0));
        launched?;
        let graph = graph?.ok_or(DriverError(CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED))?;
        graph.upload()?;
        Ok(Self(graph))
    }

    pub fn replay(&mut self) -> Result<(), GpuError> {
        Ok(self.0.launch()?)
    }
}

/// # Safety
/// As for [`Graph::record`].
unsafe fn launch<T: Scalar>(
    loaded: &Loaded,
    stream: &CudaStream,
    kernel: &Kernel,
    addresses: Addresses,
) -> Result<(), GpuError> {
    let (source, step, grid) = match kernel {
        Kernel::Fused(fused) => {
            let nests = [&fused.rows, &fused.columns, &fused.terms, &fused.blocks];
            (Source::Fused(fused.shape), Step::new(addresses, &nests, fused.tiles_per_block)?, fused.grid())
        }
        Kernel::Permute(permute) => {
            let nests = [&permute.reads, &permute.writes, &permute.tiles];
            (Source::Permute, Step::new(addresses, &nests, permute.tiles_per_block)?, permute.grid())
        }
        Kernel::Gemm(gemm) => {
            let blas = loaded.cublas.as_ref().expect("a program with a `Gemm` has a workspace");
            // SAFETY: the caller's promise.
            return unsafe { multiply::<T>(blas, gemm, addresses.arrays) };
        }
    };
    let function = &loaded.functions[&Module::new::<T>(source)];
    // SAFETY: the kernel takes one `Step`, and the caller vouches for its addresses.
    unsafe { stream.launch_builder(function).arg(&step).launch(configuration(grid)?) }?;
    Ok(())
}

/// # Safety
/// As for [`Graph::record`].
unsafe fn multiply<T: Scalar>(blas: &CudaBlas, gemm: &Gemm, arrays: [u64; 3]) -> Result<(), GpuError> {
    // These two never round to TF32.
    let (number, arithmetic) = match (T::IS_SINGLE, T::PARTS) {
        (true, 1) => (cudaDataType::CUDA_R_32F, cublasComputeType_t::CUBLAS_COMPUTE_32F),
        (true, _) => (cudaDataType::CUDA_C_32F, cublasComputeType_t::CUBLAS_COMPUTE_32F),
        (false, 1) => (cudaDataType::CUDA_R_64F, cublasComputeType_t::CUBLAS_COMPUTE_64F),
        (false, _) => (cudaDataType::CUDA_C_64F, cublasComputeType_t::CUBLAS_COMPUTE_64F),
    };
    let operation = |operand: usize| match gemm.operands[operand].is_transposed {
        true => cublasOperation_t::CUBLAS_OP_T,
        false => cublasOperation_t::CUBLAS_OP_N,
    };
    // cuBLAS reads the weights as CUDA's complex types, which are aligned to their whole size.
    #[repr(align(16))]
    struct Aligned<T>(T);
    let (one, zero) = (Aligned(T::from_parts(1.0, 0.0)), Aligned(T::zeroed()));
    // SAFETY: the caller's promise. The weights are read before the call returns.
    let status = unsafe {
        cublas::sys::cublasGemmStridedBatchedEx_64(
            *blas.handle(),
            operation(LEFT),
            operation(RIGHT),
            gemm.rows as i64,
            gemm.columns as i64,
            gemm.terms as i64,
            (&raw const one.0).cast(),
            arrays[LEFT] as _,
            number,
            gemm.operands[LEFT].leading_dimension as i64,
            gemm.block_strides[LEFT] as i64,
            arrays[RIGHT] as _,
            number,
            gemm.operands[RIGHT].leading_dimension as i64,
            gemm.block_strides[RIGHT] as i64,
            (&raw const zero.0).cast(),
            arrays[RESULT] as _,
            number,
            gemm.rows as i64,
            gemm.block_strides[RESULT] as i64,
            gemm.blocks as i64,
            arithmetic,
            cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
        )
    };
    Ok(status.result()?)
}

/// Adds the elements of `source` from `start` on to `sums`. The kernel must be loaded.
pub fn accumulate<T: Scalar>(
    gpu: &Gpu,
    source: &Memory<T>,
    start: usize,
    sums: &mut Memory<T::Double>,
) -> Result<(), GpuError> {
    assert!(start + sums.length <= source.length);
    let (from, parts) = (source.address(start), (sums.length * T::PARTS) as u64);
    let grid = configuration((parts as usize).div_ceil(THREADS).min(MOST_ACCUMULATING_BLOCKS))?;
    let function = gpu.loaded().functions[&Module::new::<T>(Source::Accumulate)].clone();
    // SAFETY: these are the kernel's arguments, and both arrays have that many parts.
    unsafe { sums.stream.launch_builder(&function).arg(&from).arg(&sums.address).arg(&parts).launch(grid) }?;
    Ok(())
}
