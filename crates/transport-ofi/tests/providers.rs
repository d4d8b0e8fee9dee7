//! The transport on libfabric's providers. `RANKWIRE_TEST_PROVIDERS` names others than tcp, on loopback, and shm.
//!
//! Endpoints of shm in one process use each other's mappings, so here nothing may be sent to one that has closed. In
//! libfabric 2.6 they also crash as soon as both send, which endpoints in different processes do not.

#![allow(unsafe_code)]

use std::sync::Mutex;
use std::time::Duration;

use rankwire_transport::kit::{self, Recorder};
use rankwire_transport::{
    Flow, Lasting, LinkError, Operation, PeerDown, PeerId, Progress, Region, Rights, Sink, Source, Transport, Urgency,
};
use rankwire_transport_ofi::{Config, OfiTransport};

const FIRST: PeerId = PeerId(0);
const SECOND: PeerId = PeerId(1);
const CACHING: PeerId = SECOND;
const SECRET: [u8; 32] = [7; 32];

fn listen(provider: &str, me: u32, secret: [u8; 32]) -> Option<OfiTransport> {
    let mut config = Config::new(PeerId(me), secret, 1);
    config.provider = Some(provider.into());
    // So both ways of registering are in use.
    config.always_caches_registrations = me == CACHING.0;
    // A rank, too, opens one endpoint at a time.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    match OfiTransport::listen(config) {
        Err(why) if why.0.starts_with("cannot load") && std::env::var_os("CI").is_none() => {
            eprintln!("skipped: {why}");
            None
        }
        link => Some(link.unwrap()),
    }
}

/// Runs `test` for each provider, on links that know each other.
fn with_links<const COUNT: usize>(test: impl Fn([OfiTransport; COUNT])) {
    for provider in std::env::var("RANKWIRE_TEST_PROVIDERS").as_deref().unwrap_or("tcp,shm").split(',') {
        let links: Option<Vec<_>> = (0..COUNT as u32).map(|me| listen(provider, me, SECRET)).collect();
        let Some(mut links) = links else { return };
        let addresses: Vec<Vec<u8>> = links.iter().map(OfiTransport::address).collect();
        for (me, link) in links.iter_mut().enumerate() {
            let mut others = (0..).map(PeerId).zip(&addresses).filter(|(peer, _)| peer.index() != me);
            others.try_for_each(|(peer, address)| link.add_peer(peer, address)).unwrap();
        }
        eprintln!("{}", links[0].provider());
        test(links.try_into().ok().unwrap());
    }
}

fn poll_until(link: &mut OfiTransport, is_done: impl Fn(&Recorder) -> bool) -> Recorder {
    let mut recorder = Recorder::default();
    while !is_done(&recorder) {
        link.sleep(Duration::from_millis(1));
        link.poll(None, &mut recorder);
    }
    recorder
}

fn send(link: &mut OfiTransport, peer: PeerId, mut payload: &[u8]) {
    assert_eq!(link.send(peer, b"head", &mut payload, Urgency::Now), Ok(Progress::Sent));
}

#[test]
fn frames_pass_the_kit() {
    with_links::<3>(|mut links| kit::check(&mut links, 1).unwrap());
}

#[test]
fn remote_memory_passes_the_kit() {
    with_links(|links| kit::check_remote_memory(links, 2).unwrap());
}

#[test]
fn a_frame_leaves_and_memory_is_reached_while_their_process_makes_no_call() {
    with_links(|[mut busy, mut other]| {
        let (mut word, mut old, mut read) = (40u64, 0, 0u64);
        // SAFETY: the words outlive the operations and the exposure.
        unsafe {
            let region = busy.remote_memory(SECOND).unwrap().expose((&raw mut word).cast(), 8, Rights::All).unwrap();
            send(&mut busy, SECOND, b"x");
            assert_eq!(poll_until(&mut other, |it| it.frames.len() == 1).frames[0].payload, b"x");
            let add = Operation::FetchAdd { addend: 2, old: &raw mut old };
            for operation in [add, Operation::Read { into: (&raw mut read).cast(), length: 8 }] {
                assert!(other.remote_memory(FIRST).unwrap().start(FIRST, region, operation, 5));
                assert_eq!(poll_until(&mut other, |it| !it.completed.is_empty()).completed, [5]);
            }
            busy.remote_memory(SECOND).unwrap().withdraw(region);
        }
        assert_eq!((old, read), (40, 42));
    });
}

