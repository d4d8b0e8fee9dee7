//! Links between ranks that all live in one thread, on a virtual clock.
//!
//! From a seed, the network delays pieces, cuts payloads anywhere, runs out of room and reorders what different
//! peers send. Each peer's frames stay in order, as [`Transport`] demands. [`Network::with_slots`] adds
//! shared slots.

mod slots;

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::rc::Rc;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::cell::RefCell;
use core::time::Duration;

use fastrand::Rng;

use self::slots::{NotesInFlight, View};
use crate::{Capabilities, Flow, LinkError, PeerDown, PeerId, Progress, Sink, Slots, Source, Transport, Urgency};

/// Pieces in flight between two links at which the sender finds no room.
const PIECES_IN_FLIGHT: usize = 8;
/// In polls.
const LONGEST_DELAY: u64 = 12;
/// Small, so that short test messages take both protocols.
const EAGER_LIMIT: usize = 256;

struct Piece {
    due: u64,
    /// The header and payload length of the frame that this piece begins.
    begins: Option<(Vec<u8>, usize)>,
    bytes: Vec<u8>,
}

struct State {
    rng: Rng,
    size: u32,
    clock: u64,
    /// By receiver, then sender.
    wires: BTreeMap<(PeerId, PeerId), VecDeque<Piece>>,
    dead: BTreeSet<PeerId>,
    /// `None` if there are no slots.
    peers_per_host: Option<u32>,
    notes: NotesInFlight,
}

/// The medium that joins a set of [`Link`]s.
#[derive(Clone)]
pub struct Network(Rc<RefCell<State>>);

impl Network {
    /// A network for the peers numbered below `size`, whose every choice follows from `seed`.
    pub fn new(size: u32, seed: u64) -> Self {
        let (rng, (wires, dead, notes)) = (Rng::with_seed(seed), Default::default());
        Self(Rc::new(RefCell::new(State { rng, size, clock: 0, wires, dead, peers_per_host: None, notes })))
    }

    /// Gives [`Slots`] to the links that are made from now on. Each run of `peers_per_host` peers shares them, as the
    /// processes of a host do. A link sees new notes only when [`Transport::slots`] is called again.
    #[must_use]
    pub fn with_slots(self, peers_per_host: u32) -> Self {
        self.0.borrow_mut().peers_per_host = Some(peers_per_host);
        self
    }

    /// The end that `me` uses. It knows all its peers already.
    pub fn link(&self, me: PeerId) -> Link {
        let State { size, peers_per_host, .. } = *self.0.borrow();
        let slots = peers_per_host.map(|count| {
            let first = me.0 / count * count;
            View::new(self.clone(), me, first..size.min(first + count))
        });
        Link { network: self.clone(), me, reported_down: BTreeSet::new(), slots }
    }

    /// Makes `peer` go down for all the others, once what it has sent or published has arrived.
    pub fn kill(&self, peer: PeerId) {
        let state = &mut *self.0.borrow_mut();
        state.clock = state.clock.max(state.notes.last_due);
        state.dead.insert(peer);
    }

    /// Whether nothing is in flight.
    pub fn is_quiet(&self) -> bool {
        let state = self.0.borrow();
        state.wires.is_empty() && state.clock >= state.notes.last_due
    }
}

/// One process's end of a [`Network`].
pub struct Link {
    network: Network,
    me: PeerId,
    reported_down: BTreeSet<PeerId>,
    slots: Option<View>,
}

impl Link {
    fn push(&self, peer: PeerId, mut header: Option<&[u8]>, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        let State { rng, clock, wires, dead, notes, .. } = &mut *self.network.0.borrow_mut();
        if dead.contains(&peer) {
            return Err(PeerDown);
        }
        let wire = wires.entry((peer, self.me)).or_default();
        while wire.len() < PIECES_IN_FLIGHT {
            let begins = header.take().map(|header| (header.to_vec(), payload.remaining()));
            let mut bytes = vec![0; if rng.bool() { payload.remaining() } else { rng.usize(..=payload.remaining()) }];
            payload.fill(&mut bytes);
            wire.push_back(Piece { due: notes.last_due.max(*clock + rng.u64(..LONGEST_DELAY)), begins, bytes });
            if payload.remaining() == 0 {
                return Ok(Progress::Sent);
            }
        }
        Ok(if header.is_some() { Progress::Full } else { Progress::Partial })
    }

