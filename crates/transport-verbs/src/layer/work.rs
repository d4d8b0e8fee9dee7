//! Posting requests.

use std::{mem, ptr};

use rankwire_transport::LinkError;
use rdma_sys as sys;
use sys::{ibv_send_flags as flags, ibv_wr_opcode as opcode};

use super::handle::check;
use super::{
    AddressHandle, Connected, Kind, QueuePair, Rc, ReadyToSend, Receiving, SharedReceiveQueue, Slice, Target, Ud,
};

/// A datagram lands behind this much room for its global route header, whether it has one or not.
pub const GRH_BYTES: usize = 40;

/// When a request completes visibly, and with what id. One that does not keeps its place in the send queue until a
/// later one has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// In any case.
    Always(u64),
    /// Only if it fails.
    OnFailure(u64),
}

/// The bytes of a send or a write.
#[derive(Clone, Copy)]
pub enum Data<'a> {
    /// Copied into the request. There may be [`QueuePair::inline_limit`] of them.
    Inline(&'a [u8]),
    /// Fetched by the adapter, at any time until the request completes.
    Registered(Slice),
}

fn receive_request(id: u64, into: &mut Slice) -> sys::ibv_recv_wr {
    sys::ibv_recv_wr { wr_id: id, next: ptr::null_mut(), sg_list: &mut into.0, num_sge: 1 }
}

impl SharedReceiveQueue {
    /// Adds a buffer for one message.
    #[inline]
    pub fn receive(&self, id: u64, mut into: Slice) -> Result<(), LinkError> {
        let mut request = receive_request(id, &mut into);
        // SAFETY: the queue is alive, and the request is copied.
        check("post a receive", unsafe { sys::ibv_post_srq_recv(self.raw(), &mut request, &mut ptr::null_mut()) })
    }
}

impl<K: Kind, S: Receiving> QueuePair<K, S> {
    /// Adds a buffer for one message, to the shared queue if it has one.
    pub fn receive(&self, id: u64, mut into: Slice) -> Result<(), LinkError> {
        if let Some(shared) = &self.queues.shared {
            return shared.receive(id, into);
        }
        let mut request = receive_request(id, &mut into);
        // SAFETY: the queue pair is alive and has a receive queue, and the request is copied.
        check("post a receive", unsafe { sys::ibv_post_recv(self.handle.raw(), &mut request, &mut ptr::null_mut()) })
    }
}

impl<K: Kind> QueuePair<K, ReadyToSend> {
    #[inline]
    fn post(&self, signal: Signal, opcode: opcode::Type, data: Data<'_>, wr: sys::wr_t) -> Result<(), LinkError> {
        let (mut piece, inline) = match data {
            Data::Registered(slice) => (slice.0, 0),
            Data::Inline(bytes) if bytes.len() > self.inline_limit() => {
                let (length, limit) = (bytes.len(), self.inline_limit());
                return Err(LinkError(format!("cannot send {length} bytes inline; the limit is {limit}")));
            }
            Data::Inline(bytes) => {
                let addr = bytes.as_ptr().expose_provenance() as u64;
                (sys::ibv_sge { addr, length: bytes.len() as u32, lkey: 0 }, flags::IBV_SEND_INLINE.0)
            }
        };
        let (wr_id, signalled) = match signal {
            Signal::Always(id) => (id, flags::IBV_SEND_SIGNALED.0),
            Signal::OnFailure(id) => (id, 0),
        };
        // Some adapters read a piece of length 0 as one of 2 GiB.
        let (num_sge, send_flags) = if piece.length == 0 { (0, signalled) } else { (1, signalled | inline) };
        // SAFETY: the queue pair is alive, and the request is plain data, which is copied with any inline bytes.
        let status = unsafe {
            let mut request =
                sys::ibv_send_wr { wr_id, sg_list: &mut piece, num_sge, opcode, send_flags, wr, ..mem::zeroed() };
            sys::ibv_post_send(self.handle.raw(), &mut request, &mut ptr::null_mut())
        };
        check("post a request", status)
    }
}

fn rdma(target: Target) -> sys::wr_t {
    sys::wr_t { rdma: sys::rdma_t { remote_addr: target.address, rkey: target.key } }
}

fn atomic(word: Target, compare_add: u64, swap: u64) -> sys::wr_t {
    sys::wr_t { atomic: sys::atomic_t { remote_addr: word.address, compare_add, swap, rkey: word.key } }
}

impl<K: Connected> QueuePair<K, ReadyToSend> {
    /// Sends a message, into the peer's next receive buffer.
    #[inline]
    pub fn send(&self, signal: Signal, data: Data<'_>) -> Result<(), LinkError> {
        self.post(signal, opcode::IBV_WR_SEND, data, rdma(Target { address: 0, key: 0 }))
    }

    /// Writes to the peer's memory.
    pub fn write(&self, signal: Signal, data: Data<'_>, to: Target) -> Result<(), LinkError> {
        self.post(signal, opcode::IBV_WR_RDMA_WRITE, data, rdma(to))
    }
}

impl QueuePair<Rc, ReadyToSend> {
    /// Reads from the peer's memory.
    pub fn read(&self, signal: Signal, into: Slice, from: Target) -> Result<(), LinkError> {
        self.post(signal, opcode::IBV_WR_RDMA_READ, Data::Registered(into), rdma(from))
    }

    /// Adds to an aligned word of the peer, and puts what it held in the 8 bytes of `old`.
    pub fn fetch_add(&self, signal: Signal, old: Slice, word: Target, addend: u64) -> Result<(), LinkError> {
        self.post(signal, opcode::IBV_WR_ATOMIC_FETCH_AND_ADD, Data::Registered(old), atomic(word, addend, 0))
    }

    /// Replaces an aligned word of the peer if it holds `expected`, and puts what it held in the 8 bytes of `old`.
    pub fn compare_swap(
        &self,
        signal: Signal,
        old: Slice,
        word: Target,
        expected: u64,
        new: u64,
    ) -> Result<(), LinkError> {
        self.post(signal, opcode::IBV_WR_ATOMIC_CMP_AND_SWP, Data::Registered(old), atomic(word, expected, new))
    }
}

impl QueuePair<Ud, ReadyToSend> {
    /// Sends one packet to the queue pair with this number and Q_Key. It may be lost if `port` is dropped early.
    pub fn send_to(
        &self,
        signal: Signal,
        data: Data<'_>,
        port: &AddressHandle,
        queue_pair: u32,
        key: u32,
    ) -> Result<(), LinkError> {
        let ud = sys::ud_t { ah: port.handle.raw(), remote_qpn: queue_pair, remote_qkey: key };
        self.post(signal, opcode::IBV_WR_SEND, data, sys::wr_t { ud })
    }
}
