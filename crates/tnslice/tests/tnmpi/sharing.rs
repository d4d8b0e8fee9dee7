//! Slices that pass between ranks, and bits that do not depend on it.

use fastrand::Rng;
use serde_json::json;

use crate::folder::{Folder, TNMPI, clique, report};
use crate::naive::Case;

const RUN: &str = "--exec --data data --out out --plan plan.json";

/// Numbers of both signs and many sizes, whose plain sum would depend on its order. There are 3^`sliced` slices.
fn folder(sliced: usize) -> Folder {
    let (case, mut random) = (Case { output: vec![4, 1], ..clique(5, 3) }, Rng::with_seed(1));
    let data: Vec<_> = (0..5 * 81).map(|_| (random.f64() - 0.5) * 10f64.powi(random.i32(-3..3))).collect();
    let folder = Folder::new(&case, &data);
    folder.write("plan.json", json!({"path": vec![[0, 1]; 4], "sliced": Vec::from_iter(0..sliced)}).to_string());
    folder
}

pub fn the_bits_are_the_same_on_any_ranks_and_after_any_stops() {
    let folder = folder(6);
    folder.report(1, &format!("{RUN} --check"));
    let expected = folder.read("out");
    for ranks in [3, 1, 2] {
        folder.stops(ranks, &format!("{RUN} --checkpoint saved --max-time 0"));
    }
    for (ranks, more) in [(2, ""), (5, ""), (3, "--scaling-mode"), (4, "--checkpoint saved")] {
        folder.report(ranks, &format!("{RUN} {more}"));
        assert!(folder.read("out") == expected, "on {ranks} ranks with {more}");
    }
}

pub fn a_slow_rank_gives_slices_away_outside_scaling_mode() {
    let folder = folder(10);
    // Both ranks share one core, of which the second gets a tenth.
    let slowed = |more: &str| {
        let cores = rustix::thread::sched_getaffinity(None).unwrap();
        let core = (0..).find(|&core| cores.is_set(core)).unwrap().to_string();
        let script = r#"exec taskset -c "$0" nice -n $((10 * RANKWIRE_RANK)) "$@""#;
        let mut job = folder.launcher(2);
        job.args(["sh", "-c", script, &core, TNMPI, "--net", "net.json", "--json"]);
        let report = report(&job.args(RUN.split(' ')).args(more.split_whitespace()).output().unwrap());
        (report["slices_moved"].as_u64().unwrap(), folder.read("out"))
    };
    let (moved, expected) = slowed("--scaling-mode");
    assert_eq!(moved, 0);
    // It is the scheduler that makes one rank slow, so a run may have no need to move any.
    let mut runs = (0..20).map(|run| slowed(&format!("--checkpoint saved-{run}")));
    assert!(runs.any(|(moved, result)| {
        assert!(result == expected);
        moved > 0
    }));
}

pub fn the_estimate_follows_the_work_that_a_rank_has() {
    let seconds =
        |sliced, ranks| folder(sliced).report(ranks, "--plan plan.json")["estimated_seconds"].as_f64().unwrap();
    let (alone, shared) = (seconds(10, 1), seconds(10, 3));
    assert!((2.9..=3.1).contains(&(alone / shared)) && seconds(0, 1) < shared, "{alone} {shared}");
    let never = Folder::new::<f64>(&clique(6, 1000), &[]).report(1, "");
    assert!(never["estimated_seconds"].as_f64().unwrap() > 1e9);
}
