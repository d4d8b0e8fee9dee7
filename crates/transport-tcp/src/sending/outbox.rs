//! The sending side of a link: a socket, and the accepted bytes that it has not taken yet.

mod staging;

use std::cell::OnceCell;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rankwire_transport::{Progress, Source};
use zerocopy::IntoBytes;

use crate::alignment::{LINE, filler, shifted};
use crate::connecting::greeting::Greeting;
use crate::frame;
use crate::receipts::LONG;
use crate::sending::loans::Loans;
use crate::sending::staging_buffer::StagingBuffer;
use crate::socket::{self, Ended};

/// The longest payload that is held back. Copying this much is far cheaper than a system call.
const SMALL: usize = 8 << 10;

/// How much is gathered before it is written: about one segment on loopback.
const GATHER: usize = 60 << 10;

/// The longest payload that is copied behind its header, because a plain write is cheaper than a vectored one.
const COPIED: usize = 2 << 10;

/// How much of a scattered payload is packed for one write, so that the peer unpacks while the next is packed.
/// It fits one segment on loopback; pieces of 16 KiB took 40% longer.
const PIECE: usize = 60 << 10;

/// Room for a piece that is shifted in its line and followed by filler.
const SCRATCH: usize = PIECE + 2 * LINE;

/// The memory through which all outboxes write.
pub(crate) struct WriteBuffers {
    /// Where heads are encoded and payloads packed.
    scratch: Box<[u8]>,
    /// Made for the first long frame, if it can be.
    staging: OnceCell<Option<StagingBuffer>>,
    /// Where scattered data is packed on its way to the staging buffer.
    packed: Vec<u8>,
}

impl WriteBuffers {
    pub(crate) fn new() -> Self {
        Self { scratch: vec![0; SCRATCH].into(), staging: OnceCell::new(), packed: Vec::new() }
    }
}

pub(crate) struct Outbox {
    pub(crate) socket: Arc<OwnedFd>,
    /// How many bytes the socket has taken, wrapping.
    written: usize,
    held: Vec<u8>,
    /// Whether what is held ends with a gathered frame, so that filler may follow.
    has_gathered: bool,
    /// Whether the last frame that was not held is [long](LONG).
    is_staged: bool,
    /// Whether the last write was cut short.
    congested: bool,
    failure: Option<Ended>,
    /// While the flusher watches this outbox, for how many of its ticks nothing has been held.
    pub(crate) idle_ticks: Option<u32>,
}

/// An outbox that the flusher can reach too.
#[derive(Clone)]
pub(crate) struct SharedOutbox(Arc<Mutex<Outbox>>);

impl SharedOutbox {
    /// The greeting leaves with the first frame.
    pub(crate) fn new(socket: Arc<OwnedFd>, greeting: Greeting) -> Self {
        let held = greeting.as_bytes().to_vec();
        let outbox = Outbox {
            socket,
            written: 0,
            held,
            has_gathered: false,
            is_staged: false,
            congested: false,
            failure: None,
            idle_ticks: None,
        };
        Self(Arc::new(Mutex::new(outbox)))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, Outbox> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Locks it unless it is in use.
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, Outbox>> {
        self.0.try_lock().ok()
    }
}

impl Outbox {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// Sends whatever follows on another socket. Nothing may be held.
    pub(crate) fn redirect(&mut self, socket: Arc<OwnedFd>, greeting: Greeting) {
        socket::finish_writing(&self.socket);
        (self.socket, self.written) = (socket, 0);
        self.hold(greeting.as_bytes());
    }

    /// Puts bytes in front of the next frame.
    pub(crate) fn hold(&mut self, bytes: &[u8]) {
        self.held.extend_from_slice(bytes);
    }

    /// Frees the memory of an empty outbox.
    pub(crate) fn shrink(&mut self) {
        self.held.shrink_to_fit();
    }

    /// Refuses all further frames, and forgets what is held. Gives the cause that came first.
    pub(crate) fn fail(&mut self, cause: Ended) -> Ended {
        self.held = Vec::new();
        *self.failure.get_or_insert(cause)
    }

    /// Where in the stream the next accepted byte will lie.
    #[inline]
    fn position(&self) -> usize {
        self.written.wrapping_add(self.held.len())
    }

