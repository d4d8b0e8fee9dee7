//! Carries messages between the ranks and the job's monitor, where no `mpiexec` of ours does.
//!
//! The ranks form a tree of TCP connections, and each has a thread that passes messages on. Rank 0's runs the monitor.
//! A connection that closes early shows that a rank on another host has died, which `srun` by default ignores.

mod node;

use std::io;
use std::net::{IpAddr, Shutdown, TcpStream};
use std::ops::{Range, RangeInclusive};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rankwire_transport::spawn_background;

use crate::exchange::Exchange;
use crate::link::send_all;
use crate::port::{Address, Handshake, Port};
use crate::sealing::Sealer;
use crate::{Error, Job};
use node::{Edge, Node, frame};

/// A million ranks are four levels deep, and no rank needs many descriptors.
const FANOUT: u32 = 32;
/// How long a rank tries to reach its neighbours in the tree. A blocked address takes 4 s to give up on.
const CONNECT_WITHIN: Duration = Duration::from_secs(20);
/// How long that may hold up the start of a job that can do without. The attempt then goes on behind it.
const OPTIONAL_WAIT: Duration = Duration::from_secs(1);

/// What rank 0's thread runs.
pub trait Root: Send {
    /// Takes a message from a rank.
    fn hear(&mut self, rank: u32, message: &[u8]);

    /// Does what is due, calls `tell` with each message for a rank, and says how soon it must be called again.
    fn act(&mut self, tell: &mut dyn FnMut(u32, &[u8])) -> Option<Duration>;

    /// No rank will say any more.
    fn finish(&mut self);
}

/// Where a rank listens for its children.
pub struct Listening {
    /// As for [`Port::open`].
    pub ips: Vec<IpAddr>,
    /// Likewise.
    pub ports: Option<RangeInclusive<u16>>,
}

/// A rank's end of the tree. Any thread may use it.
pub struct Relay {
    rank: u32,
    /// The process that has joined. Its forked children must not use the socket.
    process: u32,
    to_thread: Mutex<UnixStream>,
    /// The monitor's messages. The sender goes when the thread ends.
    incoming: Mutex<Receiver<Vec<u8>>>,
    /// Until the thread takes it.
    node: Mutex<Option<Node>>,
}

fn parent(rank: u32) -> Option<u32> {
    rank.checked_sub(1).map(|earlier| earlier / FANOUT)
}

