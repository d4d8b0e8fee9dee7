//! Peers in other processes, which stop or die.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rankwire_transport::kit::Recorder;
use rankwire_transport::{PeerId, Progress, Transport, Urgency};
use rankwire_transport_verbs::VerbsTransport;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::{SECRET, assert_says, config, loss, run, selection, send};

const PROMISE: Duration = Duration::from_secs(30);
/// Longer than a dead peer is given, connected or not.
const STOP: Duration = Duration::from_secs(22);
const HELPER: &str = "RANKWIRE_TEST_HELPER";

/// This binary again, to run one of the ignored tests, which do nothing when started in another way.
pub fn helper(name: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "--nocapture", name]).env(HELPER, "1");
    command
}

pub fn is_helper() -> bool {
    std::env::var_os(HELPER).is_some()
}

#[test]
#[ignore = "it is the other process of the tests here"]
fn echo() {
    if is_helper() {
        let (mut link, mut recorder) = (VerbsTransport::listen(config(1, SECRET)).unwrap(), Recorder::default());
        println!("\naddress {}", link.address().iter().map(u8::to_string).collect::<Vec<_>>().join(" "));
        while recorder.lost.is_empty() {
            run(&mut link, &mut recorder, |_, recorder| !recorder.frames.is_empty() || !recorder.lost.is_empty());
            for frame in std::mem::take(&mut recorder.frames) {
                send(&mut link, &mut recorder, 0, &frame.payload);
            }
        }
    }
}

/// Rank 0 here, and rank 1 in a process that sends each frame back.
struct Job {
    link: VerbsTransport,
    recorder: Recorder,
    child: Child,
}

impl Job {
    fn start() -> Option<Self> {
        selection()?;
        let mut link = VerbsTransport::listen(config(0, SECRET)).unwrap();
        let mut child = helper("endings::echo").stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let line = lines.find(|line| line.starts_with("address ")).unwrap();
        let address: Vec<u8> = line.split(' ').skip(1).map(|byte| byte.parse().unwrap()).collect();
        link.add_peer(PeerId(1), &address).unwrap();
        Some(Self { link, recorder: Recorder::default(), child })
    }

    fn round_trip(&mut self) {
        assert!(send(&mut self.link, &mut self.recorder, 1, b"there"));
        run(&mut self.link, &mut self.recorder, |_, recorder| !recorder.frames.is_empty());
        assert_eq!(self.recorder.frames.remove(0).payload, b"there");
    }

    fn connect(&mut self) {
        while self.link.statistics().connections == 0 {
            self.round_trip();
        }
        // These travel on it, so no datagram is left unacknowledged.
        (0..4).for_each(|_| self.round_trip());
    }

    fn stop_for(&mut self, time: Duration) {
        let child = Pid::from_child(&self.child);
        kill_process(child, Signal::STOP).unwrap();
        waitpid(Some(child), WaitOptions::UNTRACED).unwrap();
        let start = Instant::now();
        self.link.poll(Some(PeerId(1)), &mut self.recorder);
        run(&mut self.link, &mut self.recorder, |_, _| start.elapsed() > time);
        assert_eq!(self.recorder.lost, []);
    }

    fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    fn assert_is_lost_in_time(&mut self) {
        let start = Instant::now();
        assert_says(&loss(&mut self.link, &mut self.recorder), &["retries exceeded", "rank 1 on host node1", "ended"]);
        assert!(start.elapsed() < PROMISE && self.link.flush());
        assert!(!send(&mut self.link, &mut self.recorder, 1, b"late"));
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.kill();
    }
}

fn stop_and_go(is_connected: bool) {
    let Some(mut job) = Job::start() else { return };
    if is_connected {
        job.connect();
    }
    job.stop_for(STOP);
    kill_process(Pid::from_child(&job.child), Signal::CONT).unwrap();
    job.round_trip();
}

#[test]
fn a_first_greeting_waits_for_a_stopped_peer() {
    stop_and_go(false);
}

#[test]
fn a_connection_outlasts_a_stopped_peer() {
    stop_and_go(true);
}

#[test]
fn a_connected_peer_that_dies_is_lost_though_nothing_is_sent() {
    let Some(mut job) = Job::start() else { return };
    job.connect();
    job.kill();
    job.assert_is_lost_in_time();
}

#[test]
fn a_peer_of_datagrams_that_dies_is_lost_though_nothing_is_sent() {
    let Some(mut job) = Job::start() else { return };
    job.round_trip();
    job.kill();
    job.assert_is_lost_in_time();
}

#[test]
fn a_peer_that_died_before_its_first_use_is_lost() {
    let Some(mut job) = Job::start() else { return };
    job.kill();
    assert_eq!(job.link.send(PeerId(1), b"head", &mut &[][..], Urgency::Now), Ok(Progress::Sent));
    job.assert_is_lost_in_time();
}

#[test]
fn a_peer_that_dies_while_stopped_is_lost() {
    let Some(mut job) = Job::start() else { return };
    job.stop_for(STOP / 2);
    job.kill();
    job.assert_is_lost_in_time();
}
