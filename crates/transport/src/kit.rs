//! A conformance kit for implementers of [`Transport`].

#[allow(unsafe_code)]
mod remote;

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::time::Duration;

use fastrand::Rng;

pub use self::remote::check_remote_memory;
use crate::{Flow, LinkError, MAX_HEADER, PeerDown, PeerId, Progress, Sink, Source, Transport, Urgency};

/// Rounds in which nothing moves, each with a millisecond of sleep, after which the links count as stuck.
const IDLE_ROUNDS: u32 = 10_000;
const FRAMES_A_PAIR: usize = 120;

/// A frame as it arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// Who sent it.
    pub peer: PeerId,
    /// Its header.
    pub header: Vec<u8>,
    /// Its payload.
    pub payload: Vec<u8>,
}

/// A sink that keeps everything. It panics if a transport breaks the rules of [`Sink`].
#[derive(Debug, Default)]
pub struct Recorder {
    /// The whole frames, in order of arrival.
    pub frames: Vec<Frame>,
    /// The peers that went down, and why.
    pub lost: Vec<(PeerId, LinkError)>,
    /// The tokens of the remote operations that have completed.
    pub completed: Vec<u64>,
    unfinished: BTreeMap<PeerId, (Frame, usize)>,
}

impl Recorder {
    fn unfinished(&mut self, peer: PeerId) -> &mut (Frame, usize) {
        self.unfinished.get_mut(&peer).expect("payload arrived outside a frame")
    }
}

impl Sink for Recorder {
    fn begin(&mut self, peer: PeerId, header: &[u8], length: usize, first: &[u8]) -> Flow {
        let frame = Frame { peer, header: header.to_vec(), payload: vec![0; length] };
        assert!(self.unfinished.insert(peer, (frame, 0)).is_none(), "frames of one peer interleave");
        self.more(peer, first)
    }

    fn more(&mut self, peer: PeerId, piece: &[u8]) -> Flow {
        let (frame, filled) = self.unfinished(peer);
        frame.payload[*filled..][..piece.len()].copy_from_slice(piece);
        self.landed(peer, piece.len())
    }

    /// Offered for every other length, so that both ways of delivering are used.
    fn landing(&mut self, peer: PeerId) -> Option<&mut [u8]> {
        let (frame, filled) = self.unfinished(peer);
        frame.payload.len().is_multiple_of(2).then(|| &mut frame.payload[*filled..])
    }

    fn landed(&mut self, peer: PeerId, bytes: usize) -> Flow {
        let (frame, filled) = self.unfinished(peer);
        *filled += bytes;
        if *filled == frame.payload.len() {
            self.frames.extend(self.unfinished.remove(&peer).map(|(frame, _)| frame));
            if self.frames.len().is_multiple_of(3) {
                return Flow::Enough;
            }
        }
        Flow::Continue
    }

    fn completed(&mut self, _peer: PeerId, token: u64) -> Flow {
        self.completed.push(token);
        Flow::Continue
    }

    fn down(&mut self, peer: PeerId, cause: LinkError) {
        self.lost.push((peer, cause));
    }
}

/// A payload that may hide that it is contiguous.
struct Payload<'a> {
    rest: &'a [u8],
    scattered: bool,
}

impl Source for Payload<'_> {
    fn remaining(&self) -> usize {
        self.rest.len()
    }

    fn contiguous(&self) -> Option<&[u8]> {
        (!self.scattered).then_some(self.rest)
    }

    fn advance(&mut self, bytes: usize) {
        self.rest.advance(bytes);
    }

    fn fill(&mut self, into: &mut [u8]) {
        self.rest.fill(into);
    }
}

/// The frames from one link to another.
struct Stream {
    from: usize,
    to: PeerId,
    unsent: VecDeque<Frame>,
    expected: Vec<Frame>,
    /// How much of the first unsent payload has gone, once its header has.
    started: Option<usize>,
}

