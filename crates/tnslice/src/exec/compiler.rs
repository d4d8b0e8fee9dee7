//! Turns a plan into [`Code`].
//!
//! Each leg is cut into axes of prime size, so that a kernel can tile a tensor by choosing among whole axes.

use std::cmp::Reverse;
use std::ops::Range;

use super::arena::Arena;
use super::axis::{Axis, LEFT, RESULT, RIGHT};
use super::inputs::input_lengths;
use super::kernel::Permute;
use super::program::{Code, Digit, Instruction, Operand, Shift};
use super::{ExecError, addressable};
use crate::network::{Leg, Network};
use crate::plan::Plan;

/// Larger factors are not looked for. Kernels take such an axis whole.
const LARGEST_FACTOR: u64 = 1000;
/// The level of a tensor that depends on no digit.
const INVARIANT: usize = usize::MAX;

/// A tensor in one slice.
#[derive(Clone)]
struct Tensor {
    operand: Operand,
    /// With their strides as `LEFT`.
    axes: Vec<Axis>,
    /// The fastest digit that it depends on.
    level: usize,
}

/// A device's choice of kernels for each instruction in turn.
pub trait Kernels {
    /// Places in the arena start at multiples of this many elements.
    const ALIGNMENT: usize;

    /// Adds the product of `operands` over `axes`. Returns the result's axes, fastest first, with strides that leave no
    /// gaps, and the elements of the arena that it needs while it runs.
    fn push(&mut self, axes: &[Axis], operands: [&Operand; 2]) -> (Vec<Axis>, usize);
}

struct Compiler<'a, K> {
    network: &'a Network,
    kernels: &'a mut K,
    digit_of: Vec<Option<usize>>,
    /// Each leg's axes, from the fastest. A sliced leg has none.
    axes_of: Vec<Vec<Axis>>,
    /// By an axis's name.
    leg_of: Vec<Leg>,
    arena: Arena,
    instructions: Vec<Instruction>,
    levels: Vec<usize>,
}

pub fn compile(network: &Network, plan: &Plan, kernels: &mut impl Kernels) -> Result<Code, ExecError> {
    let input_lengths = input_lengths(network)?;
    let output_length = addressable(network.elements(network.output()))?;
    addressable(plan.report().largest.exact())?;
    let digits: Vec<_> = plan.sliced().iter().rev().filter(|&&leg| network.size(leg) > 1).copied().collect();
    let mut compiler = Compiler::new(network, plan, &digits, kernels);

    let inputs = network.inputs().len();
    let mut tensors: Vec<_> = (0..inputs).map(|input| Some(compiler.input(input))).collect();
    let mut levels: Vec<_> = tensors.iter().flatten().map(|tensor| tensor.level).collect();
    for step in plan.steps() {
        levels.push(levels[step.left].min(levels[step.right]));
    }
    tensors.resize(levels.len(), None);
    let mut order = depth_first(plan, inputs);
    order.sort_by_key(|&tensor| Reverse(levels[tensor]));
    for number in order {
        let mut take = |number: usize| tensors[number].take().expect("operands come before their step");
        let kept = plan.legs(number);
        tensors[number] = Some(match number.checked_sub(inputs).map(|step| plan.steps()[step]) {
            Some(step) => compiler.multiply([take(step.left), take(step.right)], kept),
            None => compiler.reduce(take(number), kept, inputs == 1),
        });
    }

    let root = tensors.pop().flatten().expect("the last tensor is the result");
    let Operand::Arena(root_place) = root.operand else { unreachable!("even a lone input is copied") };
    let (output_axes, output_shift) = compiler.row_major(network.output());
    let finish = Permute::new(&join(&root.axes, &output_axes, RESULT));
    let Compiler { arena, instructions, levels, .. } = compiler;
    let restart = |digit: usize| levels.partition_point(|&level| level > digit);
    let digits =
        digits.iter().enumerate().map(|(digit, &leg)| Digit { size: network.size(leg), restart: restart(digit) });
    Ok(Code {
        digits: digits.collect(),
        instructions,
        root: root_place,
        finish,
        output_shift,
        input_lengths,
        output_length,
        arena_length: addressable(Some(arena.length() as u64))?,
    })
}

/// All tensors, each after its operands. The operand with more steps under it goes first, so that few results wait.
fn depth_first(plan: &Plan, inputs: usize) -> Vec<usize> {
    let mut weights = vec![1; inputs];
    for step in plan.steps() {
        weights.push(weights[step.left] + weights[step.right]);
    }
    let (mut order, mut pending) = (Vec::new(), vec![weights.len() - 1]);
    while let Some(tensor) = pending.pop() {
        order.push(tensor);
        if let Some(step) = tensor.checked_sub(inputs).map(|step| plan.steps()[step]) {
            let mut operands = [step.left, step.right];
            operands.sort_by_key(|&operand| Reverse::<usize>(weights[operand]));
            pending.extend(operands);
        }
    }
    order.reverse();
    order
}

