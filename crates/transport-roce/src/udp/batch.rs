//! Joins packets for one peer into as few system calls as segmentation offload allows.

use std::io;
use std::net::SocketAddrV4;

use super::socket::Socket;
use crate::packet::{Envelope, Packet};

/// The kernel's limits for one call.
const MAX_BYTES: usize = 65_507;
const MAX_SEGMENTS: u16 = 64;

pub(super) struct Batch {
    pub(super) socket: Socket,
    bytes: Vec<u8>,
    /// The length of every packet but the last.
    segment: usize,
    count: u16,
    can_segment: bool,
    error: Option<io::Error>,
}

impl Batch {
    pub(super) fn new(socket: Socket) -> Self {
        Self { can_segment: socket.can_segment(), socket, bytes: Vec::new(), segment: 0, count: 0, error: None }
    }

    /// All packets up to the next [`Batch::finish`] go to the same place.
    pub(super) fn push(&mut self, to: SocketAddrV4, packet: Packet<'_>) {
        let length = packet.wire_length();
        let joins = length <= self.segment && self.bytes.len() == self.segment * usize::from(self.count);
        if !(self.can_segment && joins && self.count < MAX_SEGMENTS && self.bytes.len() + length <= MAX_BYTES) {
            self.send(to);
        }
        if self.count == 0 {
            self.segment = length;
        }
        // The kernel numbers the segments of one call from zero.
        let envelope = Envelope { source: self.socket.local(), destination: to, identification: self.count };
        packet.emit(&envelope, &mut self.bytes).expect("a queue pair's packets fit a datagram");
        self.count += 1;
    }

    fn send(&mut self, to: SocketAddrV4) {
        if self.count > 0
            && let Err(error) = self.socket.send(to, &self.bytes, self.segment)
        {
            if self.count > 1 && matches!(error.raw_os_error(), Some(libc::EIO | libc::EINVAL | libc::EMSGSIZE)) {
                self.can_segment = false;
            } else {
                self.error = Some(error);
            }
        }
        self.bytes.clear();
        self.count = 0;
    }

    /// Sends what is left. Packets that the system did not take count as lost; the error says why.
    pub(super) fn finish(&mut self, to: SocketAddrV4) -> Option<io::Error> {
        self.send(to);
        self.error.take()
    }
}
