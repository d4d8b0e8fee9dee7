//! Reading the ports from the kernel's files, which takes no library.

use std::path::{Path, PathBuf};
use std::{fs, io};

use if_addrs::{IfAddr, Ifv4Addr, Ifv6Addr};
use ipnet::IpNet;
use rankwire_transport::LinkError;

use crate::hints::ERROR_COUNTERS;
use crate::{Counter, Gid, GidKind, LinkLayer, Mtu, Partition, PartitionKey, Port, PortState};

const CLASSES: &str = "/sys/class";
/// What Linux sets aside for RoCE's headers in an Ethernet payload.
const ROCE_HEADERS: usize = 96;

/// The ports of this host's RDMA devices, by device and number. A host with no device has none.
///
/// It makes hundreds of requests to each adapter's firmware, so the ranks of a job should use [`active_ports`] or
/// [`Choice::select_here`](crate::Choice::select_here).
pub fn ports() -> Result<Vec<Port>, LinkError> {
    let describe = |port: Port| {
        let partitions = partitions(&port, Path::new(CLASSES)).flatten().collect();
        with_counters(opened(Port { partitions, ..port }), Path::new(CLASSES))
    };
    Ok(outlines()?.into_iter().map(describe).collect())
}

/// This host's ports that carry traffic, without their partitions and counters. No device is opened.
pub fn active_ports() -> Result<Vec<Port>, LinkError> {
    Ok(outlines()?.into_iter().filter(|port| port.state == PortState::Active).collect())
}

/// What can be learnt cheaply of each port.
pub(crate) fn outlines() -> Result<Vec<Port>, LinkError> {
    let mut ports = read_ports(Path::new(CLASSES))?;
    for port in ports.iter_mut().filter(|port| port.link_layer == LinkLayer::Ethernet) {
        for interface in if_addrs::get_if_addrs().unwrap_or_default() {
            let (IfAddr::V4(Ifv4Addr { prefixlen, .. }) | IfAddr::V6(Ifv6Addr { prefixlen, .. })) = interface.addr;
            if port.gids.iter().any(|gid| gid.address.to_canonical() == interface.ip()) {
                port.ip_networks.extend(IpNet::new(interface.ip(), prefixlen));
            }
        }
    }
    Ok(ports)
}

/// Adds to an outline what it takes to use the port in the `wanted` partition, or else in the best.
pub(crate) fn complete(port: Port, wanted: Option<PartitionKey>) -> Port {
    opened(Port { partitions: needed_partitions(partitions(&port, Path::new(CLASSES)), wanted), ..port })
}

fn opened(port: Port) -> Port {
    #[cfg(feature = "device")]
    let port = crate::layer::queried(port);
    port
}

fn folder_of(port: &Port, classes: &Path) -> PathBuf {
    classes.join(format!("infiniband/{}/ports/{}", port.device, port.number))
}

/// The entries of the port's table, with `None` for an empty one. Reading each is a request to the firmware.
pub(crate) fn partitions(port: &Port, classes: &Path) -> impl Iterator<Item = Option<Partition>> + use<> {
    let folder = folder_of(port, classes);
    (0..=u16::MAX).map_while(move |index| {
        let bits = hex(&text(&folder.join(format!("pkeys/{index}"))))?;
        Some(PartitionKey::new(bits).map(|key| Partition { index, key }))
    })
}

/// Takes entries of `table` until one cannot be bettered, or one that will do is followed by an empty one.
pub(crate) fn needed_partitions(
    table: impl Iterator<Item = Option<Partition>>,
    wanted: Option<PartitionKey>,
) -> Vec<Partition> {
    let will_do = |entry: &Partition| match wanted {
        Some(wanted) => entry.key.partition() == wanted.partition(),
        None => entry.key.is_full_member(),
    };
    let mut found = Vec::new();
    for entry in table {
        found.extend(entry);
        match entry {
            Some(entry) if entry.key == wanted.unwrap_or(PartitionKey::DEFAULT) => break,
            None if found.iter().any(will_do) => break,
            _ => {}
        }
    }
    found
}