    /// Starts a frame; with `gather`, a small one is only held.
    #[inline]
    pub(crate) fn send(
        &mut self,
        header: &[u8],
        payload: &mut impl Source,
        gather: bool,
        buffers: &mut WriteBuffers,
        loans: &mut Loans,
    ) -> Result<Progress, Ended> {
        self.failure.map_or(Ok(()), Err)?;
        let length = payload.remaining();
        let fits = length <= SMALL && self.held.len() + length <= GATHER;
        if !fits && self.congested && !self.push()? {
            return Ok(Progress::Full);
        }
        let scratch = shifted(&mut buffers.scratch, self.position());
        let head = frame::encode_head(header, length, scratch);
        self.has_gathered = fits && gather;
        if self.has_gathered {
            self.hold(&scratch[..head]);
            self.hold_rest(payload);
            return Ok(Progress::Sent);
        }
        if let Some(body) = lendable(payload) {
            self.hold(filler(self.position().wrapping_add(head), body.as_ptr().addr()));
        }
        self.is_staged = length >= LONG;
        if !self.is_staged {
            return self.stream(head, payload, scratch);
        }
        self.hold(&scratch[..head]);
        loans.begin_frame(length);
        self.stream_long(payload, buffers, loans)
    }

    pub(crate) fn resume(
        &mut self,
        payload: &mut impl Source,
        buffers: &mut WriteBuffers,
        loans: &mut Loans,
    ) -> Result<Progress, Ended> {
        if self.push()? { self.stream_long(payload, buffers, loans) } else { Ok(Progress::Partial) }
    }

    /// Writes what is held, the first `head` bytes of `scratch`, and as much of the payload as fits.
    #[inline]
    fn stream(&mut self, mut head: usize, payload: &mut impl Source, scratch: &mut [u8]) -> Result<Progress, Ended> {
        loop {
            if let Some(body) = lendable(payload) {
                let tail = filler(self.position().wrapping_add(head + body.len()), 0);
                let taken = self.write(&scratch[..head], body, tail)?;
                payload.advance(taken);
            } else {
                let mut end = PIECE.min(head + payload.remaining());
                payload.fill(&mut scratch[head..end]);
                if payload.remaining() == 0 {
                    let tail = filler(self.position().wrapping_add(end), 0);
                    scratch[end..][..tail.len()].copy_from_slice(tail);
                    end += tail.len();
                }
                self.write(&scratch[..end], &[], &[])?;
            }
            head = 0;
            match payload.remaining() {
                0 => return Ok(Progress::Sent),
                _ if !self.congested => {}
                1..=SMALL => {
                    self.hold_rest(payload);
                    return Ok(Progress::Sent);
                }
                _ => return Ok(Progress::Partial),
            }
        }
    }

    #[inline]
    fn hold_rest(&mut self, payload: &mut impl Source) {
        let start = self.held.len();
        self.held.resize(start + payload.remaining(), 0);
        payload.fill(&mut self.held[start..]);
    }

    /// Tries to write what is held, and says whether all of it has gone.
    #[inline]
    pub(crate) fn push(&mut self) -> Result<bool, Ended> {
        self.failure.map_or(Ok(()), Err)?;
        if !self.is_empty() {
            if std::mem::take(&mut self.has_gathered) {
                self.hold(filler(self.position(), 0));
            }
            self.write(&[], &[], &[])?;
        }
        Ok(self.is_empty())
    }

    /// Writes what is held, `owned`, `lent` and the filler `tail`. Holds the rest of `owned`, and says how much of
    /// `lent` was written.
    #[inline]
    fn write(&mut self, owned: &[u8], lent: &[u8], tail: &[u8]) -> Result<usize, Ended> {
        let written = socket::write(&self.socket, [&self.held, owned, lent, tail]).map_err(|cause| self.fail(cause))?;
        self.written = self.written.wrapping_add(written);
        self.congested = written < self.held.len() + owned.len() + lent.len();
        let of_held = written.min(self.held.len());
        let of_owned = (written - of_held).min(owned.len());
        self.held.drain(..of_held);
        self.hold(&owned[of_owned..]);
        Ok(lent.len().min(written - of_held - of_owned))
    }
}

/// The rest of a payload, if it is best written from where it lies.
#[inline]
fn lendable(payload: &impl Source) -> Option<&[u8]> {
    payload.contiguous().filter(|body| body.len() > COPIED)
}
