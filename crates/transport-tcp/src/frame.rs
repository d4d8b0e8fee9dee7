//! Frames in a byte stream: two lengths, the header, the payload. Single bytes may stand between frames.

use rankwire_transport::{Flow, MAX_HEADER, MAX_PAYLOAD, PeerId, Sink};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::receipts::OwedReceipts;
use crate::socket::Ended;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Lengths {
    header: u8,
    payload: U32,
}

const LENGTHS: usize = size_of::<Lengths>();

/// The most bytes in front of a payload.
const MAX_HEAD: usize = LENGTHS + MAX_HEADER;

/// Between frames, means nothing.
pub(crate) const FILLER: u8 = 0;

/// Between frames, means "I have seen your connection; you may move to mine."
pub(crate) const INVITATION: u8 = 255;

/// Between frames, means "I have read one more of your long frames."
pub(crate) const RECEIPT: u8 = 254;

/// Writes what goes in front of a payload at the start of `into`, and says how long that is.
#[inline]
pub(crate) fn encode_head(header: &[u8], payload: usize, into: &mut [u8]) -> usize {
    assert!(
        (1..=MAX_HEADER).contains(&header.len()) && payload <= MAX_PAYLOAD,
        "no frame has a header of {} bytes and a payload of {payload}",
        header.len()
    );
    let lengths = Lengths { payload: U32::new(payload as u32), header: header.len() as u8 };
    into[..LENGTHS].copy_from_slice(lengths.as_bytes());
    into[LENGTHS..][..header.len()].copy_from_slice(header);
    LENGTHS + header.len()
}

/// The header and the payload's length, if `bytes` reach that far.
#[inline]
fn split_head(bytes: &[u8]) -> Result<Option<(&[u8], usize)>, Ended> {
    let Ok((Lengths { payload, header }, rest)) = Lengths::read_from_prefix(bytes) else { return Ok(None) };
    let payload = payload.get();
    if usize::from(header) > MAX_HEADER || payload as usize > MAX_PAYLOAD {
        return Err(Ended::Garbled { header, payload });
    }
    Ok(rest.get(..header.into()).map(|header| (header, payload as usize)))
}

/// Turns one peer's bytes, cut anywhere, into calls of a sink.
pub(crate) struct Decoder {
    /// The start of a head that was cut.
    stash: [u8; MAX_HEAD],
    stashed: usize,
    /// The length of the current payload, and how much of it is still to come.
    length: usize,
    missing: usize,
    pub(crate) owed: OwedReceipts,
    /// How many [`RECEIPT`]s have come and not been taken.
    pub(crate) receipts: usize,
    /// Whether an [`INVITATION`] has come.
    pub(crate) invited: bool,
}

impl Decoder {
    pub(crate) fn new() -> Self {
        Self {
            stash: [0; MAX_HEAD],
            stashed: 0,
            length: 0,
            missing: 0,
            owed: OwedReceipts::default(),
            receipts: 0,
            invited: false,
        }
    }

    pub(crate) fn is_between_frames(&self) -> bool {
        self.stashed == 0 && self.missing == 0
    }

    #[inline]
    pub(crate) fn missing(&self) -> usize {
        self.missing
    }

    /// Counts some of the current payload.
    #[inline]
    pub(crate) fn pass(&mut self, bytes: usize) {
        self.missing -= bytes;
        if self.missing == 0 {
            self.owed.add(self.length);
        }
    }

    /// Delivers all of `bytes`, even after the sink has had enough.
    #[inline]
    pub(crate) fn feed(&mut self, peer: PeerId, mut bytes: &[u8], sink: &mut impl Sink) -> Result<Flow, Ended> {
        let mut enough = false;
        if self.missing > 0 && !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(self.missing.min(bytes.len()));
            self.pass(piece.len());
            enough |= sink.more(peer, piece) == Flow::Enough;
            bytes = rest;
        }
        while let [byte, rest @ ..] = bytes {
            if self.stashed == 0 && matches!(*byte, FILLER | INVITATION | RECEIPT) {
                self.invited |= *byte == INVITATION;
                self.receipts += usize::from(*byte == RECEIPT);
                bytes = rest;
                continue;
            }
            let before = std::mem::take(&mut self.stashed);
            let head = if before == 0 {
                bytes
            } else {
                let added = bytes.len().min(MAX_HEAD - before);
                self.stash[before..][..added].copy_from_slice(&bytes[..added]);
                &self.stash[..before + added]
            };
            let Some((header, length)) = split_head(head)? else {
                self.stashed = before + bytes.len();
                self.stash[before..self.stashed].copy_from_slice(bytes);
                break;
            };
            let body = &bytes[LENGTHS + header.len() - before..];
            let (first, rest) = body.split_at(length.min(body.len()));
            enough |= sink.begin(peer, header, length, first) == Flow::Enough;
            (self.length, self.missing) = (length, length);
            self.pass(first.len());
            bytes = rest;
        }
        Ok(if enough { Flow::Enough } else { Flow::Continue })
    }
}

#[cfg(test)]
mod tests {
    use rankwire_transport::kit::Recorder;

    use super::*;

    #[test]
    fn frames_survive_being_cut_anywhere() {
        let frames = [(vec![1], vec![]), (vec![2; MAX_HEADER], vec![3; 70]), (vec![4; 9], vec![5])];
        let mut stream = vec![FILLER, INVITATION];
        for (header, payload) in &frames {
            let mut head = [0; MAX_HEAD];
            let length = encode_head(header, payload.len(), &mut head);
            stream.extend([&head[..length], payload, &[FILLER]].concat());
        }
        for size in 1..=stream.len() {
            let (mut decoder, mut recorder) = (Decoder::new(), Recorder::default());
            stream.chunks(size).for_each(|piece| _ = decoder.feed(PeerId(0), piece, &mut recorder).unwrap());
            let decoded: Vec<_> = recorder.frames.into_iter().map(|frame| (frame.header, frame.payload)).collect();
            assert_eq!(decoded, frames, "pieces of {size}");
            assert!(decoder.invited && decoder.is_between_frames());
        }
    }

    #[test]
    fn impossible_lengths_are_refused() {
        for (header, payload) in [(MAX_HEADER as u8 + 1, 0), (1, MAX_PAYLOAD as u32 + 1)] {
            let lengths = Lengths { payload: payload.into(), header };
            let outcome = Decoder::new().feed(PeerId(0), lengths.as_bytes(), &mut Recorder::default());
            assert_eq!(outcome, Err(Ended::Garbled { header, payload }));
        }
    }
}
