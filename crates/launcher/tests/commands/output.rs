//! Standard input, output and error.

use crate::{can_run, mpiexec, run, shell, sorted_lines};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

#[test]
fn lines_written_in_pieces_stay_whole_and_on_their_stream() {
    let script = "for i in $(seq 300); do printf a; printf $RANKWIRE_RANK; echo z; done; echo error >&2";
    let outcome = run(&mut shell(4, script));
    assert_eq!(sorted_lines(&outcome.stdout), ["a0z", "a1z", "a2z", "a3z"].map(|line| [line; 300]).concat());
    assert_eq!(outcome.stderr, "error\n".repeat(4));
}

#[test]
fn lines_too_long_to_hold_stay_whole() {
    let outcome =
        run(&mut shell(3, "for i in 1 2; do head -c 2000000 /dev/zero | tr '\\0' $RANKWIRE_RANK; echo; done"));
    assert!(sorted_lines(&outcome.stdout) == ["0", "0", "1", "1", "2", "2"].map(|digit| digit.repeat(2_000_000)));
}

#[test]
fn last_lines_with_no_newline_are_neither_lost_nor_joined() {
    assert_eq!(run(&mut shell(3, "printf end")).stdout, "end\nend\nend");
    assert_eq!(run(&mut shell(1, "printf end >&2; exit 3")).stderr, "end\nrankwire: rank 0 exited with status 3\n");
}

#[test]
fn binary_input_reaches_only_rank_zero_and_comes_back_unchanged() {
    let data: Vec<u8> = (0..5_000_000_u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let mut job = mpiexec(3).arg("cat").stdin(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (job.stdin.take().unwrap(), data.clone());
    std::thread::spawn(move || stdin.write_all(&input));
    assert!(job.wait_with_output().unwrap().stdout == data);
}

#[test]
fn a_prompt_appears_before_its_answer_is_given() {
    let script = "[ $RANKWIRE_RANK = 1 ] || { printf 'name? '; read name; echo hello $name; }";
    let mut job = shell(2, script).stdin(Stdio::piped()).spawn().unwrap();
    let mut prompt = [0; 6];
    job.stdout.as_mut().unwrap().read_exact(&mut prompt).unwrap();
    job.stdin.take().unwrap().write_all(b"you\n").unwrap();
    assert_eq!([&prompt[..], &job.wait_with_output().unwrap().stdout].concat(), b"name? hello you\n");
}

#[test]
fn a_progress_bar_of_any_rank_appears_before_its_line_ends() {
    let script = "[ $RANKWIRE_RANK = 0 ] && exec cat; while :; do printf '\\rbar'; sleep 0.01; done";
    let mut job = shell(2, script).stdin(Stdio::piped()).spawn().unwrap();
    let mut shown = Vec::new();
    let mut read_until = |end: &[u8]| {
        while !shown.ends_with(end) {
            shown.push(0);
            job.stdout.as_mut().unwrap().read_exact(shown.last_chunk_mut::<1>().unwrap()).unwrap();
            assert!(shown.len() < 20_000, "{end:?} was held back");
        }
    };
    read_until(b"\rbar");
    job.stdin.as_mut().unwrap().write_all(b"warning\n").unwrap();
    read_until(b"bar\nwarning\n");
    drop(job.stdout.take());
    assert_eq!(job.wait().unwrap().code(), Some(141));
}

#[test]
fn what_python_has_printed_survives_its_death() {
    if !can_run(Command::new("python3").arg("-V").output().is_ok(), "python3") {
        return;
    }
    let mut job = mpiexec(1);
    job.args(["python3", "-c", "import os; print('step one'); os.kill(os.getpid(), 9)"]);
    assert_eq!(run(job.env_remove("PYTHONUNBUFFERED")).stdout, "step one\n");
    assert_eq!(run(job.env("PYTHONUNBUFFERED", "")).stdout, "", "the user's own value was replaced");
}

#[test]
fn under_any_limit_on_processes_output_arrives_or_the_limit_is_named() {
    // The limit counts all of a user's processes and does not bind root, so the job runs as a user who has no other.
    if !can_run(rustix::process::geteuid().is_root(), "root") {
        return;
    }
    let (folder, user) = (tempfile::tempdir().unwrap(), 40_000 + std::process::id() % 20_000);
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(run(Command::new("cp").arg(mpiexec(1).get_program()).arg(folder.path())).status, Some(0));
    let outcomes = (1..=8).map(|limit| {
        let mut job = Command::new("prlimit");
        job.arg(format!("--nproc={limit}")).args(["./mpiexec", "-n", "2", "sh", "-c"]);
        job.arg("echo out; echo error >&2; exec sleep 0.2").env_clear().env("PATH", "/usr/bin:/bin");
        run(job.current_dir(&folder).uid(user).gid(user))
    });
    let (ran, refused): (Vec<_>, Vec<_>) = outcomes.partition(|outcome| outcome.status == Some(0));
    assert!(
        !ran.is_empty() && ran.iter().all(|it| it.stdout == "out\nout\n" && it.stderr == "error\nerror\n"),
        "{ran:?}"
    );
    assert!(!refused.is_empty() && refused.iter().all(|it| it.stderr.contains("ulimit -u")), "{refused:?}");
}

#[test]
fn a_closed_reader_ends_the_job_quietly() {
    let mut job = mpiexec(3).arg("yes").spawn().unwrap();
    job.stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
    let output = job.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(141), &b""[..]));
}

#[test]
fn a_stalled_reader_does_not_delay_the_report_of_a_failure() {
    let mut job = shell(2, "[ $RANKWIRE_RANK = 0 ] && exec yes; exit 3").spawn().unwrap();
    let mut report = [0; 37];
    job.stderr.as_mut().unwrap().read_exact(&mut report).unwrap();
    assert_eq!(&report, b"rankwire: rank 1 exited with status 3");
    assert_eq!(job.wait_with_output().unwrap().status.code(), Some(3));
}

#[test]
fn output_that_cannot_be_written_fails_the_job() {
    let outcome = run(shell(1, "echo lost").stdout(std::fs::File::create("/dev/full").unwrap()));
    assert!(outcome.status == Some(1) && outcome.stderr.contains("No space left"), "{outcome:?}");
}
