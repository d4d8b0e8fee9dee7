//! A slow, plain contraction to check results against. It shares no arithmetic, layout or slicing with the executor,
//! and each of its numbers has an exponent of its own.

use super::inputs::{expect_inputs, input_lengths};
use super::wide::Wide;
use super::{ExecError, Scalar, expect_length};
use crate::network::{Leg, Network};
use crate::plan::Plan;
use crate::search::greedy;

/// Meant to keep a check to a minute or two, and to 1.5 GiB of complex numbers in a tensor.
pub const MOST_COST: u64 = 1 << 33;
pub const MOST_ELEMENTS: u64 = 1 << 26;
const TRIALS: usize = 16;
/// Far above the rounding of any sum within the limits.
const DOUBLE_TOLERANCE: f64 = 1e-9;
/// About a thousand roundings, if all went the same way.
const SINGLE_TOLERANCE: f64 = 1e-4;

/// An independent contraction of one network, on one thread, unsliced and in double precision.
#[derive(Debug)]
pub struct Reference<'a> {
    network: &'a Network,
    order: Plan,
}

struct Tensor<T> {
    legs: Vec<Leg>,
    elements: Vec<Wide<T>>,
}

impl<'a> Reference<'a> {
    /// Finds a path of its own, and takes that of `fallback` only if its own is over the limits: 2^33 multiplications,
    /// and 2^26 elements in a tensor.
    pub fn new(network: &'a Network, fallback: &Plan) -> Result<Self, ExecError> {
        let pairs: Vec<_> = fallback.steps().iter().map(|step| [step.left, step.right]).collect();
        let orders = [greedy(network, TRIALS, 0), Plan::from_pairs(network, &pairs, Vec::new())];
        let [own, other] = orders.each_ref().map(Plan::report);
        let fits = |order: &Plan| {
            let report = order.report();
            report.cost.to_f64() <= MOST_COST as f64 && report.largest.to_f64() <= MOST_ELEMENTS as f64
        };
        let least = if own.objective() < other.objective() { own } else { other };
        let order = orders.into_iter().find(fits);
        Ok(Self {
            network,
            order: order.ok_or(ExecError::TooLargeToCheck { cost: least.cost, largest: least.largest })?,
        })
    }

    /// At most the bytes that [`Reference::check`] takes.
    pub fn peak_bytes<T: Scalar>(&self) -> u64 {
        let bytes = |legs: &[Leg]| {
            self.network.elements(legs).unwrap_or(u64::MAX).saturating_mul(size_of::<Wide<T::Double>>() as u64)
        };
        let (inputs, mut live, mut peak) = (self.network.inputs().len(), 0, 0);
        let held = |tensor: usize| if tensor < inputs { 0 } else { bytes(self.order.legs(tensor)) };
        for step in self.order.steps() {
            live += held(step.result);
            peak = peak.max(live);
            live -= held(step.left) + held(step.right);
        }
        let others = self.network.inputs().iter().map(|legs| bytes(legs)).chain([2 * bytes(self.network.output())]);
        // Each input is converted, and then reduced to a copy.
        let converted = self.network.inputs().iter().map(|legs| bytes(legs)).max();
        others.chain(converted).fold(peak, u64::saturating_add)
    }

