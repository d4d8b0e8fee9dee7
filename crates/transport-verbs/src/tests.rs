//! The parts that need no device, on described ports.

use std::fs;

use rankwire_transport::{AddressHeader, LinkError, PeerId, Secret};
use zerocopy::IntoBytes;

use crate::address::Address;
use crate::wire::{Head, Kind, greeting, open_greeting};
use crate::*;

fn gids(entries: &[(&str, GidKind)]) -> Vec<Gid> {
    (0..).zip(entries).map(|(index, &(text, kind))| Gid { index, address: text.parse().unwrap(), kind }).collect()
}

fn partitions(keys: &[u16]) -> Vec<Partition> {
    (0..).zip(keys).map(|(index, &bits)| Partition { index, key: PartitionKey::new(bits).unwrap() }).collect()
}

fn infiniband(keys: &[u16]) -> Port {
    Port {
        device: "mlx5_1".into(),
        number: 1,
        state: PortState::Active,
        physical_state: "LinkUp".into(),
        link_layer: LinkLayer::InfiniBand,
        rate: "100 Gb/sec (4X EDR)".into(),
        active_mtu: Mtu::new(4096),
        max_mtu: Mtu::new(4096),
        lid: 0x1c,
        gids: gids(&[("fe80::2:c903:0:1", GidKind::InfiniBand)]),
        partitions: partitions(keys),
        ..Port::default()
    }
}

pub(crate) fn roce() -> Port {
    let addresses = ["fe80::1", "::ffff:169.254.0.1", "2001:db8::1", "::ffff:192.0.2.1"];
    let entries = addresses.map(|text| [(text, GidKind::RoceV1), (text, GidKind::RoceV2)]);
    let (device, gids) = ("mlx5_0".into(), gids(entries.as_flattened()));
    Port { device, link_layer: LinkLayer::Ethernet, lid: 0, gids, ..infiniband(&[0xffff]) }
}

fn choice(set: impl FnOnce(&mut Choice)) -> Choice {
    let mut choice = Choice::default();
    set(&mut choice);
    choice
}

pub(crate) fn address(rank: u32, port: Port, choice: &Choice) -> Address {
    let header = AddressHeader::new(1, PeerId(rank)).unwrap();
    Address::new(header, &format!("node{rank}"), &choice.select(&[port]).unwrap(), choice.mtu.is_some())
}

/// The path from the first to the second, which must agree with the way back.
fn path(first: (Port, Choice), second: (Port, Choice)) -> Result<Path, LinkError> {
    let (first, second) = (address(0, first.0, &first.1), address(1, second.0, &second.1));
    let (there, back) = (first.path_to(&second), second.path_to(&first));
    assert_eq!(there.as_ref().ok().map(|path| path.mtu), back.ok().map(|path| path.mtu));
    assert_eq!(first.parse_peer(second.as_bytes(), PeerId(1)).err(), there.clone().err());
    there
}

fn plain(port: Port) -> (Port, Choice) {
    (port, Choice::default())
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, LinkError>, parts: &[&str]) {
    let LinkError(message) = result.unwrap_err();
    assert!(parts.iter().all(|part| message.contains(part)), "'{message}' lacks one of {parts:?}");
}

#[test]
fn keys_are_read_in_hex_or_decimal_and_mtus_only_as_they_exist() {
    for text in ["0x8001", "0X8001", "32769", " 32769 "] {
        assert_eq!(text.parse::<PartitionKey>().unwrap().to_string(), "0x8001");
    }
    for text in ["", "0x", "ffff", "65536", "0x10000", "-1", "0x+1", "0", "0x8000"] {
        assert_refused(text.parse::<PartitionKey>(), &[text, "not a P_Key"]);
    }
    assert_eq!(["256", "4096"].map(|text| text.parse::<Mtu>().unwrap().bytes()), [256, 4096]);
    for text in ["", "128", "1500", "8192", "4k", "99999999999999999999"] {
        assert_refused(text.parse::<Mtu>(), &[text, "256, 512, 1024, 2048 or 4096"]);
    }
}

