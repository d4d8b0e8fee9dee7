//! The peers that are known, and the links to those that are in use.

use std::collections::BTreeMap;
use std::mem;
use std::net::SocketAddrV4;

use rankwire_transport::PeerId;

use super::address::{Address, Credentials};
use super::link::Link;

/// A link that is handed out for change counts as busy, so a poll costs nothing for the idle ones.
#[derive(Default)]
pub(super) struct Peers {
    addresses: BTreeMap<PeerId, Address>,
    links: Vec<Link>,
    by_rank: BTreeMap<PeerId, usize>,
    by_socket: BTreeMap<SocketAddrV4, usize>,
    busy: Vec<usize>,
}

impl Peers {
    /// Says whether that is now the peer's address. The first one stays.
    pub(super) fn learn(&mut self, address: Address) -> bool {
        *self.addresses.entry(address.rank()).or_insert(address) == address
    }

    pub(super) fn has_address(&self, peer: PeerId) -> bool {
        self.addresses.contains_key(&peer)
    }

    /// The link to a peer whose address is known, made on first use.
    pub(super) fn link(&mut self, peer: PeerId, credentials: &Credentials) -> Option<&mut Link> {
        if let Some(&position) = self.by_rank.get(&peer) {
            return Some(self.mark_busy(position));
        }
        let (address, position) = (*self.addresses.get(&peer)?, self.links.len());
        self.by_rank.insert(peer, position);
        self.by_socket.insert(address.socket(), position);
        self.links.push(Link::new(credentials, address, position));
        Some(self.mark_busy(position))
    }

    pub(super) fn at(&mut self, socket: SocketAddrV4) -> Option<&mut Link> {
        Some(self.mark_busy(*self.by_socket.get(&socket)?))
    }

    pub(super) fn mark_busy(&mut self, position: usize) -> &mut Link {
        let link = &mut self.links[position];
        if !mem::replace(&mut link.is_listed, true) {
            self.busy.push(position);
        }
        link
    }

    pub(super) fn busy(&self) -> impl ExactSizeIterator<Item = &Link> {
        self.busy.iter().map(|&position| &self.links[position])
    }

    /// `transmit` must send all that is due. A link that then waits for nothing is idle.
    pub(super) fn visit_busy(&mut self, mut transmit: impl FnMut(&mut Link)) {
        self.busy.retain(|&position| {
            let link = &mut self.links[position];
            transmit(link);
            link.is_listed = link.deadline().is_some();
            link.is_listed
        });
    }

    pub(super) fn visit_all(&mut self, mut visit: impl FnMut(&mut Link)) {
        (0..self.links.len()).for_each(|position| visit(self.mark_busy(position)));
    }
}
