//! Joins packets for one peer into as few system calls as segmentation offload allows.
//!
//! The kernel lays runs of several packets end to end in its pages, and copies them in and out with the processor's
//! string instruction. On AMD processors that is several times slower unless both addresses agree in their low five
//! bits. So every run starts on a line, and long ones are cut where they end on such a boundary.

use std::io;
use std::net::SocketAddrV4;

use super::socket::{LINE, RUNS, Run, Socket};
use crate::packet::{Envelope, Packet};

/// The kernel's limits for one run.
const MAX_BYTES: usize = 65_507;
const MAX_SEGMENTS: usize = 64;

/// A pair of packets from the middle of a message, with their 16 bytes of header and CRC, ends on a boundary.
const HALF_BOUNDARY: usize = 16;
/// From this length on, copying a packet costs more than giving it a run of its own.
const LONG_PACKET: usize = 1024;

/// With this much ready, the peer had better start on it than wait for more.
const WORTH_A_CALL: usize = 32 << 10;

pub(super) struct Batch {
    pub(super) socket: Socket,
    bytes: Vec<u8>,
    runs: Vec<Run>,
    can_segment: bool,
    error: Option<io::Error>,
}

impl Run {
    fn takes(&self, length: usize) -> bool {
        let most = MAX_SEGMENTS.min(MAX_BYTES / self.segment / 2 * 2) * self.segment;
        let is_even = length == self.segment && length.is_multiple_of(HALF_BOUNDARY);
        let is_closed = !self.length.is_multiple_of(self.segment);
        // A long packet of another length ends a run of several, but a pair of those would only spoil what follows.
        let is_worth_it = is_even || length < LONG_PACKET || self.length > self.segment;
        length <= self.segment && self.length + length <= most && !is_closed && is_worth_it
    }
}

impl Batch {
    pub(super) fn new(socket: Socket) -> Self {
        Self { can_segment: socket.can_segment(), socket, bytes: Vec::new(), runs: Vec::new(), error: None }
    }

    /// All packets up to the next [`Batch::finish`] go to the same place.
    pub(super) fn push(&mut self, to: SocketAddrV4, packet: Packet<'_>) {
        let length = packet.wire_length();
        // The kernel numbers the segments of one run from zero.
        let identification = if let Some(run) = self.runs.last_mut().filter(|run| self.can_segment && run.takes(length))
        {
            run.length += length;
            (run.length.div_ceil(run.segment) - 1) as u16
        } else {
            if self.runs.len() == RUNS || self.bytes.len() >= WORTH_A_CALL {
                self.send(to);
            }
            let start = self.bytes.len() + self.bytes.as_ptr_range().end.addr().wrapping_neg() % LINE;
            self.bytes.resize(start, 0);
            self.runs.push(Run { start, length, segment: length });
            0
        };
        let envelope = Envelope { source: self.socket.local(), destination: to, identification };
        packet.emit(&envelope, &mut self.bytes).expect("a queue pair's packets fit a datagram");
    }

    fn send(&mut self, to: SocketAddrV4) {
        if let Err((run, error)) = self.socket.send(to, &self.bytes, &self.runs) {
            let is_refused = matches!(error.raw_os_error(), Some(libc::EIO | libc::EINVAL | libc::EMSGSIZE));
            if is_refused && run.segment < run.length {
                self.can_segment = false;
            } else {
                self.error = Some(error);
            }
        }
        self.bytes.clear();
        self.runs.clear();
    }

    /// Sends what is left. Packets that the system did not take count as lost; the error says why.
    pub(super) fn finish(&mut self, to: SocketAddrV4) -> Option<io::Error> {
        if !self.runs.is_empty() {
            self.send(to);
        }
        self.error.take()
    }
}
