//! What a process publishes, and the path between two that have.

use std::net::Ipv6Addr;

use derive_more::Display;
use rankwire_transport::{AddressHeader, LinkError, PeerId};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use crate::{Gid, GidKind, Mtu, PartitionKey, Selection};

/// Linux's limit on a host's name.
const HOST_BYTES: usize = 64;
/// Bounds the table of peers.
const MAX_PEERS: usize = 1 << 24;
const GID_KINDS: [GidKind; 3] = [GidKind::InfiniBand, GidKind::RoceV1, GidKind::RoceV2];

/// The way to a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    /// Its LID, on InfiniBand.
    pub lid: u16,
    /// Its GID, where packets need a global route header: on RoCE, between InfiniBand subnets, and to or from a virtual
    /// function.
    pub gid: Option<Ipv6Addr>,
    /// The MTU, which both ends must agree on.
    pub mtu: Mtu,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
#[display("rank {} on host {}", self.rank().0, self.host())]
pub(crate) struct Address {
    header: AddressHeader,
    gid: [u8; 16],
    gid_kind: u8,
    /// How many reads and atomic operations it serves at once on one connection.
    pub(crate) reads: u8,
    pub(crate) has_atomics: u8,
    lid: U16,
    partition_key: U16,
    port_mtu: U16,
    mtu: U16,
    /// Not 0 if the user set `mtu`.
    insists_on_mtu: u8,
    needs_global_routes: u8,
    pub(crate) largest_message: U32,
    /// The datagram queue pair that takes its greetings and segments.
    pub(crate) queue_pair: U32,
    pub(crate) queue_key: U32,
    pub(crate) liveness_port: U16,
    host: [u8; HOST_BYTES],
}

impl Address {
    /// The fields that come from an open device are left 0.
    pub(crate) fn new(header: AddressHeader, host: &str, selection: &Selection, insists_on_mtu: bool) -> Self {
        let bytes = |mtu: Mtu| U16::new(mtu.bytes() as u16);
        let mut address = Self {
            header,
            gid: selection.gid.address.octets(),
            gid_kind: GID_KINDS.iter().take_while(|&&kind| kind != selection.gid.kind).count() as u8,
            lid: selection.port.lid.into(),
            partition_key: selection.partition.key.bits().into(),
            port_mtu: bytes(selection.port.active_mtu.unwrap_or(selection.mtu)),
            mtu: bytes(selection.mtu),
            insists_on_mtu: insists_on_mtu.into(),
            needs_global_routes: selection.port.needs_global_routes.into(),
            ..Self::new_zeroed()
        };
        let host = &host.as_bytes()[..host.floor_char_boundary(HOST_BYTES)];
        address.host[..host.len()].copy_from_slice(host);
        address
    }

    /// Reads the address of `peer`, which must be able to talk to `self`.
    pub(crate) fn parse_peer(&self, bytes: &[u8], peer: PeerId) -> Result<Self, LinkError> {
        let refuse = |why: String| LinkError(format!("the verbs address of rank {} is refused: {why}", peer.0));
        self.header.check_peer(bytes, peer).map_err(refuse)?;
        match Self::read_from_bytes(bytes) {
            Err(_) => Err(refuse(format!("no address has {} bytes", bytes.len()))),
            Ok(_) if peer.index() >= MAX_PEERS => Err(refuse(format!("the limit is {MAX_PEERS} ranks"))),
            Ok(address) => self.path_to(&address).map(|_| address),
        }
    }

    pub(crate) fn rank(&self) -> PeerId {
        self.header.rank()
    }

    /// Part of the nonce, from which its Q_Key and first sequence number come.
    pub(crate) fn random_word(&self) -> u32 {
        u128::from_le_bytes(self.header.nonce) as u32
    }

    pub(crate) fn host(&self) -> String {
        String::from_utf8_lossy(&self.host).trim_end_matches('\0').to_owned()
    }

    pub(crate) fn gid(&self) -> Option<Gid> {
        Some(Gid { index: 0, address: self.gid.into(), kind: *GID_KINDS.get(usize::from(self.gid_kind))? })
    }

    fn terms(&self) -> Result<(Gid, PartitionKey, Mtu), LinkError> {
        let terms = || Some((self.gid()?, PartitionKey::new(self.partition_key.get())?, Mtu::new(self.mtu.into())?));
        terms().ok_or_else(|| LinkError(format!("the verbs address of {self} is damaged")))
    }

    /// Both ends come to the same MTU, or to the same refusal.
    pub(crate) fn path_to(&self, peer: &Self) -> Result<Path, LinkError> {
        let ((own_gid, own_key, own_mtu), (gid, key, mtu)) = (self.terms()?, peer.terms()?);
        let refuse = |why: String| Err(LinkError(why));
        if (own_gid.kind, own_gid.is_ipv4()) != (gid.kind, gid.is_ipv4()) {
            let [here, there] = [own_gid, gid].map(|gid| format!("{} at {}", gid.kind, gid.address.to_canonical()));
            return refuse(format!(
                "{self} uses {here}, but {peer} uses {there}; choose alike with RANKWIRE_RDMA_DEVICE and \
                 RANKWIRE_RDMA_GID_INDEX"
            ));
        }
        if own_key.partition() != key.partition() {
            return refuse(format!(
                "P_Key mismatch: {self} has {own_key}, but {peer} has {key}; set RANKWIRE_RDMA_PKEY to a partition \
                 that both are in"
            ));
        }
        if !own_key.is_full_member() && !key.is_full_member() {
            return refuse(format!(
                "{self} and {peer} are both limited members of partition {key}, and those may talk only to full \
                 members; make them full members in the subnet manager, or set RANKWIRE_RDMA_PKEY to another partition"
            ));
        }
        for (asker, other) in [(self, peer), (peer, self)] {
            if asker.insists_on_mtu != 0 && asker.mtu.get() > other.port_mtu.get() {
                return refuse(format!(
                    "MTU mismatch: {asker} asks for {}, but the port of {other} carries {}; lower RANKWIRE_RDMA_MTU, \
                     or raise that port's MTU",
                    asker.mtu, other.port_mtu
                ));
            }
        }
        let in_one_subnet = gid.kind == GidKind::InfiniBand && self.gid[..8] == peer.gid[..8] && peer.lid != 0;
        let is_local = in_one_subnet && self.needs_global_routes | peer.needs_global_routes == 0;
        Ok(Path { lid: peer.lid.get(), gid: (!is_local).then_some(gid.address), mtu: own_mtu.min(mtu) })
    }
}
