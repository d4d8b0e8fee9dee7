//! `--device cuda`.

use fastrand::Rng;
use serde_json::json;
use tnslice::exec::{Complex32, Complex64, Gpu};

use crate::checkpoints::{RUN, stopped};
use crate::folder::{Folder, clique, refused};
use crate::naive::Case;
use crate::results::check;

pub fn asking_for_a_gpu_that_is_not_there_gets_one_message() {
    let folder = Folder::new(&clique(3, 2), &[1.0; 12]);
    let hidden = folder.tnmpi(3, "--exec --device cuda").env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
    refused(&hidden, "there is no GPU: NVIDIA's driver");
}

pub fn every_mode_and_type_gives_the_naive_sum() {
    let mut random = Rng::with_seed(2);
    check::<f32>(&mut random, 1, "--device cuda --dtype f32");
    check::<f64>(&mut random, 2, "--device cuda --plan-time 0.05");
    check::<Complex32>(&mut random, 3, "--device cuda --dtype c64 --partition");
    check::<Complex64>(&mut random, 2, "--device cuda --dtype c128 --scaling-mode --target-size 1");
}

pub fn a_checkpoint_moves_between_the_cpu_and_a_gpu() {
    let (folder, expected) = stopped();
    let mut left = u64::MAX;
    for device in ["cpu", "cuda", "cpu"] {
        let report = folder.stops(1, &format!("{RUN} --device {device} --max-time 0"));
        let now = report["slices_left"].as_u64().unwrap();
        assert!((1..left).contains(&now) && report["device"] == device, "{report}");
        left = now;
    }
    folder.report(2, &format!("{RUN} --device cuda"));
    assert_eq!(folder.numbers::<f64>("out"), expected);
}

pub fn slices_are_sized_to_the_memory_that_ranks_share() {
    // Any first step has a result of 2^42 elements.
    let folder = Folder::new::<f64>(&clique(5, 128), &[]);
    let free = Gpu::open(0).unwrap().free_bytes().unwrap();
    let mut planning = folder.tnmpi(2, "--device cuda --dtype f32 --slices-min 0");
    let first =
        std::env::var("CUDA_VISIBLE_DEVICES").map_or("0".into(), |all| all.split(',').take(1).collect::<String>());
    let report = crate::folder::report(&planning.env("CUDA_VISIBLE_DEVICES", first).output().unwrap());
    let peak = report["peak_gpu_bytes_per_rank"].as_u64().unwrap();
    assert!(peak <= free / 2 && report["slices"].as_u64().unwrap() > 1, "{report} in {free}");
}

pub fn a_plan_that_does_not_fit_is_refused() {
    let case = Case { inputs: vec![vec![0], vec![1], vec![0], vec![1]], output: vec![], sizes: vec![1 << 20; 2] };
    let folder = Folder::new::<f64>(&case, &[]);
    folder.write("plan.json", json!({"path": [[0, 1], [0, 2], [0, 1]], "sliced": []}).to_string());
    folder.refuses(2, "--exec --device cuda --plan plan.json", "too large for the GPU's memory: it needs");
}
