//! Ports, at which the leaders of two groups meet.
//!
//! A port is a TCP listener, and its name has a secret. A caller knocks, and waits until the port's owner accepts and
//! answers; then it enters, unless it has given up. Each of the three steps proves the secret without showing it.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rankwire_bootstrap::wire::{Parents, random};
use rustix::event::{PollFd, PollFlags};
use sha2::{Digest, Sha256};

use super::Side;
use super::outside::{fill, nap};
use crate::error::refuse;
use crate::links::interfaces;
use crate::{Access, CommId, Error, ErrorClass, Rank, Result};

/// How long a caller waits to be accepted, unless it says otherwise. It is what MPICH's users are used to.
const CALLERS_PATIENCE: Duration = Duration::from_secs(180);
/// How long one of a port's addresses has to respond: enough for two lost packets.
const DIAL_PATIENCE: Duration = Duration::from_secs(4);
/// How long a caller that has been answered has to enter, while it keeps the others waiting.
const ENTRY_PATIENCE: Duration = Duration::from_secs(20);
/// How many connections that have not knocked are kept, before the oldest is dropped.
const MOST_SILENT: usize = 64;
/// This many addresses fit a name.
const MOST_ADDRESSES: usize = 16;
/// The length of a nonce, and of a proof.
const WORD: usize = 32;

/// The open ports, by name.
static PORTS: Mutex<BTreeMap<String, Arc<Port>>> = Mutex::new(BTreeMap::new());

fn ports() -> MutexGuard<'static, BTreeMap<String, Arc<Port>>> {
    PORTS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn close_all() {
    ports().clear();
}

/// What a port's name says.
#[derive(Debug, PartialEq)]
struct Address {
    secret: [u8; 16],
    number: u16,
    ips: Vec<IpAddr>,
}

impl Address {
    fn name(&self) -> String {
        let ips: Vec<String> = self.ips.iter().map(IpAddr::to_string).collect();
        format!("rankwire/{}/{}/{}", ips.join(","), self.number, hex::encode(self.secret))
    }

    fn parse(name: &str) -> Option<Self> {
        let ["rankwire", ips, number, secret] = name.trim().split('/').collect::<Vec<_>>()[..] else { return None };
        let ips = ips.split(',').take(MOST_ADDRESSES).map(|ip| ip.parse().ok()).collect::<Option<_>>()?;
        Some(Self { secret: hex::FromHex::from_hex(secret).ok()?, number: number.parse().ok()?, ips })
    }

    fn proof(&self, step: &str, nonce: &[u8]) -> [u8; WORD] {
        Sha256::new().chain_update(self.secret).chain_update(step).chain_update(nonce).finalize().into()
    }

    /// Connects to the first address that responds.
    fn dial(&self) -> io::Result<TcpStream> {
        let dial = |&ip: &IpAddr| TcpStream::connect_timeout(&SocketAddr::new(ip, self.number), DIAL_PATIENCE);
        self.ips[1..].iter().fold(dial(&self.ips[0]), |dialed, ip| dialed.or_else(|_| dial(ip)))
    }
}

struct Port {
    address: Address,
    listener: TcpListener,
    /// Connections, each with what has come of its knock.
    silent: Mutex<VecDeque<(TcpStream, Vec<u8>)>>,
}

