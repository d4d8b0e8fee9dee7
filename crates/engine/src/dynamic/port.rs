//! `MPI_Open_port` and its kin: the names at which the leaders of two groups find each other.

use std::collections::BTreeMap;
use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rankwire_bootstrap::Job;
use rankwire_bootstrap::exchange::is_stream;
use rankwire_bootstrap::port::{Address, Handshake, LONGEST_NAME, Port};
use rankwire_bootstrap::wire::Parents;

use super::connecting::connect_groups;
use super::external::{self, OTHER_SIDE};
use super::introduction::Side;
use super::{Connects, MAX_PORT_NAME};
use crate::base::{CommId, Error, ErrorClass, Platform, Rank, Result, locked, refuse};
use crate::peers::links;
use crate::wait::Caller;

/// How long a client waits to be accepted, unless it says otherwise. It is what MPICH's users are used to.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(180);

const _: () = assert!(LONGEST_NAME < MAX_PORT_NAME);

/// The open ports, by name.
static PORTS: Mutex<BTreeMap<String, Arc<Port>>> = Mutex::new(BTreeMap::new());

pub(super) fn close_all() {
    locked(&PORTS).clear();
}

fn failure(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorClass::Port, message)
}

fn not_open() -> Error {
    failure("this process has no open port of that name")
}

/// Returns the new port's name.
pub(super) fn open(job: &Job, for_other_hosts: bool) -> Result<String> {
    let (settings, invalid) = (links::settings(job), |cause| Error::new(ErrorClass::Arg, cause));
    let port = Port::open(settings.addresses(for_other_hosts).map_err(invalid)?, settings.ports().map_err(invalid)?)
        .map_err(|cause| failure(format_args!("cannot open a port: {cause}")))?;
    let name = port.address().to_string();
    locked(&PORTS).insert(name.clone(), Arc::new(port));
    Ok(name)
}

fn finish_handshake(caller: &mut Caller<impl Connects>, mut handshake: Handshake) -> io::Result<TcpStream> {
    external::wait_for(caller, OTHER_SIDE, |nap| handshake.advance(nap).transpose())?;
    Ok(handshake.into_socket())
}

/// Waits for the next process that dials one of this process's ports.
pub(super) fn next_client<H: Connects>(
    caller: &mut Caller<H>,
    name: &str,
    timeout: Option<Duration>,
) -> Result<TcpStream> {
    let start = H::Platform::now();
    let attempt = |nap| {
        let port = locked(&PORTS).get(name).cloned().ok_or_else(not_open)?;
        match (port.next_caller(nap).map_err(|cause| failure(format_args!("cannot accept: {cause}")))?, timeout) {
            (None, Some(timeout)) if H::Platform::now() - start >= timeout => {
                refuse!(Port, "nobody has connected within {timeout:?}")
            }
            (client, _) => Ok(client),
        }
    };
    loop {
        let handshake = external::wait_for(caller, "a caller at its port", |nap| attempt(nap).transpose())?;
        // A client that has given up meanwhile is passed over.
        if let Ok(socket) = finish_handshake(caller, handshake) {
            return Ok(socket);
        }
    }
}

/// Waits to be accepted at a port.
pub(super) fn dial(caller: &mut Caller<impl Connects>, name: &str, timeout: Option<Duration>) -> Result<TcpStream> {
    let Some(address) = Address::parse(name) else {
        refuse!(Port, "{name:?} is not a name that MPI_Open_port gives");
    };
    let timeout = timeout.unwrap_or(CONNECT_TIMEOUT);
    let handshake = caller.0.unlocked(|| address.connect(timeout));
    let socket = handshake.and_then(|handshake| finish_handshake(caller, handshake));
    socket.map_err(|cause| failure(address.explain(&cause, timeout)))
}

/// Connects `comm` to the group whose leader is at the other end of the socket that `reach` gives `root`.
pub(super) fn connect_through<H: Connects, S: AsFd>(
    caller: &mut Caller<H>,
    group: (CommId, Rank, Side),
    reach: impl FnOnce(&mut Caller<H>) -> Result<S>,
) -> Result<CommId> {
    H::reach_job(caller)?;
    connect_at_once(caller, group, reach)
}

/// The same, without waiting for the end of this process's start. The engine must have its links.
pub(super) fn connect_at_once<H: Connects, S: AsFd>(
    caller: &mut Caller<H>,
    (comm, root, side): (CommId, Rank, Side),
    reach: impl FnOnce(&mut Caller<H>) -> Result<S>,
) -> Result<CommId> {
    let socket = caller.leads(comm, root)?.then(|| reach(caller));
    let broken = |cause| failure(format_args!("the connection to the other side has failed: {cause}"));
    connect_groups(caller, (comm, root, side), &mut |caller, bytes| match &socket {
        Some(Ok(socket)) => external::swap(caller, socket.as_fd(), bytes).map_err(broken),
        Some(Err(error)) => Err(error.clone()),
        None => Ok(Vec::new()),
    })
}

impl<H: Connects> Caller<H> {
    /// `MPI_Open_port`: returns the port's name.
    pub fn open_port(&mut self) -> Result<String> {
        self.learn_hosts()?;
        let (job, core) = self.part::<Job>();
        open(job, core.peers.span_hosts() || job.description().parents == Parents::Far)
    }

    /// `MPI_Close_port`. Those who wait to be accepted at it fail.
    pub fn close_port(&mut self, name: &str) -> Result<()> {
        locked(&PORTS).remove(name).map(drop).ok_or_else(not_open)
    }

    /// `MPI_Comm_accept`: an intercommunicator to the next group that connects. Only at `root` do the port's name and
    /// the longest wait count; if it has an error in their place, all fail with it.
    pub fn accept(&mut self, comm: CommId, root: Rank, port: Result<(&str, Option<Duration>)>) -> Result<CommId> {
        let reach = |it: &mut Self| port.and_then(|(name, timeout)| next_client(it, name, timeout));
        connect_through(self, (comm, root, Side::First), reach)
    }

    /// `MPI_Comm_connect`, the other side of [`Self::accept`].
    pub fn connect(&mut self, comm: CommId, root: Rank, port: Result<(&str, Option<Duration>)>) -> Result<CommId> {
        connect_through(self, (comm, root, Side::Second), |it| port.and_then(|(name, timeout)| dial(it, name, timeout)))
    }

    /// `MPI_Comm_join`: an intercommunicator to the process at the other end of a socket, which is left as it was.
    pub fn join(&mut self, socket: BorrowedFd<'_>) -> Result<CommId> {
        if !is_stream(socket) {
            refuse!(Arg, "the descriptor is not a stream socket");
        }
        connect_through(self, (CommId::SELF, Rank(0), Side::First), |_| Ok(socket))
    }
}
