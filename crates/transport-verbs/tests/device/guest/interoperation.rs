//! The user-space queue pairs of `rankwire-transport-roce`, against the kernel's.

use std::net::{SocketAddr, UdpSocket};
use std::time::Instant;

use rankwire_transport_roce::packet::{Envelope, Packet, Psn, Qpn};
use rankwire_transport_roce::queue::{self, Done, End, Memory, Reliable, Settings, Work};
use rankwire_transport_verbs::layer::{Access, Completion, Data, Rc, Remote, Signal, Target};
use rankwire_transport_verbs::{Mtu, Path};

use super::far::{self, FAR, NEAR};
use crate::layer::{BYTES, Bench};
use crate::{HANG, random_bytes};

/// Where the capture is written, if this is set.
const CAPTURE: &str = "RANKWIRE_TEST_CAPTURE";
const MTU: usize = 1024;
/// Padded and not, in one packet, in two, and in many.
const LENGTHS: [usize; 5] = [61, MTU, MTU + 1, 3 * MTU, 9001];
/// Both wrap early on.
const KERNEL_FIRST: u32 = 0xff_fffa;
const OUR_FIRST: u32 = 0xff_fff0;
const OUR_NUMBER: u32 = 0x12_3456;
const OUR_REGION: queue::Remote = queue::Remote { key: 0x8765_4321, address: 0x7000_0000_1000 };
/// Places in the kernel's buffer.
const SOURCE: usize = 0;
const LANDING: usize = 10_000;
const WORD: usize = 32_000;
const OLD: usize = 32_008;

struct Ends {
    kernel: Bench,
    ours: Reliable,
    memory: Memory,
    socket: UdpSocket,
    start: Instant,
}

impl Ends {
    /// Carries packets until each end has as many completions as are asked for, and gives ours and the kernel's lengths.
    fn complete(&mut self, ours: usize, kernel: usize) -> (Vec<Done>, Vec<usize>) {
        let (mut done, mut completions, mut datagram) = (Vec::new(), Vec::<Completion>::new(), vec![0; 8192]);
        while done.len() < ours || completions.len() < kernel {
            assert!(self.start.elapsed() < HANG, "it hangs after {done:?} and {completions:?}");
            if let Ok((length, SocketAddr::V4(source))) = self.socket.recv_from(&mut datagram) {
                let envelope = Envelope { source, destination: FAR, identification: 0 };
                let packet = Packet::parse(&datagram[..length], &envelope).unwrap();
                assert!(self.ours.receive(self.start.elapsed(), &packet, &mut self.memory), "{packet:?}");
            }
            while let Some(packet) = self.ours.transmit(self.start.elapsed(), &self.memory) {
                let mut bytes = Vec::new();
                packet.emit(&Envelope { source: FAR, destination: NEAR, identification: 0 }, &mut bytes).unwrap();
                self.socket.send_to(&bytes, NEAR).unwrap();
            }
            done.extend(self.ours.completion().map(|completion| completion.outcome.unwrap()));
            self.kernel.queue.poll(&mut completions).unwrap();
        }
        (done, completions.iter().map(|completion| completion.outcome.unwrap()).collect())
    }

    fn ask(&mut self, work: Work) -> Done {
        self.ours.post(0, work).unwrap();
        self.complete(1, 0).0.remove(0)
    }

    fn kernel_place(&self, offset: usize) -> queue::Remote {
        let Target { address, key } = self.kernel.buffer.target(offset);
        queue::Remote { address, key }
    }

    fn region(&mut self, offset: usize, length: usize) -> &mut [u8] {
        &mut self.memory.region(OUR_REGION.key).unwrap()[offset..][..length]
    }
}

fn our_place(offset: usize) -> Target {
    Target { address: OUR_REGION.address + offset as u64, key: OUR_REGION.key }
}

