//! What is wrong with a port or a limit, and the cure.

use rustix::process::{Resource, getrlimit};

use crate::{GidKind, LinkLayer, Port, PortState};

/// The counters that mean trouble, and what to do if they rise.
pub(crate) const ERROR_COUNTERS: [(&[&str], &str); 7] = [
    (
        &["symbol_error", "port_rcv_errors", "local_link_integrity_errors", "link_error_recovery", "link_downed"],
        "reseat or replace the cable",
    ),
    (&["port_rcv_remote_physical_errors"], "a cable elsewhere in the fabric is bad; ibqueryerrors finds it"),
    (&["port_xmit_discards", "excessive_buffer_overrun_errors"], "look for congestion, or a smaller MTU on a switch"),
    (&["port_rcv_constraint_errors", "port_xmit_constraint_errors"], "give all ranks one RANKWIRE_RDMA_PKEY"),
    (
        &["out_of_sequence", "packet_seq_err", "local_ack_timeout_err", "out_of_seq_request", "rcvd_seq_err"],
        "packets are being lost; check the switches' flow control and MTU",
    ),
    (&["retry_exceeded_err", "send_err"], "peers are ending early or cannot be reached; check their hosts and routes"),
    (&["out_of_buffer", "rnr_nak_retry_err", "retry_rnr_exceeded_err"], "receivers are slow to take their messages"),
];

pub(crate) const NO_DEVICE: &str = "this host has no RDMA device; load the adapter's driver and ib_uverbs, or in a \
                                    container pass in /dev/infiniband, or use the transport tcp";

pub(crate) const LOCKED_MEMORY_CURE: &str = "raise it with `ulimit -l unlimited`, with memlock in \
                                             /etc/security/limits.conf, or with LimitMEMLOCK=infinity in the unit \
                                             of the service that starts the ranks";

/// Linux's default of 8 MiB holds the transport's buffers and little more; this leaves room for long messages.
const AMPLE_LOCKED_MEMORY: u64 = 256 << 20;

/// How many bytes this process may lock, if there is a limit. All memory that an adapter uses counts.
pub fn locked_memory_limit() -> Option<u64> {
    getrlimit(Resource::Memlock).current
}

/// What to do about a [`locked_memory_limit`] that is too low.
pub fn locked_memory_hint(limit: Option<u64>) -> Option<String> {
    let kibibytes = limit.filter(|&bytes| bytes < AMPLE_LOCKED_MEMORY)? >> 10;
    Some(format!("the locked-memory limit of {kibibytes} KiB is low for RDMA; {LOCKED_MEMORY_CURE}"))
}

impl Port {
    /// Why it cannot be used, and the cure.
    pub(crate) fn obstacle(&self) -> Option<&str> {
        Some(match (self.state, self.link_layer) {
            (_, LinkLayer::Other) => "it is neither InfiniBand nor RoCE; use the transport tcp",
            (PortState::Down, LinkLayer::Ethernet) => {
                "it is down; check the cable, and bring its interface up with `ip link set`"
            }
            (PortState::Down, _) if self.physical_state == "Disabled" => {
                "it is down because it is disabled; enable it with ibportstate"
            }
            (PortState::Down, _) => "it is down; check the cable and the switch's port",
            (PortState::Init, _) => {
                "it is stuck in Init, as no subnet manager has configured it; start opensm on one host, or the \
                 switch's own manager"
            }
            (PortState::Armed, _) => "it is Armed, but the subnet manager has not activated it; see the manager's log",
            _ if self.gids.is_empty() => "it has no GID; give its network interface an IP address",
            _ if self.partitions.is_empty() => "it is in no partition; add it to one in the subnet manager",
            _ => return self.open_error.as_deref(),
        })
    }

    /// Each thing that is wrong with it, with the cure.
    pub fn hints(&self) -> Vec<String> {
        let mut hints: Vec<String> = self.obstacle().into_iter().map(str::to_owned).collect();
        if hints.is_empty() {
            if !self.partitions.iter().any(|partition| partition.key.is_full_member()) {
                hints.push(
                    "it is only a limited member, and two such cannot talk; make it a full one in the subnet manager"
                        .into(),
                );
            }
            let is_ethernet = self.link_layer == LinkLayer::Ethernet;
            if is_ethernet && !self.gids.iter().any(|gid| gid.kind == GidKind::RoceV2 && gid.is_routable()) {
                hints.push(
                    "it has no routable RoCE v2 GID, so it reaches only its own link; give its interface an IP address"
                        .into(),
                );
            }
            if let Some((active, most)) = self.active_mtu.zip(self.max_mtu).filter(|(active, most)| active < most) {
                let place =
                    if is_ethernet { "on its interface and the switches, to 4200" } else { "in the subnet manager" };
                hints.push(format!("its MTU is {active} of a possible {most}; for more bandwidth raise it {place}"));
            }
        }
        for counter in self.counters.iter().filter(|counter| counter.value > 0) {
            let cure = ERROR_COUNTERS.iter().find(|(names, _)| names.contains(&&*counter.name));
            hints.extend(cure.map(|(_, cure)| format!("{} is {}; if it rises, {cure}", counter.name, counter.value)));
        }
        hints
    }
}
