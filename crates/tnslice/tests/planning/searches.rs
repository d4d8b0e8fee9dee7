use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use fastrand::Rng;
use tnslice::network::Network;
use tnslice::plan::Plan;
use tnslice::search::{Effort, Limits, Planner, Refiner, SearchError, greedy, partition, slice};

use crate::oracle::{cost_and_largest, lattice, optimum, pairwise, random_network};

fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// Refines in four rounds, on a clock that reaches the deadline when it has been read `ticks` times.
fn refined(network: &Network, limits: Limits, threads: usize, ticks: u32) -> Plan {
    on_threads(threads, || {
        let mut refiner = Refiner::new(network, &greedy(network, 1, 0), limits, 3).unwrap();
        let readings = AtomicU32::new(0);
        for pause in [0.25, 0.5, 0.75, 1.0] {
            let before = refiner.best().report().objective();
            refiner.run_by(pause, || f64::from(readings.fetch_add(1, Ordering::Relaxed)) / f64::from(ticks));
            assert!(refiner.best().report().objective() <= before);
        }
        refiner.best().clone()
    })
}

fn random_limits(random: &mut Rng) -> Limits {
    Limits::new(random.bool().then(|| random.u64(1..40)), if random.bool() { random.u64(..50) } else { 0 })
}

fn assert_meets(network: &Network, plan: &Plan, limits: Limits) {
    assert_eq!(&Plan::new(network, &plan.path(), plan.sliced()).unwrap(), plan);
    assert!(cost_and_largest(network, plan).1 <= limits.target_size.map_or(u128::MAX, u128::from), "{network:?}");
    let all = network.elements(&network.legs().collect::<Vec<_>>()).unwrap_or(u64::MAX);
    assert!(plan.report().slices.to_f64() >= limits.min_slices.min(all) as f64, "{network:?}");
}

#[test]
fn a_seed_gives_the_same_plan_on_any_thread_count() {
    let network = lattice(6, 2);
    let search = |seed| slice(&network, &greedy(&network, 16, seed), Limits::new(Some(16), 0)).unwrap();
    assert_eq!(on_threads(1, || search(1)), on_threads(3, || search(1)));
    assert_ne!(search(1), search(2));
}

#[test]
fn more_trials_find_a_cheaper_path() {
    let network = lattice(8, 2);
    let costs = [1, 8, 64].map(|trials| greedy(&network, trials, 1).report().objective());
    assert!(costs[0] >= costs[1] && costs[1] >= costs[2] && costs[0] > costs[2], "{costs:?}");
}

#[test]
fn slicing_meets_the_limits_with_no_leg_to_spare() {
    let mut random = Rng::with_seed(3);
    for seed in 0..300 {
        let (network, limits) = (random_network(&mut random, 10), random_limits(&mut random));
        let plan = slice(&network, &greedy(&network, 2, seed), limits).unwrap();
        assert_meets(&network, &plan, limits);
        for spared in plan.sliced() {
            let fewer: Vec<_> = plan.sliced().iter().copied().filter(|leg| leg != spared).collect();
            let fewer = Plan::new(&network, &plan.path(), &fewer).unwrap();
            assert!(!limits.fits(&fewer) || fewer.report().slices.to_f64() < limits.min_slices as f64);
        }
    }
}

#[test]
fn a_target_is_met_to_the_element() {
    let size = (1 << 30) + 1;
    let network = Network::new([['i'], ['j']], ['i', 'j'], [('i', size), ('j', size)]).unwrap();
    for (target, sliced) in [(size * size, 0), (size * size - 1, 1), (size, 1), (size - 1, 2)] {
        assert_eq!(refined(&network, Limits::new(Some(target), 0), 1, 20).sliced().len(), sliced);
    }
}

#[test]
fn a_target_that_cannot_be_met_gives_the_least_that_can() {
    let (network, limits) = (lattice(2, 2), Limits::new(Some(0), 0));
    let start = greedy(&network, 1, 0);
    for error in [slice(&network, &start, limits).err(), Refiner::new(&network, &start, limits, 0).err()] {
        assert_eq!(error.unwrap().to_string(), "a target size of 0 cannot be met; the least that can is 1");
    }
}

#[test]
fn refined_plans_meet_the_limits() {
    let mut random = Rng::with_seed(4);
    for _ in 0..60 {
        let (network, limits) = (random_network(&mut random, 14), random_limits(&mut random));
        assert_meets(&network, &refined(&network, limits, random.usize(1..=2), 60), limits);
    }
}

#[test]
fn refining_finds_the_best_tree_and_slices_of_small_networks() {
    let mut random = Rng::with_seed(5);
    let networks = std::iter::repeat_with(|| (random_network(&mut random, 6), random.u64(1..30)));
    for (network, target) in networks.filter(|(n, _)| n.inputs().len() > 3 && n.leg_count() < 8).take(12) {
        let plan = refined(&network, Limits::new(Some(target), 0), 1, 200);
        assert_eq!(cost_and_largest(&network, &plan).0, optimum(&network, target), "{target} {network:?}");
    }
}

#[test]
fn refining_beats_slicing_a_finished_tree() {
    let (network, limits) = (lattice(9, 2), Limits::new(Some(64), 0));
    let finished = slice(&network, &greedy(&network, 64, 1), limits).unwrap().report();
    let together = refined(&network, limits, 1, 300).report();
    assert!(4.0 * together.cost.to_f64() < finished.cost.to_f64(), "{together:?} {finished:?}");
}

