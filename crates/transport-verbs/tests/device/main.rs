//! The tests that need an RDMA device. Those in `guest` also need the network of `cargo xtask guest`.
//!
//! Several wait out real timeouts, so give them many threads: `--test-threads 16`.

mod delivery;
mod endings;
mod guest;
mod layer;
#[allow(unsafe_code)]
mod memory;
mod refusals;
mod rings;

use std::time::{Duration, Instant};

use rankwire_transport::kit::Recorder;
use rankwire_transport::{PeerId, Progress, Transport, Urgency};
use rankwire_transport_verbs::{Choice, Config, Selection, VerbsTransport, ports};

const SECRET: [u8; 32] = [7; 32];
/// Only a hang should reach this, even under emulation.
const HANG: Duration = Duration::from_secs(120);
const FRAMES_TO_CONNECT: usize = 16;

fn skip<T>(why: impl std::fmt::Display) -> Option<T> {
    assert!(std::env::var_os("CI").is_none(), "CI is set, but {why}");
    eprintln!("skipped: {why}");
    None
}

fn selection() -> Option<Selection> {
    Choice::default().select(&ports().unwrap()).map_or_else(skip, Some)
}

fn config(rank: u32, secret: [u8; 32]) -> Config {
    let mut config = Config::new(PeerId(rank), secret, 1);
    config.host = format!("node{rank}");
    config
}

/// Transports that know each other.
fn links<const N: usize>() -> Option<[VerbsTransport; N]> {
    links_with(|_| {})
}

fn links_with<const N: usize>(set: impl Fn(&mut Config)) -> Option<[VerbsTransport; N]> {
    selection()?;
    let mut links = std::array::from_fn(|rank| {
        let mut config = config(rank as u32, SECRET);
        set(&mut config);
        VerbsTransport::listen(config).unwrap()
    });
    let addresses = links.each_ref().map(VerbsTransport::address);
    for (rank, link) in links.iter_mut().enumerate() {
        for (peer, address) in addresses.iter().enumerate().filter(|&(peer, _)| peer != rank) {
            link.add_peer(PeerId(peer as u32), address).unwrap();
        }
    }
    Some(links)
}

/// Two that have a connection.
fn connected(set: impl Fn(&mut Config)) -> Option<[VerbsTransport; 2]> {
    let (mut links, mut recorder) = (links_with(set)?, Recorder::default());
    assert!((0..FRAMES_TO_CONNECT).all(|_| send(&mut links[0], &mut recorder, 1, &[])));
    run(&mut links[1], &mut recorder, |link, _| link.statistics().connections == 1);
    run(&mut links[0], &mut recorder, |link, _| link.statistics().connections == 1);
    Some(links)
}

/// Polls and sleeps until `is_done`.
fn run(
    link: &mut VerbsTransport,
    recorder: &mut Recorder,
    mut is_done: impl FnMut(&mut VerbsTransport, &Recorder) -> bool,
) {
    let start = Instant::now();
    while !is_done(link, recorder) {
        assert!(start.elapsed() < HANG, "it hangs; lost {:?}", recorder.lost);
        if !link.poll(None, recorder) {
            link.sleep(Duration::from_millis(250));
        }
    }
}

/// Sends a frame of one packet, and says whether the peer was there to take it.
fn send(link: &mut VerbsTransport, recorder: &mut Recorder, peer: u32, payload: &[u8]) -> bool {
    let mut progress = Ok(Progress::Full);
    run(link, recorder, |link, _| {
        progress = link.send(PeerId(peer), b"head", &mut &*payload, Urgency::Now);
        progress != Ok(Progress::Full)
    });
    progress.is_ok()
}

/// Waits for the next peer to go down, and gives the cause.
fn loss(link: &mut VerbsTransport, recorder: &mut Recorder) -> String {
    run(link, recorder, |_, recorder| !recorder.lost.is_empty());
    recorder.lost.remove(0).1.0
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "'{message}' lacks one of {parts:?}");
}

fn random_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
