//! Blocking sends, receives and probes.

use std::cell::Cell;
use std::time::Duration;

use fastrand::Rng;
use rankwire_engine::{
    Awaited, Buffer, BufferOwner, BufferSize, CommId, ErrorClass, MAX_TAG, Party, Platform, Result, SendMode, Status,
    Tag,
};

use crate::cluster::{Engine, LENGTHS, clusters, small_clusters, wait_until};
use crate::scheduler::{Virtual, dawdle};
use crate::{WORLD, buffer, party, source};

const MODES: [SendMode; 4] = [SendMode::Standard, SendMode::Synchronous, SendMode::Buffered, SendMode::Ready];
/// Tells the sender of a ready send that its receive is posted.
const POSTED: Tag = MAX_TAG;

pub fn random_words(rng: &mut Rng) -> Vec<u64> {
    (0..LENGTHS[rng.usize(..LENGTHS.len())]).map(|_| rng.u64(..)).collect()
}

pub fn wait_for_probe(engine: &mut Engine, comm: CommId, from: Party, tag: Option<Tag>) -> Result<Status> {
    engine.wait_until(|_| Awaited::default(), |engine| engine.probe(comm, from, tag).transpose())
}

#[derive(Clone, Copy)]
enum Receipt {
    Plain,
    Probed,
    Claimed,
}

pub struct Message {
    from: usize,
    to: usize,
    tag: Tag,
    mode: SendMode,
    words: Vec<u64>,
    pattern: (Party, Option<Tag>),
    receipt: Receipt,
}

/// Each rank does its part of the list in order, so none waits for ever. Most messages share a tag, and only the rule
/// that none overtakes another keeps them apart. One that is received from any source has a tag of its own.
pub fn random_messages(size: usize, count: u32, rng: &mut Rng) -> Vec<Message> {
    let message = |number| {
        let (from, is_from_any) = (rng.usize(..size), rng.u8(..4) == 0);
        let tag = Tag(if is_from_any { 2 + number } else { rng.u32(..2) });
        Message {
            from,
            to: (from + rng.usize(1..size)) % size,
            tag,
            mode: MODES[rng.usize(..MODES.len())],
            words: random_words(rng),
            pattern: if is_from_any { (Party::Any, Some(tag)) } else { (party(from), rng.bool().then_some(tag)) },
            receipt: [Receipt::Plain, Receipt::Probed, Receipt::Claimed][rng.usize(..3)],
        }
    };
    (0..count).map(message).collect()
}

impl Message {
    fn send(&self, engine: &mut Engine, comm: CommId) -> Result<()> {
        if self.mode == SendMode::Ready {
            engine.receive(comm, party(self.to), Some(POSTED), Buffer::default())?.into_result()?;
        }
        let mut words = self.words.clone();
        engine.send(comm, party(self.to), self.tag, self.mode, source(&words))?;
        // The buffer is the program's again.
        words.fill(0);
        Ok(())
    }

    fn receive(&self, engine: &mut Engine, comm: CommId) -> Result<Status> {
        let ((from, tag), mut words) = (self.pattern, vec![0; self.words.len() + 1]);
        let (room, mut probed) = (buffer(&mut words), None);
        let done = match (self.mode, self.receipt) {
            (SendMode::Ready, _) => {
                let receive = engine.start_receive(comm, from, tag, room)?;
                engine.send(comm, party(self.from), POSTED, SendMode::Standard, Buffer::default())?;
                engine.wait(receive)
            }
            (_, Receipt::Plain) => engine.receive(comm, from, tag, room),
            (_, Receipt::Probed) => {
                probed = Some(wait_for_probe(engine, comm, from, tag)?);
                engine.receive(comm, from, tag, room)
            }
            (_, Receipt::Claimed) => {
                let (message, status) =
                    engine.wait_until(|_| Awaited::default(), |engine| engine.claim(comm, from, tag).transpose())?;
                probed = Some(status);
                engine.start_claimed_receive(message, room).and_then(|receive| engine.wait(receive))
            }
        };
        let status = done?.into_result()?;
        assert_eq!((status.source, status.tag, status.bytes), (party(self.from), Some(self.tag), 8 * self.words.len()));
        assert_eq!((words.pop(), probed.unwrap_or(status)), (Some(0), status));
        assert_eq!(words, self.words);
        Ok(status)
    }
}

/// Does this rank's part, and returns the status of each receive.
pub fn pass_messages(engine: &mut Engine, comm: CommId, messages: &[Message]) -> Result<Vec<Status>> {
    let (me, mut statuses) = (engine.rank(comm)?.0 as usize, Vec::new());
    engine.attach_buffer(BufferOwner::Comm(comm), BufferSize::Automatic)?;
    for message in messages {
        if message.from == me {
            dawdle();
            message.send(engine, comm)?;
        } else if message.to == me {
            dawdle();
            statuses.push(message.receive(engine, comm)?);
        }
    }
    engine.detach_buffer(BufferOwner::Comm(comm)).map(|_| statuses)
}

