//! The interpreter notices the faults that the other tests rely on it to notice.

use super::interpreter::{self, Process};
use crate::{Buffer, Peer, Round, Schedule, Span, Step, Team};

const SEND: Span = Buffer::Send.stream(8);
const RECEIVE: Span = Buffer::Receive.stream(8);

/// Runs two ranks, each with the steps for its peer.
fn run(steps: impl Fn(Peer) -> Vec<Step>) {
    let mut processes = [0, 1].map(|rank| {
        let schedule = Schedule { steps: steps(Peer::Local(1 - rank)), ..Schedule::default() };
        Process::new(Team { slot_bytes: 8, ..Team::new(rank, 2) }, schedule, vec![vec![0; 8]], vec![vec![0; 8]])
    });
    interpreter::run(&mut processes, u32::wrapping_add, &mut fastrand::Rng::with_seed(0));
}

#[test]
#[should_panic(expected = "deadlock")]
fn relying_on_buffering_is_a_deadlock() {
    run(|peer| vec![Step::Send { to: peer, from: SEND }, Step::Wait, Step::Receive { from: peer, into: RECEIVE }]);
}

#[test]
#[should_panic(expected = "overlaps the unfinished")]
fn receiving_into_an_unfinished_send_is_a_hazard() {
    run(|peer| vec![Step::Send { to: peer, from: RECEIVE }, Step::Receive { from: peer, into: RECEIVE }]);
}

#[test]
#[should_panic(expected = "length")]
fn a_message_must_fill_its_receive() {
    run(|peer| vec![Step::Send { to: peer, from: SEND.part(0, 4) }, Step::Receive { from: peer, into: RECEIVE }]);
}

#[test]
#[should_panic(expected = "writes the send buffer")]
fn the_send_buffer_is_read_only() {
    run(|_| vec![Step::Copy { from: RECEIVE, into: SEND }]);
}

#[test]
#[should_panic(expected = "comes too early")]
fn a_round_of_slots_must_await_every_rank() {
    run(|_| vec![Step::Signal { level: 0, round: Round::All, from: SEND }; 2]);
}
