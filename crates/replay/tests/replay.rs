//! The file, the rulings of a script, and the explorer against a model of a job.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use rankwire_replay::{
    Call, CallKind, Entry, Explorer, Process, Record, Ruling, Script, Subject, Turn, Unrecorded, Writer,
};

const TEST: Call = Call { kind: CallKind::Test, argument: Some(1) };
const WAITSOME: Call = Call { kind: CallKind::Waitsome, argument: Some(3) };
const RECEIVE: Call = Call { kind: CallKind::Receive, argument: None };
const SECOND_PROGRAM: Process = Process { rank: 1, program: 2 };

/// As version 1 writes it. Every later version must read it.
const VERSION_1: &str = "\
rankwire record 1
ranks 2
1/2 polls 00000000000000000090
1/2 40 waitsome 3 0 2
1/2 1 recv - 7
1/2 cancel 5 yes
1/2 uses windows
1/2 41 finalize 2 1
";

fn entries() -> [Entry; 7] {
    [
        Entry::Polls(16),
        Entry::Choice { step: 40, call: WAITSOME, answer: vec![0, 2] },
        Entry::Polls(90),
        Entry::Choice { step: 1, call: RECEIVE, answer: vec![7] },
        Entry::Cancel { operation: 5, succeeded: true },
        Entry::Uses(Unrecorded::Windows),
        Entry::Choice { step: 41, call: Call::finalize(2), answer: vec![1] },
    ]
}

fn script() -> Script {
    let mut script = Script::default();
    assert!(entries().into_iter().all(|entry| script.add(entry)));
    script
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Record, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Record::read(file.path(), 2, |_| true).map_err(|error| error.to_string())
}

#[test]
fn version_1_is_written_and_read_however_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::create(file.path(), 2).unwrap();
    entries().iter().for_each(|entry| writer.write(SECOND_PROGRAM, entry).unwrap());
    assert_eq!(std::fs::read_to_string(&file).unwrap(), VERSION_1);
    let edited = format!("\u{feff}\n{}", VERSION_1.to_uppercase().replace('\n', " \r\n\r\n"));
    for text in [VERSION_1, VERSION_1.trim_end(), &edited] {
        let mut record = read(text).unwrap();
        assert_eq!((record.take(SECOND_PROGRAM), record.warnings().count()), (script(), 1));
    }
}

#[test]
fn a_file_that_cannot_be_replayed_is_refused_with_the_reason() {
    let with = |line: &str| format!("rankwire record 1\nranks 2\n0 0 recv - 1\n{line}\n");
    for (text, says) in [
        (String::new(), "not a record"),
        ("[{\"name\":\"rankwire_trace\"}]".into(), "not a record"),
        ("rankwire record 2\n".into(), "version 2, and this Rankwire reads version 1"),
        ("rankwire record 1\n".into(), "damaged at line 2"),
        ("rankwire record 1\nranks 3\n".into(), "of 3 ranks, and this job has 2"),
        (with("0 1 recv -"), "damaged at line 4"),
        (with("0 1 recv - 1 2"), "damaged at line 4"),
        (with("0 0 recv - 1"), "damaged at line 4"),
        (with("0 1 waitsome 3 2 2"), "damaged at line 4"),
        (with("\0\0\0"), "damaged at line 4"),
        (with("1 uses threads"), "rank 1 uses wildcards, tests or cancels in several threads"),
    ] {
        let error = read(&text).unwrap_err();
        assert!(error.contains(says), "{text}: {error}");
    }
    assert!(Record::read(Path::new("/dev/zero"), 2, |_| true).unwrap_err().to_string().contains("not a record"));
}

#[test]
fn a_record_replaces_no_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, VERSION_1).unwrap();
    assert!(Writer::create(file.path(), 2).err().unwrap().to_string().contains("exists already"));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), VERSION_1);
}

#[test]
fn polls_may_be_more_or_fewer_but_other_calls_must_be_the_same() {
    let (mut exact, mut early) = (script(), script());
    assert!((0..40).all(|_| exact.rule(TEST, |_| true) == Ruling::Answer(Vec::new())));
    assert!(matches!(exact.rule(TEST, |_| true), Ruling::ExtraPoll(_)));
    assert!(matches!(exact.rule(WAITSOME, |index| index != 2), Ruling::Diverged(_)));
    assert_eq!(exact.rule(WAITSOME, |_| true), Ruling::Answer(vec![0, 2]));
    assert!(matches!(exact.rule(Call::finalize(0), |_| true), Ruling::Diverged(_)));

    assert_eq!(early.rule(WAITSOME, |_| true), Ruling::EarlyAnswer(vec![0, 2]));
    let rulings = [RECEIVE; 3].map(|call| early.rule(call, |_| true));
    assert!(matches!(&rulings, [Ruling::Open, Ruling::Answer(sender), Ruling::Diverged(_)] if sender == &[7]));
}

/// Each rank receives one message from each of its senders, and left alone takes the lowest first.
fn run(explorer: &mut Explorer, senders: &[u32], backwards: bool) -> Vec<u32> {
    let mut orders = Vec::new();
    for (rank, &count) in (0..).zip(senders) {
        let (process, mut left) = (Process::of_rank(rank), BTreeSet::from_iter(0..count));
        let steering = explorer.steering(process);
        for turn in (0..count.into()).map(|number| Turn { subject: Subject::Receive, number }) {
            let sender = *steering.wishes.get(&turn).or(left.first()).unwrap();
            assert!(left.remove(&sender));
            let time = 10 * turn.number + u64::from(if backwards { 9 - rank } else { rank });
            explorer.chosen(process, turn, sender, time);
            left.iter().for_each(|&rival| explorer.rival(process, turn, rival));
            orders.push(sender);
        }
    }
    orders
}

#[test]
fn as_many_runs_as_there_are_orders_try_each_once() {
    for (senders, orders) in [(&[4][..], 24), (&[2, 2], 4), (&[3, 2, 3], 72)] {
        let (mut explorer, mut seen) = (Explorer::default(), BTreeSet::new());
        for number in 1..=orders {
            assert!(seen.insert(run(&mut explorer, senders, number % 3 == 0)));
            explorer.end_run(Duration::ZERO, orders - number);
        }
        assert_eq!((explorer.outcomes(), explorer.has_branches()), (orders, false));
    }
}
