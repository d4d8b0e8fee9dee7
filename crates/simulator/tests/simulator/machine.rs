//! Times that can be worked out by hand.

use rankwire_engine::{CommId, Party, Rank, SendMode, Tag};
use rankwire_simulator::costs::{ADAPTER_GAP, CACHE, Cluster, HOST, NETWORK, SOCKET};
use rankwire_simulator::{Job, Kind, Measure, Payloads, receive_buffer, send_buffer};

const CLUSTER: Cluster = Cluster { hosts: 3, sockets: 2, caches: 2, cores: 2 };
const BYTES: usize = 48_000;

/// One message between each pair.
fn messages(payloads: Payloads, pairs: &[(u32, u32)]) -> Measure {
    Job::new(CLUSTER).run(payloads, |engine, me| {
        for &(from, to) in pairs {
            if me == from as usize {
                engine.send(CommId::WORLD, Party::Rank(Rank(to)), Tag(0), SendMode::Standard, send_buffer(BYTES))?;
            } else if me == to as usize {
                engine.receive(CommId::WORLD, Party::Rank(Rank(from)), None, receive_buffer(BYTES))?.into_result()?;
            }
        }
        Ok(())
    })
}

fn assert_takes(measure: Measure, nanoseconds: f64) {
    assert!((measure.nanoseconds - nanoseconds).abs() < 1e-3, "{measure:?} should take {nanoseconds}");
}

#[test]
fn a_message_takes_the_costs_of_its_level_whether_it_is_counted_or_carried() {
    for (to, level, adapter) in [(1, CACHE, 0.0), (2, SOCKET, 0.0), (4, HOST, 0.0), (8, NETWORK, ADAPTER_GAP)] {
        for payloads in [Payloads::Counted, Payloads::Carried] {
            let measure = messages(payloads, &[(0, to)]);
            assert_takes(measure, 2.0 * level.gap + level.latency + adapter + BYTES as f64 * level.per_byte);
            assert_eq!((measure.operations, measure.connections), (1, 1));
        }
    }
}

#[test]
fn the_ranks_of_a_host_share_each_direction_of_its_adapter() {
    let (one, adapter) = (messages(Payloads::Counted, &[(0, 8)]), ADAPTER_GAP + BYTES as f64 * NETWORK.per_byte);
    assert_takes(messages(Payloads::Counted, &[(0, 8), (1, 16)]), one.nanoseconds + adapter);
    assert_takes(messages(Payloads::Counted, &[(8, 0), (16, 1)]), one.nanoseconds + adapter);
    assert_takes(messages(Payloads::Counted, &[(0, 8), (9, 1)]), one.nanoseconds);
}

#[test]
fn memory_is_that_of_the_rank_that_allocates_most() {
    let run = |bytes| {
        Job::new(CLUSTER).run(Payloads::Counted, |_, me| {
            std::hint::black_box(vec![0u8; bytes * (me % 3)]);
            Ok(())
        })
    };
    assert_eq!(run(500_000).memory - run(0).memory, 1_000_000);
}

#[test]
fn every_run_gives_the_same_figures() {
    let run = || {
        let mut job = Job::new(Cluster { hosts: 2, ..CLUSTER });
        Kind::Allreduce.cases().map(|case| case.run(&mut job).engine.nanoseconds).collect::<Vec<_>>()
    };
    assert_eq!(run(), run());
}

#[test]
#[should_panic(expected = "rank 1 waits for ever")]
fn a_run_that_cannot_end_fails() {
    Job::new(CLUSTER).run(Payloads::Counted, |engine, me| match me {
        1 => engine.receive(CommId::WORLD, Party::Any, None, receive_buffer(0)).map(drop),
        _ => Ok(()),
    });
}