#[test]
fn user_space_and_the_kernel_send_write_read_and_count_both_ways() {
    let Some(kernel) = super::guest().and_then(|()| Bench::open()) else { return };
    let (socket, tap) = far::open();
    let path = Path { lid: 0, gid: Some(FAR.ip().to_ipv6_mapped()), mtu: Mtu::new(MTU).unwrap() };
    let remote = Remote { path, queue_pair: OUR_NUMBER, first_sequence: OUR_FIRST, reads: 16 };
    let pair = kernel.pair::<Rc>().init(&kernel.selection, Access::all()).unwrap();
    let pair = pair.connect(&kernel.selection, &remote).unwrap().start(KERNEL_FIRST, 16).unwrap();
    let end = |number, first| End::new(Qpn::new(number), Psn::new(first));
    let mut settings = Settings::new(end(OUR_NUMBER, OUR_FIRST), end(pair.number(), KERNEL_FIRST));
    // Nothing is lost here, so a timeout would only mean that the emulator is slow.
    (settings.mtu, settings.timeout) = (queue::Mtu::new(MTU).unwrap(), HANG);
    let mut memory = Memory::default();
    memory.register(OUR_REGION, queue::Access::ALL, vec![0; BYTES]).unwrap();
    let mut ends = Ends { kernel, ours: Reliable::new(settings), memory, socket, start: Instant::now() };
    let signal = Signal::Always(0);

    for length in LENGTHS {
        let [sent, written, read] = [0, 1, 2].map(|seed| random_bytes(3 * length as u64 + seed, length));
        let (source, landing) =
            (ends.kernel.buffer.slice(SOURCE..SOURCE + length), ends.kernel.buffer.slice(LANDING..LANDING + length));

        pair.receive(0, landing).unwrap();
        ends.ours.post(0, Work::Send { data: sent.clone(), immediate: None }).unwrap();
        assert_eq!(ends.complete(1, 1).1, [length]);
        assert_eq!(ends.kernel.bytes(LANDING, length), sent);
        ends.ask(Work::Write { to: ends.kernel_place(LANDING), data: written.clone(), immediate: None });
        assert_eq!(ends.kernel.bytes(LANDING, length), written);
        ends.kernel.buffer.write(SOURCE, &read);
        assert_eq!(ends.ask(Work::Read { from: ends.kernel_place(SOURCE), length }), Done::Read(read.clone()));

        ends.ours.post_receive(0, Vec::new(), length).unwrap();
        pair.send(signal, Data::Registered(source)).unwrap();
        assert!(matches!(&ends.complete(1, 1).0[0], Done::Received { data, .. } if *data == read));
        pair.write(signal, Data::Registered(source), our_place(LANDING)).unwrap();
        ends.complete(0, 1);
        assert_eq!(ends.region(LANDING, length), read);
        ends.region(SOURCE, length).copy_from_slice(&sent);
        pair.read(signal, landing, our_place(SOURCE)).unwrap();
        ends.complete(0, 1);
        assert_eq!(ends.kernel.bytes(LANDING, length), sent);
    }

    // No two bytes of it are alike, so a wrong byte order shows.
    const FIRST: u64 = 0x0102_0304_0506_0708;
    let (at, old) = (ends.kernel_place(WORD), ends.kernel.buffer.slice(OLD..OLD + 8));
    assert_eq!(ends.ask(Work::FetchAdd { at, add: FIRST }), Done::Atomic(0));
    pair.fetch_add(signal, old, our_place(WORD), FIRST).unwrap();
    ends.complete(0, 1);
    assert_eq!(ends.kernel.word(OLD), 0);
    for (expected, after) in [(1, FIRST), (FIRST, 9)] {
        assert_eq!(ends.ask(Work::CompareSwap { at, expected, new: 9 }), Done::Atomic(FIRST));
        pair.compare_swap(signal, old, our_place(WORD), expected, 9).unwrap();
        ends.complete(0, 1);
        assert_eq!((ends.kernel.word(OLD), ends.kernel.word(WORD)), (FIRST, after));
        assert_eq!(ends.region(WORD, 8), after.to_ne_bytes());
    }

    if let Some(file) = std::env::var_os(CAPTURE) {
        std::fs::write(file, tap.capture()).unwrap();
    }
}