#[test]
fn legs_on_many_tensors_cost_no_more_than_by_hand() {
    let all = |first: i64, second: i64| (0..first).flat_map(move |a| (0..second).map(move |b| [a, b]));
    // Each of 12 hidden variables takes 2^13 to sum and 2^12 to multiply in.
    let two_layers = pairwise(all(12, 12).map(|[a, b]| [a, 12 + b]), 0..0);
    // The same for variables that meet 1, 2, ... 14 open ones, as in a Fourier transform.
    let triangle = pairwise(all(14, 14).filter(|[a, b]| a <= b).map(|[a, b]| [a, 14 + b]), 0..14);
    // Row by row, a king's graph holds a row and one more site, and a site takes up to four steps.
    let moves = |[row, column]: [i64; 2]| {
        let sites = [[row, column + 1], [row + 1, column - 1], [row + 1, column], [row + 1, column + 1]].into_iter();
        sites.filter(|site| site.iter().all(|at| (0..9).contains(at))).map(move |[r, c]| [9 * row + column, 9 * r + c])
    };
    let king = pairwise(all(9, 9).flat_map(moves), 0..0);
    for (network, by_hand) in [(two_layers, 12 * (3 << 12)), (triangle, 7 << 14), (king, 81 << 11)] {
        let saved = refined(&network, Limits::default(), 1, 150);
        let (cost, _) = cost_and_largest(&network, &Plan::from_json(&network, saved.to_json(&network)).unwrap());
        assert_eq!(Some(cost), saved.report().cost.exact().map(u128::from));
        assert!(cost <= by_hand, "{cost} is over {by_hand}");
    }
}

#[test]
fn only_a_better_plan_within_the_limits_is_taken_from_another_refiner() {
    let (network, limits) = (lattice(6, 2), Limits::new(Some(8), 0));
    let mut refiner = Refiner::new(&network, &greedy(&network, 1, 0), limits, 0).unwrap();
    let (start, better) = (refiner.best().clone(), refined(&network, limits, 1, 60));
    refiner.offer(&greedy(&network, 16, 0));
    assert_eq!(refiner.best(), &start);
    refiner.offer(&better);
    refiner.offer(&start);
    assert_eq!(refiner.best(), &better);
}

#[test]
fn a_quick_contraction_gets_the_plain_searches() {
    let (network, mut planner) = (lattice(5, 2), Planner::new(Limits::new(Some(16), 0)));
    let plain = slice(&network, &greedy(&network, 1, 0), planner.limits).unwrap();
    planner.trials = 1;
    assert_eq!(planner.plan(&network).unwrap(), plain);
    (planner.effort, planner.rate, planner.trials) = (Effort::Fixed(Duration::ZERO), 1.0, 9);
    assert_eq!(planner.plan(&network).unwrap(), slice(&network, &greedy(&network, 9, 0), planner.limits).unwrap());
}

#[test]
fn refining_gets_a_tenth_of_the_run_within_its_bounds() {
    let time_for = |network: &Network, run_seconds: f64| {
        let (plan, mut planner) = (greedy(network, 1, 0), Planner::new(Limits::default()));
        planner.rate = plan.report().cost.to_f64() / run_seconds;
        planner.time_for(network, &plan).as_secs_f64()
    };
    let times = [0.05, 20.0, 1e30].map(|seconds| time_for(&lattice(9, 2), seconds));
    assert_eq!(times, [0.0, 2.0, 10.0]);
    assert_eq!(time_for(&lattice(2, 1000), 1e30), 0.01);
}

#[test]
fn refining_stops_once_another_planner_has_a_quick_plan() {
    let (network, mut planner) = (lattice(9, 2), Planner::new(Limits::default()));
    let quick = greedy(&network, 4, 0);
    planner.start = Some(slice(&network, &quick, Limits::new(Some(1), 0)).unwrap());
    assert_eq!(planner.time_for(&network, planner.start.as_ref().unwrap()), Effort::DEFAULT_LIMIT);
    let mut rounds = 0;
    let plan = planner.plan_together(&network, |_| {
        rounds += 1;
        Ok::<_, SearchError>(quick.clone())
    });
    assert_eq!((plan.unwrap(), rounds), (quick, 1));
}

#[test]
fn costs_past_any_float_are_searched_all_the_same() {
    let (network, limits) = (lattice(18, u64::MAX), Limits::new(Some(u64::MAX), 0));
    let plan = refined(&network, limits, 1, 30);
    assert!(limits.fits(&plan) && plan.report().objective().is_finite() && plan.report().objective() > 308.0);
}

#[test]
fn each_part_is_contracted_to_one_tensor_before_parts_meet() {
    let mut random = Rng::with_seed(6);
    for seed in 0..200 {
        let (network, parts) = (random_network(&mut random, 12), random.usize(1..=7));
        let cut = partition(&network, NonZeroUsize::new(parts).unwrap(), 2, seed);
        assert_meets(&network, cut.plan(), Limits::default());
        let inputs = network.inputs().len();
        for part in 0..parts {
            let held = (0..inputs).filter(|&input| cut.part_of(input) == Some(part)).count();
            assert!((inputs / parts..=inputs.div_ceil(parts)).contains(&held) || (inputs < parts && held <= 1));
            assert_eq!(cut.boundaries()[part].and_then(|tensor| cut.part_of(tensor)), (held > 0).then_some(part));
        }
        for step in cut.plan().steps() {
            for operand in [step.left, step.right] {
                match (cut.part_of(step.result), cut.part_of(operand)) {
                    (None, Some(part)) => assert_eq!(cut.boundaries()[part], Some(operand)),
                    (result, operand) => assert_eq!(result, operand),
                }
            }
        }
    }
}

#[test]
fn a_lattice_is_cut_straight_across() {
    let cut = partition(&lattice(12, 2), NonZeroUsize::new(2).unwrap(), 1, 0);
    assert_eq!(cut.plan().legs(cut.boundaries()[0].unwrap()).len(), 12);
}
