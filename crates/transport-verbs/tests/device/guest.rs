//! The tests that use or change the network of `cargo xtask guest`.

mod far;
mod interoperation;

use std::process::Command;

use rankwire_transport::{PeerId, Transport};
use rankwire_transport_verbs::{Mtu, PortState, VerbsTransport, ports};

use crate::refusals::refusal;
use crate::{SECRET, assert_says, config, connected, memory, random_bytes, skip};

fn guest() -> Option<()> {
    let is_guest = rustix::system::uname().nodename() == c"guest" && std::path::Path::new(far::NAMESPACE).exists();
    if is_guest { Some(()) } else { skip("this test runs only under `cargo xtask guest`") }
}

fn administer(line: &str) {
    let mut words = line.split(' ');
    assert!(Command::new(words.next().unwrap()).args(words).status().unwrap().success(), "{line}");
}

#[test]
fn a_port_that_is_down_or_has_a_small_mtu_is_explained() {
    let Some(()) = guest() else { return };
    administer("ip link add spare0 mtu 1500 type veth peer name spare1");
    administer("rdma link add rxe1 type rxe netdev spare0");
    let spare = || ports().unwrap().into_iter().find(|port| port.device == "rxe1").unwrap();
    assert_eq!(spare().state, PortState::Down);
    assert_says(&refusal(|choice| choice.device = Some("rxe1".into())), &["rxe1 port 1", "is down", "ip link set"]);

    administer("ip address add 198.51.100.1/24 dev spare0");
    administer("ip link set spare0 up");
    administer("ip link set spare1 up");
    assert_eq!((spare().active_mtu, spare().max_mtu), (Mtu::new(1024), Mtu::new(4096)));
    assert_says(&spare().hints().join("\n"), &["MTU is 1024 of a possible 4096"]);
    let too_large = refusal(|choice| (choice.device, choice.mtu) = (Some("rxe1".into()), Mtu::new(2048)));
    assert_says(&too_large, &["MTU mismatch", "2048", "1024"]);

    let (mut wide, mut narrow) = (config(0, SECRET), config(1, SECRET));
    (wide.choice.mtu, narrow.choice.device) = (Mtu::new(4096), Some("rxe1".into()));
    let [mut wide, narrow] = [wide, narrow].map(|config| VerbsTransport::listen(config).unwrap());
    assert_says(&wide.add_peer(PeerId(1), &narrow.address()).unwrap_err().0, &["MTU mismatch", "node1", "1024"]);
}

#[test]
fn a_long_transfer_is_shared_between_two_adapters() {
    let Some(()) = guest() else { return };
    administer("ip link add twin0 mtu 4200 type veth peer name twin1");
    administer("ip address add 203.0.113.1/24 dev twin0");
    administer("ip link set twin0 up");
    administer("ip link set twin1 up");
    administer("rdma link add rxe2 type rxe netdev twin0");
    // No cable joins the two, so both ends must take them in the same order.
    let links = connected(|config| (config.choice.device, config.choice.rank) = (Some("rxe0,rxe2".into()), 0));
    let (mut links, length) = (links.unwrap(), (600 << 10) + 3);
    memory::transfer(&mut links, &mut random_bytes(3, length)[1..], &mut vec![0; length][1..]);
    assert_eq!(links[0].statistics().split_transfers, 1);
    let packets = std::fs::read_to_string("/sys/class/infiniband/rxe2/ports/1/hw_counters/sent_pkts").unwrap();
    assert!(packets.trim().parse::<usize>().unwrap() >= length / 2 / 4096 - 2, "{packets}");
}
