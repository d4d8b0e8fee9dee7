//! The executor against a naive sum.

mod devices;
mod exponents;
mod naive;

use fastrand::Rng;
use naive::Case;
use tnslice::exec::{
    Complex64, ExecError, Executor, Program, Reference, Subtree, contract, order_slices, seeded_inputs, split_inputs,
};
use tnslice::network::{Leg, Network};
use tnslice::plan::Plan;
use tnslice::search::greedy;

fn network(case: &Case) -> Network {
    Network::from_json(case.json()).unwrap()
}

/// Any path, however bad, with about one leg in `odds` sliced.
fn random_plan(network: &Network, random: &mut Rng, odds: usize) -> Plan {
    let path: Vec<_> = (2..=network.inputs().len()).rev().map(|left| random.choose_multiple(0..left, 2)).collect();
    let mut sliced: Vec<_> = network.legs().filter(|_| random.usize(..odds) == 0).collect();
    random.shuffle(&mut sliced);
    Plan::new(network, &path, &sliced).unwrap()
}

/// Two tensors with legs of every role, in any order, and about `work` multiplications.
fn random_pair(random: &mut Rng, work: usize) -> Case {
    let mut case = Case { inputs: vec![vec![], vec![]], output: vec![], sizes: vec![] };
    let sizes = [&[2][..], &[2, 3, 4, 5], &[2, 10, 16], &[2, 3, 67, 1009]][random.usize(..4)];
    let roles: Vec<_> = (0..8).map(|_| [0, 0, 1, 1, 2, 2, 3][random.usize(..7)]).collect();
    for _ in 0..32 {
        let (leg, size, role) = (case.sizes.len(), sizes[random.usize(..sizes.len())], roles[random.usize(..8)]);
        if case.sizes.iter().product::<usize>() * size <= work {
            case.sizes.push(size);
            case.inputs[0].extend((role != 0).then_some(leg));
            case.inputs[1].extend((role != 1).then_some(leg));
            case.output.extend((role != 2).then_some(leg));
        }
    }
    case.inputs.iter_mut().chain([&mut case.output]).for_each(|legs| random.shuffle(legs));
    case
}

fn ring(tensors: usize, size: usize) -> Case {
    let inputs = (0..tensors).map(|tensor| vec![tensor, (tensor + 1) % tensors]).collect();
    Case { inputs, output: vec![], sizes: vec![size; tensors] }
}

fn legs(network: &Network, numbers: &[usize]) -> Vec<Leg> {
    numbers.iter().map(|&number| network.legs().nth(number).unwrap()).collect()
}

#[test]
fn steps_of_many_tiles_are_right_on_several_threads() {
    let (mut random, pool) = (Rng::with_seed(3), rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap());
    for _ in 0..5 {
        let case = random_pair(&mut random, 1 << 21);
        let (network, data) = (network(&case), case.data::<Complex64>(&mut random));
        let (plan, inputs) = (greedy(&network, 1, 0), split_inputs(&network, &data).unwrap());
        let found = pool.install(|| contract(&network, &plan, &inputs)).unwrap();
        assert_eq!(Reference::new(&network, &plan).unwrap().check(&inputs, &found, 0).unwrap(), 0.0, "{case:?}");
    }
}

#[test]
fn what_a_slice_leaves_unchanged_is_not_computed_again() {
    // A chain taken from the left. Leg 3 first touches the second step, and leg 6 the fifth.
    let case = Case { inputs: (0..7).map(|leg| vec![leg, leg + 1]).collect(), output: vec![], sizes: vec![3; 8] };
    let (network, data) = (network(&case), case.data::<f64>(&mut Rng::with_seed(5)));
    let path = [[0, 1], [0, 5], [0, 4], [0, 3], [0, 2], [0, 1]];
    let plan = order_slices(&network, &Plan::new(&network, &path, &legs(&network, &[6, 3])).unwrap());
    assert_eq!(plan.sliced(), legs(&network, &[3, 6]));
    let program = Program::new(&network, &plan).unwrap();
    let mut executor = Executor::new(&program, &split_inputs(&network, &data).unwrap()).unwrap();
    executor.run(&mut (0..9), None).unwrap();
    assert_eq!(executor.sum().unwrap().mantissas(), case.sum(&data));
    // Each end is summed over its lone leg too: the first once, the last for each value of leg 6.
    assert_eq!(executor.products(), (1 + 1) + 3 * 3 + (2 + 1) * 9);
}

