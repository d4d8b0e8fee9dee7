//! Gives the job's network transport the address of a rank when that is first needed.

use std::collections::BTreeSet;
use std::time::Duration;

use rankwire_transport::{LinkError, PeerDown, PeerId};

use crate::multiplexer::OpenTransport;
use crate::offers::{find_address, refusal};

/// Has what each rank of the job has published as its [address](crate::JobOffers::address), or can get it without that
/// rank's help.
pub trait Directory {
    /// Whether all of them are at hand.
    fn is_complete(&self) -> bool;

    /// That of `rank`, unless it takes longer than `wait` to get. It is then on its way, for a later call.
    fn address(&mut self, rank: u32, wait: Duration) -> Result<Option<&[u8]>, LinkError>;

    /// The name of the host of `rank`, for messages.
    fn host_name(&mut self, rank: u32) -> String;
}

pub(crate) fn title(directory: &mut dyn Directory, rank: u32) -> String {
    format!("rank {rank} on {}", directory.host_name(rank))
}

pub(crate) struct Lookups {
    pub directory: Box<dyn Directory>,
    /// The transport has been given every address.
    is_complete: bool,
    /// Since this was last cleared, a frame has had to wait for an address.
    pub is_waiting: bool,
    failed: BTreeSet<PeerId>,
    /// Those of them that no poll has told of.
    pub unreported: Vec<(PeerId, LinkError)>,
}

impl Lookups {
    /// If all addresses are at hand, `transport` gets those of `others` now, so that a bad one fails the start.
    pub fn new(
        directory: Box<dyn Directory>,
        transport: &mut OpenTransport,
        mut others: impl Iterator<Item = PeerId>,
    ) -> Result<Self, LinkError> {
        let is_complete = directory.is_complete();
        let mut lookups =
            Self { directory, is_complete, is_waiting: false, failed: BTreeSet::new(), unreported: Vec::new() };
        if is_complete {
            others.try_for_each(|peer| lookups.add(transport, peer, Duration::MAX).map(drop))?;
        }
        Ok(lookups)
    }

    /// Whether `transport` can reach `peer`, after waiting at most `wait` for its address.
    #[inline]
    pub fn prepare(&mut self, transport: &mut OpenTransport, peer: PeerId, wait: Duration) -> Result<bool, PeerDown> {
        if self.is_complete || !transport.needs_address(peer) { Ok(true) } else { self.look_up(transport, peer, wait) }
    }

    #[cold]
    fn look_up(&mut self, transport: &mut OpenTransport, peer: PeerId, wait: Duration) -> Result<bool, PeerDown> {
        if self.failed.contains(&peer) {
            return Err(PeerDown);
        }
        self.add(transport, peer, wait).inspect(|is_added| self.is_waiting |= !is_added).map_err(|cause| {
            self.failed.insert(peer);
            self.unreported.push((peer, cause));
            PeerDown
        })
    }

    fn add(&mut self, transport: &mut OpenTransport, peer: PeerId, wait: Duration) -> Result<bool, LinkError> {
        let name = transport.capabilities().name;
        let added = match self.directory.address(peer.0, wait) {
            Ok(None) => return Ok(false),
            Ok(Some(offers)) => find_address(offers, name).and_then(|address| transport.add_peer(peer, address)),
            Err(cause) => Err(cause),
        };
        added.map(|()| true).map_err(|cause| refusal(name, &title(&mut *self.directory, peer.0), cause))
    }
}
