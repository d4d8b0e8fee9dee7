//! Numbers beyond the range of their type.

use fastrand::Rng;
use tnslice::exec::{
    Complex32, Complex64, Device, ExecError, Reference, Scalar, Scaled, contract, contract_scaled, split_inputs,
};
use tnslice::network::Network;
use tnslice::plan::Plan;
use tnslice::search::greedy;

use crate::naive::Case;
use crate::{legs, network, random_plan, ring};

fn scaled<T: Scalar>(network: &Network, plan: &Plan, inputs: &[&[T]]) -> Result<Scaled<T>, ExecError> {
    contract_scaled(&Device::Cpu, network, plan, inputs)
}

fn times<T: Scalar>(number: T, exponent: i64) -> T {
    let half = |exponent: i64| T::Double::from_parts(2f64.powi(exponent as i32), 0.0);
    (number.cast::<T::Double>() * half(exponent / 2) * half(exponent - exponent / 2)).cast()
}

/// Vectors on one leg, which is summed.
fn star(vectors: usize, size: usize) -> Network {
    network(&Case { inputs: vec![vec![0]; vectors], output: vec![], sizes: vec![size] })
}

#[test]
fn scaling_the_inputs_changes_only_the_exponent() {
    fn check<T: Scalar>(random: &mut Rng, exponents: std::ops::Range<i64>) {
        let case = Case::random(random);
        let (network, data) = (network(&case), case.data::<T>(random));
        let (mut total, mut inputs) = (0, Vec::new());
        for input in split_inputs(&network, &data).unwrap() {
            let exponent = random.i64(exponents.clone());
            total += exponent;
            inputs.push(Vec::from_iter(input.iter().map(|&element| times(element, exponent))));
        }
        let inputs = Vec::from_iter(inputs.iter().map(Vec::as_slice));
        let found = scaled(&network, &random_plan(&network, random, 3), &inputs).unwrap();
        let shift = if found.log2_largest().is_finite() { found.scale().exponent - total } else { 0 };
        let unscaled = Vec::from_iter(found.mantissas().iter().map(|&mantissa| times(mantissa, shift)));
        assert_eq!(unscaled, case.sum(&data), "{case:?}");
    }
    let mut random = Rng::with_seed(1);
    for _ in 0..150 {
        check::<f32>(&mut random, -149..126);
        check::<f64>(&mut random, -1074..1022);
        check::<Complex32>(&mut random, -149..126);
        check::<Complex64>(&mut random, -1074..1022);
    }
}

#[test]
fn a_long_ring_has_the_trace_of_its_eigenvalues() {
    fn check<T: Scalar>(divisor: f64, tolerance: f64) {
        let matrix = [1f64, -1.0, -1.0, 1.0].map(|power| T::from_parts(power.exp() / divisor, 0.0));
        let (network, inputs) = (network(&ring(700, 2)), [&matrix[..]; 700]);
        let expected = 700.0 * (matrix[0].magnitude() + matrix[1].magnitude()).log2();
        let plan = Plan::new(&network, &greedy(&network, 1, 0).path(), &legs(&network, &[0, 300])).unwrap();
        let found = scaled(&network, &plan, &inputs).unwrap();
        assert!((found.log2_largest() - expected).abs() < tolerance, "{} for {expected}", found.log2_largest());
        assert!(matches!(found.into_plain(), Err(ExecError::OutOfRange { .. })));
    }
    for divisor in [1.0, 10.0] {
        check::<f32>(divisor, 1e-4);
        check::<f64>(divisor, 1e-11);
        check::<Complex32>(divisor, 1e-4);
        check::<Complex64>(divisor, 1e-11);
    }
}

#[test]
fn each_slice_of_an_input_has_its_own_exponent() {
    // Half way, the slices differ by 2^8000. In the end they are 1 and 16.
    let [first, second] = [[1000, -1000], [-1000, 1001]].map(|powers| powers.map(|power| times(1.0, power)));
    let (network, inputs) = (star(8, 2), [[&first[..]; 4], [&second[..]; 4]].concat());
    let path = [[0, 1]; 7];
    let sliced = Plan::new(&network, &path, &legs(&network, &[0])).unwrap();
    assert_eq!(contract(&network, &sliced, &inputs).unwrap()[..], [17.0]);
    let whole = Plan::new(&network, &path, &[]).unwrap();
    assert!(matches!(contract(&network, &whole, &inputs), Err(ExecError::Underflow)));
}

