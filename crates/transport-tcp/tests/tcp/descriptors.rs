//! Tests that count or limit descriptors, each in a process of its own.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use rankwire_transport::PeerDown;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::*;

pub fn alone(test: impl FnOnce()) {
    const MARK: &str = "RANKWIRE_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--exact", std::thread::current().name().unwrap()]).env(MARK, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}

fn open_descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

fn use_up_descriptors(soft: u64, hard: Option<u64>) -> Vec<File> {
    setrlimit(Resource::Nofile, Rlimit { current: Some(soft), maximum: hard }).unwrap();
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

#[test]
fn stammering_strangers_hold_few_descriptors() {
    alone(|| {
        let [mut member, mut friend] = job();
        let before = open_descriptors();
        let strangers: Vec<_> = (0..120).map(|_| TcpStream::connect(member.local_addr()).unwrap()).collect();
        strangers.iter().for_each(|mut stream| stream.write_all(b"?").unwrap());
        send(&mut friend, 0, b"through", Urgency::Now);
        assert_eq!(receive(&mut member, 1), [b"through"]);
        assert_eq!(open_descriptors() - before - strangers.len(), 32 + 2);
    });
}

#[test]
fn the_soft_limit_is_raised_when_it_is_in_the_way() {
    alone(|| {
        let [mut sender, mut receiver] = job();
        let _files = use_up_descriptors(32, getrlimit(Resource::Nofile).maximum);
        send(&mut sender, 1, b"x", Urgency::Now);
        assert_eq!(receive(&mut receiver, 1), [b"x"]);
    });
}

#[test]
fn the_hard_limit_is_named_when_dialing_and_when_accepting() {
    alone(|| {
        let [mut early, mut receiver, mut late] = job();
        send(&mut early, 1, b"x", Urgency::Now);
        let _files = use_up_descriptors(32, Some(32));
        assert_eq!(late.send(PeerId(1), b"head", &mut &b""[..], Urgency::Now), Err(PeerDown));
        for (link, peer) in [(&mut late, 1), (&mut receiver, 0)] {
            let (lost, cause) = until_down(link).lost.remove(0);
            assert!(lost == PeerId(peer) && cause.0.contains("all its 32 file descriptors"), "{cause}");
        }
    });
}

#[test]
fn no_socket_survives_an_exec() {
    let [mut sender, mut receiver] = job();
    send(&mut sender, 1, b"x", Urgency::Now);
    receive(&mut receiver, 1);
    let listing =
        String::from_utf8(Command::new("ls").args(["-l", "/proc/self/fd/"]).output().unwrap().stdout).unwrap();
    assert!(listing.contains("pipe:") && !listing.contains("socket:") && !listing.contains("eventpoll"), "{listing}");
}