impl Stream {
    fn random(from: usize, to: usize, rng: &mut Rng) -> Self {
        let frame = |_| {
            let longest = [0, 8, 64, 64, 64, 300, 5000, 5000, 70_000][rng.usize(..9)];
            let length = if rng.u8(..60) == 0 { rng.usize(..3 << 20) } else { rng.usize(..=longest) };
            let (mut header, mut payload) = (vec![0; rng.usize(1..=MAX_HEADER)], vec![0; length]);
            rng.fill(&mut header);
            rng.fill(&mut payload);
            Frame { peer: PeerId(from as u32), header, payload }
        };
        let expected: Vec<Frame> = (0..FRAMES_A_PAIR).map(frame).collect();
        Self { from, to: PeerId(to as u32), unsent: expected.iter().cloned().collect(), expected, started: None }
    }

    /// Offers the next frame, and says whether any of it was taken.
    fn offer(&mut self, link: &mut impl Transport, rng: &mut Rng) -> Result<bool, PeerDown> {
        let Some(frame) = self.unsent.front() else { return Ok(false) };
        let scattered = frame.header.len().is_multiple_of(3);
        let mut payload = Payload { rest: &frame.payload[self.started.unwrap_or(0)..], scattered };
        let urgency = if rng.bool() { Urgency::Now } else { Urgency::Soon };
        let progress = match self.started {
            None if rng.bool() && link.send_short(self.to, &frame.header, &frame.payload) => Progress::Sent,
            None => link.send(self.to, &frame.header, &mut payload, urgency)?,
            Some(_) => link.resume(self.to, &mut payload)?,
        };
        let before = self.started;
        match progress {
            Progress::Full => {}
            Progress::Partial => self.started = Some(frame.payload.len() - payload.remaining()),
            Progress::Sent => {
                self.started = None;
                return Ok(self.unsent.pop_front().is_some());
            }
        }
        Ok(self.started != before)
    }
}

/// Sends seeded random frames between all of `links` from one thread, and checks that each arrives whole, once
/// and in order, with or without the shortcut for short frames. Link `i` must know link `j` as `PeerId(j)`.
pub fn check<T: Transport>(links: &mut [T], seed: u64) -> Result<(), LinkError> {
    let mut rng = Rng::with_seed(seed);
    let count = links.len();
    let pairs = (0..count).flat_map(|from| (0..count).map(move |to| (from, to)));
    let mut streams: Vec<Stream> =
        pairs.filter(|(from, to)| from != to).map(|(from, to)| Stream::random(from, to, &mut rng)).collect();
    let mut recorders: Vec<Recorder> = (0..count).map(|_| Recorder::default()).collect();

    let mut idle = 0;
    while recorders.iter().any(|recorder| recorder.frames.len() < (count - 1) * FRAMES_A_PAIR) {
        let mut moved = false;
        for stream in &mut streams {
            for _ in 0..rng.u8(..20) {
                let down = LinkError(format!("link {} found link {} down", stream.from, stream.to.0));
                moved |= stream.offer(&mut links[stream.from], &mut rng).map_err(|_| down)?;
            }
        }
        for (index, (link, recorder)) in links.iter_mut().zip(&mut recorders).enumerate() {
            let awaited = Some(rng.usize(..count)).filter(|&peer| peer != index).map(|peer| PeerId(peer as u32));
            if let Some(peer) = awaited.filter(|_| rng.bool()) {
                link.watch(peer);
            }
            moved |= link.poll(awaited, recorder);
            if let Some((peer, cause)) = recorder.lost.first() {
                return Err(LinkError(format!("link {index} lost link {}: {cause}", peer.0)));
            }
        }
        idle = if moved { 0 } else { idle + 1 };
        match idle {
            0..100 => {}
            IDLE_ROUNDS => return Err(LinkError(format!("frames stopped arriving, with seed {seed}"))),
            _ => links[rng.usize(..count)].sleep(Duration::from_millis(1)),
        }
    }

    for stream in &streams {
        let arrived = recorders[stream.to.index()].frames.iter().filter(|frame| frame.peer.index() == stream.from);
        if !arrived.eq(&stream.expected) {
            let (from, to) = (stream.from, stream.to.0);
            return Err(LinkError(format!("frames from link {from} to link {to} were changed, with seed {seed}")));
        }
    }
    Ok(())
}
