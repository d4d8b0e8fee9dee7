//! Runs instructions on a GPU, by replaying graphs.
//!
//! A graph's addresses are fixed. So where a slice of an input starts is kept in the GPU's memory, for the kernels to
//! read. Slices add up on the GPU too, until they belong to another part of the output or the sum is asked for.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::model::LAUNCH_SECONDS;
use super::module::{self, Module, Source};
use super::product::{Array, Kernel};
use super::stream::{self, Addresses, Graph, Memory};
use super::{Gpu, GpuError, Products, SECONDS_PER_LOOK, WORKSPACE_BYTES};
use crate::exec::axis::{LEFT, RIGHT};
use crate::exec::executor::{Progress, Runner};
use crate::exec::program::{Code, Instruction, Operand, Shift};
use crate::exec::unscaled::Unscaled;
use crate::exec::{Buffer, ExecError, Scalar, Scale, Scaled};

pub struct GpuRunner<'a, T: Scalar> {
    code: &'a Code,
    products: &'a Products<T>,
    stream: Arc<CudaStream>,
    arrays: Arrays<T>,
    /// By their first instructions.
    segments: BTreeMap<usize, (Graph, Progress)>,
    /// Each input's shift, if it has one, and the digits for which the GPU has them.
    shifts: Vec<Option<&'a Shift>>,
    digits: Option<Vec<u64>>,
    /// Where in the output the sums on the GPU belong, if any slice is in them.
    sums_start: Option<usize>,
    fetched_sums: Buffer<T::Double>,
    unscaled: Unscaled<T>,
    gpu: &'a Gpu,
}

struct Arrays<T: Scalar> {
    inputs: Memory<T>,
    input_starts: Vec<usize>,
    /// One for each input.
    shifts: Memory<usize>,
    arena: Memory<T>,
    sums: Memory<T::Double>,
    workspace: Option<Memory<u8>>,
}

impl<T: Scalar> Arrays<T> {
    fn new(
        stream: &Arc<CudaStream>,
        code: &Code,
        products: &Products<T>,
        inputs: &[Cow<[T]>],
    ) -> Result<Self, GpuError> {
        let input_starts = Products::<T>::input_starts(code);
        let mut this = Self {
            inputs: Memory::new(stream, input_starts[inputs.len()] + 1)?,
            input_starts,
            shifts: Memory::new(stream, inputs.len())?,
            arena: Memory::new(stream, code.arena_length)?,
            sums: Memory::new(stream, code.root.len())?,
            workspace: products.uses_cublas().then(|| Memory::new(stream, WORKSPACE_BYTES)).transpose()?,
        };
        let one = [T::from_parts(1.0, 0.0)];
        for (input, &start) in inputs.iter().map(|input| &input[..]).chain([&one[..]]).zip(&this.input_starts) {
            this.inputs.write(start, input)?;
        }
        this.sums.zero()?;
        stream.synchronize()?;
        Ok(this)
    }

    fn addresses(&self, instruction: &Instruction, arrays: [Array; 3]) -> Addresses {
        let one = self.inputs.address(self.input_starts[self.input_starts.len() - 1]);
        let address = |array: Array| match array {
            Array::Operand(operand) => match &instruction.operands[operand] {
                Operand::Input(input, _) => self.inputs.address(self.input_starts[*input]),
                Operand::Arena(place) => self.arena.address(place.start),
                Operand::One => one,
            },
            Array::One => one,
            Array::Scratch(start) => self.arena.address(instruction.scratch + start),
            Array::Result => self.arena.address(instruction.result.start),
        };
        let shift = |array: Array| match array {
            Array::Operand(operand) => {
                instruction.operands[operand].shift().map(|(input, _)| self.shifts.address(input))
            }
            _ => None,
        };
        Addresses { arrays: arrays.map(address), shifts: [LEFT, RIGHT].map(|side| shift(arrays[side]).unwrap_or(0)) }
    }
}

