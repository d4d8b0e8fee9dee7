//! Messages between threads that sleep on descriptors.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rankwire_transport::LinkError;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

/// Readable from a post until it is cleared.
pub(super) struct Mailbox<T> {
    receiver: mpsc::Receiver<T>,
    event_fd: Arc<OwnedFd>,
}

pub(super) struct MailboxSender<T> {
    sender: mpsc::Sender<T>,
    event_fd: Arc<OwnedFd>,
}

pub(super) fn mailbox<T>() -> Result<(MailboxSender<T>, Mailbox<T>), LinkError> {
    let event_fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
    let event_fd = Arc::new(event_fd.map_err(|error| LinkError(format!("cannot make an event descriptor: {error}")))?);
    let (sender, receiver) = mpsc::channel();
    Ok((MailboxSender { sender, event_fd: event_fd.clone() }, Mailbox { receiver, event_fd }))
}

impl<T> MailboxSender<T> {
    /// A message for a thread that has ended is dropped.
    pub(super) fn post(&self, message: T) {
        if self.sender.send(message).is_ok() {
            rustix::io::write(&self.event_fd, &1u64.to_ne_bytes()).ok();
        }
    }
}

impl<T> Clone for MailboxSender<T> {
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), event_fd: self.event_fd.clone() }
    }
}

impl<T> Mailbox<T> {
    pub(super) fn take(&self) -> Option<T> {
        self.receiver.try_recv().ok()
    }

    /// To be called before the last look ahead of a wait.
    pub(super) fn clear(&self) {
        rustix::io::read(&self.event_fd, &mut [0; 8]).ok();
    }
}

impl<T> AsFd for Mailbox<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event_fd.as_fd()
    }
}

/// Sleeps until one of `sources` is readable, `limit` has passed, or a signal comes.
pub(super) fn wait<'a>(sources: impl IntoIterator<Item = BorrowedFd<'a>>, limit: Option<Duration>) {
    let mut sources: Vec<_> =
        sources.into_iter().map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
    poll(&mut sources, limit.and_then(|limit| Timespec::try_from(limit).ok()).as_ref()).ok();
}
