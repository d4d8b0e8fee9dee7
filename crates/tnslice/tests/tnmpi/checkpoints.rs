//! Stopping and resuming. With `--max-time 0` a run does a small, fixed amount of work.

use std::process::Stdio;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tnslice::exec::{Complex32, Total};

use crate::folder::{Folder, clique, stderr, stopped_report};
use crate::naive::Case;

pub const RUN: &str = "--exec --data data --out out --checkpoint saved";

/// The folder, with a checkpoint part of the way through, and the right result.
pub fn stopped() -> (Folder, Vec<f64>) {
    let case = Case { output: vec![4, 1], ..clique(5, 3) };
    let data: Vec<f64> = (0..5 * 81).map(|index| f64::from(index * index % 7) - 2.0).collect();
    let folder = Folder::new(&case, &data);
    folder.stops(2, &format!("{RUN} --slices-min 1000 --max-time 0"));
    assert!(!folder.path("out").exists());
    (folder, case.sum(&data))
}

/// The one number in a checkpoint.
fn saved_sum(bytes: &[u8]) -> f64 {
    let mut total = Total::<f64>::zeroed(1);
    total.bins[0] = bytemuck::pod_read_unaligned(&bytes[bytes.len() - 48..][..40]);
    total.to_scaled().unwrap().get(0).unwrap()
}

pub fn a_stopped_run_resumes_on_any_number_of_ranks() {
    let ((folder, expected), mut random) = (stopped(), Rng::with_seed(1));
    let mut left = u64::MAX;
    for search in ["", "--plan-time 100", "--slices-min 0"] {
        let report = folder.stops(random.usize(1..=3), &format!("{RUN} {search} --max-time 0"));
        let now = report["slices_left"].as_u64().unwrap();
        assert!((1..left).contains(&now), "{report}");
        left = now;
    }
    // The second finds nothing left to do.
    for ranks in [5, 2] {
        assert_eq!(folder.report(ranks, RUN)["complete"], true);
        assert_eq!(folder.numbers::<f64>("out"), expected);
    }
}

pub fn a_run_in_single_precision_resumes() {
    let case = Case { output: vec![4, 1], ..clique(5, 3) };
    let data = case.data::<Complex32>(&mut Rng::with_seed(1));
    let folder = Folder::new(&case, &data);
    folder.stops(2, &format!("{RUN} --dtype c64 --slices-min 1000 --max-time 0"));
    folder.refuses(2, RUN, "--dtype c64, not f64");
    folder.report(3, &format!("{RUN} --dtype c64"));
    assert_eq!(folder.numbers::<Complex32>("out"), case.sum(&data));
}

pub fn a_killed_run_keeps_each_finished_slice_once() {
    // Far too many slices to finish, and each adds exactly 1.
    let folder = Folder::new(&clique(9, 2), &[1.0; 9 << 8]);
    let path: Vec<_> = (0..8).map(|_| [0, 1]).collect();
    folder.write("plan.json", json!({"path": path, "sliced": Vec::from_iter(0..36)}).to_string());
    let sum = || Some(saved_sum(&std::fs::read(folder.path("saved")).ok()?));
    let mut job = folder.tnmpi(3, &format!("{RUN} --plan plan.json")).stderr(Stdio::null()).spawn().unwrap();
    // The first save comes at once; wait for a later one.
    let mut first = None;
    while first.is_none_or(|first| sum() == Some(first)) {
        assert!(job.try_wait().unwrap().is_none());
        first = first.or_else(sum);
        std::thread::sleep(Duration::from_millis(20));
    }
    job.kill().unwrap();
    job.wait().unwrap();
    let report: Value = folder.stops(2, &format!("{RUN} --max-time 0"));
    let count = |field: &str| report[field].as_f64().unwrap();
    assert!(count("slices_resumed") > first.unwrap());
    assert_eq!(sum(), Some(count("slices") - count("slices_left")));
}

pub fn a_checkpoint_never_meets_other_inputs() {
    let (folder, _) = stopped();
    let (saved, mut data) = (folder.read("saved"), folder.read("data"));
    data[100] ^= 1;
    folder.write("other", data);
    folder.write("other.json", Case { output: vec![1, 4], ..clique(5, 3) }.json());
    folder.report(1, "--slices-min 0 --plan-out plan.json");
    folder.refuses(2, &format!("{RUN} --data other"), "other input data");
    folder.refuses(2, "--exec --checkpoint saved", "other input data");
    folder.refuses(2, &format!("{RUN} --net other.json"), "another network");
    folder.refuses(2, &format!("{RUN} --plan plan.json"), "another plan");
    folder.refuses(2, "--exec --checkpoint saved --dtype c128", "--dtype f64, not c128");
    assert_eq!(folder.read("saved"), saved);

    let mut flipped = saved.clone();
    flipped[saved.len() - 12] ^= 1;
    let broken: [(&[u8], _); 5] = [
        (&flipped, "damaged"),
        (&saved[..saved.len() - 8], "damaged"),
        (&saved[..18], "damaged"),
        (b"tnmpi checkpoint 4\n", "version"),
        (b"notes", "not a checkpoint"),
    ];
    for (content, reason) in broken {
        folder.write("saved", content);
        folder.refuses(2, RUN, reason);
        assert_eq!(folder.read("saved"), content);
    }
}

pub fn version_1_still_opens() {
    let (folder, expected) = stopped();
    folder.write("saved", include_bytes!("samples/version-1.checkpoint"));
    assert!(folder.report(3, RUN)["slices_resumed"].as_u64().unwrap() > 0);
    assert_eq!(folder.numbers::<f64>("out"), expected);
}

pub fn version_3_still_opens() {
    let (folder, expected) = stopped();
    folder.write("saved", include_bytes!("samples/version-3.checkpoint"));
    assert!(folder.report(3, RUN)["slices_resumed"].as_u64().unwrap() > 0);
    assert_eq!(folder.numbers::<f64>("out"), expected);
}

pub fn a_run_that_finishes_no_slice_fails() {
    let folder = Folder::new(&clique(5, 7), &vec![1.0; 5 * 2401]);
    // Afresh, and resumed.
    for _ in 0..2 {
        folder.refuses(2, &format!("{RUN} --slices-min 0 --max-time 0"), "a larger --max-time");
    }
}

pub fn a_stopped_run_warns_of_an_earlier_result() {
    let (folder, _) = stopped();
    folder.write("out", "old");
    let output = folder.tnmpi(2, &format!("{RUN} --max-time 0")).output().unwrap();
    stopped_report(&output);
    assert_eq!(folder.read("out"), b"old");
    assert!(stderr(&output).starts_with("rankwire: warning: this run has no result, so out still holds what it held"));
}

pub fn slices_run_during_meetings_count_once() {
    let folder = Folder::new(&clique(9, 2), &[1.0; 9 << 8]);
    folder.write("plan.json", json!({"path": vec![[0, 1]; 8], "sliced": Vec::from_iter(0..36)}).to_string());
    let mut watched = folder.launcher(3);
    watched.args(["env", "RANKWIRE_TERMINAL=1", crate::folder::TNMPI, "--net", "net.json", "--plan", "plan.json"]);
    let report = stopped_report(&watched.args(RUN.split(' ')).args(["--json", "--max-time", "2"]).output().unwrap());
    let sum = saved_sum(&folder.read("saved"));
    assert_eq!(sum, report["slices"].as_f64().unwrap() - report["slices_left"].as_f64().unwrap());
}
