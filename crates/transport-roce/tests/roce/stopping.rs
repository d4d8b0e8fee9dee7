//! A peer in a process of its own, which is stopped as a debugger would stop it.

use std::io::{Read, Write};
use std::net::Ipv4Addr;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, io, thread};

use rankwire_transport::kit::Recorder;
use rankwire_transport::{PeerId, Progress, Transport, Urgency};
use rankwire_transport_roce::{Config, RoceTransport};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::loopback::{SECRET, send};

const BIND: &str = "RANKWIRE_TEST_SLEEPER";

pub fn impatient(rank: u32) -> Config {
    let mut config = Config::new(PeerId(rank), SECRET, 1);
    config.patience = Duration::from_secs(1);
    config
}

/// Rank 1, which makes no calls.
pub struct Sleeper(Child);

impl Sleeper {
    pub fn spawn(ip: Ipv4Addr) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "stopping::a_stopped_peer_is_waited_for"]).env(BIND, ip.to_string());
        Self(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap())
    }

    fn serve(ip: &str) {
        let mut config = impatient(1);
        config.bind = ip.parse().ok();
        let link = RoceTransport::listen(config).unwrap();
        io::stderr().write_all(&link.address()).unwrap();
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
    }

    /// Stops it, sends it a frame, and checks that `link` still waits for the acknowledgement after `pause`.
    pub fn outwait(mut self, link: &mut RoceTransport, pause: Duration) -> Self {
        let (mut address, pid) = (link.address(), Pid::from_child(&self.0));
        self.0.stderr.as_mut().unwrap().read_exact(&mut address).unwrap();
        link.add_peer(PeerId(1), &address).unwrap();
        kill_process(pid, Signal::STOP).unwrap();
        waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
        assert_eq!(send(link, 1, b"x", Urgency::Now), Ok(Progress::Sent));
        thread::sleep(pause);
        assert!(!link.flush(), "the peer was given up");
        self
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn a_stopped_peer_is_waited_for() {
    if let Ok(ip) = env::var(BIND) {
        return Sleeper::serve(&ip);
    }
    let (mut link, mut seen) = (RoceTransport::listen(impatient(0)).unwrap(), Recorder::default());
    let sleeper = Sleeper::spawn(Ipv4Addr::LOCALHOST).outwait(&mut link, Duration::from_secs(3));
    kill_process(Pid::from_child(&sleeper.0), Signal::CONT).unwrap();
    while !link.flush() {
        link.sleep(Duration::from_millis(10));
    }
    link.poll(None, &mut seen);
    assert_eq!(seen.lost, []);
}
