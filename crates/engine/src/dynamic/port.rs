//! `MPI_Open_port` and its kin: the names at which the leaders of two groups find each other.

use std::collections::BTreeMap;
use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rankwire_bootstrap::exchange::is_stream;
use rankwire_bootstrap::port::{Address, Handshake, LONGEST_NAME, Port};
use rankwire_bootstrap::wire::Parents;

use super::outside::OTHER_SIDE;
use super::{MAX_PORT_NAME, Side};
use crate::error::refuse;
use crate::{Access, CommId, Error, ErrorClass, Rank, Result, links};

/// How long a caller waits to be accepted, unless it says otherwise. It is what MPICH's users are used to.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(180);

const _: () = assert!(LONGEST_NAME < MAX_PORT_NAME);

/// The open ports, by name.
static PORTS: Mutex<BTreeMap<String, Arc<Port>>> = Mutex::new(BTreeMap::new());

fn ports() -> MutexGuard<'static, BTreeMap<String, Arc<Port>>> {
    PORTS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn close_all() {
    ports().clear();
}

fn failure(message: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorClass::Port, message)
}

impl Access {
    /// `MPI_Open_port`: returns the port's name.
    pub fn open_port(&mut self) -> Result<String> {
        let is_spread = !self.hosts.is_empty() || self.job().parents() == Parents::Far;
        self.open_port_for(is_spread)
    }

    pub(super) fn open_port_for(&mut self, other_hosts: bool) -> Result<String> {
        let (settings, invalid) = (links::settings(self.job()), |cause| Error::new(ErrorClass::Arg, cause));
        let port = Port::open(settings.addresses(other_hosts).map_err(invalid)?, settings.ports().map_err(invalid)?)
            .map_err(|cause| failure(format_args!("cannot open a port: {cause}")))?;
        let name = port.address().to_string();
        ports().insert(name.clone(), Arc::new(port));
        Ok(name)
    }

    /// `MPI_Close_port`. Those who wait to be accepted at it fail.
    pub fn close_port(&mut self, name: &str) -> Result<()> {
        ports()
            .remove(name)
            .map(drop)
            .ok_or_else(|| failure(format_args!("this process has no open port of that name")))
    }

    fn finish_handshake(&mut self, mut handshake: Handshake) -> io::Result<TcpStream> {
        self.await_outside(OTHER_SIDE, |wait| handshake.advance(wait).transpose())?;
        Ok(handshake.into_socket())
    }

    fn next_caller(&mut self, name: &str, timeout: Option<Duration>) -> Result<TcpStream> {
        let start = Instant::now();
        let attempt = |wait| {
            let Some(port) = ports().get(name).cloned() else {
                refuse!(Port, "this process has no open port of that name");
            };
            match (port.next_caller(wait).map_err(|cause| failure(format_args!("cannot accept: {cause}")))?, timeout) {
                (None, Some(timeout)) if start.elapsed() >= timeout => {
                    refuse!(Port, "nobody has connected within {timeout:?}")
                }
                (caller, _) => Ok(caller),
            }
        };
        loop {
            let handshake = self.await_outside("a caller at its port", |wait| attempt(wait).transpose())?;
            // A caller that has given up meanwhile is passed over.
            if let Ok(socket) = self.finish_handshake(handshake) {
                return Ok(socket);
            }
        }
    }

    pub(super) fn call(&mut self, name: &str, timeout: Option<Duration>) -> Result<TcpStream> {
        let Some(address) = Address::parse(name) else {
            refuse!(Port, "{name:?} is not a name that MPI_Open_port gives");
        };
        let timeout = timeout.unwrap_or(CONNECT_TIMEOUT);
        let handshake = self.guard.unlocked(|| address.connect(timeout));
        let socket = handshake.and_then(|handshake| self.finish_handshake(handshake));
        socket.map_err(|cause| Error::new(ErrorClass::Port, address.explain(&cause, timeout)))
    }

    /// Ties `comm` to the group whose leader is at the other end of the socket that `reach` gives `root`.
    pub(super) fn tie_through(
        &mut self,
        (comm, root, side): (CommId, Rank, Side),
        reach: impl FnOnce(&mut Self) -> Result<TcpStream>,
    ) -> Result<CommId> {
        let socket = self.leads(comm, root)?.then(|| reach(self));
        self.tie(comm, root, side, &mut |access, bytes| match &socket {
            Some(Ok(socket)) => access.swap_on(socket.as_fd(), bytes).map_err(broken),
            Some(Err(error)) => Err(error.clone()),
            None => Ok(Vec::new()),
        })
    }

    /// `MPI_Comm_accept`: an intercommunicator to the next group that connects. Only at `root` do the port's name and
    /// the longest wait count; if it has an error in their place, all fail with it.
    pub fn accept(&mut self, comm: CommId, root: Rank, port: Result<(&str, Option<Duration>)>) -> Result<CommId> {
        self.tie_through((comm, root, Side::First), |it| port.and_then(|(name, timeout)| it.next_caller(name, timeout)))
    }

    /// `MPI_Comm_connect`, the other side of [`Access::accept`].
    pub fn connect(&mut self, comm: CommId, root: Rank, port: Result<(&str, Option<Duration>)>) -> Result<CommId> {
        self.tie_through((comm, root, Side::Second), |it| port.and_then(|(name, timeout)| it.call(name, timeout)))
    }

    pub(super) fn accept_parents(&mut self, open: impl FnOnce(&mut Self) -> Result<String>) -> Result<CommId> {
        self.tie_through((CommId::WORLD, Rank(0), Side::Second), |it| {
            let port = open(it)?;
            it.next_caller(&port, None).and_then(|socket| it.close_port(&port).map(|()| socket))
        })
    }

    /// `MPI_Comm_join`: an intercommunicator to the process at the other end of a socket, which is left as it was.
    pub fn join(&mut self, socket: BorrowedFd<'_>) -> Result<CommId> {
        if !is_stream(socket) {
            refuse!(Arg, "the descriptor is not a stream socket");
        }
        self.tie(CommId::SELF, Rank(0), Side::First, &mut |access, bytes| access.swap_on(socket, bytes).map_err(broken))
    }
}

fn broken(cause: io::Error) -> Error {
    failure(format_args!("the connection to the other side has failed: {cause}"))
}
