//! A rank's transport on the simulated machine. It always has room.

use std::time::Duration;

use rankwire_transport::{
    Capabilities, Flow, LinkError, MAX_HEADER, PeerDown, PeerId, Progress, Sink, Slots, Source, Transport, Urgency,
    Work,
};

use super::slots::ZEROS;
use super::{Event, Frame, Machine, with};
use crate::costs::{COPY, EAGER_LIMIT, NETWORK, REDUCE};
use crate::heap::uncharged;

/// That of whichever rank is running.
pub struct Link;

impl Machine {
    fn send(&mut self, to: usize, header: &[u8], payload: &mut dyn Source) {
        let (from, payload, mut padded) = (self.running, self.payload(payload), [0; MAX_HEADER]);
        padded[..header.len()].copy_from_slice(header);
        let (level, length) = (self.cluster.between(from, to), payload.length);
        let frame = Box::new(Frame { from, to, header: (padded, header.len()), payload });
        let sender = &mut self.ranks[from];
        sender.talk_to(to, length);
        sender.clock += level.gap;
        let now = sender.clock;
        if *level == NETWORK {
            self.schedule(now, Event::Leaves(frame));
        } else {
            // The receiver reads close behind the writer, and is never the faster.
            sender.clock += length as f64 * COPY;
            self.schedule(now + level.latency, Event::Arrives(frame));
        }
    }

    fn receive(&mut self) -> Option<Box<Frame>> {
        let receiver = &mut self.ranks[self.running];
        let frame = receiver.inbox.pop_front()?;
        let level = self.cluster.between(frame.from, frame.to);
        receiver.talk_to(frame.from, frame.payload.length);
        receiver.clock += level.gap;
        if *level != NETWORK {
            receiver.clock += frame.payload.length as f64 * level.per_byte;
        }
        Some(frame)
    }

    fn work(&mut self, work: Work, bytes: usize) {
        let rank = &mut self.ranks[self.running];
        let per_byte = match work {
            Work::Copy => COPY,
            Work::CopyNote => {
                rank.slots.last_writer().map_or(COPY, |it| self.cluster.between(it, self.running).per_byte)
            }
            Work::Reduce => REDUCE,
        };
        rank.operations += usize::from(work != Work::CopyNote);
        rank.clock += bytes as f64 * per_byte;
    }
}

fn deliver(frame: &Frame, sink: &mut impl Sink) -> Flow {
    let (peer, header, length) = (PeerId(frame.from as u32), &frame.header.0[..frame.header.1], frame.payload.length);
    if let Some(bytes) = &frame.payload.bytes {
        return sink.begin(peer, header, length, bytes);
    }
    let begun = sink.begin(peer, header, length, &[]);
    let ended = if sink.landing(peer).is_some() {
        sink.landed(peer, length)
    } else {
        // An unexpected message is copied or reduced later, where nothing tells of it. So it pays now, for the slower.
        with(|machine| machine.ranks[frame.to].clock += length as f64 * REDUCE);
        if sink.is_reducing(peer) { sink.landed(peer, length) } else { sink.more(peer, &ZEROS[..length]) }
    };
    if begun == Flow::Enough { begun } else { ended }
}

impl Transport for Link {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new("simulated", EAGER_LIMIT)
    }

    fn add_peer(&mut self, _: PeerId, _: &[u8]) -> Result<(), LinkError> {
        Err(LinkError("the simulated machine runs only one job".into()))
    }

    fn send(&mut self, to: PeerId, header: &[u8], payload: &mut impl Source, _: Urgency) -> Result<Progress, PeerDown> {
        with(|machine| machine.send(to.index(), header, payload));
        Ok(Progress::Sent)
    }

    fn resume(&mut self, _: PeerId, _: &mut impl Source) -> Result<Progress, PeerDown> {
        unreachable!("every frame is sent whole")
    }

    fn flush(&mut self) -> bool {
        true
    }

    fn poll(&mut self, _: Option<PeerId>, sink: &mut impl Sink) -> bool {
        let mut arrived = false;
        while let Some(frame) = with(Machine::receive) {
            arrived = true;
            let flow = deliver(&frame, sink);
            uncharged(|| drop(frame));
            if flow == Flow::Enough {
                break;
            }
        }
        arrived
    }

    fn sleep(&mut self, _: Duration) {}

    fn only_counts(work: Work, bytes: usize) -> bool {
        with(|machine| {
            machine.work(work, bytes);
            machine.only_counts(bytes)
        })
    }

    fn slots(&mut self) -> Option<&mut dyn Slots> {
        Some(self)
    }
}
