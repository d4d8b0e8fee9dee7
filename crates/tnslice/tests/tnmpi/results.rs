//! Runs that succeed.

use fastrand::Rng;
use tnslice::exec::{Complex32, Complex64, Scalar};

use crate::folder::{Folder, clique, report, stderr};
use crate::naive::Case;

pub fn check<T: Scalar>(random: &mut Rng, ranks: usize, arguments: &str) {
    let case = Case::random(random);
    let data = case.data::<T>(random);
    let folder = Folder::new(&case, &data);
    folder.report(ranks, &format!("--exec --data data --out out --check --seed {} {arguments}", random.u64(..)));
    assert!(folder.numbers::<T>("out") == case.sum(&data), "{case:?} on {ranks} ranks with {arguments}");
}

fn small() -> Folder {
    let case = Case { output: vec![4, 1], ..clique(4, 3) };
    Folder::new(&case, &case.data::<f64>(&mut Rng::with_seed(1)))
}

pub fn every_mode_gives_the_naive_sum_on_one_to_five_ranks() {
    let mut random = Rng::with_seed(1);
    for ranks in 1..=5 {
        for mode in
            ["", "--slices-min 0", "--target-size 1", "--scaling-mode --target-size 4", "--partition", "--partition"]
        {
            check::<f64>(&mut random, ranks, mode);
            check::<Complex64>(&mut random, ranks, &format!("{mode} --dtype c128"));
        }
        check::<f32>(&mut random, ranks, "--dtype f32");
        check::<Complex32>(&mut random, ranks, "--dtype c64 --partition");
        check::<f64>(&mut random, ranks, "--plan-time 0.05 --target-size 3");
    }
}