#[test]
fn a_kept_registration_serves_any_part_of_its_buffer_until_that_is_unmapped() {
    if let Err(why) = rankwire_registration_cache::Cache::<()>::new(0) {
        assert!(std::env::var_os("CI").is_none(), "{why}");
        return eprintln!("skipped: {why}");
    }
    with_links(|[mut reader, mut owner]| {
        let mut key_of_read = |bytes: &[u8]| {
            let (mut read, start, length) = (vec![0; bytes.len()], bytes.as_ptr().cast_mut(), bytes.len());
            // SAFETY: both buffers outlive the operation and the exposure.
            unsafe {
                let region = owner.remote_memory(FIRST).unwrap().expose(start, length, Rights::Read).unwrap();
                let operation = Operation::Read { into: read.as_mut_ptr(), length };
                assert!(reader.remote_memory(CACHING).unwrap().start(CACHING, region, operation, 0));
                poll_until(&mut reader, |it| !it.completed.is_empty());
                owner.remote_memory(FIRST).unwrap().withdraw(region);
                assert!(read == bytes);
                region.key
            }
        };
        for round in 0..2 {
            let mut buffer = memmap2::MmapMut::map_anon(100_000).unwrap();
            buffer.iter_mut().zip(0..).for_each(|(byte, index)| *byte = (index % 251 + round) as u8);
            assert_eq!(key_of_read(&buffer), key_of_read(&buffer[5001..70_000]));
        }
    });
}

