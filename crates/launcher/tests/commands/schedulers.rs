//! Hosts that the environment names. The package `cluster-tests` has a real Slurm and Grid Engine.

use crate::{Outcome, run, sorted_lines};
use std::process::Command;

/// Runs a job whose ranks print their hosts, which is nothing for that of `mpiexec`. The file `hosts` holds `file`.
fn run_under(variables: &[(&str, &str)], file: &str, options: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("hosts"), file).unwrap();
    let mut job = Command::new(env!("CARGO_BIN_EXE_mpiexec"));
    job.args(["--launcher-exec", "sh -c 'export ON=$0; eval \"$1\"'"]).args(options.split_whitespace());
    job.args(["sh", "-c", "echo $RANKWIRE_RANK$ON"]).env_clear().env("PATH", "/usr/bin:/bin");
    run(job.envs(variables.iter().copied()).current_dir(&folder))
}

#[track_caller]
fn placed(variables: &[(&str, &str)], file: &str, options: &str) -> String {
    let outcome = run_under(variables, file, options);
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    sorted_lines(&outcome.stdout).join(" ")
}

#[test]
fn ranks_go_to_the_hosts_of_each_scheduler_and_default_host_file() {
    for (name, value, file) in [
        ("PBS_NODEFILE", "hosts", "a\na\nb\n"),
        ("LSB_MCPU_HOSTS", "a 2 b 1 ", ""),
        ("PE_HOSTFILE", "hosts", "a 2 all.q@a UNDEFINED\nb 1 all.q@b UNDEFINED\n"),
        ("LOADL_HOSTFILE", "hosts", "a\na\nb\n"),
        ("COBALT_NODEFILE", "hosts", "a\na\nb\n"),
        ("HYDRA_HOST_FILE", "hosts", "a:2\r\n\r\nb:1\r\n"),
        ("I_MPI_HYDRA_HOST_FILE", "hosts", "a:2\nb:1\n"),
        ("OMPI_MCA_orte_default_hostfile", "hosts", "a slots=2\nb slots=1\n"),
        ("PRTE_MCA_prte_default_hostfile", "hosts", "a slots=2\nb slots=1\n"),
    ] {
        assert_eq!(placed(&[(name, value)], file, ""), "0a 1a 2b", "{name}");
    }
}

#[test]
fn the_schedulers_name_for_this_host_needs_no_remote_shell() {
    let file = format!("{}\nb\n", rankwire_bootstrap::wire::host_name());
    assert_eq!(placed(&[("PBS_NODEFILE", "hosts")], &file, ""), "0 1b");
}

#[test]
fn the_command_line_outranks_a_default_host_file_which_outranks_the_scheduler() {
    let both = [("LSB_MCPU_HOSTS", "a 1 b 1"), ("HYDRA_HOST_FILE", "hosts")];
    assert_eq!([placed(&both, "b", ""), placed(&both, "b", "--host c")], ["0b", "0c"]);
    assert_eq!(placed(&[both[0], ("HYDRA_HOST_FILE", "")], "", ""), "0a 1b");
}

#[test]
fn a_list_that_cannot_be_read_is_an_error_unless_hosts_are_named() {
    let missing = [("PBS_NODEFILE", "gone")];
    let outcome = run_under(&missing, "", "-n 2");
    let is_explained = ["PBS_NODEFILE", "gone", "No such file", "--host"].iter().all(|it| outcome.stderr.contains(it));
    assert!(outcome.status == Some(2) && outcome.stdout.is_empty() && is_explained, "{outcome:?}");
    assert_eq!(placed(&missing, "", "-n 2 --host localhost"), "0 1");
}
