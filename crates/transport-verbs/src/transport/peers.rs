//! The table of peers. Each is reached by datagrams at first, by a connection once it is much used, and at last is down.

use std::fmt::Display;

use rankwire_transport::{LinkError, PeerDown, PeerId, Progress, Source};

use super::VerbsTransport;
use super::link::Pair;
use crate::address::Address;
use crate::credit;
use crate::wire::{Head, Kind};

/// A peer that has been sent this many packets is asked for a connection. Collectives at the start of a job thus leave
/// the connections to those that need them.
const PACKETS_BEFORE_CONNECTING: u64 = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum State {
    #[default]
    Unused,
    /// Frames go to it in datagrams, whether or not there is a connection.
    Datagrams,
    /// It has given credits, but must have all earlier datagrams before frames take the connection.
    Draining,
    Connected,
    /// Down, but what it sent before is still delivered.
    Lost,
    Reported,
}

#[derive(Default)]
pub(super) struct Peer {
    pub(super) address: Option<Address>,
    pub(super) state: State,
    /// How many packets it has been sent in datagrams.
    datagrams: u64,
    has_asked_to_connect: bool,
    /// Whether part of a frame has come from it on a connection.
    pub(super) has_switched: bool,
    /// The number of its next packet on the connection.
    pub(super) sequence: u8,
    /// How many of those so far would have fitted a ring.
    pub(super) short_packets: u32,
    /// How much of its unfinished payload is to come.
    pub(super) expected: usize,
}

impl VerbsTransport {
    pub(super) fn state(&self, id: PeerId) -> State {
        self.peers.get(id).map_or(State::Unused, |peer| peer.state)
    }

    pub(super) fn add(&mut self, address: Address) -> Result<(), LinkError> {
        match self.peers.record(address.rank()).address.get_or_insert(address) {
            known if *known == address => Ok(()),
            known => Err(LinkError(format!("{known} already has another verbs address"))),
        }
    }

    /// Greets the peer, if that has not been done.
    pub(super) fn dial(&mut self, id: PeerId) -> Result<(), PeerDown> {
        let Some(Peer { address: Some(address), state, .. }) = self.peers.get_mut(id) else { return Err(PeerDown) };
        if *state == State::Unused {
            *state = State::Datagrams;
            self.background.with(|exchange| exchange.open(*address));
        }
        if matches!(state, State::Lost | State::Reported) { Err(PeerDown) } else { Ok(()) }
    }

    /// For a peer that has been dialed. It asks only once.
    pub(super) fn ask_to_connect(&mut self, id: PeerId) {
        if !std::mem::replace(&mut self.peers.record(id).has_asked_to_connect, true) {
            self.background.with(|exchange| exchange.connect(id));
        }
    }

    /// Takes over a new connection, and lets the peer send on it if there is memory for the receive buffers.
    pub(super) fn adopt(&mut self, id: PeerId, pairs: Vec<Pair>) {
        let window = credit::window(self.rails[0].connections());
        self.rails.iter_mut().zip(pairs).for_each(|(rail, pair)| rail.add(id, pair));
        if self.dial(id).is_err() {
            // Or the adapter would go on acknowledging what nobody reads.
            return self.rails.iter_mut().for_each(|rail| _ = rail.halt(id));
        }
        if self.inbox.add_buffers(credit::buffers_for(window)).is_ok() {
            self.rails[0].link(id).into_iter().for_each(|link| link.window = window);
            let grant = Head::control(Kind::Credit, window, &[]);
            self.background.with(|exchange| exchange.streams.push(exchange.now(), id, grant, false));
        }
    }

    /// Sends packets while there is room. `header` is empty if the frame has begun.
    pub(super) fn push(&mut self, id: PeerId, header: &[u8], payload: &mut impl Source) -> Result<Progress, PeerDown> {
        let unsent = if header.is_empty() { Progress::Partial } else { Progress::Full };
        if self.state(id) != State::Connected {
            self.dial(id)?;
            let peer = self.peers.record(id);
            if peer.state == State::Datagrams {
                let progress =
                    self.background.with(|exchange| exchange.send_frame(id, header, payload, &mut peer.datagrams));
                if peer.datagrams >= PACKETS_BEFORE_CONNECTING {
                    self.ask_to_connect(id);
                }
                return Ok(progress);
            }
            if !self.background.with(|exchange| exchange.streams.is_settled_with(id)) {
                return Ok(unsent);
            }
            peer.state = State::Connected;
        }
        if !self.rails[0].can_send(id) {
            self.rails[0].reap();
        }
        let progress = self.rails[0].with_link(id, |link, resources| link.send_frame(resources, header, payload));
        progress.ok_or_else(|| {
            self.take_failures();
            PeerDown
        })
    }

    /// A peer is lost if any of its connections has broken.
    pub(super) fn take_failures(&mut self) {
        while let Some((id, why)) = self.rails.iter_mut().find_map(|rail| rail.failures.pop()) {
            self.lose(id, &why);
        }
    }

    pub(super) fn lose(&mut self, id: PeerId, why: &dyn Display) {
        if let Some(address) = self.peers.get(id).and_then(|peer| peer.address) {
            self.mark_down(id, LinkError(format!("lost {address}: {why}")));
        }
    }

    pub(super) fn mark_down(&mut self, id: PeerId, cause: LinkError) {
        let state = &mut self.peers.record(id).state;
        if !matches!(state, State::Lost | State::Reported) {
            *state = State::Lost;
            self.rails.iter_mut().for_each(|rail| _ = rail.halt(id));
            self.background.with(|exchange| exchange.streams.close(id));
            self.lost.push((id, cause));
        }
    }
}
