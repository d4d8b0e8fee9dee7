//! All that can be checked without a GPU: launches are run by plain loops, and compared with a step's own sum.

use std::collections::HashSet;

use fastrand::Rng;

use super::fused::{Shape, THREADS};
use super::gemm::Gemm;
use super::module::{Module, Source};
use super::permute::Permute;
use super::product::Array;
use super::*;
use crate::exec::axis::{LEFT, Nest, Offsets, RESULT, RIGHT, adjacent, extent, pack, volume};
use crate::exec::{Complex32, Complex64, contract, seeded_inputs, split_inputs};
use crate::search::{Limits, greedy, slice};

const H100: Hardware = Hardware {
    processors: 132,
    clock: 1.98e9,
    lanes: 128.0,
    double_slowdown: 2.0,
    gemm_double_slowdown: 1.0,
    bandwidth: 3e12,
};
/// So slow that steps of a test's size count as large, and take every way that there is.
const SLOW: Hardware = Hardware { processors: 1, clock: 1e7, bandwidth: 1e8, ..H100 };

/// Axes of these sizes and roles (in the left alone, the right alone, summed, in all), in any order in each operand.
fn axes_of(random: &mut Rng, sizes_and_roles: impl IntoIterator<Item = (usize, usize)>) -> Vec<Axis> {
    let axis = |(name, (size, role))| {
        let strides = [usize::from(role != 1), usize::from(role != 0), 0];
        Axis { name, size, strides, summed: role == 2, due: random.usize(..4) }
    };
    let mut axes: Vec<_> = sizes_and_roles.into_iter().enumerate().map(axis).collect();
    for operand in [LEFT, RIGHT] {
        if random.bool() {
            random.shuffle(&mut axes);
        }
        axes.sort_by_key(|axis| axis.strides[operand] == 0);
        let count = axes.iter().filter(|axis| axis.strides[operand] > 0).count();
        pack(&mut axes[..count], operand, 1);
    }
    axes
}

/// With so many axes of size 2 in each role.
fn binary_axes(random: &mut Rng, counts: [usize; 4]) -> Vec<Axis> {
    axes_of(random, (0..4).flat_map(|role| vec![(2, role); counts[role]]))
}

fn random_axes(random: &mut Rng) -> Vec<Axis> {
    let sizes = [&[2][..], &[2, 3, 5], &[2, 67, 1031]][random.usize(..3)];
    let roles: Vec<_> = (0..8).map(|_| [0, 0, 1, 1, 2, 2, 2, 3][random.usize(..8)]).collect();
    let (mut work, most, mut chosen) = (1, 1 << random.usize(..17), Vec::new());
    for _ in 0..20 {
        let size = sizes[random.usize(..sizes.len())];
        if work * size <= most {
            work *= size;
            chosen.push((size, roles[random.usize(..8)]));
        }
    }
    chosen.sort_by_key(|&(_, role)| role);
    axes_of(random, chosen)
}

/// A call's loops, as the manual of BLAS defines them.
fn loops_of(gemm: &Gemm) -> Vec<Axis> {
    let [left, right] = gemm.operands.map(|matrix| match matrix.is_transposed {
        true => [matrix.leading_dimension, 1],
        false => [1, matrix.leading_dimension],
    });
    let loops = [
        (gemm.rows, [left[0], 0, 1]),
        (gemm.columns, [0, right[1], gemm.rows]),
        (gemm.terms, [left[1], right[0], 0]),
        (gemm.blocks, gemm.block_strides),
    ];
    loops.map(|(size, strides)| Axis { size, strides, ..Axis::default() }).to_vec()
}

fn sum_over(loops: &[Axis], left: &[f64], right: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; extent(loops, RESULT)];
    Nest::new(loops).all([0; 3]).for_each(|at| sums[at[RESULT]] += left[at[LEFT]] * right[at[RIGHT]]);
    sums
}

fn permuted(permute: &Permute, source: &[f64]) -> Vec<f64> {
    let mut target = vec![f64::NAN; volume(&permute.tiles) * volume(&permute.reads)];
    for tile in Nest::new(&permute.tiles).all([0; 3]) {
        let held: Vec<_> = Nest::new(&permute.reads).all(tile).map(|at: Offsets| source[at[LEFT]]).collect();
        Nest::new(&permute.writes).all(tile).for_each(|at| target[at[RESULT]] = held[at[RIGHT]]);
    }
    target
}

fn result_of(product: &Product, operands: &[Vec<f64>; 2]) -> Vec<f64> {
    let (mut scratch, mut result) = (vec![f64::NAN; product.scratch], Vec::new());
    for launch in &product.launches {
        let [left, right, _] = launch.arrays.map(|array| match array {
            Array::Operand(operand) => &operands[operand][..],
            Array::One => &[1.0],
            Array::Scratch(start) => &scratch[start..],
            Array::Result => &[],
        });
        result = match &launch.kernel {
            Kernel::Fused(it) => sum_over(&[&it.rows[..], &it.columns, &it.terms, &it.blocks].concat(), left, right),
            Kernel::Permute(permute) => permuted(permute, left),
            Kernel::Gemm(gemm) => sum_over(&loops_of(gemm), left, right),
        };
        if let Array::Scratch(start) = launch.arrays[RESULT] {
            scratch[start..][..result.len()].copy_from_slice(&std::mem::take(&mut result));
        }
    }
    result
}