impl<'a, T: Scalar> GpuRunner<'a, T> {
    #[allow(unsafe_code)]
    pub fn new(
        gpu: &'a Gpu,
        code: &'a Code,
        products: &'a Products<T>,
        inputs: &[(&[T], Scale)],
    ) -> Result<Self, ExecError> {
        let (unscaled, inputs) = Unscaled::new(inputs, code.output_length)?;
        let stream = gpu.context.new_stream().map_err(GpuError::from)?;
        let arrays = Arrays::new(&stream, code, products, &inputs)?;
        let sources = products.kernels().filter_map(|kernel| match kernel {
            Kernel::Fused(fused) => Some(Source::Fused(fused.shape)),
            Kernel::Permute(_) => Some(Source::Permute),
            Kernel::Gemm(_) => None,
        });
        module::load(gpu, sources.chain([Source::Accumulate]).map(Module::new::<T>).collect())?;

        let mut segments = BTreeMap::new();
        for (run, seconds) in products.segments(code) {
            let launches = run.clone().flat_map(|number| {
                let (launches, instruction, arrays) =
                    (&products.list[number].launches, &code.instructions[number], &arrays);
                launches.iter().map(move |launch| (&launch.kernel, arrays.addresses(instruction, launch.arrays)))
            });
            // SAFETY: the compiler sized each array for its strides, the executor has checked the inputs' lengths, and
            // the runner owns both the memory and the graphs.
            let graph = unsafe { Graph::record::<T>(gpu, &stream, arrays.workspace.as_ref(), launches) }?;
            let progress = Progress { instructions: run.len(), looks: seconds / SECONDS_PER_LOOK };
            segments.insert(run.start, (graph, progress));
        }

        let mut shifts = vec![None; inputs.len()];
        for (input, shift) in code.instructions.iter().flat_map(|step| &step.operands).filter_map(Operand::shift) {
            shifts[input] = Some(shift);
        }
        let fetched_sums = Buffer::zeroed(code.root.len())?;
        let mut this = Self {
            code,
            products,
            stream,
            arrays,
            segments,
            shifts,
            digits: None,
            sums_start: None,
            fetched_sums,
            unscaled,
            gpu,
        };
        this.wait()?;
        Ok(this)
    }

    fn fetch_sums(&mut self) -> Result<(), ExecError> {
        let Some(start) = self.sums_start.take() else { return Ok(()) };
        self.arrays.sums.read(&mut self.fetched_sums)?;
        self.code.finish.add::<T::Double>(&self.fetched_sums, &mut self.unscaled.pending()[start..]);
        Ok(self.arrays.sums.zero()?)
    }
}

impl<T: Scalar> Runner<T> for GpuRunner<'_, T> {
    fn run(&mut self, first: usize, digits: &[u64]) -> Result<Option<Progress>, ExecError> {
        if self.digits.as_deref() != Some(digits) {
            let shifts: Vec<_> = self.shifts.iter().map(|shift| shift.map_or(0, |shift| shift.at(digits))).collect();
            self.arrays.shifts.write(0, &shifts)?;
            self.digits = Some(digits.to_vec());
        }
        let (graph, progress) = self.segments.get_mut(&first).expect("a slice restarts where a segment starts");
        graph.replay()?;
        Ok(Some(*progress))
    }

    fn add_root(&mut self, _: &mut Scaled<T::Double>, start: usize) -> Result<f64, ExecError> {
        if self.sums_start != Some(start) {
            self.fetch_sums()?;
        }
        stream::accumulate(self.gpu, &self.arrays.arena, self.code.root.start, &mut self.arrays.sums)?;
        self.sums_start = Some(start);
        // It reads the root, and reads and writes the sums.
        Ok((LAUNCH_SECONDS + self.products.model.moving(3.0 * self.code.root.len() as f64)) / SECONDS_PER_LOOK)
    }

    fn wait(&mut self) -> Result<(), ExecError> {
        Ok(self.stream.synchronize().map_err(GpuError::from)?)
    }

    fn flush(&mut self, sum: &mut Scaled<T::Double>) -> Result<(), ExecError> {
        self.fetch_sums()?;
        self.unscaled.flush(sum)
    }
}

impl<T: Scalar> fmt::Debug for GpuRunner<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GpuRunner").field("gpu", self.gpu).finish_non_exhaustive()
    }
}