/// The axes of two tensors, with the second's strides moved to `array`.
fn join(first: &[Axis], second: &[Axis], array: usize) -> Vec<Axis> {
    let mut axes = first.to_vec();
    for axis in second {
        let position = axes.iter().position(|other| other.name == axis.name).unwrap_or_else(|| {
            axes.push(Axis { strides: [0; 3], ..*axis });
            axes.len() - 1
        });
        axes[position].strides[array] += axis.strides[LEFT];
    }
    axes
}

fn factors(mut size: u64) -> Vec<u64> {
    let (mut factors, mut factor) = (Vec::new(), 2);
    while size > 1 {
        if size.is_multiple_of(factor) {
            factors.push(factor);
            size /= factor;
        } else {
            factor = if factor < LARGEST_FACTOR { factor + 1 } else { size };
        }
    }
    factors
}

impl<'a, K: Kernels> Compiler<'a, K> {
    fn new(network: &'a Network, plan: &Plan, digits: &[Leg], kernels: &'a mut K) -> Self {
        let mut digit_of = vec![None; network.leg_count()];
        for (digit, leg) in digits.iter().enumerate() {
            digit_of[leg.index()] = Some(digit);
        }
        let mut due = vec![0; network.leg_count()];
        for (number, step) in plan.steps().iter().enumerate() {
            plan.legs(step.left).iter().chain(plan.legs(step.right)).for_each(|leg| due[leg.index()] = number);
        }
        let (mut axes_of, mut leg_of) = (vec![Vec::new(); network.leg_count()], Vec::new());
        for leg in network.legs().filter(|leg| digit_of[leg.index()].is_none()) {
            for size in factors(network.size(leg)) {
                let axis = Axis { name: leg_of.len(), size: size as usize, due: due[leg.index()], ..Axis::default() };
                axes_of[leg.index()].push(axis);
                leg_of.push(leg);
            }
        }
        Self {
            network,
            kernels,
            digit_of,
            axes_of,
            leg_of,
            arena: Arena::new(K::ALIGNMENT),
            instructions: Vec::new(),
            levels: Vec::new(),
        }
    }

    /// A slice of a row-major array. A leg that is listed twice gets the sum of its strides, which takes the diagonal.
    fn row_major(&self, legs: &[Leg]) -> (Vec<Axis>, Shift) {
        let (mut axes, mut shift, mut stride) = (Vec::new(), Shift::default(), 1);
        for &leg in legs.iter().rev() {
            if let Some(digit) = self.digit_of[leg.index()] {
                shift.0.push((digit, stride));
                stride *= self.network.size(leg) as usize;
            }
            for axis in &self.axes_of[leg.index()] {
                axes.push(Axis { strides: [stride, 0, 0], ..*axis });
                stride *= axis.size;
            }
        }
        (join(&[], &axes, LEFT), shift)
    }

    fn input(&self, input: usize) -> Tensor {
        let (axes, shift) = self.row_major(&self.network.inputs()[input]);
        let level = shift.0.iter().map(|&(digit, _)| digit).min().unwrap_or(INVARIANT);
        Tensor { operand: Operand::Input(input, shift), axes, level }
    }

    /// Sums an input over the legs that are not `kept`, if it has any. The root must be in the arena in any case.
    fn reduce(&mut self, input: Tensor, kept: &[Leg], is_root: bool) -> Tensor {
        if !is_root && input.axes.iter().all(|axis| kept.contains(&self.leg_of[axis.name])) {
            return input;
        }
        self.multiply([input, Tensor { operand: Operand::One, axes: Vec::new(), level: INVARIANT }], kept)
    }

    fn multiply(&mut self, [left, right]: [Tensor; 2], kept: &[Leg]) -> Tensor {
        let mut axes = join(&left.axes, &right.axes, RIGHT);
        axes.iter_mut().for_each(|axis| axis.summed = !kept.contains(&self.leg_of[axis.name]));
        let (layout, scratch) = self.kernels.push(&axes, [&left.operand, &right.operand]);
        let level = left.level.min(right.level);
        let result: Range<usize> = self.arena.take(layout.iter().map(|axis| axis.size).product());
        let scratch = self.arena.borrow(scratch);
        for tensor in [&left, &right] {
            // An operand that changes less often than this step is needed again, so it keeps its place for good.
            if let (Operand::Arena(place), true) = (&tensor.operand, tensor.level == level) {
                self.arena.release(place);
            }
        }
        self.instructions.push(Instruction {
            operands: [left.operand, right.operand],
            result: result.clone(),
            scratch,
        });
        self.levels.push(level);
        let axes = layout.iter().map(|axis| Axis { strides: [axis.strides[RESULT], 0, 0], ..*axis }).collect();
        Tensor { operand: Operand::Arena(result), axes, level }
    }
}
