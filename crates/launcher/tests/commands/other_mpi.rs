//! Ranks that start an MPI which was not replaced. Bash stands in for one: it connects where MPICH or Open MPI would.

use crate::{mpiexec, run, shell};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

fn connect(variable: &str) -> String {
    format!("bash -c 'address=${{{variable}#*//}}; read reply </dev/tcp/${{address/:/\\/}}'")
}

#[test]
fn the_job_fails_and_names_the_rank_and_program_though_a_wrapper_hides_the_status() {
    for (variable, hosts) in
        [("PMI_PORT", &[][..]), ("PMIX_SERVER_URI2", &["--host", "a,b", "--launcher-exec", "sh -c 'eval \"$1\"'"])]
    {
        let script = format!("[ $RANKWIRE_RANK = 0 ] || {}; true", connect(variable));
        let outcome = run(mpiexec(2).args(hosts).args(["--timeout", "60", "sh", "-c", &script]));
        assert!(outcome.status == Some(1) && outcome.stderr.starts_with("rankwire: rank 1"), "{outcome:?}");
        assert!(outcome.stderr.contains("/bash has started an MPI that Rankwire cannot replace"), "{outcome:?}");
    }
}

#[test]
fn ranks_that_wait_for_it_in_mpi_init_do_not_get_the_blame() {
    let script = format!("if [ $RANKWIRE_RANK = 1 ]; then {}; else rank plain; fi", connect("PMI_PORT"));
    let outcome = run(&mut shell(3, &script));
    assert!(outcome.status == Some(1) && outcome.stderr.starts_with("rankwire: rank 1: /"), "{outcome:?}");
}

#[test]
fn a_connection_from_outside_the_job_is_closed_and_changes_nothing() {
    let script = "[ $RANKWIRE_RANK = 1 ] || { echo $PMI_PORT; read line; }";
    let mut job = mpiexec(2).args(["sh", "-c", script]).stdin(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(job.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    assert_eq!(TcpStream::connect(address).unwrap().read(&mut [0]).unwrap(), 0);
    job.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(job.wait().unwrap().success());
}

#[test]
fn a_single_rank_and_ranks_that_may_run_alone_are_shown_no_launcher() {
    let names = ["PMI_PORT", "PMI_FD", "PMIX_SERVER_URI2", "PMIX_SERVER_URI41", "OMPI_MCA_orte_local_daemon_uri"];
    for (ranks, allowed) in [(1, ""), (2, "1")] {
        let mut job = mpiexec(ranks);
        job.arg("env").envs(names.map(|name| (name, "outer"))).env("RANKWIRE_ALLOW_OTHER_MPI", allowed);
        let outcome = run(&mut job);
        assert!(outcome.stdout.contains("PMI_RANK=0"), "{outcome:?}");
        assert!(!names.iter().any(|name| outcome.stdout.contains(&format!("{name}="))), "{outcome:?}");
    }
}

#[test]
fn an_emptied_environment_is_warned_of_once() {
    for (ranks, command, warnings) in [(2, "env -i true", 1), (2, "env -u A true", 0), (1, "env -i true", 0)] {
        let outcome = run(mpiexec(ranks).args(command.split(' ')));
        assert_eq!((outcome.status, outcome.stderr.matches("'env -i' hides").count()), (Some(0), warnings));
    }
}