#[test]
fn the_fastest_usable_port_is_chosen_and_infiniband_wins_a_tie() {
    let chosen = |ports: &[Port]| Choice::default().select(ports).unwrap().port.device;
    let fast = Port { rate: "200 Gb/sec (4X HDR)".into(), ..roce() };
    assert_eq!(chosen(&[roce(), infiniband(&[0xffff])]), "mlx5_1");
    assert_eq!(chosen(&[infiniband(&[0xffff]), fast.clone()]), "mlx5_0");
    assert_eq!(chosen(&[Port { state: PortState::Down, ..fast }, infiniband(&[0xffff])]), "mlx5_1");
}

/// Four adapters of one subnet, two on each of two NUMA nodes.
fn four_adapters() -> [Port; 4] {
    let distances = |index| if index < 2 { vec![10, 32] } else { vec![32, 10] };
    [0, 1, 2, 3].map(|index| Port {
        device: format!("mlx5_{index}"),
        distances: distances(index),
        ..infiniband(&[0xffff])
    })
}

/// The last character of the device's name that each of four ranks chooses.
fn devices_of_ranks(ports: &[Port], numa_node: Option<u16>, device: Option<&str>) -> String {
    let choice = |rank| Choice { numa_node, rank, device: device.map(Into::into), ..Choice::default() };
    (0..4).filter_map(|rank| choice(rank).select(ports).unwrap().port.device.pop()).collect()
}

#[test]
fn ranks_take_turns_among_the_nearest_adapters() {
    let mut ports = four_adapters();
    assert_eq!([Some(0), Some(1), None].map(|node| devices_of_ranks(&ports, node, None)), ["0101", "2323", "0123"]);
    assert_eq!(devices_of_ranks(&ports, Some(1), Some("mlx5_1")), "1111");
    ports[2].state = PortState::Down;
    assert_eq!(devices_of_ranks(&ports, Some(1), None), "3333");
}

#[test]
fn a_second_adapter_is_taken_only_if_it_is_as_near() {
    let pairs = |ports: &[Port], numa_node| {
        let selection = |rank| Choice { numa_node, rank, ..Choice::default() }.select(ports).unwrap();
        let ports_of =
            |first: Selection| first.second.iter().fold(first.port.device, |all, it| all + " " + &it.port.device);
        [0, 1].map(selection).map(ports_of)
    };
    assert_eq!(pairs(&four_adapters(), Some(1)), ["mlx5_2 mlx5_3", "mlx5_3 mlx5_2"]);
    assert_eq!(pairs(&four_adapters(), None), ["mlx5_0 mlx5_1", "mlx5_1 mlx5_2"]);
    assert_eq!(pairs(&four_adapters()[1..], Some(0)), ["mlx5_1", "mlx5_1"]);
}

#[test]
fn a_nearer_adapter_is_passed_over_unless_it_is_as_fast_and_on_the_same_network() {
    let changes: [fn(&mut Port); 5] = [
        |port| port.rate = "25 Gb/sec (1X EDR)".into(),
        |port| port.manager_lid = 7,
        |port| port.gids = gids(&[("fec0::2", GidKind::InfiniBand)]),
        |port| port.partitions = partitions(&[0x8002]),
        |port| port.open_error = Some("no provider".into()),
    ];
    for change in changes {
        let [far, _, mut near, _] = four_adapters();
        change(&mut near);
        assert_eq!(devices_of_ranks(&[far, near], Some(1), None), "0000");
    }
    let pair = |second: &str| {
        [(0, "192.0.2.1"), (2, second)].map(|(index, ip)| Port {
            link_layer: LinkLayer::Ethernet,
            gids: gids(&[(&format!("::ffff:{ip}"), GidKind::RoceV2)]),
            ip_networks: vec![format!("{ip}/24").parse().unwrap()],
            ..four_adapters()[index].clone()
        })
    };
    assert_eq!(devices_of_ranks(&pair("192.0.2.9"), Some(1), None), "2222");
    assert_eq!(devices_of_ranks(&pair("198.51.100.1"), Some(1), None), "0000");
    assert_eq!(devices_of_ranks(&pair("198.51.100.1"), Some(1), Some("mlx5_0, mlx5_2")), "2222");
}

