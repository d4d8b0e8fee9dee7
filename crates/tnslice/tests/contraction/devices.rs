//! What every device must do alike. Each test runs on the CPU, and with the feature `cuda` on a GPU if there is one.

use std::time::Instant;

use fastrand::Rng;
use tnslice::exec::{
    Complex32, Complex64, Device, Executor, Program, Reference, Scalar, contract, contract_on, seeded_inputs,
    split_inputs,
};
use tnslice::plan::Plan;
use tnslice::search::greedy;

use crate::naive::Case;
use crate::{legs, network, random_pair, random_plan, ring};

/// `None`, after saying so, if there is no GPU. One that is there must open.
#[cfg(feature = "cuda")]
fn gpu(test: &str) -> Option<Device> {
    use std::io::Write;
    use tnslice::exec::Gpu;

    static GPU: std::sync::OnceLock<Gpu> = std::sync::OnceLock::new();
    if let Err(error) = Gpu::count() {
        // The harness would hide what `eprintln!` prints.
        let _ = writeln!(std::io::stderr(), "{test} is skipped, since {error}");
        return None;
    }
    Some(Device::Cuda(GPU.get_or_init(|| Gpu::open(0).unwrap()).clone()))
}

macro_rules! on_each_device {
    ($($test:ident,)*) => {
        mod cpu {
            $(#[test] fn $test() { super::$test(&super::Device::Cpu) })*
        }

        #[cfg(feature = "cuda")]
        mod gpu {
            $(#[test] fn $test() { super::gpu(concat!("gpu::", stringify!($test))).inspect(super::$test); })*
        }
    };
}

on_each_device! {
    any_plan_gives_the_naive_sum,
    pairs_of_any_shape_and_layout_give_the_naive_sum,
    slices_may_run_in_any_order_and_with_pauses,
    many_slices_add_up_in_single_precision,
    a_long_sum_is_accurate_in_single_precision,
    single_precision_keeps_all_its_bits,
}

fn check<T: Scalar>(device: &Device, case: &Case, random: &mut Rng, odds: usize) {
    let (network, data) = (network(case), case.data::<T>(random));
    let (plan, inputs) = (random_plan(&network, random, odds), split_inputs(&network, &data).unwrap());
    let found = contract_on(device, &network, &plan, &inputs).unwrap();
    assert!(found[..] == case.sum(&data), "{case:?} by {}", plan.to_json(&network));
}

fn any_plan_gives_the_naive_sum(device: &Device) {
    let mut random = Rng::with_seed(1);
    for _ in 0..200 {
        check::<f32>(device, &Case::random(&mut random), &mut random, 8);
        check::<f64>(device, &Case::random(&mut random), &mut random, 3);
        check::<Complex32>(device, &Case::random(&mut random), &mut random, 3);
        check::<Complex64>(device, &Case::random(&mut random), &mut random, 8);
    }
}

fn pairs_of_any_shape_and_layout_give_the_naive_sum(device: &Device) {
    let mut random = Rng::with_seed(2);
    for round in 0..72 {
        let work = 1 << (8 + round % 9);
        check::<f32>(device, &random_pair(&mut random, work / 2), &mut random, 20);
        check::<f64>(device, &random_pair(&mut random, work), &mut random, 20);
        check::<Complex32>(device, &random_pair(&mut random, work / 4), &mut random, 20);
        check::<Complex64>(device, &random_pair(&mut random, work / 2), &mut random, 20);
    }
}

fn slices_may_run_in_any_order_and_with_pauses(device: &Device) {
    let mut random = Rng::with_seed(4);
    for case in (0..100).map(|_| Case::random(&mut random)).chain([ring(6, 7)]).collect::<Vec<_>>() {
        let (network, data) = (network(&case), case.data::<f64>(&mut random));
        let program = Program::on(device, &network, &random_plan(&network, &mut random, 2)).unwrap();
        let mut executor = Executor::new(&program, &split_inputs(&network, &data).unwrap()).unwrap();
        let slices = executor.slices();
        let mut cuts = [0, random.u64(..=slices), random.u64(..=slices), slices];
        cuts.sort();
        let mut ranges: Vec<_> = cuts.windows(2).map(|pair| pair[0]..pair[1]).collect();
        while ranges.iter().any(|range| !range.is_empty()) {
            executor.run(&mut ranges[random.usize(..3)], Some(Instant::now())).unwrap();
            if random.bool() {
                executor.sum().unwrap();
            }
        }
        assert_eq!(executor.sum().unwrap().mantissas(), case.sum(&data), "{case:?}");
    }
}

fn dot(sizes: Vec<usize>) -> Case {
    Case { inputs: vec![Vec::from_iter(0..sizes.len()); 2], output: vec![], sizes }
}

fn many_slices_add_up_in_single_precision(device: &Device) {
    // Past 2^24, adding 1 to an `f32` changes nothing.
    let (network, mut terms) = (network(&dot(vec![1001])), [1f32; 1001]);
    terms[0] = 4096.0;
    let plan = Plan::new(&network, &[[0, 1]], &legs(&network, &[0])).unwrap();
    assert_eq!(contract_on(device, &network, &plan, &[&terms[..]; 2]).unwrap()[..], [16_778_216.0]);
}

fn a_long_sum_is_accurate_in_single_precision(device: &Device) {
    // Equal terms round the same way each time, so one running sum of them would be wrong by several percent.
    let (network, terms) = (network(&dot(vec![2; 22])), vec![0.3f32; 1 << 22]);
    let found = contract_on(device, &network, &greedy(&network, 1, 0), &[&terms[..]; 2]).unwrap()[0];
    assert!((found / (0.09 * (1 << 22) as f32) - 1.0).abs() < 1e-4, "{found}");
}

fn single_precision_keeps_all_its_bits(device: &Device) {
    // Large enough for cuBLAS, whose TF32 would round the factors to 11 bits.
    let case = Case { inputs: vec![vec![0, 1], vec![1, 2]], output: vec![0, 2], sizes: vec![256; 3] };
    let (network, mut identity) = (network(&case), vec![0f32; 1 << 16]);
    identity.iter_mut().step_by(257).for_each(|element| *element = 1.0);
    let (plan, data) = (greedy(&network, 1, 0), seeded_inputs::<f32>(&network, 1).unwrap());
    let inputs = [&data[..1 << 16], &identity];
    assert!(contract_on(device, &network, &plan, &inputs).unwrap()[..] == *inputs[0]);
}

#[test]
fn the_reference_allows_each_type_its_own_rounding() {
    fn accepts<T: Scalar>(error: f64) -> bool {
        let network = network(&ring(50, 4));
        let (plan, data) = (greedy(&network, 1, 0), seeded_inputs::<T>(&network, 1).unwrap());
        let inputs = split_inputs(&network, &data).unwrap();
        let result = contract(&network, &plan, &inputs).unwrap()[0] * T::from_parts(1.0 + error, 0.0);
        Reference::new(&network, &plan).unwrap().check(&inputs, &[result], 0).is_ok()
    }
    assert!(accepts::<f32>(0.0) && accepts::<Complex32>(1e-5) && !accepts::<f32>(1e-3));
    assert!(accepts::<f64>(0.0) && !accepts::<Complex64>(1e-8));
}

/// A GPU takes other kernels for large steps than for small, and those are beyond a naive sum.
#[cfg(feature = "cuda")]
#[test]
fn large_steps_give_the_same_on_a_gpu_as_on_the_cpu() {
    fn compare<T: Scalar>(device: &Device, random: &mut Rng, work: usize) {
        let is_modest =
            |case: &Case| case.inputs.iter().chain([&case.output]).all(|legs| case.elements(legs) <= 1 << 21);
        let case = std::iter::repeat_with(|| random_pair(random, work)).find(is_modest).unwrap();
        let (network, data) = (network(&case), case.data::<T>(random));
        let count = random.usize(..2);
        let small = random.choose_multiple(network.legs().filter(|&leg| network.size(leg) < 5), count);
        let (plan, inputs) = (Plan::new(&network, &[[0, 1]], &small).unwrap(), split_inputs(&network, &data).unwrap());
        let [found, expected] =
            [device, &Device::Cpu].map(|device| contract_on(device, &network, &plan, &inputs).unwrap());
        assert!(found[..] == expected[..], "{case:?} by {}", plan.to_json(&network));
    }
    let Some(device) = gpu("large_steps_give_the_same_on_a_gpu_as_on_the_cpu") else { return };
    let mut random = Rng::with_seed(8);
    for work in (0..45).map(|round| 1 << (20 + round % 9)) {
        compare::<f32>(&device, &mut random, work);
        compare::<f64>(&device, &mut random, work);
        compare::<Complex32>(&device, &mut random, work);
        compare::<Complex64>(&device, &mut random, work);
    }
}
