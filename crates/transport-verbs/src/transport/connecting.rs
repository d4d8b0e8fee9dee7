//! Making reliable connections, up to a bound, by messages on the datagram streams.
//!
//! Each end sends an offer, connects on the other's, and says that it is ready. Both run the same steps, so both may
//! begin at once. A connection that cannot be made, for whatever reason, is refused, and the two go on with datagrams.

use std::collections::HashMap;

use rankwire_transport::{LinkError, PeerId};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::link::Pair;
use crate::Selection;
use crate::address::Address;
use crate::layer::{Access, Init, ProtectionDomain, QueuePair, Queues, Rc, Remote};
use crate::wire::{Head, Kind, Offer};

/// What the queue pairs of one port are made from.
pub(super) struct PortResources {
    pub(super) domain: ProtectionDomain,
    pub(super) queues: Queues,
    pub(super) selection: Selection,
    pub(super) own: Address,
}

impl PortResources {
    fn make_pair(&self) -> Result<QueuePair<Rc, Init>, LinkError> {
        let mut access = Access::all();
        access.set(Access::REMOTE_ATOMIC, self.own.has_atomics != 0);
        QueuePair::<Rc, _>::new(&self.domain, self.queues.clone())?.init(&self.selection, access)
    }

    fn connect(&self, pair: QueuePair<Rc, Init>, peer: &Address, queue_pair: u32) -> Result<Pair, LinkError> {
        let (path, reads) = (self.own.path_to(peer)?, self.own.reads.min(peer.reads));
        let remote = Remote { path, queue_pair, first_sequence: peer.random_word(), reads };
        pair.connect(&self.selection, &remote)?.start(self.own.random_word(), reads)
    }
}

/// Each has a queue pair for the first port, and perhaps one for the second.
enum Stage {
    Offered(Vec<QueuePair<Rc, Init>>),
    Connected(Vec<Pair>),
    /// The connection has been handed over, or refused.
    Ended,
}

/// What a step leads to.
#[derive(Default)]
pub(super) struct Step {
    pub(super) messages: Vec<Vec<u8>>,
    /// The finished connection: a queue pair for each port that it uses.
    pub(super) pairs: Option<Vec<Pair>>,
}

pub(super) struct Connector {
    ports: Vec<PortResources>,
    stages: HashMap<PeerId, Stage>,
    /// How many more peers may get a connection.
    room: usize,
}

impl Connector {
    pub(super) fn new(ports: Vec<PortResources>, bound: usize) -> Self {
        Self { ports, stages: HashMap::new(), room: bound }
    }

    /// Makes an offer, unless that has been done or cannot be.
    pub(super) fn offer(&mut self, peer: PeerId) -> Option<Vec<u8>> {
        if self.room == 0 || self.stages.contains_key(&peer) {
            return None;
        }
        let pairs: Vec<_> = self.ports.iter().map_while(|port| port.make_pair().ok()).collect();
        let offer = Offer {
            queue_pair: pairs.first()?.number().into(),
            second_queue_pair: pairs.get(1).map_or(0, QueuePair::number).into(),
            second_port: self.ports.get(1).map_or_else(Address::new_zeroed, |port| port.own),
        };
        self.room -= 1;
        self.stages.insert(peer, Stage::Offered(pairs));
        Some(Head::control(Kind::Offer, 0, offer.as_bytes()))
    }

    /// Takes an offer, a refusal or the news that `peer` is ready.
    pub(super) fn take(&mut self, peer: &Address, kind: Kind, body: &[u8]) -> Step {
        let (id, mut step) = (peer.rank(), Step::default());
        if kind == Kind::Offer {
            step.messages.extend(self.offer(id));
        }
        match (kind, self.stages.insert(id, Stage::Ended), body) {
            (Kind::Offer, Some(Stage::Offered(pairs)), _) => match self.connect(pairs, peer, body) {
                Some(pairs) => {
                    step.messages.push(Head::control(Kind::Ready, 0, &[pairs.len() as u8]));
                    self.stages.insert(id, Stage::Connected(pairs));
                }
                None => {
                    step.messages.push(Head::control(Kind::Refusal, 0, &[]));
                    self.room += 1;
                }
            },
            (Kind::Offer, None, _) => step.messages.push(Head::control(Kind::Refusal, 0, &[])),
            (Kind::Ready, Some(Stage::Connected(mut pairs)), &[count @ 1..=u8::MAX]) => {
                pairs.truncate(count.into());
                step.pairs = Some(pairs);
            }
            (_, Some(Stage::Offered(_) | Stage::Connected(_)), _) => self.room += 1,
            _ => {}
        }
        step
    }

    fn connect(&self, pairs: Vec<QueuePair<Rc, Init>>, peer: &Address, offer: &[u8]) -> Option<Vec<Pair>> {
        let offer = Offer::read_from_bytes(offer).ok()?;
        let far_ends = [(peer, offer.queue_pair.get()), (&offer.second_port, offer.second_queue_pair.get())];
        let ends = self.ports.iter().zip(pairs).zip(far_ends).take_while(|(_, (_, number))| *number != 0);
        let pairs: Vec<_> =
            ends.map_while(|((port, pair), (far, number))| port.connect(pair, far, number).ok()).collect();
        (!pairs.is_empty()).then_some(pairs)
    }
}