#[test]
fn elements_of_very_different_size_are_kept_or_their_loss_is_an_error() {
    fn check<T: Scalar>(random: &mut Rng, reach: i64) -> bool {
        let network = star(random.usize(2..12), 3);
        let mut element = || times(T::from_parts(1.0 + random.f64(), 0.0), random.i64(-reach..reach));
        let data = Vec::from_iter((0..3 * network.inputs().len()).map(|_| element()));
        let (plan, inputs) = (random_plan(&network, random, 4), split_inputs(&network, &data).unwrap());
        let found = match scaled(&network, &plan, &inputs) {
            Err(ExecError::Underflow) => return false,
            found => found.unwrap(),
        };
        Reference::new(&network, &plan).unwrap().check(&inputs, found.mantissas(), found.scale().exponent).unwrap();
        true
    }
    let mut random = Rng::with_seed(2);
    for _ in 0..300 {
        assert!(check::<f32>(&mut random, 15) && check::<f64>(&mut random, 150));
        check::<f32>(&mut random, 120);
        check::<f64>(&mut random, 1000);
    }
}

#[test]
fn what_plain_numbers_can_do_is_not_rescaled() {
    let (network, [large, small]) = (star(2, 2), [1000, -1000].map(|power| times(1.0, power)));
    assert_eq!(contract(&network, &greedy(&network, 1, 0), &[&[large, small], &[small, large]]).unwrap()[..], [2.0]);
}

#[test]
fn underflow_on_another_thread_is_seen() {
    let case = Case { inputs: vec![vec![0, 1], vec![1, 2]], output: vec![0, 2], sizes: vec![300; 3] };
    let (network, matrix) = (network(&case), vec![times(1f32, -100); 300 * 300]);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let found = pool.install(|| scaled(&network, &greedy(&network, 1, 0), &[&matrix[..]; 2])).unwrap();
    assert!((0..300 * 300).all(|element| found.get(element) == Some(times(300.0, -200))));
}

#[test]
fn a_sum_of_slices_may_outgrow_its_type() {
    let (network, terms) = (star(1, 1000), [f64::MAX; 1000]);
    let plan = Plan::new(&network, &[[0; 2]; 0], &legs(&network, &[0])).unwrap();
    let (mantissa, tens) = scaled(&network, &plan, &[&terms]).unwrap().decimal(0);
    assert!((mantissa - f64::MAX / 1e308).abs() < 1e-12 && tens == 311, "{mantissa}e{tens}");
}

#[test]
fn inputs_that_are_not_finite_are_refused() {
    let network = star(2, 2);
    for (wrong, name) in [(f32::NAN, "NaN"), (f32::NEG_INFINITY, "-inf")] {
        let error = contract(&network, &greedy(&network, 1, 0), &[&[0.0; 2], &[1.0, wrong]]).unwrap_err();
        assert_eq!(error.to_string(), format!("element 1 of input 1 is {name}, and inputs must be finite"));
    }
}

#[test]
fn the_reference_never_passes_what_has_left_the_range() {
    let network = star(4, 2);
    let reference = Reference::new(&network, &greedy(&network, 1, 0)).unwrap();
    for power in [-1000, 1000] {
        let vector = [times(1.0, power); 2];
        assert_eq!(reference.check(&[&vector[..]; 4], &[2.0], 4 * power).unwrap(), 0.0);
        for (wrong, exponent) in [(0.0, 0), (f64::INFINITY, 0), (f64::NAN, 0), (2.0, 4 * power + 1)] {
            assert!(matches!(reference.check(&[&vector[..]; 4], &[wrong], exponent), Err(ExecError::Mismatch { .. })));
        }
    }
    assert!(matches!(reference.check(&[&[0.0; 2][..]; 4], &[0.0], 0), Err(ExecError::NothingToCheck)));
    let ones = &[1.0; 2][..];
    assert_eq!(reference.check(&[ones, ones, ones, &[1.0, -1.0]], &[0.0], 0).unwrap(), 0.0);
    assert!(reference.check(&[ones, ones, ones, &[1.0, 1e-12 - 1.0]], &[0.0], 0).is_err());
}