pub fn a_network_saved_another_way_gives_the_same_result() {
    let folder = small();
    let files = [
        r#"{"inputs": [["a", "b"], ["b", "c"]], "output": ["c", "a"], "size_dict": {"a": 2, "b": 3, "c": 4}}"#,
        "{\r\n\"size_dict\": {\"c\": 4, \"b\": 3, \"a\": 2},\r\n\"note\": 1,\r\n\"output\": [\"c\", \"a\"],\r\n\
         \"inputs\": [[\"a\", \"b\"], [\"b\", \"c\"]]\r\n}\r\n",
        r#"{"einsum": {"ixs": [[7, 2], [2, 5]], "iy": [5, 7]}, "size": {"2": 3, "5": 4, "7": 2}}"#,
    ];
    let [first, others @ ..] = files.map(|file| {
        folder.write("net.json", file);
        folder.report(2, "--exec --out out");
        folder.read("out")
    });
    let tree = r#"{"args": [{"tensorindex": 2}, {"tensorindex": 1}]}"#;
    folder
        .write("net.json", format!(r#"{{"inputs": [[7, 2], [2, 5]], "output": [5], "tree": {tree}, "slices": [2]}}"#));
    folder.refuses(2, "", "--leg-size");
    let written = folder.report(2, "--leg-size 5 --plan net.json --exec --check");
    assert!(written["slices"] == 5 && written["cost"] == 25, "{written}");
    assert!(first.len() == 64 && others.iter().all(|other| *other == first));
}

pub fn scaling_mode_plans_alike_on_any_number_of_ranks() {
    let folder = Folder::new::<f64>(&clique(7, 2), &[]);
    let [one, three] = [1, 3].map(|ranks| folder.report(ranks, "--scaling-mode --target-size 256 --exec --check"));
    assert_eq!(one["plan"], three["plan"]);
    assert!(one["largest_intermediate"].as_u64().unwrap() <= 256);
    assert!(one["planning_seconds"].is_f64() && one["execution_seconds"].is_f64());
}

pub fn scaling_mode_says_when_refining_would_pay() {
    let folder = Folder::new::<f64>(&clique(32, 2), &[]);
    let run =
        |more: &str| folder.tnmpi(2, &format!("--scaling-mode --target-size {} {more}", u64::MAX)).output().unwrap();
    let (default, plain) = (run(""), run("--plan-time 0"));
    assert!(stderr(&default).contains("would pay; make one with --plan-time 1 "), "{}", stderr(&default));
    assert_eq!(stderr(&plain), "");
    assert_eq!(report(&default)["plan"], report(&plain)["plan"]);
}

pub fn a_written_plan_runs_as_it_was_reported() {
    let folder = small();
    let planned = folder.report(2, "--slices-min 5 --plan-out plan.json");
    assert!(planned["slices"].as_u64().unwrap() >= 10 && planned["result"].is_null());
    let run = folder.report(3, "--plan plan.json --exec --check");
    for field in ["plan", "cost", "slices", "largest_intermediate", "slicing_overhead"] {
        assert_eq!(run[field], planned[field]);
    }
}

pub fn planning_alone_reports_a_plan_that_could_never_run() {
    let folder = Folder::new::<f64>(&clique(6, 1000), &[]);
    for arguments in ["--slices-min 0", "--target-size 1", "--partition"] {
        assert!(folder.report(2, arguments)["log10_cost"].as_f64().unwrap() > 20.0);
    }
}

pub fn npy_files_have_numpys_header() {
    let folder = small();
    for (dtype, code, bytes) in [("f32", "<f4", 4), ("f64", "<f8", 8), ("c64", "<c8", 8), ("c128", "<c16", 16)] {
        folder.report(1, &format!("--exec --dtype {dtype} --out out"));
        folder.report(1, &format!("--exec --dtype {dtype} --out out.npy"));
        let header = format!("{:117}\n", format!("{{'descr': '{code}', 'fortran_order': False, 'shape': (3, 3), }}"));
        let raw = folder.read("out");
        assert_eq!(folder.read("out.npy"), [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &raw].concat());
        assert_eq!(raw.len(), 9 * bytes);
    }
}

pub fn idle_ranks_get_one_warning() {
    let output = small().tnmpi(3, "--slices-min 0 --exec --check").output().unwrap();
    assert_eq!(report(&output)["slices"], 1);
    assert_eq!(stderr(&output), "rankwire: warning: more ranks (3) than slices (1), so some ranks are idle\n");
}

pub fn the_bar_is_drawn_only_for_a_terminal() {
    let folder = small();
    assert_eq!(stderr(&folder.tnmpi(2, "--exec").output().unwrap()), "");
    let mut watched = folder.launcher(2);
    watched.args(["env", "RANKWIRE_TERMINAL=1", crate::folder::TNMPI, "--net", "net.json", "--exec", "--json"]);
    let output = watched.output().unwrap();
    assert!(stderr(&output).contains(&format!("#] {0}/{0} slices", report(&output)["slices"])));
}

pub fn threads_are_shared_out_unless_set() {
    let (folder, cores) = (small(), std::thread::available_parallelism().unwrap().get());
    for ranks in [1, 2] {
        assert_eq!(folder.report(ranks, "")["threads"], (cores / ranks).max(1));
    }
    assert_eq!(report(&folder.tnmpi(2, "").env("RAYON_NUM_THREADS", "3").output().unwrap())["threads"], 3);
}

pub fn an_output_of_several_pieces_is_summed_whole() {
    let case = Case { inputs: vec![vec![0, 2], vec![1, 2]], output: vec![0, 1], sizes: vec![750, 750, 2] };
    let folder = Folder::new(&case, &[1.0; 3000]);
    folder.write("plan.json", r#"{"path": [[0, 1]], "sliced": [2]}"#);
    for saving in ["", "--checkpoint saved"] {
        folder.report(2, &format!("--exec --plan plan.json --data data --out out {saving}"));
        assert!(folder.read("out") == 2f64.to_le_bytes().repeat(750 * 750));
    }
}

pub fn the_target_size_bounds_a_single_tensor_and_a_refined_plan() {
    let single = Case { inputs: vec![vec![0, 1, 2]], output: vec![1, 0], sizes: vec![3, 4, 5] };
    let report = Folder::new::<f64>(&single, &[]).report(2, "--target-size 3 --exec --check");
    assert!(report["largest_intermediate"] == 3 && report["slices"] == 4, "{report}");
    let folder = small();
    folder.report(1, "--slices-min 0 --plan-out plan.json");
    let report = folder.report(2, "--plan plan.json --plan-time 0 --target-size 3");
    assert!(report["largest_intermediate"].as_u64().unwrap() <= 3);
}
