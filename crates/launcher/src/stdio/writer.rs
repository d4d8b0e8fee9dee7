//! Writes from a thread, so that a slow reader or slow storage never holds up beats, failures and signals.

use crate::polling::Watch;
use crate::tree::child;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, mpsc};

/// Whether our standard output and standard error go to different places.
pub fn streams_differ() -> bool {
    let identity = |stream: BorrowedFd| rustix::fs::fstat(stream).map(|stat| (stat.st_dev, stat.st_ino));
    identity(io::stdout().as_fd()) != identity(io::stderr().as_fd())
}

pub enum Destination {
    Stream(BorrowedFd<'static>),
    /// The end of a file that exists.
    File(PathBuf),
}

struct Shared {
    backlog: AtomicUsize,
    error: OnceLock<io::Error>,
    /// Readable once the thread has got further.
    progress: OwnedFd,
}

pub struct Writer {
    shared: Arc<Shared>,
    queue: mpsc::Sender<(Destination, Vec<u8>)>,
}

impl Writer {
    /// The thread starts now: later, the ranks may have used up the limit on processes.
    pub fn new() -> io::Result<Self> {
        let progress = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let shared = Arc::new(Shared { backlog: AtomicUsize::new(0), error: OnceLock::new(), progress });
        let ((queue, queued), for_thread) = (mpsc::channel(), shared.clone());
        std::thread::Builder::new().spawn(move || for_thread.copy(&queued)).map_err(child::name_process_limit)?;
        Ok(Self { shared, queue })
    }

    pub fn write(&mut self, destination: Destination, bytes: Vec<u8>) {
        if bytes.is_empty() || self.error().is_some() {
            return;
        }
        self.shared.backlog.fetch_add(bytes.len(), Ordering::SeqCst);
        let _ = self.queue.send((destination, bytes));
    }

    /// How many bytes have still to be written. After an error, none will be.
    pub fn backlog(&self) -> usize {
        if self.error().is_some() { 0 } else { self.shared.backlog.load(Ordering::SeqCst) }
    }

    pub fn error(&self) -> Option<&io::Error> {
        self.shared.error.get()
    }

    pub fn progress(&self) -> &OwnedFd {
        &self.shared.progress
    }

    /// Makes [`progress`](Self::progress) wait for the next.
    pub fn note_progress(&self) {
        let _ = rustix::io::read(&self.shared.progress, &mut [0; 8]);
    }
}

impl Shared {
    fn copy(&self, queued: &mpsc::Receiver<(Destination, Vec<u8>)>) {
        while let (None, Ok((destination, bytes))) = (self.error.get(), queued.recv()) {
            let written = match destination {
                Destination::Stream(stream) => write_all(stream, &bytes),
                Destination::File(path) => {
                    let appended = File::options().append(true).open(&path).and_then(|mut file| file.write_all(&bytes));
                    appended.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
                }
            };
            match written {
                Ok(()) => drop(self.backlog.fetch_sub(bytes.len(), Ordering::SeqCst)),
                Err(error) => drop(self.error.set(error)),
            }
            let _ = rustix::io::write(&self.progress, &1_u64.to_ne_bytes());
        }
    }
}

/// Also works when whoever shares `destination` has made it nonblocking.
fn write_all(destination: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(destination, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => {
                let mut watch = Watch::default();
                watch.room(&destination);
                watch.wait()?;
            }
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
