//! Learning that work has finished, by asking or by sleeping.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::{fmt, ptr};

use rankwire_transport::LinkError;
use rdma_sys as sys;
use sys::ibv_wc_status as status;

use super::Device;
use super::handle::{Handle, check};
use super::library::library;

/// The most completions that one poll takes: enough to spread the cost of the call.
const BATCH: usize = 16;

/// A descriptor that becomes readable when an armed [`CompletionQueue`] gets an entry.
#[derive(Clone)]
pub struct CompletionChannel(Arc<(Handle<sys::ibv_comp_channel>, Device)>);

impl CompletionChannel {
    /// One with no queues yet.
    pub fn new(device: &Device) -> Result<Self, LinkError> {
        let action = "make a completion channel";
        // SAFETY: the context is open, and is kept with the result.
        let handle = unsafe {
            Handle::new(action, (library().ibv_create_comp_channel)(device.raw()), library().ibv_destroy_comp_channel)
        };
        let channel = Self(Arc::new((handle?, device.clone())));
        check(action, rustix::io::ioctl_fionbio(&channel, true).map_or_else(|error| error.raw_os_error(), |()| 0))?;
        Ok(channel)
    }

    /// Takes the events that have come, so that it is no longer readable.
    pub fn clear(&self) {
        let (mut queue, mut context) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel is alive, and a queue is not destroyed before its event is acknowledged.
        unsafe {
            while (library().ibv_get_cq_event)(self.0.0.raw(), &mut queue, &mut context) == 0 {
                (library().ibv_ack_cq_events)(queue, 1);
            }
        }
    }
}

impl AsFd for CompletionChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open as long as the channel is.
        unsafe { BorrowedFd::borrow_raw((*self.0.0.raw()).fd) }
    }
}

/// Where the adapter reports finished work.
#[derive(Clone)]
pub struct CompletionQueue(Arc<(Handle<sys::ibv_cq>, Option<CompletionChannel>, Device)>);

/// One finished request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completion {
    /// What the request was posted with.
    pub id: u64,
    /// The number of its queue pair.
    pub queue_pair: u32,
    /// For a receive, how many bytes came; otherwise nothing of meaning. A failure breaks a connection.
    pub outcome: Result<usize, Failure>,
}

/// Why a request failed. It is displayed with the cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure(status::Type);

impl CompletionQueue {
    /// One with room for `depth` entries. More than that break it.
    pub fn new(device: &Device, depth: u16, channel: Option<&CompletionChannel>) -> Result<Self, LinkError> {
        let raw_channel = channel.map_or(ptr::null_mut(), |channel| channel.0.0.raw());
        // SAFETY: the context and the channel are alive, and are kept with the result.
        let handle = unsafe {
            let queue = (library().ibv_create_cq)(device.raw(), depth.into(), ptr::null_mut(), raw_channel, 0);
            Handle::new("make a completion queue", queue, library().ibv_destroy_cq)
        };
        Ok(Self(Arc::new((handle?, channel.cloned(), device.clone()))))
    }

    pub(super) fn raw(&self) -> *mut sys::ibv_cq {
        self.0.0.raw()
    }

    /// Has the next entry, but none that is there already, wake the channel.
    pub fn arm(&self) -> Result<(), LinkError> {
        // SAFETY: the queue is alive.
        check("arm a completion queue", unsafe { sys::ibv_req_notify_cq(self.raw(), 0) })
    }

    /// Moves a few of the oldest entries to `into`, and says how many.
    #[inline]
    pub fn poll(&self, into: &mut impl Extend<Completion>) -> Result<usize, LinkError> {
        let mut entries = [const { MaybeUninit::<sys::ibv_wc>::zeroed() }; BATCH];
        // SAFETY: the queue is alive, and there is room for as many entries as are asked for.
        let count = unsafe { sys::ibv_poll_cq(self.raw(), BATCH as i32, entries.as_mut_ptr().cast()) };
        let count = usize::try_from(count).map_err(|_| LinkError("the RDMA device has failed; see dmesg".into()))?;
        // SAFETY: the entries are plain data, which the call filled or left zero.
        into.extend(entries[..count].iter().map(MaybeUninit::as_ptr).map(|entry| unsafe {
            let outcome = match (*entry).status {
                status::IBV_WC_SUCCESS => Ok((*entry).byte_len as usize),
                failure => Err(Failure(failure)),
            };
            Completion { id: (*entry).wr_id, queue_pair: (*entry).qp_num, outcome }
        }));
        Ok(count)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.0 {
            status::IBV_WC_RETRY_EXC_ERR => {
                "retries exceeded: its process has ended, its host or link is down, or a switch drops the packets; \
                 run `rankwire info` on both hosts, and try a lower RANKWIRE_RDMA_MTU"
            }
            status::IBV_WC_REM_ACCESS_ERR => "it refused access to memory that it has not exposed for that",
            status::IBV_WC_REM_INV_REQ_ERR => {
                "it found a request invalid: a message too long, a word not aligned, or an MTU mismatch"
            }
            status::IBV_WC_REM_OP_ERR => "its adapter could not carry out a request; see dmesg on its host",
            status::IBV_WC_LOC_PROT_ERR => "a request named memory of this process that is not registered for it",
            status::IBV_WC_LOC_LEN_ERR => "a message was too long for its buffer or for the port",
            status::IBV_WC_WR_FLUSH_ERR => "the connection had broken before; see dmesg on both hosts",
            other => return write!(formatter, "a request failed with status {other} of ibv_wc_status"),
        })
    }
}
