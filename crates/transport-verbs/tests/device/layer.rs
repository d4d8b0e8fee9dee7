//! The safe layer, with each kind of queue pair.

use std::time::{Duration, Instant};

use rankwire_transport_verbs::Selection;
use rankwire_transport_verbs::layer::*;

use crate::{HANG, assert_says, random_bytes, selection};

pub const BYTES: usize = 40_000;

/// An open port with a completion queue and a buffer.
pub struct Bench {
    pub selection: Selection,
    pub domain: ProtectionDomain,
    pub queue: CompletionQueue,
    pub buffer: Buffer,
}

impl Bench {
    pub fn open() -> Option<Self> {
        let selection = selection()?;
        let device = Device::open(&selection.port.device).unwrap();
        let (domain, queue) =
            (ProtectionDomain::new(&device).unwrap(), CompletionQueue::new(&device, 32, None).unwrap());
        let buffer = Buffer::new(&domain, BYTES as u32, Access::all()).unwrap();
        Some(Self { selection, domain, queue, buffer })
    }

    pub fn pair<K: Kind>(&self) -> QueuePair<K, Reset> {
        QueuePair::new(&self.domain, Queues::new(&self.queue, 8)).unwrap()
    }

    /// Two queue pairs that are each other's peers. Their sequence numbers wrap at once.
    fn connected<K: Connected>(&self) -> [QueuePair<K, ReadyToReceive>; 2] {
        let pairs = [(); 2].map(|()| self.pair::<K>().init(&self.selection, Access::all()).unwrap());
        let mut numbers = vec![pairs[0].number(), pairs[1].number()];
        pairs.map(|pair| {
            let (path, queue_pair) = (self.selection.path_to_itself(), numbers.pop().unwrap());
            pair.connect(&self.selection, &Remote { path, queue_pair, first_sequence: 0xff_ffff, reads: 1 }).unwrap()
        })
    }

    /// The next `N` completions, by id.
    fn wait<const N: usize>(&self) -> [Completion; N] {
        let (mut completions, start) = (Vec::<Completion>::new(), Instant::now());
        while completions.len() < N {
            assert!(start.elapsed() < HANG, "only {completions:?} came");
            std::thread::sleep(Duration::from_millis(2));
            self.queue.poll(&mut completions).unwrap();
        }
        completions.sort_by_key(|completion| completion.id);
        completions.try_into().unwrap()
    }

    fn succeed<const N: usize>(&self) -> [usize; N] {
        self.wait().map(|completion| completion.outcome.unwrap())
    }

    pub fn bytes(&self, offset: usize, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.buffer.read(offset, &mut bytes);
        bytes
    }

    pub fn word(&self, offset: usize) -> u64 {
        u64::from_ne_bytes(self.bytes(offset, 8).try_into().unwrap())
    }
}

/// The write asks for no completion; the send behind it shows that it has landed.
fn write_then_send<K: Connected>(
    bench: &mut Bench,
    from: &QueuePair<K, ReadyToSend>,
    to: &QueuePair<K, ReadyToReceive>,
) {
    let message = random_bytes(1, 9001);
    bench.buffer.write(0, &message);
    to.receive(1, bench.buffer.slice(10_000..20_000)).unwrap();
    from.write(Signal::OnFailure(9), Data::Inline(b"written"), bench.buffer.target(20_000)).unwrap();
    from.send(Signal::Always(2), Data::Registered(bench.buffer.slice(0..9001))).unwrap();
    assert_eq!(bench.succeed::<2>()[0], 9001);
    assert_eq!((bench.bytes(10_000, 9001), bench.bytes(20_000, 7)), (message, b"written".to_vec()));
}

#[test]
fn a_reliable_connection_sends_writes_reads_and_counts() {
    let Some(mut bench) = Bench::open() else { return };
    let [first, second] = bench.connected::<Rc>();
    let first = first.start(0xff_ffff, 1).unwrap();
    write_then_send(&mut bench, &first, &second);

    let (buffer, signal) = (&bench.buffer, Signal::Always(0));
    first.read(signal, buffer.slice(21_000..30_001), buffer.target(0)).unwrap();
    first.fetch_add(signal, buffer.slice(32_008..32_016), buffer.target(32_000), 5).unwrap();
    first.compare_swap(signal, buffer.slice(32_016..32_024), buffer.target(32_000), 5, 77).unwrap();
    bench.succeed::<3>();
    assert_eq!(bench.bytes(21_000, 9001), bench.bytes(0, 9001));
    assert_eq!([32_000, 32_008, 32_016].map(|offset| bench.word(offset)), [77, 0, 5]);
    assert_says(&first.send(signal, Data::Inline(&[0; 5000])).unwrap_err().0, &["5000 bytes inline"]);
}

#[test]
fn an_unreliable_connection_sends_and_writes() {
    let Some(mut bench) = Bench::open() else { return };
    let [first, second] = bench.connected::<Uc>();
    write_then_send(&mut bench, &first.start(0xff_ffff).unwrap(), &second);
}

#[test]
fn a_datagram_needs_the_right_q_key_and_lands_behind_the_route_header() {
    let Some(bench) = Bench::open() else { return };
    let [first, second] = [1, 2].map(|key| bench.pair::<Ud>().init(&bench.selection, key).unwrap().listen().unwrap());
    let port = AddressHandle::new(&bench.domain, &bench.selection, &bench.selection.path_to_itself()).unwrap();
    let first = first.start().unwrap();
    second.receive(0, bench.buffer.slice(0..256)).unwrap();
    first.send_to(Signal::Always(1), Data::Inline(b"wrong"), &port, second.number(), 3).unwrap();
    first.send_to(Signal::Always(2), Data::Inline(b"right"), &port, second.number(), 2).unwrap();
    assert_eq!(bench.succeed::<3>()[0], GRH_BYTES + 5);
    assert_eq!(bench.bytes(GRH_BYTES, 5), b"right");
}

#[test]
fn a_queue_pair_keeps_alive_what_it_was_made_from() {
    let Some(bench) = Bench::open() else { return };
    let [first, _second] = bench.connected::<Rc>();
    let Bench { domain, queue, buffer, .. } = bench;
    drop((domain, queue));
    first.start(0xff_ffff, 1).unwrap().write(Signal::Always(0), Data::Inline(&[1]), buffer.target(0)).unwrap();
    let (mut byte, start) = ([0], Instant::now());
    while byte != [1] {
        assert!(start.elapsed() < HANG);
        buffer.read(0, &mut byte);
    }
}

#[test]
fn work_on_a_dropped_buffer_fails() {
    let Some(bench) = Bench::open() else { return };
    let [first, _second] = bench.connected::<Rc>();
    let gone = Buffer::new(&bench.domain, 64, Access::all()).unwrap().target(0);
    let first = first.start(0xff_ffff, 1).unwrap();
    first.write(Signal::OnFailure(0), Data::Inline(b"x"), gone).unwrap();
    assert_says(&bench.wait::<1>()[0].outcome.unwrap_err().to_string(), &["refused access"]);
}
