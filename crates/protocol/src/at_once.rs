//! Shortcuts for a caller that blocks: it watches for the one frame that it needs, and takes it with no look-up.
//!
//! Each may spin for a few microseconds, and leaves everything as it was unless it succeeds.

use rankwire_matching::{Envelope, Pattern};
use rankwire_transport::{PeerId, Transport};
use zerocopy::{IntoBytes, TryFromBytes};

use crate::frame::{Control, Eager, Kind, Tracked};
use crate::sending::as_received;
use crate::transfer::State;
use crate::{Buffer, Endpoint, TransferId};

impl<T: Transport> Endpoint<T> {
    /// A receive that needs no record: if nothing else is under way and the next frame to come is a short message that
    /// matches and fits, it is received. It may spin for a few microseconds.
    #[inline(always)]
    pub fn receive_at_once(
        &mut self,
        pattern: Pattern,
        peer: Option<PeerId>,
        buffer: &Buffer,
    ) -> Option<(Envelope, usize)> {
        let tables = &mut self.tables;
        if !tables.matcher.is_empty() || !tables.backlog.is_empty() {
            return None;
        }
        let (sender, envelope, length, waiting) = self.link.take_short(
            peer,
            #[inline(always)]
            |sender, header, payload| {
                let (header, waiting) = match Eager::plain(header) {
                    Some(header) => (header, None),
                    None => Tracked::synchronous(header).map(|it| (&it.eager, Some(it.sender.get())))?,
                };
                let envelope = as_received(header.envelope(), sender);
                if !pattern.matches(&envelope) || payload.len() > buffer.len() {
                    return None;
                }
                buffer.write(0, payload);
                tables.peers[sender.index()].credit.regain(header.credit.get().into());
                tables.consume(sender, payload.len());
                Some((sender, envelope, payload.len(), waiting))
            },
        )?;
        if let Some(send) = waiting {
            self.acknowledge_at_once(sender, send);
        }
        self.send_backlog();
        Some((envelope, length))
    }

    #[inline(never)]
    fn acknowledge_at_once(&mut self, peer: PeerId, send: u64) {
        let record = &mut self.tables.peers[peer.index()];
        record.frames_received += 1;
        if self.link.send_short(peer, Control::new(Kind::Received, send, 0, 0).as_bytes(), &[]) {
            record.frames_sent += 1;
        } else {
            self.tables.acknowledge(peer, send);
        }
    }

    /// Finishes a synchronous send whose data has left, if the next frame from its peer is the answer, and says whether
    /// it did. It may spin for a few microseconds.
    #[inline(always)]
    pub fn finish_at_once(&mut self, id: TransferId) -> bool {
        let (tables, link) = (&mut self.tables, &mut self.link);
        let answered = tables.transfers.vacate_if(id, |send| {
            let has_left = send.state == State::Offered && send.moved == send.length && !send.detached;
            let peer = send.peer.filter(|&peer| has_left && peer != tables.me && tables.backlog.is_empty())?;
            link.take_short(Some(peer), |_, header, _| {
                let answer = Control::try_ref_from_bytes(header).ok()?;
                (answer.kind == Kind::Received && answer.yours.get() == id.to_bits()).then_some(())
            })?;
            send.clear();
            Some(peer)
        });
        if let Some(peer) = answered {
            tables.peers[peer.index()].frames_received += 1;
            tables.endings += 1;
        }
        answered.is_some()
    }
}