#[test]
fn few_ports_and_few_partition_keys_are_read() {
    let mut opened = Vec::new();
    let open = |port: &Port| opened.push_mut(port.clone()).clone();
    Choice { numa_node: Some(1), ..Choice::default() }.select_lazily(&four_adapters(), open).unwrap();
    assert!(opened.iter().map(|port| &port.device).eq(["mlx5_0", "mlx5_2", "mlx5_3"]));

    let reads = |keys: &[u16], wanted: &str| {
        let (mut reads, choice) = (0, choice(|choice| choice.partition_key = wanted.parse().ok()));
        let table = partitions(keys).into_iter().map(Some).chain([None; 128]).take(128).inspect(|_| reads += 1);
        let part = Port { partitions: sysfs::needed_partitions(table, choice.partition_key), ..infiniband(keys) };
        let chosen = |port| choice.select(&[port]).map(|selection| selection.partition);
        assert_eq!(chosen(part), chosen(infiniband(keys)));
        reads
    };
    assert_eq!([reads(&[0xffff, 0x8001], ""), reads(&[0x8001, 0xffff], ""), reads(&[0x7fff, 0x8001], "")], [1, 2, 3]);
    assert_eq!([reads(&[0xffff, 0x8005], "0x8005"), reads(&[0xffff, 0x8005], "5"), reads(&[0xffff], "5")], [2, 3, 128]);
}

#[test]
fn roce_v2_is_sent_in_the_usual_lossless_class_unless_another_is_set() {
    let class =
        |port, traffic_class| Choice { traffic_class, ..Choice::default() }.select(&[port]).unwrap().traffic_class;
    assert_eq!([class(roce(), None), class(roce(), Some(0)), class(infiniband(&[0xffff]), None)], [106, 0, 0]);
}

#[test]
fn both_ends_send_a_global_route_header_if_either_is_a_virtual_function() {
    let (whole, function) = (infiniband(&[0xffff]), Port { needs_global_routes: true, ..infiniband(&[0xffff]) });
    let gid = Some(whole.gids[0].address);
    assert_eq!(path(plain(whole.clone()), plain(function.clone())).unwrap().gid, gid);
    assert_eq!(path(plain(function.clone()), plain(whole)).unwrap().gid, gid);
    assert_eq!(Choice::default().select(&[function]).unwrap().path_to_itself().gid, gid);
}

#[test]
fn roce_v2_comes_before_v1_and_routable_before_link_local() {
    let mut port = roce();
    let mut order = Vec::new();
    while let Ok(Selection { gid, .. }) = Choice::default().select(std::slice::from_ref(&port)) {
        port.gids.retain(|other| *other != gid);
        order.push(gid.index);
    }
    assert_eq!(order, [7, 5, 3, 1, 6, 4, 2, 0]);
}

#[test]
fn a_full_membership_is_preferred_and_a_named_partition_is_found() {
    let index = |keys: &[u16], wanted: &str| {
        let choice = choice(|choice| choice.partition_key = wanted.parse().ok());
        choice.select(&[infiniband(keys)]).map(|selection| selection.partition.index)
    };
    assert_eq!(index(&[0x8001, 0xffff], ""), Ok(1));
    assert_eq!(index(&[0x7fff, 0x8001], ""), Ok(1));
    assert_eq!(index(&[0xffff, 0x8005], "5"), Ok(1));
    assert_eq!(index(&[0xffff, 0x0005, 0x8005], "0x8005"), Ok(2));
    assert_refused(index(&[0xffff], "0x8005"), &["P_Key mismatch", "0x8005", "0xffff (full member)"]);
}

#[test]
fn each_setting_is_obeyed_or_refused_with_the_cure() {
    let ports = [roce(), infiniband(&[0xffff]), Port { number: 2, active_mtu: Mtu::new(1024), ..roce() }];
    let select = |set: fn(&mut Choice)| choice(set).select(&ports);
    let all = select(|choice| {
        (choice.device, choice.port, choice.gid_index) = (Some("mlx5_0".into()), Some(2), Some(2));
        (choice.mtu, choice.service_level) = (Mtu::new(512), Some(15));
    });
    let expected = "mlx5_0 port 2, GID 2: 169.254.0.1 (RoCE v1), traffic class 0, MTU 512, service level 15, P_Key 0xffff (full member)";
    assert_eq!(all.unwrap().to_string(), expected);
    assert_refused(select(|choice| choice.device = Some("hfi1".into())), &["'hfi1'", "mlx5_1 port 1"]);
    assert_refused(select(|choice| choice.port = Some(0)), &["port 0", "RANKWIRE_RDMA_PORT"]);
    assert_refused(select(|choice| choice.gid_index = Some(9)), &["no GID 9", "7: 192.0.2.1 (RoCE v2)"]);
    assert_refused(select(|choice| choice.service_level = Some(16)), &["16", "RANKWIRE_RDMA_SL"]);
    assert_refused(select(|choice| (choice.port, choice.mtu) = (Some(2), Mtu::new(2048))), &["MTU mismatch", "1024"]);
}

