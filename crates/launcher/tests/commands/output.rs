//! Standard input, output and error.

use crate::{mpiexec, run, shell, sorted_lines};
use std::io::{Read, Write};
use std::process::Stdio;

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
