//! Keeps the tensors of a slice in range, by giving each an exponent and scaling its mantissas by powers of two.
//!
//! A contraction starts with no rescaler, since most need none. Each time a step overflows or underflows, its slice
//! starts again with the next [`Policy`], which then stays.

use std::borrow::Cow;
use std::collections::HashMap;

use super::float::{self, exponent_of, largest, max_exponent, power_of_two};
use super::program::{Code, Operand};
use super::{Scalar, Scale};

/// When a tensor is rescaled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// When a look at its first elements shows that it has drifted far from 1. Most tensors get no pass.
    WhenFar,
    /// Always, to the top of the range. That leaves most room for small elements, and shows what their loss can cost.
    Always,
}

/// The greatest exponent of an operand's mantissas at which no sum of products can overflow.
const fn highest<T: Scalar>() -> i64 {
    (max_exponent::<T>() - 64) / 2 - 1
}

/// Products of two numbers with this exponent leave three quarters of the range below 1 for smaller elements.
const fn lowest<T: Scalar>() -> i64 {
    -max_exponent::<T>() / 8
}

impl Policy {
    /// What to add to the exponent of a tensor whose largest mantissa is this.
    pub fn shift<T: Scalar>(self, largest: f64) -> i64 {
        match (self, exponent_of(largest)) {
            (Self::Always, Some(top)) => top - highest::<T>(),
            (Self::WhenFar, Some(top)) if !(lowest::<T>()..=highest::<T>()).contains(&top) => top,
            _ => 0,
        }
    }

    /// The same for an input, which is scaled only once. Left a little off 1, it would make each product drift.
    fn input_shift<T: Scalar>(self, largest: f64) -> i64 {
        match self {
            Self::WhenFar => exponent_of(largest).map_or(0, |top| top + 1),
            Self::Always => self.shift::<T>(largest),
        }
    }
}

/// What is known of a tensor in one slice.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub scale: Scale,
    /// Of its largest part. Kept up only under [`Policy::Always`].
    log2_largest: f64,
}

impl Size {
    const ONE: Self = Self { scale: Scale::ONE, log2_largest: 0.0 };
}

/// An input, with an exponent for each of its slices, since they may differ by any factor.
#[derive(Debug)]
pub struct Input<'a, T: Clone> {
    pub mantissas: Cow<'a, [T]>,
    /// For each sliced leg: its digit, its stride and its size.
    sliced: Vec<[usize; 3]>,
    pub sizes: Vec<Size>,
}

impl<'a, T: Scalar> Input<'a, T> {
    /// `shift` gives what to add to a slice's exponent, from its largest mantissa. They are copied only if they change.
    pub fn new(mantissas: &'a [T], scale: Scale, sliced: Vec<[usize; 3]>, shift: impl Fn(f64) -> i64) -> Self {
        let slice_of =
            |index: usize| sliced.iter().fold(0, |slice, [_, stride, size]| slice * size + index / stride % size);
        // The elements of a run are in the same slice.
        let run = sliced.iter().map(|&[_, stride, _]| stride).min().unwrap_or(mantissas.len());
        let mut most = vec![0f64; sliced.iter().map(|[.., size]| size).product()];
        for (number, elements) in mantissas.chunks(run).enumerate() {
            let most = &mut most[slice_of(number * run)];
            *most = most.max(largest(elements));
        }
        let size = |&most: &f64| Size {
            scale: Scale { exponent: scale.exponent + shift(most), ..scale },
            log2_largest: most.log2() + scale.exponent as f64,
        };
        let (mut sizes, mut mantissas) = (Vec::from_iter(most.iter().map(size)), Cow::Borrowed(mantissas));
        if sizes.iter().any(|size| size.scale.exponent != scale.exponent) {
            for (number, elements) in mantissas.to_mut().chunks_mut(run).enumerate() {
                let own = &mut sizes[slice_of(number * run)].scale;
                own.note_underflow::<T>(float::scale(elements, scale.exponent - own.exponent));
            }
        }
        Self { mantissas, sliced, sizes }
    }

    fn size(&self, digits: &[u64]) -> Size {
        self.sizes[self.sliced.iter().fold(0, |slice, &[digit, _, size]| slice * size + digits[digit] as usize)]
    }
}

#[derive(Clone, Copy, Debug)]
enum Source {
    Input(usize),
    Instruction(usize),
    One,
}

