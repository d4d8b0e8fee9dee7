//! The tests that use or change the network of `cargo xtask guest`.

mod far;
mod interoperation;

use std::process::Command;

use rankwire_transport::{PeerId, Transport};
use rankwire_transport_verbs::{Mtu, PortState, VerbsTransport, ports};

use crate::refusals::refusal;
use crate::{SECRET, assert_says, config, skip};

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