#[test]
fn intermediates_reuse_each_others_memory() {
    let peak = |tensors: usize| {
        let network = network(&ring(tensors, 32));
        let path: Vec<_> = [[0, 1]].into_iter().chain((1..tensors - 1).rev().map(|last| [0, last])).collect();
        Program::<f64>::new(&network, &Plan::new(&network, &path, &[]).unwrap()).unwrap().peak_bytes(1)
    };
    assert_eq!(peak(100), peak(10));
}

#[test]
fn subtrees_fit_together() {
    let mut random = Rng::with_seed(6);
    for _ in 0..200 {
        let case = Case::random(&mut random);
        let (network, data) = (network(&case), case.data::<f64>(&mut random));
        let (plan, inputs) = (random_plan(&network, &mut random, 4), split_inputs(&network, &data).unwrap());
        let root = 2 * inputs.len() - 2;
        let cut = random.usize(..=root);
        let lower = Subtree::new(&network, &plan, cut, &[]);
        let leaves: Vec<_> = lower.leaves().iter().map(|&leaf| inputs[leaf]).collect();
        let boundary = contract(lower.network(), lower.plan(), &leaves).unwrap();
        let upper = Subtree::new(&network, &plan, root, &[cut]);
        let leaves: Vec<_> =
            upper.leaves().iter().map(|&leaf| if leaf == cut { &boundary[..] } else { inputs[leaf] }).collect();
        assert_eq!(contract(upper.network(), upper.plan(), &leaves).unwrap()[..], case.sum(&data), "{case:?}");
    }
}

#[test]
fn the_reference_accepts_the_naive_sum_and_nothing_else() {
    let mut random = Rng::with_seed(7);
    for _ in 0..100 {
        let case = Case::random(&mut random);
        let (network, data) = (network(&case), case.data::<f64>(&mut random));
        let (reference, inputs) =
            (Reference::new(&network, &greedy(&network, 1, 0)).unwrap(), split_inputs(&network, &data).unwrap());
        let mut result = case.sum(&data);
        assert_eq!(reference.check(&inputs, &result, 0).unwrap(), 0.0);
        for wrong in [result[0] + 1.0, f64::NAN, f64::INFINITY] {
            result[0] = wrong;
            assert!(matches!(reference.check(&inputs, &result, 0), Err(ExecError::Mismatch { element: 0, .. })));
        }
    }
}

#[test]
fn seeded_inputs_keep_a_large_network_in_range() {
    let network = network(&ring(2000, 4));
    let data = seeded_inputs::<f64>(&network, 1).unwrap();
    let result = contract(&network, &greedy(&network, 1, 0), &split_inputs(&network, &data).unwrap()).unwrap();
    assert!((1e-6..1e6).contains(&result[0]), "{}", result[0]);
}

#[test]
fn wrong_lengths_and_ranges_are_refused() {
    let network = network(&ring(2, 2));
    let program = Program::new(&network, &greedy(&network, 1, 0)).unwrap();
    let (right, short) = (&[1.0; 4][..], &[1.0; 3][..]);
    assert_eq!(
        Executor::new(&program, &[right, short]).unwrap_err().to_string(),
        "input 1 has 3 elements, but the network needs 4"
    );
    assert!(matches!(Executor::new(&program, &[right]), Err(ExecError::Length { .. })));
    let mut executor = Executor::new(&program, &[right, right]).unwrap();
    assert!(matches!(executor.run(&mut (0..2), None), Err(ExecError::NoSuchSlice { .. })));
}