#[derive(Debug)]
pub struct Rescaler<'a, T: Clone> {
    policy: Policy,
    pub inputs: Vec<Input<'a, T>>,
    /// Of each instruction's operands.
    sources: Vec<[Source; 2]>,
    /// Of each instruction's latest result.
    sizes: Vec<Size>,
}

impl<'a, T: Scalar> Rescaler<'a, T> {
    /// Takes [`Policy::Always`] anyway if an input has lost something, since only that follows a loss.
    pub fn new(code: &Code, inputs: &[(&'a [T], Scale)], policy: Policy) -> Self {
        let (mut sliced, mut writers, mut sources) = (vec![Vec::new(); inputs.len()], HashMap::new(), Vec::new());
        for (number, instruction) in code.instructions.iter().enumerate() {
            sources.push(instruction.operands.each_ref().map(|operand| match operand {
                Operand::Input(input, shift) => {
                    let leg = |&(digit, stride): &(usize, usize)| [digit, stride, code.digits[digit].size as usize];
                    sliced[*input] = shift.0.iter().map(leg).collect();
                    Source::Input(*input)
                }
                Operand::Arena(place) => Source::Instruction(writers[&place.start]),
                Operand::One => Source::One,
            }));
            writers.insert(instruction.result.start, number);
        }
        let scaled = inputs
            .iter()
            .zip(sliced)
            .map(|(&(input, scale), sliced)| Input::new(input, scale, sliced, |most| policy.input_shift::<T>(most)));
        let scaled: Vec<_> = scaled.collect();
        let has_lost = scaled.iter().flat_map(|input| &input.sizes).any(|size| size.scale.log2_lost.is_finite());
        if has_lost && policy == Policy::WhenFar {
            drop(scaled);
            return Self::new(code, inputs, Policy::Always);
        }
        Self { policy, inputs: scaled, sizes: vec![Size::ONE; sources.len()], sources }
    }

    /// Gives an instruction's result its exponent. Returns false if something was lost that the policy cannot follow.
    pub fn settle(&mut self, instruction: usize, digits: &[u64], result: &mut [T], has_left_range: bool) -> bool {
        let [left, right] = self.sources[instruction].map(|source| match source {
            Source::Input(input) => self.inputs[input].size(digits),
            Source::Instruction(earlier) => self.sizes[earlier],
            Source::One => Size::ONE,
        });
        let size = &mut self.sizes[instruction];
        size.scale = Scale { exponent: left.scale.exponent + right.scale.exponent, ..Scale::ONE };
        if self.policy == Policy::WhenFar {
            if !has_left_range && !looks_near_one(result) {
                size.scale.move_to(size.scale.exponent + self.policy.shift::<T>(largest(result)), result);
            }
            return !has_left_range && !size.scale.log2_lost.is_finite();
        }
        let most = largest(result);
        size.log2_largest = most.log2() + size.scale.exponent as f64;
        size.scale.log2_lost = log2_inherited(left, right, size.log2_largest);
        size.scale.note_underflow::<T>(has_left_range);
        size.scale.move_to(size.scale.exponent + self.policy.shift::<T>(most), result);
        true
    }

    /// That of the last instruction's result.
    pub fn root(&self) -> Scale {
        self.sizes[self.sizes.len() - 1].scale
    }
}

/// Whether the first element that is not too small is not too large. A later one may be, and then overflow is seen.
fn looks_near_one<T: Scalar>(mantissas: &[T]) -> bool {
    let mut parts = mantissas.iter().map(|&mantissa| largest(&[mantissa]));
    parts.find(|&part| part >= power_of_two(lowest::<T>())).is_some_and(|part| part < power_of_two(highest::<T>() + 1))
}

/// Estimates a product's error from its operands': each may meet the other's largest element, and a sum of many terms
/// grows errors as it grows values. A strict bound would grow with every sum, and soon refuse any large network.
fn log2_inherited(left: Size, right: Size, log2_largest: f64) -> f64 {
    let (left_lost, right_lost) = (left.scale.log2_lost, right.scale.log2_lost);
    let one_term = (left_lost + right.log2_largest.max(right_lost)).max(right_lost + left.log2_largest);
    // With an operand of zeros this is NaN, which `max` drops.
    one_term + (log2_largest - left.log2_largest - right.log2_largest).max(0.0)
}
