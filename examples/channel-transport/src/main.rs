//! A transport of one's own: whole frames through the standard library's channels. The kit checks it.

use rankwire_transport::{Capabilities, LinkError, PeerDown, PeerId, Progress, Sink, Source, Transport, Urgency, kit};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::time::Duration;

/// The frames that may wait for one receiver; few, so that senders meet a full link.
const DEPTH: usize = 8;

struct Frame {
    from: PeerId,
    header: Vec<u8>,
    payload: Vec<u8>,
}

struct Channels {
    me: PeerId,
    peers: Vec<SyncSender<Frame>>,
    inbox: Receiver<Frame>,
    /// The frame that ended a sleep.
    early: Option<Frame>,
    /// For each peer, the frame that found no room.
    held: Vec<Option<Frame>>,
}

impl Channels {
    fn connect(count: usize) -> Vec<Self> {
        let (peers, inboxes): (Vec<_>, Vec<_>) = (0..count).map(|_| mpsc::sync_channel(DEPTH)).unzip();
        let link = |(me, inbox)| {
            let held = peers.iter().map(|_| None).collect();
            Self { me: PeerId(me), peers: peers.clone(), inbox, early: None, held }
        };
        (0..).zip(inboxes).map(link).collect()
    }

    /// Tries to pass on the frame that is held for `peer`, and says whether none is left.
    fn release(&mut self, peer: usize) -> Result<bool, PeerDown> {
        match self.held[peer].take().map(|frame| self.peers[peer].try_send(frame)) {
            Some(Err(TrySendError::Disconnected(_))) => return Err(PeerDown),
            Some(Err(TrySendError::Full(frame))) => self.held[peer] = Some(frame),
            Some(Ok(())) | None => {}
        }
        Ok(self.held[peer].is_none())
    }
}

impl Transport for Channels {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new("channels", 4096)
    }

    fn add_peer(&mut self, peer: PeerId, _address: &[u8]) -> Result<(), LinkError> {
        self.peers.get(peer.index()).map(drop).ok_or(LinkError(format!("there is no channel to peer {}", peer.0)))
    }

    fn send(
        &mut self,
        peer: PeerId,
        header: &[u8],
        source: &mut impl Source,
        _: Urgency,
    ) -> Result<Progress, PeerDown> {
        if !self.release(peer.index())? {
            return Ok(Progress::Full);
        }
        let mut payload = vec![0; source.remaining()];
        source.fill(&mut payload);
        self.held[peer.index()] = Some(Frame { from: self.me, header: header.into(), payload });
        self.release(peer.index()).map(|_| Progress::Sent)
    }

    fn resume(&mut self, _: PeerId, _: &mut impl Source) -> Result<Progress, PeerDown> {
        unreachable!("a frame is never left partial")
    }

    fn flush(&mut self) -> bool {
        (0..self.peers.len()).filter(|&peer| self.release(peer) == Ok(false)).count() == 0
    }

    fn poll(&mut self, _awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        self.flush();
        let mut any = false;
        for Frame { from, header, payload } in self.early.take().into_iter().chain(self.inbox.try_iter()) {
            sink.begin(from, &header, payload.len(), &payload);
            any = true;
        }
        any
    }

    fn sleep(&mut self, limit: Duration) {
        if self.flush() && self.early.is_none() {
            self.early = self.inbox.recv_timeout(limit).ok();
        }
    }
}

fn main() -> Result<(), LinkError> {
    kit::check(&mut Channels::connect(3), 1)?;
    println!("the kit passes");
    Ok(())
}