#[test]
fn an_unusable_port_is_explained_in_the_refusal_and_in_its_hints() {
    assert_refused(Choice::default().select(&[]), &["no RDMA device", "driver"]);
    let good = infiniband(&[0xffff]);
    assert_eq!((good.hints(), roce().hints()), (vec![], vec![]));
    for (port, parts) in [
        (Port { state: PortState::Init, lid: 0, ..good.clone() }, ["Init", "subnet manager", "opensm"]),
        (Port { state: PortState::Down, ..good.clone() }, ["down", "cable", "switch"]),
        (Port { state: PortState::Down, physical_state: "Disabled".into(), ..good }, ["down", "enable", "ibportstate"]),
        (Port { gids: Vec::new(), ..roce() }, ["no GID", "interface", "IP address"]),
    ] {
        assert_refused::<()>(Err(LinkError(port.hints().concat())), &parts);
        assert_refused(Choice::default().select(&[port]), &parts);
    }
}

#[test]
fn a_usable_port_gets_a_hint_for_each_weakness() {
    let counters = [("symbol_error", 12), ("link_downed", 0)].map(|(name, value)| Counter { name: name.into(), value });
    let port = Port { active_mtu: Mtu::new(2048), counters: counters.into(), ..infiniband(&[0x7fff]) };
    let [limited, mtu, errors] = port.hints().try_into().unwrap();
    assert!(limited.contains("limited") && mtu.contains("2048") && errors.starts_with("symbol_error is 12"));
    assert!(locked_memory_hint(Some(64 << 10)).unwrap().contains("64 KiB"));
    assert_eq!((locked_memory_hint(None), locked_memory_hint(Some(1 << 40))), (None, None));
}

#[test]
fn a_path_takes_the_smaller_mtu_and_a_gid_only_where_a_lid_will_not_do() {
    let near = Port { lid: 9, active_mtu: Mtu::new(2048), ..infiniband(&[0x7fff]) };
    let expected = Path { lid: 9, gid: None, mtu: Mtu::new(2048).unwrap() };
    assert_eq!(path(plain(infiniband(&[0xffff])), plain(near.clone())), Ok(expected));
    let routed = Port { gids: gids(&[("fec0::2", GidKind::InfiniBand)]), ..near };
    assert_eq!(path(plain(infiniband(&[0xffff])), plain(routed)).unwrap().gid, "fec0::2".parse().ok());
    let small = path(plain(roce()), (roce(), choice(|choice| choice.mtu = Mtu::new(256)))).unwrap();
    assert_eq!((small.gid, small.mtu.bytes()), ("::ffff:192.0.2.1".parse().ok(), 256));
}

#[test]
fn ends_that_cannot_talk_are_refused_with_both_hosts() {
    let between = |first, second| path(plain(infiniband(&[first])), plain(infiniband(&[second])));
    assert_refused(between(0x0005, 0x0005), &["node0", "node1", "both limited members", "0x0005"]);
    assert_refused(between(0x8005, 0x8006), &["P_Key mismatch", "0x8005", "0x8006", "node1"]);
    assert_refused(path(plain(roce()), plain(infiniband(&[0xffff]))), &["RoCE v2", "InfiniBand", "node1"]);
    let (wide, narrow) = (choice(|choice| choice.mtu = Mtu::new(4096)), Port { active_mtu: Mtu::new(1024), ..roce() });
    assert_refused(path((roce(), wide), plain(narrow)), &["MTU mismatch", "4096", "1024", "node1"]);
}