fn names(product: &Product) -> Vec<&'static str> {
    let name = |kernel: &Kernel| match kernel {
        Kernel::Fused(fused) if fused.shape.is_staged => "staged",
        Kernel::Fused(_) => "unstaged",
        Kernel::Permute(_) => "permute",
        Kernel::Gemm(_) => "gemm",
    };
    product.launches.iter().map(|launch| name(&launch.kernel)).collect()
}

/// A vector for each wire, and gates on two wires at a time. All ends but three are summed.
fn circuit(random: &mut Rng, wires: usize, gates: usize) -> Network {
    let (mut ends, mut legs) = (Vec::from_iter(0..wires as i64), wires as i64);
    let mut inputs = Vec::from_iter(ends.iter().map(|&leg| vec![leg]));
    for _ in 0..gates {
        let pair = random.choose_multiple(0..wires, 2);
        inputs.push(vec![ends[pair[0]], ends[pair[1]], legs, legs + 1]);
        (ends[pair[0]], ends[pair[1]], legs) = (legs, legs + 1, legs + 2);
    }
    Network::new(inputs, ends.into_iter().take(3), (0..legs).map(|leg| (leg, 2))).unwrap()
}

/// The first tensor takes the others one at a time.
fn in_order(network: &Network, sliced: Vec<crate::network::Leg>) -> Plan {
    let inputs = network.inputs().len();
    let pairs: Vec<_> = (1..inputs).map(|next| [if next == 1 { 0 } else { inputs + next - 2 }, next]).collect();
    Plan::from_pairs(network, &pairs, sliced)
}

#[test]
fn the_launches_of_any_step_give_its_sum() {
    let (mut random, mut ways) = (Rng::with_seed(1), HashSet::new());
    // With products that cost next to nothing, cuBLAS is chosen even for slivers.
    let models =
        [H100, SLOW, Hardware { gemm_double_slowdown: 1e-6, double_slowdown: 1e3, ..SLOW }].map(Model::new::<f64>);
    for round in 0..400 {
        let axes = if round < 6 { binary_axes(&mut random, [1, 1, 15, 0]) } else { random_axes(&mut random) };
        let is_shifted = [random.bool(), random.u8(..4) == 0];
        let product = Product::new(&axes, is_shifted, &models[round % 3]);
        let operands =
            [LEFT, RIGHT].map(|side| Vec::from_iter((0..extent(&axes, side)).map(|_| f64::from(random.i8(..)))));
        let placed = |axis: &Axis| {
            let stride = product.layout.iter().find(|it| it.name == axis.name).map_or(0, |it| it.strides[RESULT]);
            Axis { strides: [axis.strides[LEFT], axis.strides[RIGHT], stride], ..*axis }
        };
        let expected = sum_over(&Vec::from_iter(axes.iter().map(placed)), &operands[LEFT], &operands[RIGHT]);
        assert!(result_of(&product, &operands) == expected, "{axes:?} by {product:?}");
        assert_eq!(adjacent(&product.layout, RESULT), axes.iter().filter(|axis| !axis.summed).count());
        for launch in product.launches.iter().filter(|launch| matches!(launch.kernel, Kernel::Gemm(_))) {
            assert!(!launch.arrays.iter().any(|array| matches!(*array, Array::Operand(side) if is_shifted[side])));
        }
        ways.extend(names(&product).windows(2).map(<[_]>::to_vec).chain([names(&product)]));
    }
    let each =
        [&["staged"][..], &["unstaged"], &["gemm"], &["permute", "gemm"], &["unstaged", "gemm"], &["gemm", "unstaged"]];
    assert!(each.iter().all(|&way| ways.contains(way)), "{ways:?}");
}

#[test]
fn each_shape_of_step_gets_the_kernel_that_suits_it() {
    let (mut random, model) = (Rng::with_seed(2), Model::new::<Complex32>(H100));
    for _ in 0..10 {
        let mut way = |counts| names(&Product::new(&binary_axes(&mut random, counts), [false; 2], &model));
        assert_eq!(way([26, 4, 4, 0]), ["staged"]);
        assert_eq!(way([2, 26, 2, 0]), ["staged"]);
        assert_eq!(way([0, 0, 1, 26]), ["unstaged"]);
        assert_eq!(way([12, 12, 12, 0]).last(), Some(&"gemm"));
        let dot = way([0, 0, 28, 0]);
        assert!(dot.len() > 1 && !dot.contains(&"gemm"), "{dot:?}");
    }
}

