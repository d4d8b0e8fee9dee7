//! A TCP listener at which a process of another job can reach this one.
//!
//! A port's name holds a secret. A caller sends a request, and waits until the port's owner accepts it and sends an
//! answer. The caller then confirms, unless it has given up. Each of the three steps proves the secret without showing
//! it.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use rankwire_transport::{PeerId, Secret, bind_in_range, ips_to_bind};
use rustix::event::{PollFd, PollFlags};

use crate::exchange::{Exchange, fill, sleep_on};
use crate::sealing::Sealer;
use crate::wire::random;

/// No port's name has more bytes than this, so that it fits the `MPI_MAX_PORT_NAME` of a program built for MPICH.
pub const LONGEST_NAME: usize = 255;
/// The most addresses that a caller tries.
const MOST_ADDRESSES: usize = 16;
/// How long one of a port's addresses has to respond: enough for two lost packets.
const DIAL_TIMEOUT: Duration = Duration::from_secs(4);
/// How long a caller that has been answered has to confirm, while it keeps the others waiting.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(20);
/// How many connections without a whole request are kept, before the oldest is dropped.
const MOST_PENDING: usize = 64;
/// The length of a nonce, and of a proof.
const WORD: usize = 32;

const REQUEST: &[u8] = b"rankwire port request";
const ANSWER: &[u8] = b"rankwire port answer";
const CONFIRMATION: &[u8] = b"rankwire port confirmation";

fn prove(secret: &Secret, step: &[u8], nonce: &[u8]) -> [u8; WORD] {
    secret.prove(&[step, nonce])
}

fn is_proof(secret: &Secret, step: &[u8], nonce: &[u8], proof: &[u8]) -> bool {
    proof.try_into().is_ok_and(|proof| secret.accepts::<WORD>(&[step, nonce], proof))
}

/// What a port's name says. It is displayed as that name.
#[derive(Debug, PartialEq)]
pub struct Address {
    secret: [u8; 32],
    number: u16,
    ips: Vec<IpAddr>,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ips: Vec<String> = self.ips.iter().map(IpAddr::to_string).collect();
        write!(formatter, "rankwire/{}/{}/{}", ips.join(","), self.number, hex::encode(self.secret))
    }
}

impl Address {
    /// Keeps the first of `ips`, as many as fit a name.
    fn new(secret: [u8; 32], number: u16, ips: Vec<IpAddr>) -> Self {
        let mut address = Self { secret, number, ips };
        while address.to_string().len() > LONGEST_NAME {
            address.ips.pop();
        }
        address
    }

    /// Reads a port's name.
    pub fn parse(name: &str) -> Option<Self> {
        let ["rankwire", ips, number, secret] = name.trim().split('/').collect::<Vec<_>>()[..] else { return None };
        let ips = ips.split(',').take(MOST_ADDRESSES).map(|ip| ip.parse().ok()).collect::<Option<_>>()?;
        Some(Self { secret: hex::FromHex::from_hex(secret).ok()?, number: number.parse().ok()?, ips })
    }

    /// The same port, with its secret put through [`Sealer::seal_or_open`].
    pub fn sealed_or_opened(&self, sealer: &Sealer, peer: [u8; 32]) -> Result<Self, crate::Error> {
        Ok(Self { secret: sealer.seal_or_open(peer, self.secret)?, number: self.number, ips: self.ips.clone() })
    }

    /// The first of the port's addresses, for messages.
    pub fn place(&self) -> SocketAddr {
        SocketAddr::new(self.ips[0], self.number)
    }

    /// Blocks until one of the port's addresses responds. The owner then has `timeout` to accept.
    pub fn connect(&self, timeout: Duration) -> io::Result<Handshake> {
        let dial = |&ip: &IpAddr| TcpStream::connect_timeout(&SocketAddr::new(ip, self.number), DIAL_TIMEOUT);
        let dialed = self.ips[1..].iter().fold(dial(&self.ips[0]), |dialed, ip| dialed.or_else(|_| dial(ip)));
        // The kind is dropped, so that `TimedOut` only ever means that the owner did not accept.
        let socket = dialed.map_err(io::Error::other)?;
        let (secret, nonce) = (Secret::new(&self.secret), random().map_err(io::Error::other)?);
        let request = Exchange::new([nonce, prove(&secret, REQUEST, &nonce)].concat(), 2 * WORD, Some(timeout));
        Ok(Handshake { socket, secret, nonce, exchange: request, step: Step::AwaitingAnswer })
    }

    /// Says, in words for the user, why connecting with `timeout` has failed.
    pub fn explain(&self, cause: &io::Error, timeout: Duration) -> String {
        let place = self.place();
        let hint = if place.ip().is_loopback() { ", or is on another host and needs --interface" } else { "" };
        match cause.kind() {
            io::ErrorKind::TimedOut => format!("the port at {place} did not accept within {timeout:?}"),
            _ => format!("cannot connect to the port at {place}: {cause}; it is closed{hint}"),
        }
    }
}

/// An open port. Dropping it closes it.
pub struct Port {
    address: Address,
    listener: TcpListener,
    /// Connections, each with what has come of its request.
    pending: Mutex<VecDeque<(TcpStream, Vec<u8>)>>,
}

