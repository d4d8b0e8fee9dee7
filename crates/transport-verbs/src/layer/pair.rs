//! Queue pairs, and their way from reset to ready to send.

use std::marker::PhantomData;
use std::sync::Arc;
use std::{mem, ptr};

use rankwire_transport::LinkError;
use rdma_sys as sys;
use sys::{ibv_qp_attr_mask as mask, ibv_qp_state as state};

use super::device::address_vector;
use super::handle::{Handle, check};
use super::library::library;
use super::{Access, CompletionQueue, ProtectionDomain};
use crate::{Path, Selection};

/// Verbs cannot be asked how much may be sent inline, so these are tried in turn.
const INLINE_SIZES: [u32; 4] = [220, 96, 48, 0];
/// 4.096 µs times 2 to this is 0.54 s. An adapter may take four times that, and all tries still end within 16 s.
const ACKNOWLEDGEMENT_TIMEOUT: u8 = 17;
/// One less than the most, which Linux's software device takes to mean for ever.
const RETRIES: u8 = 6;
/// This means for ever, which a receiver that is computing needs.
const NOT_READY_RETRIES: u8 = 7;
/// The code for 0.64 ms, which a sender waits for a receiver that is not ready.
const NOT_READY_PAUSE: u8 = 12;
const SEQUENCE_BITS: u32 = 0xff_ffff;

mod sealed {
    pub trait Kind {
        const TYPE: u32;
    }
}

/// [`Rc`], [`Uc`] or [`Ud`].
pub trait Kind: sealed::Kind {}
/// The kinds that have one peer.
pub trait Connected: Kind {}
/// The states in which receives may be posted.
pub trait Receiving {}

/// A reliable connection.
pub enum Rc {}
/// An unreliable connection.
pub enum Uc {}
/// Unreliable datagrams.
pub enum Ud {}
/// Just made.
pub enum Reset {}
/// On a port and in a partition.
pub enum Init {}
/// Taking what arrives.
pub enum ReadyToReceive {}
/// Fully working.
pub enum ReadyToSend {}

impl sealed::Kind for Rc {
    const TYPE: u32 = sys::ibv_qp_type::IBV_QPT_RC;
}
impl sealed::Kind for Uc {
    const TYPE: u32 = sys::ibv_qp_type::IBV_QPT_UC;
}
impl sealed::Kind for Ud {
    const TYPE: u32 = sys::ibv_qp_type::IBV_QPT_UD;
}
impl<K: sealed::Kind> Kind for K {}
impl Connected for Rc {}
impl Connected for Uc {}
impl Receiving for Init {}
impl Receiving for ReadyToReceive {}
impl Receiving for ReadyToSend {}

/// Receive buffers that many queue pairs draw on.
#[derive(Clone)]
pub struct SharedReceiveQueue(Arc<(Handle<sys::ibv_srq>, ProtectionDomain)>);

impl SharedReceiveQueue {
    /// One with room for `depth` buffers.
    pub fn new(domain: &ProtectionDomain, depth: u32) -> Result<Self, LinkError> {
        let attr = sys::ibv_srq_attr { max_wr: depth, max_sge: 1, srq_limit: 0 };
        let mut wanted = sys::ibv_srq_init_attr { srq_context: ptr::null_mut(), attr };
        // SAFETY: the domain is alive, and is kept with the result.
        let handle = unsafe {
            Handle::new(
                "make a shared receive queue",
                (library().ibv_create_srq)(domain.raw(), &mut wanted),
                library().ibv_destroy_srq,
            )
        };
        Ok(Self(Arc::new((handle?, domain.clone()))))
    }

    pub(super) fn raw(&self) -> *mut sys::ibv_srq {
        self.0.0.raw()
    }
}

/// The queues of a queue pair.
#[derive(Clone)]
#[non_exhaustive]
pub struct Queues {
    /// Where sends, writes, reads and atomic operations complete.
    pub sent: CompletionQueue,
    /// Where receives complete.
    pub received: CompletionQueue,
    /// Where its receive buffers come from, if not from a queue of its own.
    pub shared: Option<SharedReceiveQueue>,
    /// How many requests each of its own queues holds.
    pub depth: u32,
}