/// A payload of which only the start may be copied.
struct Uncopied(&'static [u8]);

impl Source for Uncopied {
    fn remaining(&self) -> usize {
        self.0.len()
    }

    fn contiguous(&self) -> Option<&[u8]> {
        None
    }

    fn lasting(&self) -> Option<Lasting> {
        // SAFETY: it is static.
        Some(unsafe { Lasting::new(std::ptr::from_ref(self.0).cast_mut()) })
    }

    fn advance(&mut self, bytes: usize) {
        self.0.advance(bytes);
    }

    fn fill(&mut self, into: &mut [u8]) {
        assert!(into.len() <= 4096, "it is copied");
        self.0.fill(into);
    }
}

/// Lets the landings of a recorder last, and counts the payloads that land. It must outlive its transport.
#[derive(Default)]
struct Lending(Recorder, usize);

impl Sink for Lending {
    fn begin(&mut self, peer: PeerId, header: &[u8], length: usize, first: &[u8]) -> Flow {
        self.0.begin(peer, header, length, first)
    }

    fn more(&mut self, peer: PeerId, piece: &[u8]) -> Flow {
        self.0.more(peer, piece)
    }

    fn landing(&mut self, peer: PeerId) -> Option<&mut [u8]> {
        self.0.landing(peer)
    }

    fn lasting_landing(&mut self, peer: PeerId) -> Option<Lasting> {
        // SAFETY: a recorder neither moves nor frees a payload.
        self.0.landing(peer).map(|landing| unsafe { Lasting::new(landing) })
    }

    fn landed(&mut self, peer: PeerId, bytes: usize) -> Flow {
        self.1 += 1;
        self.0.landed(peer, bytes)
    }

    fn down(&mut self, peer: PeerId, cause: LinkError) {
        self.0.down(peer, cause);
    }
}

#[test]
fn on_tcp_payloads_of_middle_length_are_not_copied_and_keep_their_order() {
    const FRAMES: usize = 40;
    // Until libfabric 1.18, today's tcp was called net.
    let Some(is_layered) = listen("tcp", 0, SECRET).map(|it| it.provider().name.contains(';')) else { return };
    let (mut heard, bytes) = (Lending::default(), &*Vec::from_iter((0..1 << 20).map(|it| (it % 251) as u8)).leak());
    let [mut receiver, mut senders @ ..] =
        [0, 1, 2].map(|me| listen(if is_layered { "net" } else { "tcp" }, me, SECRET).unwrap());
    // A recorder has a landing for even lengths.
    let payload = |frame: usize| &bytes[frame..][..[100_000, 0, 960 << 10, 300_001][frame % 4]];
    senders.iter_mut().for_each(|it| it.add_peer(FIRST, &receiver.address()).unwrap());

    let mut places = [(0, false); 2];
    while heard.0.frames.len() < 2 * FRAMES {
        for (sender, (frame, has_begun)) in senders.iter_mut().zip(&mut places) {
            while *frame < FRAMES {
                let progress = match has_begun {
                    true => sender.resume(FIRST, &mut Uncopied(payload(*frame))),
                    false => sender.send(FIRST, b"head", &mut Uncopied(payload(*frame)), Urgency::Now),
                };
                *has_begun = progress == Ok(Progress::Partial);
                if progress.unwrap() != Progress::Sent {
                    break;
                }
                *frame += 1;
            }
            sender.flush();
        }
        receiver.poll(None, &mut heard);
        assert_eq!(heard.0.lost, []);
    }
    for sender in [1, 2] {
        let arrived = heard.0.frames.iter().filter(|it| it.peer == PeerId(sender));
        assert!(arrived.map(|it| &*it.payload).eq((0..FRAMES).map(payload)));
    }
    assert_eq!(heard.1, FRAMES);

    // The sender does not wait for a poll, and what it has sent outlives it.
    let ([mut last, _other], mut rest) = (senders, Uncopied(payload(0)));
    let mut progress = last.send(FIRST, b"head", &mut rest, Urgency::Now);
    while progress != Ok(Progress::Sent) {
        last.flush();
        progress = Ok(last.resume(FIRST, &mut rest).unwrap());
    }
    drop(last);
    while heard.0.lost.is_empty() {
        receiver.poll(None, &mut heard);
    }
    assert!(heard.0.frames[2 * FRAMES].payload == payload(0));
}

#[test]
fn an_answer_needs_no_address() {
    with_links(|[first]| {
        let (mut second, mut first) =
            (listen(first.provider().name.split(';').next().unwrap(), 1, SECRET).unwrap(), first);
        first.add_peer(SECOND, &second.address()).unwrap();
        assert!(second.needs_address(FIRST));
        send(&mut first, SECOND, b"question");
        poll_until(&mut second, |it| it.frames.len() == 1);
        assert!(!second.needs_address(FIRST));
        send(&mut second, FIRST, b"answer");
        assert_eq!(poll_until(&mut first, |it| it.frames.len() == 1).frames[0].payload, b"answer");
    });
}

#[test]
fn a_peer_that_closes_is_down_after_all_that_it_sent() {
    with_links(|[mut first, mut second]| {
        send(&mut first, SECOND, &[3; 5000]);
        let closing = std::thread::spawn(move || drop(first));
        let heard = poll_until(&mut second, |it| !it.lost.is_empty());
        closing.join().unwrap();
        assert_eq!((heard.frames.len(), heard.lost[0].0), (1, FIRST));
        assert_eq!(second.send(FIRST, b"head", &mut &b""[..], Urgency::Now), Err(PeerDown));
    });
}

#[test]
fn an_atomic_outside_exposed_memory_changes_nothing_and_loses_the_peer() {
    with_links(|[mut first, mut second]| {
        let (mut words, mut old) = ([0u64; 2], 0);
        // SAFETY: the words outlive the operation and the exposure.
        unsafe {
            let region =
                second.remote_memory(FIRST).unwrap().expose(words.as_mut_ptr().cast(), 8, Rights::All).unwrap();
            let (beyond, add) = (
                Region { address: region.address + 8, ..region },
                Operation::FetchAdd { addend: 1, old: &raw mut old },
            );
            assert!(first.remote_memory(SECOND).unwrap().start(SECOND, beyond, add, 0));
            assert!(poll_until(&mut first, |it| !it.lost.is_empty()).lost[0].1.0.contains("refused"));
            second.remote_memory(FIRST).unwrap().withdraw(region);
        }
        assert_eq!(words, [0, 0]);
    });
}

#[test]
fn a_process_of_another_job_is_not_heard() {
    with_links(|[mut first, mut second]| {
        let mut stranger = listen(first.provider().name.split(';').next().unwrap(), 2, [8; 32]).unwrap();
        stranger.add_peer(SECOND, &second.address()).unwrap();
        send(&mut stranger, SECOND, b"foreign");
        // Its goodbye is confirmed only once all has arrived.
        drop(stranger);
        send(&mut first, SECOND, b"own");
        let heard = poll_until(&mut second, |it| !it.frames.is_empty());
        assert_eq!((heard.frames.len(), &*heard.frames[0].payload, heard.lost.len()), (1, &b"own"[..], 0));
    });
}

#[test]
fn an_address_of_another_provider_is_refused() {
    let (Some(mut tcp), Some(shm)) = (listen("tcp", 0, SECRET), listen("shm", 1, SECRET)) else { return };
    assert!(tcp.add_peer(SECOND, &shm.address()).unwrap_err().0.contains("it has the provider shm"));
    assert!(tcp.add_peer(SECOND, &shm.address()[..26]).unwrap_err().0.contains("no address has 26 bytes"));
}
