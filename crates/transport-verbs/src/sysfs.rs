//! Reading the ports from the kernel's files, which takes no library.

use std::path::Path;
use std::{fs, io};

use rankwire_transport::LinkError;

use crate::hints::ERROR_COUNTERS;
use crate::{Counter, Gid, GidKind, LinkLayer, Mtu, Partition, PartitionKey, Port, PortState};

const CLASSES: &str = "/sys/class";
/// What Linux sets aside for RoCE's headers in an Ethernet payload.
const ROCE_HEADERS: usize = 96;

/// The ports of this host's RDMA devices, by device and number. A host with no device has none.
pub fn ports() -> Result<Vec<Port>, LinkError> {
    ports_without_counters()
        .map(|ports| ports.into_iter().map(|port| with_counters(port, Path::new(CLASSES))).collect())
}

/// Reading a counter is a request to the adapter's firmware, which every rank of a job should not make as it starts.
pub(crate) fn ports_without_counters() -> Result<Vec<Port>, LinkError> {
    let ports = read_ports(Path::new(CLASSES))?;
    #[cfg(feature = "device")]
    let ports = ports.into_iter().map(crate::layer::with_mtus).collect();
    Ok(ports)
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
        for number in (1..=u8::MAX).take_while(|number| device.path().join(format!("ports/{number}")).exists()) {
            let mut port = read_port(&device.path().join(format!("ports/{number}")), classes);
            (port.device, port.number) = (device.file_name().to_string_lossy().into_owned(), number);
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

fn read_port(folder: &Path, classes: &Path) -> Port {
    let read = |name: &str| text(&folder.join(name));
    // These files read as `4: ACTIVE`.
    let word = |name: &str| read(name).rsplit(": ").next().unwrap_or_default().to_owned();
    let hex = |text: &str| u16::from_str_radix(text.trim_start_matches("0x"), 16).ok();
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
    let keys = (0..=u16::MAX).map_while(|index| Some((index, hex(&read(&format!("pkeys/{index}")))?)));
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
        partitions: keys.filter_map(|(index, bits)| Some(Partition { index, key: PartitionKey::new(bits)? })).collect(),
        ..Port::default()
    }
}

pub(crate) fn with_counters(port: Port, classes: &Path) -> Port {
    let folder = classes.join(format!("infiniband/{}/ports/{}", port.device, port.number));
    let counter = |&name: &&str| {
        let value =
            ["counters", "hw_counters"].iter().find_map(|kind| text(&folder.join(kind).join(name)).parse().ok())?;
        Some(Counter { name: name.to_owned(), value })
    };
    Port { counters: ERROR_COUNTERS.iter().flat_map(|(names, _)| *names).filter_map(counter).collect(), ..port }
}
