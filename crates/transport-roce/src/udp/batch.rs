//! Joins packets for one peer into as few system calls as segmentation offload allows.

use std::io;
use std::net::SocketAddrV4;

use super::socket::{RUNS, Run, Socket};
use crate::packet::{Envelope, Packet};

/// The kernel's limits for one run.
const MAX_BYTES: usize = 65_507;
const MAX_SEGMENTS: u16 = 64;

/// With this much ready, the peer had better start on it than wait for more.
const WORTH_A_CALL: usize = 32 << 10;

pub(super) struct Batch {
    pub(super) socket: Socket,
    bytes: Vec<u8>,
    runs: Vec<Run>,
    /// The packets in the last run.
    count: u16,
    can_segment: bool,
    error: Option<io::Error>,
}

impl Batch {
    pub(super) fn new(socket: Socket) -> Self {
        Self { can_segment: socket.can_segment(), socket, bytes: Vec::new(), runs: Vec::new(), count: 0, error: None }
    }

    /// All packets up to the next [`Batch::finish`] go to the same place.
    pub(super) fn push(&mut self, to: SocketAddrV4, packet: Packet<'_>) {
        let length = packet.wire_length();
        match self.runs.last_mut().filter(|_| self.can_segment && self.count < MAX_SEGMENTS) {
            Some(run)
                if length <= run.segment
                    && run.length == run.segment * usize::from(self.count)
                    && run.length + length <= MAX_BYTES =>
            {
                run.length += length;
            }
            _ => {
                if self.runs.len() == RUNS || self.bytes.len() >= WORTH_A_CALL {
                    self.send(to);
                }
                self.runs.push(Run { length, segment: length });
                self.count = 0;
            }
        }
        // The kernel numbers the segments of one run from zero.
        let envelope = Envelope { source: self.socket.local(), destination: to, identification: self.count };
        packet.emit(&envelope, &mut self.bytes).expect("a queue pair's packets fit a datagram");
        self.count += 1;
    }

    fn send(&mut self, to: SocketAddrV4) {
        if !self.runs.is_empty()
            && let Err((run, error)) = self.socket.send(to, &self.bytes, &self.runs)
        {
            if run.segment < run.length
                && matches!(error.raw_os_error(), Some(libc::EIO | libc::EINVAL | libc::EMSGSIZE))
            {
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
        self.send(to);
        self.error.take()
    }
}
