//! One of libfabric's offers, and how the transport adapts to it.

use std::fmt;
use std::net::IpAddr;

use crate::wire::LONGEST_PREFIX;

/// A provider on one device, as `fi_getinfo` describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Provider {
    /// With the layers above it, as `verbs;ofi_rxm`.
    pub name: String,
    /// The device or interface.
    pub domain: String,
    /// Its own address, if it has one of IP.
    pub ip: Option<IpAddr>,
    /// Where the device is, if that is known.
    pub numa_node: Option<u16>,
    /// Whether it says that its link is down.
    pub is_down: bool,
}

impl fmt::Display for Provider {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} on {}", self.name, self.domain)
    }
}

/// What a provider runs on, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Medium {
    /// EFA, Slingshot or Omni-Path.
    FastDevice,
    /// InfiniBand or RoCE.
    Verbs,
    SharedMemory,
    Tcp,
    /// Providers for development, and any that are newer than this list.
    Other,
}

/// The sizes that suit a provider. Peers have the same provider, and so agree on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sizes {
    /// The longest packet.
    pub packet: usize,
    pub receive_buffers: usize,
    pub send_buffers: usize,
    pub eager_limit: usize,
    /// From this length a payload that fits a packet travels apart from its header, with no copy.
    pub shortest_apart: usize,
}

/// Estimates. The packet fits one of EFA's, and is below the length at which rxm and cxi begin a rendezvous of their own.
const FOR_ADAPTERS: Sizes = Sizes {
    packet: 8 << 10,
    receive_buffers: 256,
    send_buffers: 256,
    eager_limit: 64 << 10,
    shortest_apart: usize::MAX,
};

/// Measured on loopback: a second packet costs more than it gains by overlapping the copies, so an eager message is one.
/// Reading takes two more trips, which the two copies outweigh between 256 and 512 KiB. Few buffers stay in the cache.
///
/// Nothing travels apart, because rxm would keep the sender waiting until the receiver polls.
const FOR_LAYERED_TCP: Sizes = Sizes {
    packet: (256 << 10) + LONGEST_PREFIX,
    receive_buffers: 8,
    send_buffers: 32,
    eager_limit: 256 << 10,
    shortest_apart: usize::MAX,
};

/// Measured likewise: two copies cost as much as a second send at about 96 KiB. Without them, reading is slower by a
/// tenth or more until just below 1 MiB, and from there on no slower.
const FOR_TCP: Sizes =
    Sizes { packet: (960 << 10) + LONGEST_PREFIX, eager_limit: 960 << 10, shortest_apart: 96 << 10, ..FOR_LAYERED_TCP };

impl Provider {
    /// The provider under the layers.
    pub(crate) fn core(&self) -> &str {
        self.name.split(';').next().unwrap_or_default()
    }

    pub(crate) fn medium(&self) -> Medium {
        match self.core() {
            // These emulate reliability, or are for debugging.
            _ if self.name.split(';').skip(1).any(|layer| layer != "ofi_rxm" && !layer.starts_with("ofi_hook")) => {
                Medium::Other
            }
            "efa" | "cxi" | "opx" | "psm2" => Medium::FastDevice,
            "verbs" => Medium::Verbs,
            "shm" => Medium::SharedMemory,
            "tcp" => Medium::Tcp,
            _ => Medium::Other,
        }
    }

    /// Whether it goes through the kernel's sockets, so that it is offered once for each interface.
    pub(crate) fn uses_sockets(&self) -> bool {
        ["tcp", "net", "sockets", "udp"].contains(&self.core())
    }

    pub(crate) fn sizes(&self) -> Sizes {
        match &*self.name {
            // Until libfabric 1.18, today's tcp was called net.
            "tcp" | "net" => FOR_TCP,
            _ if self.medium() == Medium::Tcp => FOR_LAYERED_TCP,
            _ => FOR_ADAPTERS,
        }
    }

    /// efa caches only the registrations that it makes itself. verbs and cxi cache all, and the others pin nothing.
    pub(crate) fn needs_registration_cache(&self) -> bool {
        self.core() == "efa"
    }

    /// Whether an arrival can wake a thread that waits. shm and opx cannot; efa cannot while it uses shared memory; psm2
    /// would start a thread; and cxi is slower if it is asked to.
    pub(crate) fn can_wait(&self) -> bool {
        matches!(self.medium(), Medium::Tcp | Medium::Verbs)
    }
}
