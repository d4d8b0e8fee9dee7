//! Random networks, and the oracle: a sum over all values of all indices.

use fastrand::Rng;
use serde_json::{Map, json};
use tnslice::exec::Scalar;

/// Legs are numbers, and index `sizes`.
#[derive(Debug)]
pub struct Case {
    pub inputs: Vec<Vec<usize>>,
    pub output: Vec<usize>,
    pub sizes: Vec<usize>,
}

impl Case {
    /// Legs fall on tensors at random, which makes hyper-indices, traces, scalars and disconnected parts.
    pub fn random(random: &mut Rng) -> Self {
        let mut inputs = vec![Vec::new(); random.usize(1..8)];
        let sizes: Vec<_> = (0..random.usize(0..8)).map(|_| random.usize(1..5)).collect();
        for leg in 0..sizes.len() {
            for _ in 0..[1, 2, 2, 2, 3, 4][random.usize(..6)] {
                let tensor = random.usize(..inputs.len());
                // So that repeated legs do not make a tensor large.
                if inputs[tensor].len() < 5 || !inputs.concat().contains(&leg) {
                    inputs[tensor].push(leg);
                }
            }
        }
        let mut output: Vec<_> = (0..sizes.len()).filter(|_| random.usize(..4) == 0).collect();
        inputs.iter_mut().chain([&mut output]).for_each(|legs| random.shuffle(legs));
        Self { inputs, output, sizes }
    }

    pub fn json(&self) -> String {
        let sizes: Map<_, _> =
            self.sizes.iter().enumerate().map(|(leg, &size)| (leg.to_string(), size.into())).collect();
        json!({"inputs": self.inputs, "output": self.output, "size_dict": sizes}).to_string()
    }

    pub fn elements(&self, legs: &[usize]) -> usize {
        legs.iter().map(|&leg| self.sizes[leg]).product()
    }

    /// All tensors in one array. Small whole numbers make every order of summation exact.
    pub fn data<T: Scalar>(&self, random: &mut Rng) -> Vec<T> {
        let mut part = || f64::from([-2, -1, 1, 2, 3][random.usize(..5)]);
        (0..self.inputs.iter().map(|legs| self.elements(legs)).sum()).map(|_| T::from_parts(part(), part())).collect()
    }

    pub fn sum<T: Scalar>(&self, data: &[T]) -> Vec<T> {
        let (mut result, mut values) = (vec![T::zeroed(); self.elements(&self.output)], vec![0; self.sizes.len()]);
        let lengths: Vec<_> = self.inputs.iter().map(|legs| self.elements(legs)).collect();
        for mut combination in 0..self.sizes.iter().product() {
            for (value, size) in values.iter_mut().zip(&self.sizes) {
                (*value, combination) = (combination % size, combination / size);
            }
            let position =
                |legs: &[usize]| legs.iter().fold(0, |position, &leg| position * self.sizes[leg] + values[leg]);
            let (mut term, mut start) = (T::from_parts(1.0, 0.0), 0);
            for (legs, length) in self.inputs.iter().zip(&lengths) {
                term = term * data[start + position(legs)];
                start += length;
            }
            result[position(&self.output)] += term;
        }
        result
    }
}
