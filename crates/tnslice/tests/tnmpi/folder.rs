//! A scratch folder in which jobs run.

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tnslice::exec::Scalar;

use crate::naive::Case;

/// The first argument that makes this test's program the launcher.
pub const AS_MPIEXEC: &str = "--as-mpiexec";
pub const TNMPI: &str = env!("CARGO_BIN_EXE_tnmpi");

pub struct Folder(tempfile::TempDir);

impl Folder {
    /// With the case as `net.json`, and `data`.
    pub fn new<T: Scalar>(case: &Case, data: &[T]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("net.json", case.json());
        folder.write("data", bytemuck::cast_slice(data));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn numbers<T: Scalar>(&self, name: &str) -> Vec<T> {
        self.read(name).chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
    }

    /// `mpiexec -n RANKS`, still without its program.
    pub fn launcher(&self, ranks: usize) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([AS_MPIEXEC, "-n", &ranks.to_string()]).current_dir(self.0.path());
        command.env_remove("RAYON_NUM_THREADS").env_remove("RANKWIRE_TERMINAL");
        command
    }

    /// On `net.json`, unless the arguments name another.
    pub fn tnmpi(&self, ranks: usize, arguments: &str) -> Command {
        let mut command = self.launcher(ranks);
        command.args([TNMPI, "--net", "net.json", "--trials", "2", "--json"]).args(arguments.split_whitespace());
        command
    }

    pub fn report(&self, ranks: usize, arguments: &str) -> Value {
        report(&self.tnmpi(ranks, arguments).output().unwrap())
    }

    pub fn stops(&self, ranks: usize, arguments: &str) -> Value {
        stopped_report(&self.tnmpi(ranks, arguments).output().unwrap())
    }

    pub fn refuses(&self, ranks: usize, arguments: &str, reason: &str) {
        refused(&self.tnmpi(ranks, arguments).output().unwrap(), reason);
    }
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub fn report(output: &Output) -> Value {
    assert!(output.status.success(), "{}", stderr(output));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Of a run that `--max-time` stopped.
pub fn stopped_report(output: &Output) -> Value {
    assert_eq!(output.status.code(), Some(75), "{}", stderr(output));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["complete"], false);
    report
}

pub fn refused(output: &Output, reason: &str) {
    let stderr = stderr(output);
    let lines: Vec<_> = stderr.lines().filter(|line| !line.starts_with("rankwire: warning:")).collect();
    let one_message = matches!(lines[..], [line] if line.starts_with("rankwire: ") && line.contains(reason));
    assert!(output.status.code() == Some(1) && one_message, "expected '{reason}', got {}: {stderr}", output.status);
}

/// Every pair of `tensors` shares a leg.
pub fn clique(tensors: usize, size: usize) -> Case {
    let mut case = Case { inputs: vec![Vec::new(); tensors], output: Vec::new(), sizes: Vec::new() };
    for (first, second) in (0..tensors).flat_map(|first| (0..first).map(move |second| (first, second))) {
        case.inputs[first].push(case.sizes.len());
        case.inputs[second].push(case.sizes.len());
        case.sizes.push(size);
    }
    case
}