impl Port {
    /// Listens at `ips`, or on loopback if there are none, with one of `numbers` or else any.
    pub fn open(mut ips: Vec<IpAddr>, numbers: Option<RangeInclusive<u16>>) -> io::Result<Self> {
        ips.truncate(MOST_ADDRESSES);
        let listener = bind_in_range(PeerId(0), &ips_to_bind(&ips), numbers, TcpListener::bind)?;
        listener.set_nonblocking(true)?;
        let bound = listener.local_addr()?;
        ips.extend(ips.is_empty().then(|| bound.ip()));
        let address = Address::new(random().map_err(io::Error::other)?, bound.port(), ips);
        Ok(Self { address, listener, pending: Mutex::default() })
    }

    /// What callers need to know.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Accepts the next caller whose request proves the secret, sleeping for at most `wait`.
    pub fn next_caller(&self, wait: Duration) -> io::Result<Option<Handshake>> {
        let mut pending = self.pending.lock().unwrap_or_else(PoisonError::into_inner);
        let sockets = pending.iter().map(|(socket, _)| socket.as_fd()).chain([self.listener.as_fd()]);
        sleep_on(&mut sockets.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect::<Vec<_>>(), wait);
        match self.listener.accept() {
            Ok((socket, _)) => pending.push_back((socket, Vec::new())),
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionAborted) => {}
            Err(error) => return Err(error),
        }
        let secret = Secret::new(&self.address.secret);
        pending.retain_mut(|(socket, request)| {
            fill(socket.as_fd(), request, 2 * WORD).is_ok()
                && (request.len() < 2 * WORD || is_proof(&secret, REQUEST, &request[..WORD], &request[WORD..]))
        });
        let whole = pending.iter().position(|(_, request)| request.len() == 2 * WORD).and_then(|at| pending.remove(at));
        if pending.len() > MOST_PENDING {
            pending.pop_front();
        }
        let Some((socket, request)) = whole else { return Ok(None) };
        let nonce = random().map_err(io::Error::other)?;
        let answer = [nonce, prove(&secret, ANSWER, &request[..WORD])].concat();
        let exchange = Exchange::new(answer, WORD, Some(CONFIRM_TIMEOUT));
        Ok(Some(Handshake { socket, secret, nonce, exchange, step: Step::AwaitingConfirmation }))
    }
}

enum Step {
    AwaitingAnswer,
    Confirming,
    AwaitingConfirmation,
}

/// Either end of a connection to a port, until both have proved the secret.
pub struct Handshake {
    socket: TcpStream,
    secret: Secret,
    /// What the other end must make its proof of.
    nonce: [u8; WORD],
    exchange: Exchange,
    step: Step,
}

impl Handshake {
    /// Does what it can, sleeping for at most `wait`. `Some` means that it is complete.
    pub fn advance(&mut self, wait: Duration) -> io::Result<Option<()>> {
        let Some(received) = self.exchange.advance(self.socket.as_fd(), wait)? else { return Ok(None) };
        match self.step {
            Step::AwaitingAnswer if is_proof(&self.secret, ANSWER, &self.nonce, &received[WORD..]) => {
                self.exchange = Exchange::new(prove(&self.secret, CONFIRMATION, &received[..WORD]).into(), 0, None);
                self.step = Step::Confirming;
                self.advance(Duration::ZERO)
            }
            Step::Confirming => Ok(Some(())),
            Step::AwaitingConfirmation if is_proof(&self.secret, CONFIRMATION, &self.nonce, &received) => Ok(Some(())),
            _ => Err(io::Error::other("something else listens there")),
        }
    }

    /// The connection, once [`Handshake::advance`] has said that it is complete.
    pub fn into_socket(self) -> TcpStream {
        // What follows is pairs of small writes, which would wait for each other's acknowledgement.
        let _ = self.socket.set_nodelay(true);
        self.socket
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_name_fits_and_reads_back_and_no_part_of_it_does() {
        let address = Address::new([7; 32], 65535, vec![[0xffff; 8].into(); MOST_ADDRESSES]);
        let name = address.to_string();
        assert!(name.len() <= LONGEST_NAME && address.ips.len() == 4);
        assert!((0..name.len()).all(|end| Address::parse(&name[..end]).is_none()));
        assert_eq!(Address::parse(&name), Some(address));
    }

    #[test]
    fn only_a_caller_with_the_secret_is_accepted_and_others_do_not_hold_it_up() {
        let port = Port::open(Vec::new(), None).unwrap();
        assert!(port.listener.local_addr().unwrap().ip().is_loopback());
        let wrong = Address { secret: [0; 32], ..Address::parse(&port.address.to_string()).unwrap() };
        let [_silent, mut stranger, mut caller] =
            [&port.address, &wrong, &port.address].map(|address| address.connect(Duration::MAX).unwrap());
        for handshake in [&mut stranger, &mut caller] {
            assert_eq!(handshake.advance(Duration::ZERO).unwrap(), None);
        }
        let mut owner = std::iter::repeat_with(|| port.next_caller(DIAL_TIMEOUT).unwrap()).flatten().next().unwrap();
        assert_eq!(owner.advance(Duration::ZERO).unwrap(), None);
        for handshake in [&mut caller, &mut owner] {
            while handshake.advance(DIAL_TIMEOUT).unwrap().is_none() {}
        }
        assert_eq!(owner.socket.peer_addr().unwrap(), caller.socket.local_addr().unwrap());
    }
}
