//! Keeps files on offer while their maker does other things. One thread answers for all, and ends with the last.

use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rankwire_transport::BackgroundThread;

use crate::Address;
use crate::socket::Server;

#[derive(Debug)]
struct ServerThread {
    thread: BackgroundThread,
    /// A forked child has the socket, but not the thread.
    server: Arc<Server>,
}

static RUNNING: Mutex<Weak<ServerThread>> = Mutex::new(Weak::new());

impl ServerThread {
    fn start() -> io::Result<Self> {
        let server = Arc::new(Server::new()?);
        let own = Arc::clone(&server);
        let thread = BackgroundThread::spawn("rankwire-memory", move || while own.give_one().is_ok() {});
        let thread = thread.map_err(|cause| io::Error::other(format!("cannot start a thread to share it: {cause}")))?;
        Ok(Self { thread, server })
    }
}

impl Drop for ServerThread {
    fn drop(&mut self) {
        if !self.thread.is_inherited() {
            self.server.shut_down();
        }
    }
}

/// A file that others can ask for until this is dropped.
#[derive(Debug)]
pub(crate) struct Offer {
    serving: Arc<ServerThread>,
    pub address: Address,
}

impl Offer {
    pub fn new(file: Arc<File>) -> io::Result<Self> {
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let serving = running.upgrade().filter(|serving| !serving.thread.is_inherited());
        let serving = serving.map_or_else(|| ServerThread::start().map(Arc::new), Ok)?;
        *running = Arc::downgrade(&serving);
        Ok(Self { address: serving.server.add(file), serving })
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        if !self.serving.thread.is_inherited() {
            self.serving.server.remove(self.address);
        }
    }
}