    /// Returns the greatest error in `result` times 2 to the power `exponent`, relative to the greatest element, if
    /// rounding can explain it. A result of zeros passes only if there are terms, and they cancel exactly.
    pub fn check<T: Scalar>(&self, inputs: &[&[T]], result: &[T], exponent: i64) -> Result<f64, ExecError> {
        expect_inputs(inputs, &input_lengths(self.network)?)?;
        let tolerance = if T::IS_SINGLE { SINGLE_TOLERANCE } else { DOUBLE_TOLERANCE };
        let wide = |number: &T, exponent: i64| Wide::<T::Double>::new(number.cast(), exponent);
        let expected = self.contract(inputs.iter().map(|input| input.iter().map(|term| wide(term, 0)).collect()));
        expect_length(|| "the result".into(), result.len(), expected.len())?;
        // Errors and sizes are binary logarithms from here on.
        let errors = result.iter().zip(&expected).map(|(&found, &expected)| {
            let mut difference = wide(&(T::zeroed() - found), exponent);
            difference += expected;
            if found.parts().iter().all(|part| part.is_finite()) { difference.log2() } else { f64::INFINITY }
        });
        let (element, error) = errors.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        let mut size = expected.iter().map(|element| element.log2()).fold(f64::NEG_INFINITY, f64::max);
        let has_vanished = size.is_finite() && result.iter().all(|&found| found == T::zeroed());
        if !has_vanished && error >= size + tolerance.log2() {
            // Terms may cancel to nothing but rounding. Then the size is what they would add up to with random signs.
            let squares =
                inputs.iter().map(|input| input.iter().map(|term| wide(term, 0).squared_magnitude()).collect());
            size = self.contract(squares).iter().map(|square| square.log2() / 2.0).fold(size, f64::max);
        }
        match (error - size).exp2() {
            relative if relative <= tolerance => Ok(relative),
            relative if relative.is_nan() => Err(ExecError::NothingToCheck),
            _ => {
                let (expected, found) = (expected[element].to_string(), wide(&result[element], exponent).to_string());
                Err(ExecError::Mismatch { element, expected, found })
            }
        }
    }

    fn contract<T: Scalar>(&self, inputs: impl Iterator<Item = Vec<Wide<T>>>) -> Vec<Wide<T>> {
        let one = Tensor { legs: Vec::new(), elements: vec![Wide::new(T::from_parts(1.0, 0.0), 0)] };
        let mut uses = vec![0; self.network.leg_count()];
        self.network.inputs().iter().flatten().chain(self.network.output()).for_each(|leg| uses[leg.index()] += 1);
        // Multiplies two tensors, and keeps the legs that something else still uses.
        let mut merge = |left: &Tensor<T>, right: &Tensor<T>| {
            let mut legs = [&left.legs[..], &right.legs].concat();
            legs.iter().for_each(|leg| uses[leg.index()] -= 1);
            legs.sort();
            legs.dedup();
            legs.retain(|leg| uses[leg.index()] > 0);
            legs.iter().for_each(|leg| uses[leg.index()] += 1);
            Tensor { elements: self.multiply(left, right, &legs), legs }
        };
        let inputs = self.network.inputs().iter().zip(inputs);
        let mut tensors: Vec<_> =
            inputs.map(|(legs, elements)| Some(merge(&Tensor { legs: legs.to_vec(), elements }, &one))).collect();
        for step in self.order.steps() {
            let [left, right] = [step.left, step.right].map(|tensor| tensors[tensor].take().expect("a tree"));
            tensors.push(Some(merge(&left, &right)));
        }
        self.multiply(&tensors.pop().flatten().expect("a root"), &one, self.network.output())
    }

    /// Visits every combination of the legs' values, and adds one product for each.
    fn multiply<T: Scalar>(&self, left: &Tensor<T>, right: &Tensor<T>, kept: &[Leg]) -> Vec<Wide<T>> {
        let size = |leg: &Leg| self.network.size(*leg) as usize;
        let stride = |legs: &[Leg], leg: Leg| -> usize {
            let places = (0..legs.len()).filter(|&place| legs[place] == leg);
            places.map(|place| legs[place + 1..].iter().map(size).product::<usize>()).sum()
        };
        let mut legs = [&left.legs[..], &right.legs].concat();
        legs.sort();
        legs.dedup();
        let mut loops: Vec<_> = legs
            .iter()
            .rev()
            .map(|leg| (0, size(leg), [&left.legs, &right.legs, kept].map(|legs| stride(legs, *leg))))
            .collect();
        let (mut result, mut at) = (vec![Wide::new(T::zeroed(), 0); kept.iter().map(size).product()], [0; 3]);
        'combinations: loop {
            result[at[2]] += left.elements[at[0]] * right.elements[at[1]];
            for (value, size, strides) in &mut loops {
                if *value + 1 < *size {
                    *value += 1;
                    at = std::array::from_fn(|array| at[array] + strides[array]);
                    continue 'combinations;
                }
                at = std::array::from_fn(|array| at[array] - *value * strides[array]);
                *value = 0;
            }
            return result.into_iter().map(Wide::normalised).collect();
        }
    }
}
