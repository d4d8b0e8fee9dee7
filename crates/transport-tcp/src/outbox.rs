//! The sending side of a link: a socket, and the accepted bytes that it has not taken yet.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rankwire_transport::{Progress, Source};
use zerocopy::IntoBytes;

use crate::frame;
use crate::greeting::Greeting;
use crate::socket::{self, Ended};

/// The longest payload that is held back. Copying this much is far cheaper than a system call.
const SMALL: usize = 8 << 10;

/// How much is gathered before it is written: about one segment on loopback.
const GATHER: usize = 60 << 10;

/// The longest payload that is copied behind its header, because a plain write is cheaper than a vectored one.
const COPIED: usize = 2 << 10;

/// How much of a scattered payload is packed for one write, so that the peer unpacks while the next is packed.
pub(crate) const PIECE: usize = 60 << 10;

pub(crate) struct Outbox {
    pub(crate) socket: Arc<OwnedFd>,
    held: Vec<u8>,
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
        let outbox = Outbox { socket, held, congested: false, failure: None, idle_ticks: None };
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
        self.socket = socket;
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

    /// Starts a frame; with `gather`, a small one is only held. `scratch` has room for a head and a [`PIECE`].
    #[inline]
    pub(crate) fn send(
        &mut self,
        header: &[u8],
        payload: &mut impl Source,
        gather: bool,
        scratch: &mut [u8],
    ) -> Result<Progress, Ended> {
        self.failure.map_or(Ok(()), Err)?;
        let length = payload.remaining();
        let head = frame::encode_head(header, length, scratch);
        let fits = length <= SMALL && self.held.len() + head + length <= GATHER;
        if fits && gather {
            self.hold(&scratch[..head]);
            self.hold_rest(payload);
            return Ok(Progress::Sent);
        }
        if !fits && self.congested && !self.push()? {
            return Ok(Progress::Full);
        }
        self.stream(head, payload, scratch)
    }

    pub(crate) fn resume(&mut self, payload: &mut impl Source, scratch: &mut [u8]) -> Result<Progress, Ended> {
        if self.push()? { self.stream(0, payload, scratch) } else { Ok(Progress::Partial) }
    }

    /// Writes what is held, the first `head` bytes of `scratch`, and as much of the payload as fits.
    #[inline]
    fn stream(&mut self, mut head: usize, payload: &mut impl Source, scratch: &mut [u8]) -> Result<Progress, Ended> {
        loop {
            match payload.contiguous() {
                Some(body) if body.len() > COPIED => {
                    let taken = self.write(&scratch[..head], body)?;
                    payload.advance(taken);
                }
                _ => {
                    let end = head + payload.remaining().min(PIECE);
                    payload.fill(&mut scratch[head..end]);
                    self.write(&scratch[..end], &[])?;
                }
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
            self.write(&[], &[])?;
        }
        Ok(self.is_empty())
    }

    /// Writes what is held, `owned` and `lent`. Holds the rest of `owned`, and says how much of `lent` was written.
    #[inline]
    fn write(&mut self, owned: &[u8], lent: &[u8]) -> Result<usize, Ended> {
        let written = socket::write(&self.socket, [&self.held, owned, lent]).map_err(|cause| self.fail(cause))?;
        self.congested = written < self.held.len() + owned.len() + lent.len();
        let of_held = written.min(self.held.len());
        let of_owned = (written - of_held).min(owned.len());
        self.held.drain(..of_held);
        self.hold(&owned[of_owned..]);
        Ok(written - of_held - of_owned)
    }
}