#[test]
fn a_permutation_reads_and_writes_in_runs() {
    let mut random = Rng::with_seed(3);
    for _ in 0..50 {
        let mut axes = binary_axes(&mut random, [28, 0, 0, 0]);
        random.shuffle(&mut axes);
        pack(&mut axes, RESULT, 1);
        let Permute { reads, writes, .. } = Permute::new(&axes, &Model::new::<f32>(H100)).unwrap();
        assert!(volume(&reads[..adjacent(&reads, LEFT)]) >= 32 && volume(&writes[..adjacent(&writes, RESULT)]) >= 32);
    }
}

#[test]
fn a_step_past_32_bits_is_cut_into_counts_that_fit() {
    let axes = binary_axes(&mut Rng::with_seed(4), [33, 1, 1, 0]);
    let product = Product::new(&axes, [false; 2], &Model::new::<f32>(H100));
    let Kernel::Fused(fused) = &product.launches[0].kernel else { panic!("{product:?}") };
    assert!(volume(&fused.rows) < 1 << 31 && fused.grid() < 1 << 31);
    assert_eq!(fused.grid() * fused.tiles_per_block * THREADS * fused.shape.rows, 1 << 33);
}

#[test]
fn merging_branches_keeps_the_result_the_slices_and_the_largest_tensor() {
    let (mut random, mut changed) = (Rng::with_seed(5), 0);
    for _ in 0..20 {
        let network = circuit(&mut random, 9, 16);
        let plan = in_order(&network, random.choose_multiple(network.legs(), 2));
        let merged = merge::merge_branches(&network, &plan, &Model::new::<Complex64>(SLOW));
        assert!(merged.sliced() == plan.sliced() && merged.report().largest.exact() <= plan.report().largest.exact());
        let data = seeded_inputs::<f64>(&network, 1).unwrap();
        let inputs = split_inputs(&network, &data).unwrap();
        let [before, after] = [&plan, &merged].map(|plan| contract(&network, plan, &inputs).unwrap());
        assert!(before.iter().zip(&after[..]).all(|(before, after)| (before / after - 1.0).abs() < 1e-12));
        changed += usize::from(merged.report().cost != plan.report().cost);
    }
    assert!(changed > 10);
}

#[test]
fn merging_branches_halves_the_passes_over_a_large_tensor() {
    let network = circuit(&mut Rng::with_seed(6), 28, 60);
    let plan = in_order(&network, Vec::new());
    let (code, _) = compile::<Complex32>(&network, &plan, H100).unwrap();
    let passes = code.instructions.iter().filter(|step| step.result.len() >= 1 << 24).count();
    let planned = plan.steps().iter().filter(|step| plan.legs(step.result).len() >= 24).count();
    assert!(planned > 10 && 2 * passes <= planned + 1, "{passes} of {planned}");
}

#[test]
fn segments_cover_the_instructions_and_start_at_every_restart() {
    let network = circuit(&mut Rng::with_seed(7), 12, 60);
    let plan = slice(&network, &greedy(&network, 1, 0), Limits::new(None, 64)).unwrap();
    for hardware in [H100, SLOW] {
        let (code, products) = compile::<f64>(&network, &plan, hardware).unwrap();
        let runs: Vec<_> = products.segments(&code).into_iter().map(|(run, _)| run).collect();
        assert!(runs.iter().cloned().flatten().eq(0..code.instructions.len()) && runs.len() < code.instructions.len());
        assert!(code.digits.iter().all(|digit| runs.iter().any(|run| run.start == digit.restart)));
    }
}

#[test]
fn a_plan_is_sliced_only_if_it_does_not_fit_and_until_it_does() {
    let network = circuit(&mut Rng::with_seed(8), 20, 80);
    let plan = in_order(&network, Vec::new());
    let peak =
        |plan: &Plan| compile::<f64>(&network, plan, H100).map(|(code, products)| products.peak_bytes(&code)).unwrap();
    let fit = |bytes: u64| fit::fit::<f64>(&network, &plan, H100, bytes);
    assert_eq!(fit(peak(&plan)), Some(plan.clone()));
    for bytes in [peak(&plan) - 1, peak(&plan) / 20] {
        let fitted = fit(bytes).unwrap();
        assert!(peak(&fitted) <= bytes && fitted.path() == plan.path(), "{:?} in {bytes}", fitted.report());
    }
    // Less than the inputs take.
    assert_eq!(fit(1000), None);
}

#[test]
fn every_kernel_compiles() {
    fn modules<T: Scalar>() -> impl Iterator<Item = Module> {
        Shape::all(size_of::<T>()).map(Source::Fused).chain([Source::Permute, Source::Accumulate]).map(Module::new::<T>)
    }
    if !gpu::has_nvrtc() {
        return eprintln!("skipped: {}", GpuError::NoLibrary("nvrtc"));
    }
    for module in modules::<f32>().chain(modules::<f64>()).chain(modules::<Complex32>()).chain(modules::<Complex64>()) {
        assert!(module.compile((9, 0)).unwrap().starts_with(b"\x7fELF"));
    }
    assert!(matches!(Module::new::<f32>(Source::Permute).compile((1, 0)), Err(GpuError::Compilation(_))));
}
