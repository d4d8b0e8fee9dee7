//! From records to the file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::channel;

use rankwire_trace::{MAX_CHUNK, Recorder, Writer, report};
use serde_json::json;

use crate::job::{Job, Trace, stencil};

#[test]
fn each_arrow_joins_the_two_ends_of_one_message_whoever_pauses() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let ranks = random.usize(1..5);
        let (mut job, mut paused) = (Job::new(ranks), vec![false; ranks]);
        // A message's size is its identity.
        let (mut in_flight, mut expected) = (Vec::new(), BTreeSet::new());
        let mut shown = [0, 0];
        for size in 0..300 {
            let (rank, peer, tag) = (random.usize(..ranks), random.usize(..ranks), random.u32(..2));
            job.ranks[rank].thread = random.u32(..2);
            match random.u32(..10) {
                0 => {
                    paused[rank] ^= true;
                    job.pause(rank, paused[rank]);
                }
                1 => job.ranks[rank].recorder.flush(),
                2..6 => {
                    job.send(rank, peer, tag, size, "a.c:1");
                    in_flight.push(((rank, peer, tag), size, !paused[rank]));
                    shown[0] += usize::from(!paused[rank]);
                }
                _ => {
                    let Some(oldest) = in_flight.iter().position(|sent| sent.0 == (peer, rank, tag)) else { continue };
                    let (_, size, send_shown) = in_flight.remove(oldest);
                    job.receive(rank, peer, tag, "a.c:2");
                    expected.extend((send_shown && !paused[rank]).then_some(size));
                    shown[1] += usize::from(!paused[rank]);
                }
            }
        }
        let trace = job.trace(seed);
        let (sends, matches) = (trace.events("send"), trace.events("match"));
        assert_eq!([sends.len(), matches.len()], shown);
        assert_eq!([trace.events("MPI_Send").len(), trace.events("MPI_Recv").len()], shown);
        let tails: BTreeMap<_, _> = sends.iter().map(|send| (send["bind_id"].as_u64(), send)).collect();
        let arrows = matches.iter().filter(|head| head["flow_in"] == true).map(|head| {
            let tail = tails[&head["bind_id"].as_u64()];
            assert_eq!(tail["args"]["bytes"], head["args"]["bytes"]);
            assert_eq!(tail["ts"], head["args"]["sent_us"]);
            head["args"]["bytes"].as_u64().unwrap()
        });
        assert_eq!(arrows.collect::<BTreeSet<_>>(), expected, "seed {seed}");
    }
}

#[test]
fn a_match_says_how_it_went() {
    let mut job = Job::new(2);
    job.send(0, 1, 7, 10_000, "a.c:1");
    job.receive(1, 0, 7, "a.c:2");
    let expected = json!({
        "site": "a.c:2", "from": 0, "tag": 7, "bytes": 10_000, "protocol": "rendezvous", "transport": "shm",
        "order": "posted first", "waited_us": 1.1, "blocked_us": 1.1, "sent_us": 0.2, "sent_from": "a.c:1",
    });
    assert_eq!(job.trace(0).events("match")[0]["args"], expected);
}

#[test]
fn a_cancelled_message_does_not_take_the_next_ones_arrow() {
    let mut job = Job::new(2);
    job.send(0, 1, 0, 8, "cancelled.c:1");
    let message = job.message(1, 0, 0, 8);
    job.ranks[1].recorder.retracted(message);
    job.send(0, 1, 0, 8, "kept.c:2");
    job.receive(1, 0, 0, "a.c:3");
    assert_eq!(job.trace(0).events("match")[0]["args"]["sent_from"], "kept.c:2");
}

#[test]
fn a_call_that_pauses_ends_and_one_that_resumes_never_begins() {
    let mut job = Job::new(1);
    for paused in [true, false] {
        let call = job.enter(0, "MPI_Pcontrol", "a.c:1", None);
        job.pause(0, paused);
        job.leave(0, call);
    }
    let calls = job.trace(0).events("MPI_Pcontrol");
    assert_eq!((calls.len(), &calls[0]["dur"]), (1, &json!(0.2)));
}

