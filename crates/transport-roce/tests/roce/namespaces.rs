//! The transport between two network namespaces, with faults made by nftables. It needs root, `ip` and `nft`.

use std::fs::File;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::process::Command;
use std::time::Duration;

use rankwire_transport::{PeerDown, PeerId, Progress, Urgency, kit};
use rankwire_transport_roce::{Config, RoceTransport};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::loopback::{SECRET, join, poll_until, send};
use crate::stopping::{Sleeper, impatient};

const ADDRESSES: [Ipv4Addr; 2] = [Ipv4Addr::new(10, 47, 91, 1), Ipv4Addr::new(10, 47, 91, 2)];

fn ip(arguments: &str) -> Result<String, String> {
    let output = Command::new("ip").args(arguments.split(' ')).output().map_err(|error| format!("ip: {error}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// Two namespaces, joined to each other and to nothing else.
struct Network([String; 2]);

impl Network {
    fn new(test: &str) -> Option<Self> {
        let network = Self([0, 1].map(|side| format!("rankwire-roce-{}-{test}-{side}", std::process::id())));
        if let Err(why) = network.build() {
            assert!(std::env::var_os("CI").is_none(), "this test needs root, ip and nft: {why}");
            eprintln!("skipped: this test needs root, ip and nft: {why}");
            return None;
        }
        Some(network)
    }

    fn build(&self) -> Result<(), String> {
        let [first, second] = &self.0;
        ip(&format!("netns add {first}"))?;
        ip(&format!("netns add {second}"))?;
        ip(&format!("-n {first} link add wire type veth peer name wire netns {second}"))?;
        for (name, address) in self.0.iter().zip(ADDRESSES) {
            ip(&format!("-n {name} address add {address}/24 dev wire"))?;
            // Runs are cut up before they cross, so that single packets are lost.
            ip(&format!("-n {name} link set wire gso_max_segs 1 up"))?;
        }
        self.nft("add table ip faults ; add chain ip faults in { type filter hook input priority 0 ; }").map(drop)
    }

    fn nft(&self, command: &str) -> Result<Vec<String>, String> {
        self.0.iter().map(|name| ip(&format!("netns exec {name} nft {command}"))).collect()
    }

    fn discard(&self, which: &str) {
        self.nft(&format!("add rule ip faults in {which} counter drop")).unwrap();
    }

    /// Moves this thread, with the sockets, threads and processes that it makes from now on.
    fn enter(&self, side: usize) {
        let namespace = File::open(format!("/run/netns/{}", self.0[side])).unwrap();
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    }

    fn listen(&self, side: usize, mut config: Config) -> RoceTransport {
        self.enter(side);
        config.bind = Some(ADDRESSES[side].into());
        RoceTransport::listen(config).unwrap()
    }

    /// This thread stays on the first side.
    fn links(&self, config: fn(u32) -> Config) -> [RoceTransport; 2] {
        let second = self.listen(1, config(1));
        join([self.listen(0, config(0)), second])
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.0.iter().for_each(|name| _ = ip(&format!("netns delete {name}")));
    }
}

fn usual(rank: u32) -> Config {
    Config::new(PeerId(rank), SECRET, 1)
}

#[test]
fn every_byte_arrives_once_and_in_order_with_five_percent_loss() {
    let Some(network) = Network::new("loss") else { return };
    network.discard("numgen random mod 100 lt 5");
    assert_eq!(kit::check(&mut network.links(usual), 3), Ok(()));
    assert_eq!(kit::check_remote_memory(network.links(usual), 4), Ok(()));
    for rules in network.nft("list ruleset").unwrap() {
        let lost = rules.split_whitespace().skip_while(|&word| word != "packets").nth(1);
        assert!(lost.unwrap().parse::<u32>().unwrap() > 50, "{rules}");
    }
}

#[test]
fn a_peer_that_falls_silent_is_an_error_that_says_what_still_gets_through() {
    for (which, cause) in [("ip version 4", "its host does not answer"), ("ip protocol udp", "but UDP does not")] {
        let Some(network) = Network::new("silence") else { return };
        let [mut first, mut second] = network.links(impatient);
        assert_eq!(send(&mut first, 1, b"x", Urgency::Now), Ok(Progress::Sent));
        poll_until(&mut second, |seen| !seen.frames.is_empty());
        network.discard(which);
        assert_eq!(send(&mut first, 1, b"y", Urgency::Now), Ok(Progress::Sent));
        let lost = poll_until(&mut first, |seen| !seen.lost.is_empty()).lost;
        assert!(lost[0].1.0.contains("rank 1 at 10.47.91.2") && lost[0].1.0.contains(cause), "{lost:?}");
        assert_eq!(send(&mut first, 1, b"z", Urgency::Now), Err(PeerDown));
        // The other side only waited.
        network.enter(1);
        assert!(poll_until(&mut second, |seen| !seen.lost.is_empty()).lost[0].1.0.contains(cause));
    }
}

#[test]
fn a_stopped_peer_on_another_host_is_waited_for_until_the_link_is_cut() {
    let Some(network) = Network::new("stop") else { return };
    network.enter(1);
    let sleeper = Sleeper::spawn(ADDRESSES[1]);
    let mut link = network.listen(0, impatient(0));
    let _sleeper = sleeper.outwait(&mut link, Duration::from_secs(3));
    network.discard("ip version 4");
    assert!(poll_until(&mut link, |seen| !seen.lost.is_empty()).lost[0].1.0.contains("its host does not answer"));
}

#[test]
fn an_mtu_that_the_network_cannot_carry_is_named() {
    let Some(network) = Network::new("mtu") else { return };
    let [mut first, _second] = network.links(|rank| {
        let mut config = impatient(rank);
        config.mtu = rankwire_transport_roce::queue::Mtu::new(2048);
        config
    });
    _ = send(&mut first, 1, &[0; 9000], Urgency::Now);
    assert!(poll_until(&mut first, |seen| !seen.lost.is_empty()).lost[0].1.0.contains("an MTU of 2048"));
}
