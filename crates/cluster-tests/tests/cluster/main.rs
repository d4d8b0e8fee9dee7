//! Jobs on several hosts, each a set of namespaces that the test makes. They need root, `sshd`, `ip`, Slurm and
//! Grid Engine.

mod faults;
mod grid_engine;
mod hosts;
mod job;
mod networks;
mod pmi;
mod pmix;
mod slurm;
mod slurm_step;
mod spawning;
mod ssh;
mod starting;

const RANKWIRE: &str = env!("CARGO_BIN_EXE_cluster-rankwire");
const RANK: &str = env!("CARGO_BIN_EXE_cluster-rank");

/// Whether a test can run. One that cannot says so, and fails in CI.
fn can_run(condition: bool, needs: &str) -> bool {
    assert!(condition || std::env::var_os("CI").is_none(), "this test needs {needs}");
    if !condition {
        eprintln!("skipped: this test needs {needs}");
    }
    condition
}

/// The size of a test that can be made larger.
fn count(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}