pub(crate) fn read_ports(classes: &Path) -> Result<Vec<Port>, LinkError> {
    let folder = classes.join("infiniband");
    let devices = match fs::read_dir(&folder) {
        Ok(devices) => devices,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) => return Err(LinkError(format!("cannot list the RDMA devices in {}: {error}", folder.display()))),
    };
    let mut ports = Vec::new();
    for device in devices.flatten() {
        let is_iwarp = text(&device.path().join("node_type")).ends_with("RNIC");
        let node = text(&device.path().join("device/numa_node"));
        let distances = text(&classes.with_file_name(format!("devices/system/node/node{node}/distance")));
        for number in (1..=u8::MAX).take_while(|number| device.path().join(format!("ports/{number}")).exists()) {
            let mut port = read_port(&device.path().join(format!("ports/{number}")), classes);
            (port.device, port.number) = (device.file_name().to_string_lossy().into_owned(), number);
            port.distances = distances.split(' ').map_while(|distance| distance.parse().ok()).collect();
            if is_iwarp {
                port.link_layer = LinkLayer::Other;
            }
            ports.push(port);
        }
    }
    ports.sort_by(|left, right| (&left.device, left.number).cmp(&(&right.device, right.number)));
    Ok(ports)
}

/// Empty if it cannot be read, which is how the kernel answers for what a port lacks.
fn text(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_default().trim().to_owned()
}

fn hex(text: &str) -> Option<u16> {
    u16::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

fn read_port(folder: &Path, classes: &Path) -> Port {
    let read = |name: &str| text(&folder.join(name));
    // These files read as `4: ACTIVE`.
    let word = |name: &str| read(name).rsplit(": ").next().unwrap_or_default().to_owned();
    let link_layer = match &*read("link_layer") {
        "InfiniBand" => LinkLayer::InfiniBand,
        "Ethernet" => LinkLayer::Ethernet,
        _ => LinkLayer::Other,
    };
    let gid = |index: u8| {
        let address: std::net::Ipv6Addr = read(&format!("gids/{index}")).parse().ok()?;
        // An unused InfiniBand entry keeps the subnet's prefix.
        (address.to_bits() as u64 != 0).then(|| {
            let kind = match link_layer {
                LinkLayer::InfiniBand => GidKind::InfiniBand,
                _ if read(&format!("gid_attrs/types/{index}")) == "RoCE v2" => GidKind::RoceV2,
                _ => GidKind::RoceV1,
            };
            Gid { index, address, kind }
        })
    };
    let gids: Vec<Gid> = (0..=u8::MAX).filter_map(gid).collect();
    let interface = gids.first().map(|gid| read(&format!("gid_attrs/ndevs/{}", gid.index)));
    let frame = interface.and_then(|name| text(&classes.join("net").join(name).join("mtu")).parse::<usize>().ok());
    Port {
        state: match &*word("state") {
            "ACTIVE" | "ACTIVE_DEFER" => PortState::Active,
            "ARMED" => PortState::Armed,
            "INIT" => PortState::Init,
            _ => PortState::Down,
        },
        physical_state: word("phys_state"),
        link_layer,
        rate: read("rate"),
        active_mtu: frame.and_then(|bytes| Mtu::within(bytes.saturating_sub(ROCE_HEADERS))),
        lid: hex(&read("lid")).unwrap_or(0),
        gids,
        manager_lid: hex(&read("sm_lid")).unwrap_or(0),
        ..Port::default()
    }
}

pub(crate) fn with_counters(port: Port, classes: &Path) -> Port {
    let folder = folder_of(&port, classes);
    let counter = |&name: &&str| {
        let value =
            ["counters", "hw_counters"].iter().find_map(|kind| text(&folder.join(kind).join(name)).parse().ok())?;
        Some(Counter { name: name.to_owned(), value })
    };
    Port { counters: ERROR_COUNTERS.iter().flat_map(|(names, _)| *names).filter_map(counter).collect(), ..port }
}