    /// Takes a piece that is due from a sender chosen at random.
    fn next_piece(&self) -> Option<(PeerId, Piece)> {
        let State { rng, clock, wires, .. } = &mut *self.network.0.borrow_mut();
        let inbound = wires.range((self.me, PeerId(0))..=(self.me, PeerId(u32::MAX)));
        let due: Vec<(PeerId, PeerId)> =
            inbound.filter(|(_, wire)| wire[0].due <= *clock).map(|(ends, _)| *ends).collect();
        let ends = rng.choice(due)?;
        let wire = wires.get_mut(&ends)?;
        let piece = wire.pop_front()?;
        if wire.is_empty() {
            wires.remove(&ends);
        }
        Some((ends.1, piece))
    }

    fn report_deaths(&mut self, sink: &mut impl Sink) {
        let state = self.network.0.borrow();
        for &peer in &state.dead {
            if peer != self.me && !state.wires.contains_key(&(self.me, peer)) && self.reported_down.insert(peer) {
                sink.down(peer, LinkError("the simulation killed it".into()));
            }
        }
    }
}

impl Transport for Link {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new("simulated", EAGER_LIMIT)
    }

    fn add_peer(&mut self, peer: PeerId, _address: &[u8]) -> Result<(), LinkError> {
        let size = self.network.0.borrow().size;
        if peer.0 < size { Ok(()) } else { Err(LinkError(format!("no peer {} in a network of {size}", peer.0))) }
    }

    fn send(
        &mut self,
        peer: PeerId,
        header: &[u8],
        payload: &mut impl Source,
        _: Urgency,
    ) -> Result<Progress, PeerDown> {
        self.push(peer, Some(header), payload)
    }

    fn send_short(&mut self, peer: PeerId, header: &[u8], payload: &[u8]) -> bool {
        let State { rng, clock, wires, dead, notes, .. } = &mut *self.network.0.borrow_mut();
        let has_room = wires.get(&(peer, self.me)).is_none_or(|wire| wire.len() < PIECES_IN_FLIGHT);
        let is_taken = has_room && !dead.contains(&peer) && rng.bool();
        if is_taken {
            let due = notes.last_due.max(*clock + rng.u64(..LONGEST_DELAY));
            let begins = Some((header.to_vec(), payload.len()));
            wires.entry((peer, self.me)).or_default().push_back(Piece { due, begins, bytes: payload.to_vec() });
        }
        is_taken
    }

    fn take_next(&mut self, peer: PeerId, take: impl FnOnce(&[u8], &[u8]) -> bool) -> bool {
        let State { rng, clock, wires, .. } = &mut *self.network.0.borrow_mut();
        let Some(wire) = wires.get_mut(&(self.me, peer)).filter(|_| rng.bool()) else { return false };
        let is_taken = |Piece { due, begins, bytes }: &mut Piece| {
            *due <= *clock && begins.as_ref().is_some_and(|(header, all)| *all == bytes.len() && take(header, bytes))
        };
        let taken = wire.pop_front_if(is_taken);
        if wire.is_empty() {
            wires.remove(&(self.me, peer));
        }
        taken.is_some()
    }

    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        self.push(peer, None, payload)
    }

    fn flush(&mut self) -> bool {
        true
    }

    fn poll(&mut self, _awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        self.network.0.borrow_mut().clock += 1;
        let mut arrived = false;
        while let Some((peer, piece)) = self.next_piece() {
            arrived = true;
            let flow = match &piece.begins {
                Some((header, length)) => sink.begin(peer, header, *length, &piece.bytes),
                None => match sink.landing(peer).and_then(|landing| landing.get_mut(..piece.bytes.len())) {
                    Some(landing) => {
                        landing.copy_from_slice(&piece.bytes);
                        sink.landed(peer, piece.bytes.len())
                    }
                    None => sink.more(peer, &piece.bytes),
                },
            };
            if flow == Flow::Enough {
                break;
            }
        }
        self.report_deaths(sink);
        arrived
    }

    fn sleep(&mut self, _limit: Duration) {
        self.network.0.borrow_mut().clock += LONGEST_DELAY;
    }

    fn slots(&mut self) -> Option<&mut dyn Slots> {
        let view = self.slots.as_mut()?;
        view.refresh();
        Some(view)
    }
}
