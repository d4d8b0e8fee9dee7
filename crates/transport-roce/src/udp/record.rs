//! Frames inside messages. A message is a series of records, each the start of a frame or more of its payload.

use rankwire_transport::{Flow, MAX_HEADER, MAX_PAYLOAD, PeerId, Sink, Source};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::copy::append;

/// As many packets of the largest MTU as one run takes.
pub(super) const MESSAGE: usize = 14 * 4096;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Head {
    /// How much of the frame's payload is in this record and the later ones.
    remaining: U32,
    /// The lengths of what follows. Only a frame's first record has a header.
    header: U16,
    piece: U16,
}

/// Whether any record can be added, with some of its payload.
pub(super) fn has_room(message: &[u8]) -> bool {
    message.len() + size_of::<Head>() + MAX_HEADER < MESSAGE
}

/// Adds a record with as much of `payload` as fits.
pub(super) fn add(message: &mut Vec<u8>, header: &[u8], payload: &mut impl Source) {
    let (remaining, start) = (payload.remaining(), message.len() + size_of::<Head>() + header.len());
    let piece = remaining.min(MESSAGE - start);
    let head = Head {
        remaining: (remaining as u32).into(),
        header: (header.len() as u16).into(),
        piece: (piece as u16).into(),
    };
    message.reserve(start + piece - message.len());
    message.extend_from_slice(head.as_bytes());
    message.extend_from_slice(header);
    if let Some(bytes) = payload.contiguous() {
        append(message, &bytes[..piece]);
        payload.advance(piece);
    } else {
        message.resize(start + piece, 0);
        payload.fill(&mut message[start..]);
    }
}

/// Hands a message to `sink`. `owed` is what the peer's unfinished payload lacks. `None` means a malformed record.
pub(super) fn deliver(mut message: &[u8], peer: PeerId, owed: &mut usize, sink: &mut impl Sink) -> Option<Flow> {
    let mut flow = Flow::Continue;
    while !message.is_empty() {
        let head;
        (head, message) = Head::read_from_prefix(message).ok()?;
        let header = message.split_off(..usize::from(head.header.get()))?;
        let piece = message.split_off(..usize::from(head.piece.get()))?;
        let remaining = head.remaining.get() as usize;
        let left = remaining.checked_sub(piece.len())?;
        let answer = match header.len() {
            0 if remaining == *owed && !piece.is_empty() => sink.more(peer, piece),
            1..=MAX_HEADER if *owed == 0 && remaining <= MAX_PAYLOAD => sink.begin(peer, header, remaining, piece),
            _ => return None,
        };
        *owed = left;
        if answer == Flow::Enough {
            flow = answer;
        }
    }
    Some(flow)
}
