//! Runs a program's slices.

use std::fmt::Debug;
use std::ops::Range;
use std::time::Instant;

use super::cpu::CpuRunner;
#[cfg(feature = "cuda")]
use super::cuda::GpuRunner;
use super::inputs::expect_inputs;
use super::program::{Code, Products};
use super::{ExecError, Program, Scalar, Scale, Scaled};

/// A device with a program's inputs and intermediates. Work may go on after the call that asked for it.
pub(super) trait Runner<T: Scalar>: Debug + Send {
    /// Runs one or more instructions of the slice with these digits, but never past a digit's restart. `None` if the
    /// slice must start again from its first instruction.
    fn run(&mut self, first: usize, digits: &[u64]) -> Result<Option<Progress>, ExecError>;

    /// Adds the slice's result to `sum` from `start` on, now or by the next `flush`. Returns its [`Progress::looks`].
    fn add_root(&mut self, sum: &mut Scaled<T::Double>, start: usize) -> Result<f64, ExecError>;

    /// Returns when the work so far is done.
    fn wait(&mut self) -> Result<(), ExecError> {
        Ok(())
    }

    /// Adds the results that the device still holds to `sum`.
    fn flush(&mut self, _sum: &mut Scaled<T::Double>) -> Result<(), ExecError> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Progress {
    pub instructions: usize,
    /// Their estimated time, in units of the time between looks at the clock that suits the device.
    pub looks: f64,
}

/// A program with its inputs, its memory and the sum of the slices that it has run. It allocates its arrays once, and
/// keeps from one slice whatever the next leaves unchanged, across calls too.
#[derive(Debug)]
pub struct Executor<'a, T: Scalar> {
    code: &'a Code,
    runner: Box<dyn Runner<T> + 'a>,
    slices: u64,
    sum: Scaled<T::Double>,
    /// The digits of the slice in the arena, and how many of the instructions have been run for it.
    digits: Vec<u64>,
    done: usize,
    products: u64,
}

impl<'a, T: Scalar> Executor<'a, T> {
    /// Takes each input tensor in row-major order. On the CPU, large steps will use as many threads as Rayon has now.
    /// For a GPU, the inputs are copied and the kernels compiled here.
    pub fn new(program: &'a Program<T>, inputs: &[&'a [T]]) -> Result<Self, ExecError> {
        Self::with_scales(program, &Vec::from_iter(inputs.iter().map(|&input| (input, Scale::ONE))))
    }

    /// Like [`Executor::new`], for inputs that are mantissas with a scale, as the results of other contractions are.
    pub fn with_scales(program: &'a Program<T>, inputs: &[(&'a [T], Scale)]) -> Result<Self, ExecError> {
        let code = &program.code;
        expect_inputs(&Vec::from_iter(inputs.iter().map(|&(input, _)| input)), &code.input_lengths)?;
        program.report.exact_cost()?;
        Ok(Self {
            code,
            runner: match &program.products {
                Products::Cpu(products) => Box::new(CpuRunner::new(code, products, inputs)?),
                #[cfg(feature = "cuda")]
                Products::Cuda(products, gpu) => Box::new(GpuRunner::new(gpu, code, products, inputs)?),
            },
            // Only a single tensor has more slices than multiplications, and it has no more than elements.
            slices: program.report.slices.exact().ok_or(ExecError::Unaddressable)?,
            sum: Scaled::zeroed(code.output_length)?,
            digits: vec![0; code.digits.len()],
            done: 0,
            products: 0,
        })
    }

    /// How many slices there are.
    pub fn slices(&self) -> u64 {
        self.slices
    }

    /// How many pairwise products have been computed. What is kept from slice to slice counts once.
    pub fn products(&self) -> u64 {
        self.products
    }

    /// Adds slices to the sum, and takes each off the front of `slices` as it does.
    ///
    /// It returns when none is left, or between steps soon after `pause`, having always done some work. A slice is
    /// added whole or not at all, and the next call goes on with the one that was under way.
    pub fn run(&mut self, slices: &mut Range<u64>, pause: Option<Instant>) -> Result<(), ExecError> {
        if slices.end > self.slices {
            return Err(ExecError::NoSuchSlice { end: slices.end, slices: self.slices });
        }
        let mut looks = 0.0;
        while !slices.is_empty() {
            self.turn_to(slices.start);
            loop {
                if let Some(pause) = pause.filter(|_| looks > 1.0) {
                    self.runner.wait()?;
                    if Instant::now() >= pause {
                        return Ok(());
                    }
                    looks = 0.0;
                }
                if self.done == self.code.instructions.len() {
                    break;
                }
                let Some(progress) = self.runner.run(self.done, &self.digits)? else {
                    self.done = 0;
                    continue;
                };
                self.done += progress.instructions;
                self.products += progress.instructions as u64;
                looks += progress.looks;
            }
            looks += self.runner.add_root(&mut self.sum, self.code.output_shift.at(&self.digits))?;
            slices.start += 1;
        }
        self.runner.wait()
    }

    /// The row-major sum of the slices so far, to which later ones are added. It has double precision, so that any
    /// number of slices can be added in any type.
    pub fn sum(&mut self) -> Result<&mut Scaled<T::Double>, ExecError> {
        self.runner.flush(&mut self.sum)?;
        Ok(&mut self.sum)
    }

    /// Frees all but the sum. [`Scaled::rounded`] gives it the type of the inputs.
    pub fn into_sum(mut self) -> Result<Scaled<T::Double>, ExecError> {
        self.sum()?;
        Ok(self.sum)
    }

    /// Sets the digits to a slice's, and forgets the instructions that this makes stale.
    fn turn_to(&mut self, mut slice: u64) {
        for (value, digit) in self.digits.iter_mut().zip(&self.code.digits) {
            if std::mem::replace(value, slice % digit.size) != slice % digit.size {
                self.done = self.done.min(digit.restart);
            }
            slice /= digit.size;
        }
    }
}
