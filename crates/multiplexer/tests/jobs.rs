//! Whole jobs inside one process. Their "hosts" all talk over loopback.

use rankwire_multiplexer::{Candidates, Config, JobCandidates, Member, Multiplexer, Settings};
use rankwire_transport::kit::Recorder;
use rankwire_transport::{PeerDown, PeerId, Progress, Transport, Urgency};

fn config(me: u32, size: u32, is_spread: bool) -> Config {
    let settings = Settings { interface: Some("127.0.0.1".into()), ..Settings::default() };
    let (secret, version) = ([7; 32], 1);
    Config {
        me: PeerId(me),
        size,
        secret,
        version,
        is_spread,
        is_start: false,
        launcher_pid: None,
        numa_node: None,
        settings,
    }
}

fn job(hosts: &[u32]) -> Vec<Multiplexer> {
    let (size, is_spread) = (hosts.len() as u32, hosts.contains(&1));
    let open = |me| JobCandidates::open(config(me, size, is_spread), hosts, None).unwrap();
    let ranks: Vec<JobCandidates> = (0..size).map(open).collect();
    let offers: Vec<Vec<u8>> = ranks.iter().map(JobCandidates::offers).collect();
    let offers: Vec<&[u8]> = offers.iter().map(Vec::as_slice).collect();
    ranks.into_iter().map(|rank| rank.choose(&offers, |_| "host").unwrap()).collect()
}

/// Sends a frame to `peer`, and returns the number that the receiver has for the sender.
fn sender_as_seen([sender, receiver]: [&mut Multiplexer; 2], peer: u32) -> u32 {
    assert_eq!(sender.send(PeerId(peer), b"head", &mut &b"x"[..], Urgency::Now), Ok(Progress::Sent));
    let mut recorder = Recorder::default();
    while recorder.frames.is_empty() {
        sender.flush();
        receiver.poll(None, &mut recorder);
    }
    recorder.frames[0].peer.0
}

#[test]
fn ranks_of_one_host_share_memory_wherever_they_stand_in_the_job() {
    let hosts = [0, 1, 0, 1, 2];
    let mut ranks = job(&hosts);
    for (from, to) in (0..5).flat_map(|from| (0..5).map(move |to| (from, to))).filter(|(from, to)| from != to) {
        let (peer, is_near) = (PeerId(to as u32), hosts[from] == hosts[to]);
        assert_eq!(ranks[from].transport_to(peer) == "shm", is_near);
        assert_eq!(ranks[from].slots().is_some_and(|slots| slots.reaches(peer)), is_near);
        assert_eq!(ranks[from].job_capabilities(), ranks[to].job_capabilities());
        assert_eq!(sender_as_seen(ranks.get_disjoint_mut([from, to]).unwrap(), peer.0), from as u32);
    }
}

#[test]
fn closing_a_connection_leaves_the_later_ones_working() {
    let (mut first, mut second) = (job(&[0]).remove(0), job(&[0]).remove(0));
    for (name, peer) in [("tcp", 1), ("shm", 2)] {
        let ends = [0, 1].map(|me| Candidates::open(&[name], &config(me, 2, false)));
        let offers = ends.each_ref().map(Candidates::offers);
        let [one, other] = ends.map(|end| end.choose(&offers, |peer| peer.to_string()).unwrap());
        let members = |peers: [u32; 2]| peers.map(|peer| Member { peer: PeerId(peer), host: "host".into() }).into();
        first.add_connection(one, members([0, peer]));
        second.add_connection(other, members([peer, 0]));
        assert_eq!(sender_as_seen([&mut first, &mut second], peer), peer);
    }
    first.remove_connection(PeerId(1));
    assert_eq!(first.send(PeerId(1), b"head", &mut &b""[..], Urgency::Now), Err(PeerDown));
    assert_eq!(sender_as_seen([&mut second, &mut first], 2), 2);
}

#[test]
fn all_fall_back_or_fail_alike_when_one_cannot_open_a_transport() {
    let choose = |names: &[&str]| {
        let mut configs = [0, 1].map(|me| config(me, 2, false));
        configs[1].settings.port_range = Some("any".into());
        let ends = configs.map(|config| Candidates::open(names, &config));
        let offers = ends.each_ref().map(Candidates::offers);
        // Both choose before either is dropped, which would close its shared memory.
        ends.map(|end| end.choose(&offers, |peer| format!("rank {peer}"))).map(Result::err)
    };
    assert_eq!(choose(&["tcp", "shm"]), [None, None]);
    let [first, second] = choose(&["tcp"]);
    assert_eq!(first, second);
    assert!(first.unwrap().0.starts_with("cannot use tcp with rank 1: RANKWIRE_PORT_RANGE is \"any\""));
}
