//! All of a network's tensors as one array: in order, each row-major.

use super::float::largest;
use super::{Buffer, ExecError, Scalar, addressable, expect_length};
use crate::network::Network;

/// The elements of all input tensors together.
pub fn input_elements(network: &Network) -> Result<usize, ExecError> {
    addressable(input_lengths(network)?.iter().try_fold(0u64, |sum, &length| sum.checked_add(length as u64)))
}

/// Cuts one array into the network's tensors.
pub fn split_inputs<'a, T>(network: &Network, mut data: &'a [T]) -> Result<Vec<&'a [T]>, ExecError> {
    expect_length(|| "the data".into(), data.len(), input_elements(network)?)?;
    Ok(input_lengths(network)?.into_iter().filter_map(|length| data.split_off(..length)).collect())
}

/// Random tensors that depend on the seed alone, as one array. They are scaled so that each element of the result is
/// 1 on average, however large the network.
pub fn seeded_inputs<T: Scalar>(network: &Network, seed: u64) -> Result<Buffer<T>, ExecError> {
    // The tensors on a summed leg share the division by its size equally.
    let mut uses = vec![0.0; network.leg_count()];
    network.inputs().iter().flatten().for_each(|leg| uses[leg.index()] += 1.0);
    network.output().iter().for_each(|leg| uses[leg.index()] = f64::INFINITY);
    let (mut data, mut random) = (Buffer::zeroed(input_elements(network)?)?, fastrand::Rng::with_seed(seed));
    let mut elements = data.iter_mut();
    for (legs, length) in network.inputs().iter().zip(input_lengths(network)?) {
        let scale: f64 = legs.iter().map(|&leg| (network.size(leg) as f64).powf(-1.0 / uses[leg.index()])).product();
        // A narrow spread, since a long product of numbers that average 1 drifts to 0 with their variance.
        let mut noise = || (random.f64() - 0.5) / 2.0;
        for element in elements.by_ref().take(length) {
            *element = T::from_parts(scale * (1.0 + noise()), scale * noise());
        }
    }
    Ok(data)
}

/// Fails at the first NaN or infinity.
pub fn expect_finite<T: Scalar>(inputs: &[&[T]]) -> Result<(), ExecError> {
    let is_finite = |elements: &[T]| largest(elements).is_finite();
    let Some(input) = inputs.iter().position(|input| !is_finite(input)) else { return Ok(()) };
    let element = inputs[input].chunks(1).take_while(|element| is_finite(element)).count();
    Err(ExecError::NotFinite { input, element, value: inputs[input][element].to_string() })
}

pub(super) fn input_lengths(network: &Network) -> Result<Vec<usize>, ExecError> {
    network.inputs().iter().map(|legs| addressable(network.elements(legs))).collect()
}

pub(super) fn expect_inputs<T: Scalar>(inputs: &[&[T]], lengths: &[usize]) -> Result<(), ExecError> {
    expect_length(|| "the list of inputs".into(), inputs.len(), lengths.len())?;
    let mut pairs = inputs.iter().zip(lengths).enumerate();
    pairs
        .try_for_each(|(number, (input, &length))| expect_length(|| format!("input {number}"), input.len(), length))?;
    expect_finite(inputs)
}