#[test]
fn a_wrong_address_is_refused() {
    let [own, peer] = [0, 1].map(|rank| address(rank, roce(), &Choice::default()));
    let bytes = peer.as_bytes();
    assert_refused(own.parse_peer(&bytes[..9], PeerId(1)), &["9 bytes"]);
    assert_refused(own.parse_peer(&[&[2], &bytes[1..]].concat(), PeerId(1)), &["version 2"]);
    assert_refused(own.parse_peer(bytes, PeerId(2)), &["belongs to rank 1"]);
    assert_refused(own.parse_peer(own.as_bytes(), PeerId(0)), &["its own peer"]);
    assert_refused(own.parse_peer(&[&bytes[..8], &vec![0xfe; bytes.len() - 8]].concat(), PeerId(1)), &["damaged"]);
    let selection = Choice::default().select(&[roce()]).unwrap();
    assert_eq!(
        Address::new(AddressHeader::new(1, PeerId(0)).unwrap(), &"€".repeat(30), &selection, false).host(),
        "€".repeat(21)
    );
}

#[test]
fn a_greeting_opens_only_unchanged_with_the_secret_and_at_its_recipient() {
    let [sender, recipient, other] = [0, 1, 2].map(|rank| address(rank, roce(), &Choice::default()));
    let [secret, wrong] = [1, 2].map(|byte| Secret::new(&[byte; 32]));
    let datagram = greeting(&sender, &secret, &recipient);
    assert_eq!(open_greeting(&datagram, &secret, &recipient), Some(sender));
    assert_eq!(open_greeting(&datagram, &wrong, &recipient).or(open_greeting(&datagram, &secret, &other)), None);
    for index in 0..datagram.len() {
        let mut changed = datagram.clone();
        changed[index] ^= 1;
        assert!([&changed, &datagram[..index]].iter().all(|bytes| open_greeting(bytes, &secret, &recipient).is_none()));
    }
}

#[test]
fn a_packet_is_a_head_of_eight_bytes_then_the_header_then_payload() {
    let packet = b"\x00\x02\x03\x00\x00\x01\x00\x00hdpiece";
    assert_eq!(Head::parse(packet), Some((Head::new(Kind::Begin, b"hd", 256, 3), &b"hd"[..], &b"piece"[..])));
    assert_eq!(Head::parse(&packet[..9]).or(Head::parse(&[9; 20])), None);
}

#[test]
fn ports_are_read_from_the_kernels_files() {
    let root = tempfile::tempdir().unwrap();
    let classes = &root.path().join("class");
    assert_eq!(sysfs::read_ports(classes), Ok(Vec::new()));
    let files = "mlx5_1/ports/1/state=2: INIT|mlx5_1/ports/1/phys_state=5: LinkUp|mlx5_1/ports/1/lid=0x1c|\
                 mlx5_1/ports/1/link_layer=InfiniBand|mlx5_1/ports/1/rate=100 Gb/sec (4X EDR)|\
                 mlx5_1/ports/1/gids/0=fe80:0000:0000:0000:0002:c903:0000:0001|mlx5_1/ports/1/gids/1=fe80::|\
                 mlx5_1/ports/1/pkeys/0=0xffff|mlx5_1/ports/1/pkeys/1=0x0000|mlx5_1/ports/1/counters/symbol_error=3|\
                 mlx5_0/ports/1/link_layer=Ethernet|mlx5_0/ports/1/gids/3=::ffff:c000:201|\
                 mlx5_0/ports/1/gid_attrs/types/3=RoCE v2|mlx5_0/ports/1/gid_attrs/ndevs/3=eth2|../net/eth2/mtu=1500|\
                 mlx5_0/device/numa_node=1|../../devices/system/node/node1/distance=21 10|\
                 siw0/node_type=4: RNIC|siw0/ports/1/link_layer=Ethernet";
    for (name, text) in files.split('|').filter_map(|file| file.split_once('=')) {
        let file = classes.join("infiniband").join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, format!("{text}\n")).unwrap();
    }
    let [ethernet, stuck, iwarp] = sysfs::read_ports(classes).unwrap().try_into().unwrap();
    let partitions = sysfs::partitions(&stuck, classes).flatten().collect();
    let stuck = sysfs::with_counters(Port { partitions, ..stuck }, classes);
    let counters = vec![Counter { name: "symbol_error".into(), value: 3 }];
    assert_eq!(
        stuck,
        Port { state: PortState::Init, active_mtu: None, max_mtu: None, counters, ..infiniband(&[0xffff]) }
    );
    assert_eq!((ethernet.gids[0].to_string(), ethernet.active_mtu), ("3: 192.0.2.1 (RoCE v2)".into(), Mtu::new(1024)));
    assert_eq!((ethernet.distances, iwarp.link_layer), (vec![21, 10], LinkLayer::Other));
}
