//! Whole jobs inside one process. Their "hosts" all talk over loopback.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use rankwire_multiplexer::{Candidates, Config, Directory, JobCandidates, JobOffers, Member, Multiplexer, Settings};
use rankwire_transport::kit::Recorder;
use rankwire_transport::{LinkError, PeerDown, PeerId, Progress, Transport, Urgency};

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
        place_on_host: 0,
        settings,
    }
}

/// A launcher's addresses. One that is not waited for arrives when it has been asked for twice.
#[derive(Clone, Default)]
struct Launcher {
    addresses: Vec<Vec<u8>>,
    is_complete: bool,
    asked: Rc<RefCell<Vec<u32>>>,
}

impl Directory for Launcher {
    fn is_complete(&self) -> bool {
        self.is_complete
    }

    fn address(&mut self, rank: u32, wait: Duration) -> Result<Option<&[u8]>, LinkError> {
        let has_arrived = !wait.is_zero() || self.asked.borrow().contains(&rank);
        self.asked.borrow_mut().push(rank);
        let address = self.addresses.get(rank as usize).ok_or_else(|| LinkError("the launcher has gone".into()))?;
        Ok(has_arrived.then_some(address))
    }

    fn host_name(&mut self, rank: u32) -> String {
        format!("host{rank}")
    }
}

/// Starts a job. `adjust` may change each rank's configuration, and `directory` makes the launcher from its addresses.
fn start(
    hosts: &[u32],
    adjust: impl Fn(&mut Config),
    directory: impl Fn(Vec<Vec<u8>>) -> Launcher,
) -> Vec<Result<Multiplexer, LinkError>> {
    let (size, is_spread) = (hosts.len() as u32, hosts.contains(&1));
    let neighbors = |me: u32| (0..size).filter(move |&rank| hosts[rank as usize] == hosts[me as usize]);
    let open = |me| {
        let mut config = config(me, size, is_spread);
        adjust(&mut config);
        JobCandidates::open(config, neighbors(me).collect(), None).unwrap()
    };
    let ranks: Vec<JobCandidates> = (0..size).map(open).collect();
    let offers: Vec<JobOffers> = ranks.iter().map(JobCandidates::offers).collect();
    let mut summaries: Vec<_> = (0..).zip(offers.iter().map(|it| &it.summary[..])).collect();
    summaries.dedup_by_key(|(_, summary)| *summary);
    let choose = |(me, rank): (u32, JobCandidates)| {
        let neighbors: Vec<&[u8]> = neighbors(me).map(|rank| &offers[rank as usize].for_host[..]).collect();
        rank.choose(&summaries, &neighbors, Box::new(directory(offers.iter().map(|it| it.address.clone()).collect())))
    };
    (0..).zip(ranks).map(choose).collect()
}

fn job_with(hosts: &[u32], directory: impl Fn(Vec<Vec<u8>>) -> Launcher) -> Vec<Multiplexer> {
    start(hosts, |_| {}, directory).into_iter().map(Result::unwrap).collect()
}

fn job(hosts: &[u32]) -> Vec<Multiplexer> {
    job_with(hosts, |addresses| Launcher { addresses, is_complete: true, ..Launcher::default() })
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
fn an_address_is_asked_for_by_the_first_frame_and_not_for_an_answer_or_a_neighbor() {
    let launcher = Launcher::default();
    let mut ranks = job_with(&[0, 0, 1, 2], |addresses| Launcher { addresses, ..launcher.clone() });
    assert_eq!(ranks[0].send(PeerId(3), b"head", &mut &b""[..], Urgency::Now), Ok(Progress::Full));
    for (from, to) in [(0, 3), (3, 0), (0, 3), (0, 1)] {
        assert_eq!(sender_as_seen(ranks.get_disjoint_mut([from, to]).unwrap(), to as u32), from as u32);
    }
    assert_eq!(*launcher.asked.borrow(), [3, 3]);
}

#[test]
fn a_rank_whose_address_cannot_be_had_is_reported_down_once() {
    let (mut ranks, mut recorder) = (job_with(&[0, 1], |_| Launcher::default()), Recorder::default());
    for _ in 0..2 {
        assert_eq!(ranks[0].send(PeerId(1), b"head", &mut &b""[..], Urgency::Now), Err(PeerDown));
        ranks[0].poll(None, &mut recorder);
    }
    let [(PeerId(1), LinkError(cause))] = &recorder.lost[..] else { panic!("{:?}", recorder.lost) };
    assert!(cause.ends_with("with rank 1 on host1: the launcher has gone"), "{cause}");
}

#[test]
fn all_ranks_give_the_reason_of_the_one_that_has_no_transport() {
    let spoil = |config: &mut Config| config.settings.port_range = (config.me.0 == 2).then(|| "any".into());
    for rank in start(&[0, 1, 2, 3], spoil, |addresses| Launcher { addresses, ..Launcher::default() }) {
        assert!(
            rank.err().unwrap().0.starts_with("cannot use tcp with rank 2 on host2: RANKWIRE_PORT_RANGE is \"any\"")
        );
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
