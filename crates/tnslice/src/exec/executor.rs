//! Runs a program's slices.

use std::ops::Range;
use std::time::Instant;

use super::inputs::expect_inputs;
use super::program::{Code, Operand};
use super::{Buffer, ExecError, Program, Scalar, expect_length};

/// Estimated cycles of work between looks at the clock, which take about a hundred.
const CYCLES_PER_LOOK: f64 = 100_000.0;
/// What any step takes, however small.
const CYCLES_PER_STEP: f64 = 100.0;

/// A program with its inputs and its memory. It allocates its arrays once, and keeps from one slice whatever the next
/// leaves unchanged, across calls too.
#[derive(Debug)]
pub struct Executor<'a, T> {
    code: &'a Code,
    inputs: Vec<&'a [T]>,
    slices: u64,
    threads: usize,
    arena: Buffer<T>,
    scratch: Buffer<T>,
    /// The digits of the slice in the arena, and how many of the instructions have been run for it.
    digits: Vec<u64>,
    done: usize,
    products: u64,
}

impl<'a, T: Scalar> Executor<'a, T> {
    /// Takes each input tensor in row-major order. Large steps will use as many threads as Rayon has now.
    pub fn new(program: &'a Program<T>, inputs: &[&'a [T]]) -> Result<Self, ExecError> {
        let (code, threads) = (&program.code, rayon::current_num_threads());
        expect_inputs(inputs, &code.input_lengths)?;
        program.report.exact_cost()?;
        Ok(Self {
            code,
            inputs: inputs.to_vec(),
            // Only a single tensor has more slices than multiplications, and it has no more than elements.
            slices: program.report.slices.exact().ok_or(ExecError::Unaddressable)?,
            threads,
            arena: Buffer::zeroed(code.arena_length)?,
            scratch: Buffer::zeroed(code.scratch_length.saturating_mul(threads))?,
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

    /// Adds slices to the row-major `output`, and takes each off the front of `slices` as it does.
    ///
    /// It returns when none is left, or between steps soon after `pause`, having always done some work. A slice is
    /// added whole or not at all, and the next call goes on with the one that was under way.
    pub fn run(&mut self, slices: &mut Range<u64>, output: &mut [T], pause: Option<Instant>) -> Result<(), ExecError> {
        let code = self.code;
        expect_length(|| "the output".into(), output.len(), code.output_length)?;
        if slices.end > self.slices {
            return Err(ExecError::NoSuchSlice { end: slices.end, slices: self.slices });
        }
        let mut cycles = 0.0;
        while !slices.is_empty() {
            self.turn_to(slices.start);
            loop {
                if cycles > CYCLES_PER_LOOK {
                    if pause.is_some_and(|pause| Instant::now() >= pause) {
                        return Ok(());
                    }
                    cycles = 0.0;
                }
                cycles += CYCLES_PER_STEP;
                let Some(instruction) = code.instructions.get(self.done) else { break };
                let (before, rest) = self.arena.split_at_mut(instruction.result.start);
                let (result, after) = rest.split_at_mut(instruction.result.len());
                let one = [T::from_parts(1.0, 0.0)];
                let [left, right] = instruction.operands.each_ref().map(|operand| match operand {
                    Operand::Input(input, shift) => &self.inputs[*input][shift.at(&self.digits)..],
                    Operand::Arena(place) if place.start < before.len() => &before[place.clone()],
                    Operand::Arena(place) => &after[place.start - instruction.result.end..][..place.len()],
                    Operand::One => &one,
                });
                instruction.product.run(left, right, result, &mut self.scratch, self.threads);
                cycles += instruction.product.cycles();
                self.done += 1;
                self.products += 1;
            }
            let root = match &code.root {
                Operand::Input(input, shift) => &self.inputs[*input][shift.at(&self.digits)..],
                Operand::Arena(place) => &self.arena[place.clone()],
                Operand::One => unreachable!("the number 1 is only ever a factor"),
            };
            code.finish.add(root, &mut output[code.output_shift.at(&self.digits)..]);
            slices.start += 1;
        }
        Ok(())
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