impl Queues {
    /// All work completes in `completions`.
    pub fn new(completions: &CompletionQueue, depth: u32) -> Self {
        Self { sent: completions.clone(), received: completions.clone(), shared: None, depth }
    }
}

/// The other end of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Remote {
    /// The way to its port.
    pub path: Path,
    /// The number of its queue pair.
    pub queue_pair: u32,
    /// The sequence number of its first packet. The low 24 bits count.
    pub first_sequence: u32,
    /// How many reads and atomic operations it may have under way.
    pub reads: u8,
}

/// A queue pair of kind `K` in state `S`.
pub struct QueuePair<K, S> {
    pub(super) handle: Handle<sys::ibv_qp>,
    pub(super) queues: Queues,
    domain: ProtectionDomain,
    inline_limit: usize,
    marker: PhantomData<(K, S)>,
}

impl<K: Kind, S> QueuePair<K, S> {
    /// The number that peers name it by.
    pub fn number(&self) -> u32 {
        // SAFETY: it is alive, and its number never changes.
        unsafe { (*self.handle.raw()).qp_num }
    }

    /// The most bytes of [`Data::Inline`](super::Data::Inline).
    pub fn inline_limit(&self) -> usize {
        self.inline_limit
    }

    /// `set` fills in attributes, and says which.
    fn modify(&self, to: state::Type, set: impl FnOnce(&mut sys::ibv_qp_attr) -> mask) -> Result<(), LinkError> {
        // SAFETY: the queue pair is alive, and the attributes are plain data.
        let status = unsafe {
            let mut attributes = sys::ibv_qp_attr { qp_state: to, ..mem::zeroed() };
            let which = set(&mut attributes) | mask::IBV_QP_STATE;
            (library().ibv_modify_qp)(self.handle.raw(), &mut attributes, which.0 as i32)
        };
        check("set up a queue pair", status)
    }

    fn advance<Next>(
        self,
        to: state::Type,
        set: impl FnOnce(&mut sys::ibv_qp_attr) -> mask,
    ) -> Result<QueuePair<K, Next>, LinkError> {
        self.modify(to, set)?;
        let Self { handle, queues, domain, inline_limit, marker: _ } = self;
        Ok(QueuePair { handle, queues, domain, inline_limit, marker: PhantomData })
    }

    /// Stops it for good: what was posted, or is posted later, fails.
    pub fn halt(&self) -> Result<(), LinkError> {
        self.modify(state::IBV_QPS_ERR, |_| mask(0))
    }
}

impl<K: Kind> QueuePair<K, Reset> {
    /// Makes one.
    pub fn new(domain: &ProtectionDomain, queues: Queues) -> Result<Self, LinkError> {
        let make = |inline: u32| {
            let max_recv_wr = if queues.shared.is_some() { 0 } else { queues.depth };
            let mut wanted = sys::ibv_qp_init_attr {
                qp_context: ptr::null_mut(),
                send_cq: queues.sent.raw(),
                recv_cq: queues.received.raw(),
                srq: queues.shared.as_ref().map_or(ptr::null_mut(), SharedReceiveQueue::raw),
                cap: sys::ibv_qp_cap {
                    max_send_wr: queues.depth,
                    max_recv_wr,
                    max_send_sge: 1,
                    max_recv_sge: 1,
                    max_inline_data: inline,
                },
                qp_type: K::TYPE,
                sq_sig_all: 0,
            };
            // SAFETY: the domain and the queues are alive, and are kept with the result.
            let handle = unsafe {
                Handle::new(
                    "make a queue pair",
                    (library().ibv_create_qp)(domain.raw(), &mut wanted),
                    library().ibv_destroy_qp,
                )
            };
            handle.map(|handle| (handle, inline as usize))
        };
        let [most, smaller @ ..] = INLINE_SIZES;
        let (handle, inline_limit) =
            smaller.into_iter().fold(make(most), |made, inline| made.or_else(|_| make(inline)))?;
        Ok(Self { handle, queues, domain: domain.clone(), inline_limit, marker: PhantomData })
    }
}

fn place(attributes: &mut sys::ibv_qp_attr, selection: &Selection) -> mask {
    (attributes.port_num, attributes.pkey_index) = (selection.port.number, selection.partition.index);
    mask::IBV_QP_PORT | mask::IBV_QP_PKEY_INDEX
}

