//! Takes any bytes for a peer's TCP stream, cut anywhere, and delivers them to an endpoint with transfers under way.
//!
//! Nothing may panic, and no byte beside a receive's buffer may change. The same bytes go to the launcher's decoders.
#![no_main]

// The decoder is private to its crate.
#[allow(dead_code)]
#[path = "../../crates/transport-tcp/src/frame.rs"]
mod frame;
#[allow(dead_code)]
#[path = "../../crates/transport-tcp/src/receipts.rs"]
mod receipts;
#[allow(dead_code)]
#[path = "../../crates/transport-tcp/src/socket.rs"]
mod socket;

use std::time::Duration;

use rankwire_matching::{ContextId, Envelope, Pattern, Rank, Tag};
use rankwire_protocol::{Buffer, Endpoint, Limits, Outgoing};
use rankwire_transport::{Capabilities, LinkError, PeerDown, PeerId, Progress, Sink, Source, Transport, Urgency};

const PEER: PeerId = PeerId(1);
const ROOM: usize = 24;
const GUARD: u8 = 0xa5;

/// Delivers a piece of the stream at each poll, and swallows what is sent.
struct Replay<'a> {
    pieces: std::slice::Chunks<'a, u8>,
    decoder: frame::Decoder,
}

impl Transport for Replay<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new("replay", ROOM)
    }

    fn add_peer(&mut self, _: PeerId, _: &[u8]) -> Result<(), LinkError> {
        Ok(())
    }

    fn send(&mut self, to: PeerId, _: &[u8], payload: &mut impl Source, _: Urgency) -> Result<Progress, PeerDown> {
        self.resume(to, payload)
    }

    fn resume(&mut self, _: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        payload.fill(&mut vec![0; payload.remaining()]);
        Ok(Progress::Sent)
    }

    fn flush(&mut self) -> bool {
        true
    }

    fn poll(&mut self, _: Option<PeerId>, sink: &mut impl Sink) -> bool {
        let Some(piece) = self.pieces.next() else { return false };
        if let Err(cause) = self.decoder.feed(PEER, piece, sink) {
            self.pieces = [].chunks(1);
            sink.down(PEER, LinkError(cause.to_string()));
        }
        true
    }

    fn sleep(&mut self, _: Duration) {}
}

fn deliver(stream: &[u8], cut: usize) {
    let link = Replay { pieces: stream.chunks(cut), decoder: frame::Decoder::new() };
    let (sent, mut rooms) = ([7; 3 * ROOM], [[GUARD; 3 * ROOM]; 4]);
    let mut endpoint = Endpoint::new(link, PeerId(0), 2, Limits::new(ROOM, 2));
    let envelope = Envelope { context: ContextId(0), source: Rank(0), tag: Tag(0) };
    // SAFETY: the arrays outlive the endpoint, and are left alone until it is dropped.
    endpoint.send(Outgoing::new(PEER, envelope), unsafe { Buffer::bytes(sent.as_ptr(), sent.len()) });
    for room in &mut rooms {
        // SAFETY: as above.
        let buffer = unsafe { Buffer::bytes(room[ROOM..].as_mut_ptr(), ROOM) };
        endpoint.receive(Pattern { context: ContextId(0), source: None, tag: None }, None, buffer);
        endpoint.progress(None);
        endpoint.progress(None);
    }
    while endpoint.progress(None) {}
    drop(endpoint);
    assert!(rooms.iter().flat_map(|room| room[..ROOM].iter().chain(&room[2 * ROOM..])).all(|&byte| byte == GUARD));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&cut, stream)) = bytes.split_first() else { return };
    deliver(stream, usize::from(cut) + 1);
    rankwire_launcher::parsers::agent_frames(stream);
    let mut received = stream.to_vec();
    while let Ok(Some(_)) = rankwire_bootstrap::wire::Message::take(&mut received, 1 << 20) {}
});