impl Port {
    /// On loopback if there are no `ips`.
    fn open(mut ips: Vec<IpAddr>) -> Result<Self> {
        ips.truncate(MOST_ADDRESSES);
        let choices: &[IpAddr] = match ips[..] {
            [] => &[Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            [only] => &[only],
            _ if ips.iter().all(IpAddr::is_ipv4) => &[Ipv4Addr::UNSPECIFIED.into()],
            _ => &[Ipv6Addr::UNSPECIFIED.into()],
        };
        let numbers = interfaces::ports()?.unwrap_or(0..=0);
        let places: Vec<_> =
            choices.iter().flat_map(|&ip| numbers.clone().map(move |it| SocketAddr::new(ip, it))).collect();
        let listening = TcpListener::bind(&places[..]).and_then(|listener| {
            listener.set_nonblocking(true)?;
            Ok((listener.local_addr()?, listener))
        });
        let (bound, listener) = listening.map_err(|cause| failure(format_args!("cannot open a port: {cause}")))?;
        ips.extend(ips.is_empty().then(|| bound.ip()));
        let address = Address { secret: random().map_err(Error::other)?, number: bound.port(), ips };
        Ok(Self { address, listener, silent: Mutex::default() })
    }

    /// The next caller that has knocked with the secret, and its nonce.
    fn next_caller(&self, wait: Duration) -> io::Result<Option<(TcpStream, Vec<u8>)>> {
        let mut silent = self.silent.lock().unwrap_or_else(PoisonError::into_inner);
        let sockets = silent.iter().map(|(socket, _)| socket.as_fd()).chain([self.listener.as_fd()]);
        nap(&mut sockets.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect::<Vec<_>>(), wait);
        match self.listener.accept() {
            Ok((socket, _)) => silent.push_back((socket, Vec::new())),
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionAborted) => {}
            Err(error) => return Err(error),
        }
        silent.retain_mut(|(socket, knock)| {
            fill(socket.as_fd(), knock, 2 * WORD).is_ok()
                && (knock.len() < 2 * WORD || knock[WORD..] == self.address.proof("knock", &knock[..WORD]))
        });
        let caller = silent.iter().position(|(_, knock)| knock.len() == 2 * WORD).and_then(|at| silent.remove(at));
        if silent.len() > MOST_SILENT {
            silent.pop_front();
        }
        Ok(caller.map(|(socket, knock)| (socket, knock[..WORD].to_vec())))
    }
}

fn failure(message: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorClass::Port, message)
}

fn deadline(patience: Duration) -> Option<Instant> {
    Instant::now().checked_add(patience)
}

impl Access {
    /// `MPI_Open_port`: returns the port's name.
    pub fn open_port(&mut self) -> Result<String> {
        let is_spread = !self.hosts.is_empty() || self.job().parents() == Parents::Far;
        self.open_port_for(is_spread)
    }