fn children(rank: u32, size: u32) -> Range<u32> {
    let first = rank.saturating_mul(FANOUT).saturating_add(1);
    first.min(size)..first.saturating_add(FANOUT).min(size)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A port's name, for the holders of the job's secret alone. Or why there is no port.
type Announcement = Result<([u8; 32], String), String>;

fn announce(port: &Result<Port, String>, job_key: &Sealer) -> Result<Announcement, Error> {
    let Ok(port) = port else { return Ok(Err(port.as_ref().err().cloned().unwrap_or_default())) };
    let own_key = Sealer::new()?;
    Ok(Ok((own_key.public(), port.address().sealed_or_opened(&own_key, job_key.public())?.to_string())))
}

fn read_announcement(announcement: Announcement, job_key: &Sealer) -> Result<Address, String> {
    let (key, name) = announcement?;
    Address::parse(&name).and_then(|it| it.sealed_or_opened(job_key, key).ok()).ok_or("its address is damaged".into())
}

/// Ends a handshake, after which the two ranks say which they are.
fn greet(mut handshake: Handshake, me: u32) -> io::Result<(u32, TcpStream)> {
    while handshake.advance(OPTIONAL_WAIT)?.is_none() {}
    let (socket, mut ranks) =
        (handshake.into_socket(), Exchange::new(me.to_le_bytes().into(), 4, Some(CONNECT_WITHIN)));
    loop {
        if let Some(rank) = ranks.advance(socket.as_fd(), OPTIONAL_WAIT)?.and_then(|bytes| bytes.try_into().ok()) {
            return Ok((u32::from_le_bytes(rank), socket));
        }
    }
}

fn dial(address: Result<Address, String>, me: u32) -> Result<(u32, TcpStream), String> {
    let address = address?;
    let greeted = address.connect(CONNECT_WITHIN).and_then(|handshake| greet(handshake, me));
    greeted.map_err(|cause| address.explain(&cause, CONNECT_WITHIN))
}

/// Returns those of the `awaited` children that have come in time.
fn accept(port: &Port, awaited: usize, me: u32) -> Vec<(u32, TcpStream)> {
    let (start, mut children) = (Instant::now(), Vec::new());
    while children.len() < awaited && start.elapsed() < CONNECT_WITHIN {
        let Ok(caller) = port.next_caller(OPTIONAL_WAIT) else { break };
        children.extend(caller.and_then(|handshake| greet(handshake, me).ok()));
    }
    children
}

impl Relay {
    /// Rank 0 gives the `root`. Messages wait until the rank has [joined](Self::join) the tree.
    pub fn new(rank: u32, root: Option<Box<dyn Root>>) -> Result<&'static Self, Error> {
        let ((to_thread, from_rank), (deliver, incoming)) = (UnixStream::pair()?, mpsc::channel());
        let node = Node { me: rank, up: None, down: vec![Edge::new(rank, from_rank.into(), false)], root, deliver };
        let (to_thread, incoming, node) = (Mutex::new(to_thread), Mutex::new(incoming), Mutex::new(Some(node)));
        Ok(Box::leak(Box::new(Self { rank, process: std::process::id(), to_thread, incoming, node })))
    }

    /// Joins the tree, as all ranks of the job must. If the tree `is_needed`, it is an error that this rank's parent
    /// cannot be reached; otherwise what this rank sends is then dropped.
    pub fn join(&self, job: &mut Job, listening: Result<Listening, String>, is_needed: bool) -> Result<(), Error> {
        let mut node = locked(&self.node).take().ok_or(Error::OutOfOrder("a rank joins the tree only once"))?;
        let (me, awaited) = (job.rank(), children(job.rank(), job.size()).len());
        let open =
            |Listening { ips, ports }| Port::open(ips, ports).map_err(|cause| format!("it cannot listen: {cause}"));
        let (port, job_key) =
            ((awaited > 0).then(|| listening.and_then(open)), Sealer::of_job(job.description().secret)?);
        let own = port.as_ref().map(|port| announce(port, &job_key)).transpose()?;
        let address = job.swap(own, parent(me))?.map(|announcement| read_announcement(announcement, &job_key));

        let (hosts, (connected, outcome)) = (job.description().hosts.clone(), mpsc::channel());
        let serve = move || {
            let edge = |(rank, socket): (u32, TcpStream)| {
                Edge::new(rank, socket.into(), hosts.host_of(rank) != hosts.host_of(me))
            };
            let up = address.map(|address| dial(address, me)).transpose();
            // The port closes here, once the children have come.
            let children = port.and_then(Result::ok).map(|port| accept(&port, awaited, me)).unwrap_or_default();
            _ = connected.send(up.as_ref().err().cloned());
            node.down.extend(children.into_iter().map(edge));
            node.up = up.ok().flatten().map(edge);
            node.run();
        };
        spawn_background("rankwire-relay", serve)?;
        match (outcome.recv_timeout(if is_needed { Duration::MAX } else { OPTIONAL_WAIT }), parent(me)) {
            (Ok(Some(cause)), Some(parent)) if is_needed => Err(Error::Relay { parent, cause }),
            _ => Ok(()),
        }
    }

    /// Sends `message` to the monitor, waiting while that is behind.
    pub fn send(&self, message: &[u8]) {
        if self.process == std::process::id() {
            _ = send_all(&*locked(&self.to_thread), &frame(self.rank, message));
        }
    }

    /// The monitor's next message, if one has arrived.
    pub fn try_receive(&self) -> Option<Vec<u8>> {
        locked(&self.incoming).try_recv().ok()
    }

    /// Says that this rank will send no more, and waits at most `wait` until the same holds for all below it, and what
    /// they have sent has been passed on.
    pub fn close(&self, wait: Duration) {
        if self.process == std::process::id() {
            _ = locked(&self.to_thread).shutdown(Shutdown::Write);
            while !matches!(
                locked(&self.incoming).recv_timeout(wait),
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected)
            ) {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rank_but_the_first_is_a_child_of_its_parent_and_of_no_other() {
        for size in [1, 2, 33, 34, 5000] {
            let pairs = (0..size).flat_map(|rank| children(rank, size).map(move |child| (Some(rank), child)));
            assert!(pairs.eq((1..size).map(|rank| (parent(rank), rank))));
        }
    }
}