#[test]
fn a_site_that_is_named_twice_has_one_name() {
    let (mut job, (trace, mut writer)) = (Job::new(1), Trace::create(1));
    let recorder = &mut job.ranks[0].recorder;
    assert_eq!(recorder.name("app+0x10"), recorder.name("app+0x10"));
    (0..2).for_each(|_| job.send(0, 0, 0, 0, "app+0x10"));
    job.feed(&mut writer, 0);
    drop(writer);
    assert_eq!(trace.events("MPI_Send")[1]["args"]["site"], "app+0x10");
}

#[test]
fn names_and_chunks_are_bounded() {
    let mut job = Job::new(1);
    job.send(0, 0, 0, 0, &"€".repeat(20_000));
    (0..70_000).for_each(|number| _ = job.ranks[0].recorder.name(&number.to_string()));
    job.send(0, 0, 0, 0, "one too many");
    job.ranks[0].recorder.flush();
    let chunks: Vec<_> = job.ranks[0].chunks.try_iter().collect();
    assert!(chunks.iter().all(|chunk| chunk.len() <= MAX_CHUNK));
    let (trace, mut writer) = Trace::create(1);
    chunks.iter().for_each(|chunk| writer.feed(0, chunk).unwrap());
    writer.finish().unwrap();
    let sends = trace.events("send");
    assert_eq!(sends[0]["args"]["site"], "€".repeat(1365));
    assert_eq!(sends[1]["args"]["site"], "(too many names)");
}

#[test]
fn a_chunk_that_comes_twice_is_refused() {
    let ((_trace, mut writer), (outlet, chunks)) = (Trace::create(1), channel());
    let mut recorder = Recorder::new(move |chunk| outlet.send(chunk.to_vec()).unwrap());
    recorder.name("MPI_Barrier");
    recorder.flush();
    let chunk = chunks.recv().unwrap();
    writer.feed(0, &chunk).unwrap();
    assert!(writer.feed(0, &chunk).unwrap_err().to_string().contains("chunk 0 is out of order"));
}

#[test]
fn a_damaged_chunk_ends_only_its_rank_and_leaves_a_readable_file() {
    let mut job = stencil(2, 1);
    let [good, other] = [0, 1].map(|rank| {
        job.ranks[rank].recorder.flush();
        job.ranks[rank].chunks.recv().unwrap()
    });
    let mut refused = 0;
    for seed in 0..200 {
        let (mut random, mut bad) = (fastrand::Rng::with_seed(seed), good.clone());
        (0..random.u32(1..8)).for_each(|_| bad[random.usize(..good.len())] = random.u8(..));
        bad.truncate(random.usize(1..10 * good.len()));
        let (trace, mut writer) = Trace::create(2);
        if let Err(error) = writer.feed(0, &bad) {
            assert!(error.to_string().starts_with("the trace of rank 0 is damaged"), "{error}");
            writer.feed(0, &bad).unwrap();
            refused += 1;
        }
        writer.feed(1, &other).unwrap();
        writer.finish().unwrap();
        assert_eq!(trace.events("MPI_Send").iter().filter(|call| call["tid"] == 2000).count(), 22);
        // Most of the time goes to the page, so only some get one.
        assert!(seed % 8 != 0 || report(&trace.path).is_ok(), "seed {seed}");
    }
    assert!(refused > 50);
}

#[test]
fn a_lost_chunk_is_noticed() {
    let mut job = stencil(2, 40);
    let error = Trace::create(2).1.feed(1, &job.ranks.remove(1).chunks.iter().nth(1).unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "the trace of rank 1 is damaged, and ends here: chunk 1 is out of order");
}

#[test]
fn a_file_that_cannot_be_written_is_an_error_before_the_job_starts() {
    for (path, cause) in [("/dev/full", "No space left"), ("/no/such/folder/job.json", "No such file")] {
        let error = Writer::create(path, 2).err().unwrap().to_string();
        assert!(error.starts_with(&format!("cannot write the trace {path}: {cause}")), "{error}");
    }
}

#[test]
fn a_write_that_fails_midway_is_an_error_once() {
    use std::os::fd::AsRawFd;
    let (reader, pipe) = std::io::pipe().unwrap();
    let mut writer = Writer::create(format!("/dev/fd/{}", pipe.as_raw_fd()), 2).unwrap();
    drop(reader);
    let job = stencil(2, 40);
    let outcomes: Vec<_> = job.ranks[1].chunks.try_iter().take(2).map(|chunk| writer.feed(1, &chunk).is_ok()).collect();
    assert_eq!(outcomes, [false, true]);
}