    pub(super) fn open_port_for(&mut self, other_hosts: bool) -> Result<String> {
        let port = Port::open(interfaces::addresses(other_hosts, self.job().address_hint())?)?;
        let name = port.address.name();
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

    fn next_entrant(&mut self, name: &str, patience: Option<Duration>) -> Result<TcpStream> {
        let end = patience.and_then(deadline);
        let attempt = |wait| {
            let Some(port) = ports().get(name).cloned() else {
                refuse!(Port, "this process has no open port of that name");
            };
            match port.next_caller(wait).map_err(|cause| failure(format_args!("cannot accept: {cause}")))? {
                None if end.is_some_and(|end| Instant::now() >= end) => {
                    refuse!(Port, "nobody has connected within {:?}", patience.unwrap_or_default())
                }
                caller => Ok(caller.map(|caller| (port, caller))),
            }
        };
        loop {
            let (port, (socket, theirs)) = self.await_outside("a caller at its port", |it| attempt(it).transpose())?;
            let nonce: [u8; WORD] = random().map_err(Error::other)?;
            let answer = [nonce, port.address.proof("answer", &theirs)].concat();
            let entry = self.converse(socket.as_fd(), &answer, WORD, deadline(ENTRY_PATIENCE));
            if entry.is_ok_and(|entry| entry == port.address.proof("enter", &nonce)) {
                return Ok(socket);
            }
        }
    }

    pub(super) fn call(&mut self, name: &str, patience: Option<Duration>) -> Result<TcpStream> {
        let Some(address) = Address::parse(name) else {
            refuse!(Port, "{name:?} is not a name that MPI_Open_port gives");
        };
        let (nonce, patience): ([u8; WORD], _) =
            (random().map_err(Error::other)?, patience.unwrap_or(CALLERS_PATIENCE));
        let mut enter = || {
            // An address that does not respond has not used up the caller's patience.
            let socket = self.guard.unlocked(|| address.dial()).map_err(io::Error::other)?;
            let knock = [nonce, address.proof("knock", &nonce)].concat();
            let answer = self.converse(socket.as_fd(), &knock, 2 * WORD, deadline(patience))?;
            if answer[WORD..] != address.proof("answer", &nonce) {
                return Err(io::Error::other("something else listens there"));
            }
            self.converse(socket.as_fd(), &address.proof("enter", &answer[..WORD]), 0, None).map(|_| socket)
        };
        enter().map_err(|cause| {
            let place = SocketAddr::new(address.ips[0], address.number);
            let hint = if place.ip().is_loopback() { ", or is on another host and needs --interface" } else { "" };
            match cause.kind() {
                io::ErrorKind::TimedOut => {
                    failure(format_args!("the port at {place} did not accept within {patience:?}"))
                }
                _ => failure(format_args!("cannot connect to the port at {place}: {cause}; it is closed{hint}")),
            }
        })
    }

    /// Ties `comm` to the group whose leader is at the other end of the socket that `reach` gives `root`.
    pub(super) fn tie_through(
        &mut self,
        (comm, root, side): (CommId, Rank, Side),
        reach: impl FnOnce(&mut Self) -> Result<TcpStream>,
    ) -> Result<CommId> {
        let socket = self.leads(comm, root)?.then(|| reach(self));
        // Each swap is two small writes, which would wait for each other's acknowledgement.
        let _ = socket.iter().flatten().try_for_each(|socket| socket.set_nodelay(true));
        self.tie(comm, root, side, &mut |access, bytes| match &socket {
            Some(Ok(socket)) => access.swap_on(socket.as_fd(), bytes).map_err(broken),
            Some(Err(error)) => Err(error.clone()),
            None => Ok(Vec::new()),
        })
    }

    /// `MPI_Comm_accept`: an intercommunicator to the next group that connects. Only at `root` do the port's name and
    /// the longest wait count; if it has an error in their place, all fail with it.
    pub fn accept(&mut self, comm: CommId, root: Rank, port: Result<(&str, Option<Duration>)>) -> Result<CommId> {
        self.tie_through((comm, root, Side::First), |it| {
            port.and_then(|(name, patience)| it.next_entrant(name, patience))
        })
    }

    /// `MPI_Comm_connect`, the other side of [`Access::accept`].
    pub fn connect(&mut self, comm: CommId, root: Rank, port: Result<(&str, Option<Duration>)>) -> Result<CommId> {
        self.tie_through((comm, root, Side::Second), |it| port.and_then(|(name, patience)| it.call(name, patience)))
    }

    pub(super) fn accept_parents(&mut self, open: impl FnOnce(&mut Self) -> Result<String>) -> Result<CommId> {
        self.tie_through((CommId::WORLD, Rank(0), Side::Second), |it| {
            let port = open(it)?;
            it.next_entrant(&port, None).and_then(|socket| it.close_port(&port).map(|()| socket))
        })
    }

    /// `MPI_Comm_join`: an intercommunicator to the process at the other end of a socket, which is left as it was.
    pub fn join(&mut self, socket: BorrowedFd<'_>) -> Result<CommId> {
        if rustix::net::sockopt::socket_type(socket) != Ok(rustix::net::SocketType::STREAM) {
            refuse!(Arg, "the descriptor is not a stream socket");
        }
        self.tie(CommId::SELF, Rank(0), Side::First, &mut |access, bytes| access.swap_on(socket, bytes).map_err(broken))
    }
}

fn broken(cause: io::Error) -> Error {
    failure(format_args!("the connection to the other side has failed: {cause}"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_longest_name_fits_and_reads_back_and_no_part_of_it_does() {
        let address = Address { secret: [7; 16], number: 65535, ips: vec![[0xffff; 8].into(); MOST_ADDRESSES] };
        let name = address.name();
        assert!(name.len() < super::super::MAX_PORT_NAME);
        assert!((0..name.len()).all(|end| Address::parse(&name[..end]).is_none()));
        assert_eq!(Address::parse(&name), Some(address));
    }

    #[test]
    fn only_a_caller_with_the_secret_is_heard_and_others_do_not_hold_it_up() {
        let port = Port::open(Vec::new()).unwrap();
        assert!(port.listener.local_addr().unwrap().ip().is_loopback());
        let wrong = Address { secret: [0; 16], ..Address::parse(&port.address.name()).unwrap() };
        let knock = |address: &Address, nonce| [[nonce; WORD], address.proof("knock", &[nonce; WORD])].concat();
        let callers = [Vec::new(), knock(&wrong, 1), knock(&port.address, 2)].map(|knock| {
            let mut socket = port.address.dial().unwrap();
            socket.write_all(&knock).map(|()| socket).unwrap()
        });
        let heard = std::iter::repeat_with(|| port.next_caller(DIAL_PATIENCE).unwrap()).flatten().next().unwrap();
        assert_eq!((heard.0.peer_addr().unwrap(), heard.1), (callers[2].local_addr().unwrap(), vec![2; WORD]));
    }
}
