//! How processes become ranks.

use crate::{fake_rank, fakes, mpiexec, run, shell, sorted_lines};
use rankwire_bootstrap::Invitation;
use rankwire_bootstrap::wire::{Message, VERSION};
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::Command;

fn without_launcher() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(fake_rank::ARGUMENTS).env("FAKE_RANK", "introduce");
    command
}

#[test]
fn ranks_learn_who_they_are_and_the_transport() {
    let rank = without_launcher();
    let mut job = mpiexec(2);
    job.args(["--transport", "tcp"]).arg(rank.get_program()).args(rank.get_args()).env("FAKE_RANK", "introduce");
    let outcome = run(&mut job);
    assert_eq!(outcome.status, Some(0));
    assert_eq!(sorted_lines(&outcome.stderr), ["0 of 2 over Some(\"tcp\")", "1 of 2 over Some(\"tcp\")"]);
}

#[test]
fn a_job_shares_one_secret_that_no_other_job_has() {
    let [first, second] = [(); 2].map(|()| run(&mut fakes(2, "secret")).stderr);
    assert_eq!(sorted_lines(&first)[0], sorted_lines(&first)[1]);
    assert_ne!(first, second);
}

#[test]
fn many_ranks_start_under_a_low_descriptor_limit() {
    let job = fakes(256, "plain");
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -Sn 64; exec \"$0\" \"$@\""]).arg(job.get_program()).args(job.get_args());
    let outcome = run(limited.env("FAKE_RANK", "plain"));
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
}

#[test]
fn addresses_longer_than_a_socket_buffer_are_exchanged() {
    assert_eq!(run(&mut fakes(3, "long-addresses")).status, Some(0));
}

#[test]
fn a_program_that_a_rank_starts_is_a_world_of_one_and_cannot_end_the_job() {
    let outcome = run(&mut fakes(2, "parent"));
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    assert_eq!(outcome.stderr.matches("0 of 1 ").count(), 2);
}

#[test]
fn a_program_that_a_rank_starts_in_the_background_is_a_world_of_one() {
    for mut job in [fakes(2, "background"), shell(2, "rank background; true")] {
        let outcome = run(&mut job);
        assert_eq!((outcome.status, &*outcome.stderr), (Some(0), &*"0 of 1 over None\n".repeat(2)));
    }
}

#[test]
fn a_wrong_key_or_rank_is_refused() {
    for change in ["RANKWIRE_KEY=1", "RANKWIRE_RANK=9"] {
        let outcome = run(&mut shell(1, &format!("export {change}; rank plain")));
        assert!(outcome.status == Some(1) && outcome.stderr.contains("did not accept"), "{outcome:?}");
    }
}

#[test]
fn with_no_launcher_a_program_is_alone_unless_another_launcher_started_it() {
    assert_eq!(run(&mut without_launcher()).stderr, "0 of 1 over None\n");
    let outcome = run(without_launcher().env("PMI_SIZE", "4"));
    assert!(outcome.status == Some(1) && outcome.stderr.contains("PMI_SIZE=4"), "{outcome:?}");
    assert_eq!(run(fakes(2, "plain").env("PMI_SIZE", "4")).status, Some(0));
}

#[test]
fn a_rank_that_has_lost_our_variables_blames_no_other_launcher() {
    let script = "unset RANKWIRE_LAUNCHER RANKWIRE_KEY; rank introduce";
    let outcome = run(&mut shell(2, script));
    assert!(outcome.status == Some(1) && outcome.stderr.contains("RANKWIRE_LAUNCHER is missing"), "{outcome:?}");
    assert_eq!(run(&mut shell(1, script)).stderr, "0 of 1 over None\n");
}

#[test]
fn a_launcher_of_another_version_is_refused_naming_both() {
    let name = format!("rankwire-test-{}", std::process::id());
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    std::thread::spawn(move || {
        let (mut socket, mut refusal) = (listener.accept().unwrap().0, Message::Refused.encode());
        refusal[4] = 99;
        socket.write_all(&refusal).unwrap();
        socket.read_to_end(&mut Vec::new())
    });
    let stderr = run(without_launcher().envs(Invitation::new(&name, 0, 0).variables())).stderr;
    assert!(stderr.contains(&format!("version {VERSION} ")) && stderr.contains("version 99"), "{stderr}");
}

#[test]
fn options_reach_the_ranks() {
    let script = "echo $RANKWIRE_EAGER_LIMIT $RANKWIRE_SIZE \"$0\"; grep Cpus_allowed_list /proc/self/status";
    let outcome = run(mpiexec(1).args(["--eager-limit", "64", "--bind-to", "none", "sh", "-c", script, "a 'b'"]));
    let ours = std::fs::read_to_string("/proc/self/status").unwrap();
    let processors = ours.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap();
    assert_eq!(outcome.stdout, format!("64 1 a 'b'\n{processors}\n"));
}

#[test]
fn by_default_no_two_ranks_have_the_same_processors() {
    let outcome = run(Command::new(env!("CARGO_BIN_EXE_mpirun")).args(["grep", "Cpus_allowed:", "/proc/self/status"]));
    let masks = sorted_lines(&outcome.stdout);
    assert!(!masks.is_empty() && masks.windows(2).all(|pair| pair[0] != pair[1]), "{masks:?}");
}
