//! Results beyond the range of their type.

use serde_json::{Value, json};
use tnslice::exec::{Complex32, Complex64, Scalar};

use crate::folder::{Folder, clique, refused};
use crate::naive::Case;

const TENSORS: usize = 700;

/// A ring of matrices `[[e, 1/e], [1/e, e]]` over `divisor`, and the decimal logarithm of its trace.
fn ring<T: Scalar>(divisor: f64) -> (Folder, f64) {
    let inputs = (0..TENSORS).map(|tensor| vec![tensor, (tensor + 1) % TENSORS]).collect();
    let matrix = [1f64, -1.0, -1.0, 1.0].map(|power| T::from_parts(power.exp() / divisor, 0.0));
    let folder = Folder::new(&Case { inputs, output: vec![], sizes: vec![2; TENSORS] }, &matrix.repeat(TENSORS));
    (folder, TENSORS as f64 * (matrix[0].magnitude() + matrix[1].magnitude()).log10())
}

fn assert_log10(report: &Value, expected: f64, tolerance: f64) {
    assert!((report["log10_abs"].as_f64().unwrap() - expected).abs() < tolerance, "{report} for {expected}");
}

pub fn every_mode_and_type_gives_the_right_exponent() {
    fn check<T: Scalar>(divisor: f64, arguments: &str, tolerance: f64) {
        let (folder, expected) = ring::<T>(divisor);
        let report = folder.report(3, &format!("--exec --data data --check {arguments}"));
        assert_log10(&report, expected, tolerance);
        let mantissa = &report["mantissas"][0];
        let mantissa = mantissa.as_f64().or(mantissa[0].as_f64()).unwrap();
        assert!((mantissa.log10() - expected.rem_euclid(1.0)).abs() < tolerance, "{report}");
        assert!(report["exponents"][0] == expected.floor() as i64 && report["result"] == json!([null]), "{report}");
    }
    for (divisor, [one, other]) in [(1.0, ["", "--partition"]), (10.0, ["--partition", ""])] {
        check::<f64>(divisor, one, 1e-11);
        check::<f32>(divisor, &format!("{other} --dtype f32"), 1e-4);
        check::<Complex64>(divisor, &format!("{other} --dtype c128"), 1e-11);
        check::<Complex32>(divisor, &format!("{one} --dtype c64"), 1e-4);
    }
}

pub fn ranks_with_sums_of_very_different_size_add_up() {
    let case = Case { inputs: vec![vec![0]; 3], output: vec![], sizes: vec![4] };
    let folder = Folder::new(&case, &[1e-300, 1e300, 0.0, 2e300].repeat(3));
    folder.write("plan.json", r#"{"path": [[0, 1], [0, 1]], "sliced": [0]}"#);
    for (ranks, saving) in [(1, ""), (4, ""), (5, "--checkpoint saved")] {
        let report = folder.report(ranks, &format!("--exec --data data --plan plan.json --check {saving}"));
        assert_log10(&report, 900.0 + 9f64.log10(), 1e-12);
    }
}

/// Each of 3^10 slices is 10^-1500.
fn tiny_slices() -> (Folder, f64) {
    (Folder::new(&clique(5, 3), &[1e-300; 5 * 81]), 10.0 * 3f64.log10() - 1500.0)
}

pub fn a_checkpoint_keeps_the_exponent() {
    let (folder, expected) = tiny_slices();
    for ranks in [2, 3] {
        folder.stops(ranks, "--exec --data data --checkpoint saved --slices-min 1000 --max-time 0");
    }
    assert_log10(&folder.report(2, "--exec --data data --checkpoint saved"), expected, 1e-11);
}

pub fn version_2_of_the_checkpoint_still_opens() {
    let (folder, expected) = tiny_slices();
    folder.write("saved", include_bytes!("samples/version-2.checkpoint"));
    let report = folder.report(3, "--exec --data data --checkpoint saved");
    assert!(report["slices_resumed"].as_u64().unwrap() > 0);
    assert_log10(&report, expected, 1e-11);
}

pub fn a_result_that_the_output_cannot_hold_is_reported_and_not_written() {
    for (element, reason) in [(1e20f32, "10^60.90, which single"), (1e-20, "10^-59.10, which single")] {
        let folder = Folder::new(&clique(3, 2), &[element; 12]);
        folder.write("out", "old");
        let output = folder.tnmpi(2, "--exec --data data --dtype f32 --out out").output().unwrap();
        refused(&output, &format!("cannot write out: the result reaches {reason}"));
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!((report["result"][0].as_f64().unwrap() / (8.0 * f64::from(element).powi(3)) - 1.0).abs() < 1e-6);
        assert_eq!(folder.read("out"), b"old");
    }
}