#[test]
fn messages_of_every_mode_and_length_arrive_as_sent() {
    for cluster in clusters() {
        let messages = random_messages(cluster.size, 80, &mut cluster.rng());
        let received = cluster.run(|engine, _| pass_messages(engine, WORLD, &messages));
        assert_eq!(received.concat().len(), messages.len());
    }
}

#[test]
fn wildcards_keep_the_order_of_each_sender() {
    const EACH: usize = 6;
    for cluster in clusters() {
        let mut rng = cluster.rng();
        let sent: Vec<[_; EACH]> = (0..cluster.size).map(|_| [(); EACH].map(|()| random_words(&mut rng))).collect();
        cluster.run(|engine, me| {
            // All are under way at once, so that an eager one could overtake a rendezvous.
            let start = |(tag, words): (u32, &Vec<u64>)| {
                engine.start_send(WORLD, party(0), Tag(tag), SendMode::Standard, source(words))
            };
            let sends = (0..).zip(&sent[me]).map(start).collect::<Result<Vec<_>>>()?;
            let mut counts = vec![0; cluster.size];
            for _ in 0..if me == 0 { EACH * cluster.size } else { 0 } {
                let mut words = vec![0; LENGTHS[4]];
                let status = engine.receive(WORLD, Party::Any, None, buffer(&mut words))?.into_result()?;
                let from = (0..cluster.size).find(|&from| party(from) == status.source).unwrap();
                assert_eq!(status.tag, Some(Tag(counts[from] as u32)));
                assert_eq!(words[..status.bytes / 8], sent[from][counts[from]]);
                counts[from] += 1;
            }
            sends.into_iter().try_for_each(|send| engine.wait(send)?.into_result().map(drop))
        });
    }
}

#[test]
fn exchanges_shift_data_round_a_ring_and_along_a_line() {
    for cluster in clusters() {
        let size = cluster.size;
        let words = |rank: usize, length: usize| (0..length).map(|at| (rank << 16 | at) as u64).collect::<Vec<_>>();
        cluster.run(|engine, me| {
            let forms = [(false, true), (true, true), (false, false), (true, false)];
            for (length, (in_place, is_ring)) in LENGTHS.into_iter().flat_map(|it| forms.map(|form| (it, form))) {
                let to = (is_ring || me + 1 < size).then_some((me + 1) % size).map_or(Party::Nobody, party);
                let before = (is_ring || me > 0).then_some((me + size - 1) % size);
                let (from, own, mut room) = (before.map_or(Party::Nobody, party), words(me, length), words(me, length));
                let send = (to, Tag(1), (!in_place).then(|| source(&own)));
                dawdle();
                let status = engine.exchange(WORLD, send, (from, None, buffer(&mut room)))?.into_result()?;
                assert_eq!((status.source, status.bytes), (from, before.map_or(0, |_| 8 * length)));
                assert_eq!(room, words(before.unwrap_or(me), length));
            }
            Ok(())
        });
    }
}

#[test]
fn a_synchronous_send_waits_for_its_receive_and_a_buffered_one_does_not() {
    for (cluster, length) in small_clusters().zip(LENGTHS.into_iter().cycle()) {
        let (last, words) = (cluster.size - 1, vec![7; length]);
        let (is_buffered, is_posted) = (Cell::new(false), Cell::new(false));
        cluster.run(|engine, me| {
            if me == 0 {
                engine.attach_buffer(BufferOwner::Process, BufferSize::Automatic)?;
                engine.send(WORLD, party(last), Tag(0), SendMode::Buffered, source(&words))?;
                is_buffered.set(true);
                engine.send(WORLD, party(last), Tag(1), SendMode::Synchronous, source(&words))?;
                assert!(is_posted.get());
            } else if me == last {
                wait_until(engine, || is_buffered.get());
                wait_for_probe(engine, WORLD, party(0), Some(Tag(1)))?;
                // For so long that the sender's wait goes through every stage.
                let end = Virtual::now() + Duration::from_millis(300);
                wait_until(engine, || Virtual::now() >= end);
                is_posted.set(true);
                for tag in [1, 0] {
                    let mut room = vec![0; length];
                    engine.receive(WORLD, party(0), Some(Tag(tag)), buffer(&mut room))?.into_result()?;
                    assert_eq!(room, words);
                }
            }
            Ok(())
        });
    }
}

#[test]
fn a_message_that_does_not_fit_fills_the_buffer_and_no_more() {
    for cluster in small_clusters() {
        cluster.run(|engine, me| {
            let (to, from) = (party((me + 1) % cluster.size), party((me + cluster.size - 1) % cluster.size));
            for length in LENGTHS.into_iter().skip(1) {
                let (sent, mut room, fits) = (vec![7; length], vec![0; length], length / 2);
                let send = (to, Tag(0), Some(source(&sent)));
                let done = engine.exchange(WORLD, send, (from, None, buffer(&mut room[..fits])))?;
                assert_eq!(
                    (done.error.map(|it| it.class()), done.status.bytes),
                    (Some(ErrorClass::Truncate), 8 * fits)
                );
                assert_eq!(room, [vec![7; fits], vec![0; length - fits]].concat());
            }
            Ok(())
        });
    }
}