fn number_from(attributes: &mut sys::ibv_qp_attr, first_sequence: u32) -> mask {
    attributes.sq_psn = first_sequence & SEQUENCE_BITS;
    mask::IBV_QP_SQ_PSN
}

impl<K: Connected> QueuePair<K, Reset> {
    /// Puts it on a port. `access` is what its peer may do.
    pub fn init(self, selection: &Selection, access: Access) -> Result<QueuePair<K, Init>, LinkError> {
        self.advance(state::IBV_QPS_INIT, |attributes| {
            attributes.qp_access_flags = access.bits();
            place(attributes, selection) | mask::IBV_QP_ACCESS_FLAGS
        })
    }
}

impl<K: Connected> QueuePair<K, Init> {
    /// Gives it its peer.
    pub fn connect(self, from: &Selection, to: &Remote) -> Result<QueuePair<K, ReadyToReceive>, LinkError> {
        self.advance(state::IBV_QPS_RTR, |attributes| {
            attributes.ah_attr = address_vector(from, &to.path);
            attributes.path_mtu = (to.path.mtu.bytes() / 128).ilog2();
            (attributes.dest_qp_num, attributes.rq_psn) = (to.queue_pair, to.first_sequence & SEQUENCE_BITS);
            (attributes.max_dest_rd_atomic, attributes.min_rnr_timer) = (to.reads, NOT_READY_PAUSE);
            let both = mask::IBV_QP_AV | mask::IBV_QP_PATH_MTU | mask::IBV_QP_DEST_QPN | mask::IBV_QP_RQ_PSN;
            match K::TYPE {
                sys::ibv_qp_type::IBV_QPT_RC => both | mask::IBV_QP_MAX_DEST_RD_ATOMIC | mask::IBV_QP_MIN_RNR_TIMER,
                _ => both,
            }
        })
    }
}

impl QueuePair<Rc, ReadyToReceive> {
    /// Lets it send, with at most `reads` reads and atomic operations under way. A silent peer fails it in seconds.
    pub fn start(self, first_sequence: u32, reads: u8) -> Result<QueuePair<Rc, ReadyToSend>, LinkError> {
        self.advance(state::IBV_QPS_RTS, |attributes| {
            (attributes.timeout, attributes.max_rd_atomic) = (ACKNOWLEDGEMENT_TIMEOUT, reads);
            (attributes.retry_cnt, attributes.rnr_retry) = (RETRIES, NOT_READY_RETRIES);
            let retries = mask::IBV_QP_TIMEOUT | mask::IBV_QP_RETRY_CNT | mask::IBV_QP_RNR_RETRY;
            number_from(attributes, first_sequence) | retries | mask::IBV_QP_MAX_QP_RD_ATOMIC
        })
    }
}

impl QueuePair<Uc, ReadyToReceive> {
    /// Lets it send.
    pub fn start(self, first_sequence: u32) -> Result<QueuePair<Uc, ReadyToSend>, LinkError> {
        self.advance(state::IBV_QPS_RTS, |attributes| number_from(attributes, first_sequence))
    }
}

impl QueuePair<Ud, Reset> {
    /// Puts it on a port. It takes only datagrams with the Q_Key `key`, whose top bit is for the kernel alone.
    pub fn init(self, selection: &Selection, key: u32) -> Result<QueuePair<Ud, Init>, LinkError> {
        self.advance(state::IBV_QPS_INIT, |attributes| {
            attributes.qkey = key;
            place(attributes, selection) | mask::IBV_QP_QKEY
        })
    }
}

impl QueuePair<Ud, Init> {
    /// Lets datagrams in.
    pub fn listen(self) -> Result<QueuePair<Ud, ReadyToReceive>, LinkError> {
        self.advance(state::IBV_QPS_RTR, |_| mask(0))
    }
}

impl QueuePair<Ud, ReadyToReceive> {
    /// Lets it send.
    pub fn start(self) -> Result<QueuePair<Ud, ReadyToSend>, LinkError> {
        self.advance(state::IBV_QPS_RTS, |attributes| number_from(attributes, 0))
    }
}
