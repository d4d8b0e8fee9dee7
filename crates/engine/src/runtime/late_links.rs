//! Connects a process that has started with a session, which must not wait for the other ranks.
//!
//! A thread waits for them instead. It also takes this process's part in setting up the host's shared memory, so that a
//! program that is busy elsewhere holds up nobody.

use std::sync::mpsc::{self, Receiver, TryRecvError};

use rankwire_transport::spawn_background;

use crate::base::{Error, Result};
use crate::peers::links::{Connecting, Links};

/// Transports on their way to or from the thread.
pub(super) struct Moved<T>(T);

// SAFETY: the transports are moved whole, and share nothing with the thread that made them.
unsafe impl Send for Moved<Connecting> {}
// SAFETY: as above.
unsafe impl Send for Moved<Result<Links>> {}

impl Moved<Connecting> {
    fn finish(self) -> Moved<Result<Links>> {
        Moved(self.0.finish())
    }
}

/// The links that the engine does not have yet.
pub(super) enum LateLinks {
    None,
    Coming(Receiver<Moved<Result<Links>>>),
    Failed(Error),
}

impl LateLinks {
    pub fn start(connecting: Connecting) -> Result<Self> {
        let (connecting, (done, outcome)) = (Moved(connecting), mpsc::channel());
        let thread = spawn_background("rankwire-start", move || drop(done.send(connecting.finish())));
        thread.map(|_| Self::Coming(outcome)).map_err(|cause| Error::other(format!("cannot start a thread: {cause}")))
    }

    /// Gives the links once, when they are ready.
    pub fn take(&mut self) -> Option<Links> {
        let Self::Coming(outcome) = self else { return None };
        let outcome = match outcome.try_recv() {
            Ok(Moved(outcome)) => outcome,
            Err(TryRecvError::Empty) => return None,
            Err(TryRecvError::Disconnected) => Err(Error::other("the thread that connects the ranks has failed")),
        };
        *self = outcome.as_ref().map_or_else(|cause| Self::Failed(cause.clone()), |_| Self::None);
        outcome.ok()
    }

    /// How connecting has ended, if it has.
    pub fn outcome(&self) -> Option<Result<()>> {
        match self {
            Self::None => Some(Ok(())),
            Self::Coming(_) => None,
            Self::Failed(cause) => Some(Err(cause.clone())),
        }
    }
}
