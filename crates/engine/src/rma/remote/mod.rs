//! Targets whose memory this process cannot reach by itself.
//!
//! An [`origin`] uses [`rdma`] where the transport has it. Otherwise it sends an RMA request, which the target's
//! [`service`] carries out. Either way, what it must still wait for goes into the target's [`backlog`].

mod backlog;
mod origin;
mod pool;
#[allow(unsafe_code)]
mod rdma;
#[allow(unsafe_code)]
mod service;
mod wire;

use rankwire_protocol::{Endpoint, Outgoing, TransferId};
use rankwire_transport::Transport;

pub use backlog::{Backlog, explain_answer};
pub use origin::{Origin, ask, ask_and_explain, complete, exchange, transfer, update};
pub use rdma::withdraw;
pub use service::{Service, start_serving};
pub use wire::Kind;

use super::WindowId;
use crate::base::{Error, ErrorClass, Owned};
use pool::BufferPool;

/// An origin waits once its outstanding operations on one target hold this many bytes.
const MOST_OUTSTANDING: u64 = 4 << 20;

/// What all windows send with.
#[derive(Default)]
pub struct Outbox {
    /// The members whose backlogs are not empty.
    busy: Vec<(WindowId, u32)>,
    /// Sends that no call waits for.
    leaving: Vec<(TransferId, Owned)>,
    pool: BufferPool,
    last_ticket: u32,
}

impl Outbox {
    /// Sends `bytes`, and keeps them for as long as that takes.
    fn send_and_keep(&mut self, endpoint: &mut Endpoint<impl Transport>, outgoing: Outgoing, bytes: Owned) {
        if let Some(transfer) = endpoint.send(outgoing, bytes.buffer()) {
            self.leaving.push((transfer, bytes));
        }
    }
}

#[cold]
pub fn refusal(rank: u32) -> Error {
    let cause = format_args!("rank {rank} refused an access to its window: the memory is no longer part of it");
    Error::new(ErrorClass::RmaRange, cause)
}
