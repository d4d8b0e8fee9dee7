//! Keeps files on offer while their maker does other things. One thread answers for all, and ends with the last.

use std::fs::File;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::JoinHandle;
use std::{io, mem, process};

use rankwire_transport::spawn_background;

use crate::Address;
use crate::socket::Server;

#[derive(Debug)]
struct ServerThread {
    server: Arc<Server>,
    thread: Option<JoinHandle<()>>,
    /// A forked child has the socket, but not the thread.
    process: u32,
}

static RUNNING: Mutex<Weak<ServerThread>> = Mutex::new(Weak::new());

impl ServerThread {
    fn start() -> io::Result<Self> {
        let server = Arc::new(Server::new()?);
        let own = Arc::clone(&server);
        let thread = spawn_background("rankwire-memory", move || while own.give_one().is_ok() {});
        let thread = thread.map_err(|cause| io::Error::other(format!("cannot start a thread to share it: {cause}")))?;
        Ok(Self { server, thread: Some(thread), process: process::id() })
    }

    fn is_in_this_process(&self) -> bool {
        self.process == process::id()
    }
}

impl Drop for ServerThread {
    fn drop(&mut self) {
        let thread = self.thread.take();
        if self.is_in_this_process() {
            self.server.shut_down();
            thread.map(JoinHandle::join);
        } else {
            mem::forget(thread);
        }
    }
}

/// A file that others can ask for until this is dropped.
#[derive(Debug)]
pub(crate) struct Offer {
    thread: Arc<ServerThread>,
    pub address: Address,
}

impl Offer {
    pub fn new(file: Arc<File>) -> io::Result<Self> {
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let thread = running.upgrade().filter(|thread| thread.is_in_this_process());
        let thread = thread.map_or_else(|| ServerThread::start().map(Arc::new), Ok)?;
        *running = Arc::downgrade(&thread);
        Ok(Self { address: thread.server.add(file), thread })
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        if self.thread.is_in_this_process() {
            self.thread.server.remove(self.address);
        }
    }
}
