//! Tells a peer that is stopped, as in a debugger, from one that is dead or cut off.
//!
//! Neither answers a datagram. So a transport that runs on datagrams also listens for TCP, and closes every connection
//! that it accepts. If the process is stopped, its kernel still completes the connection, and nobody closes it. No byte
//! is ever sent on such a connection.

use core::net::SocketAddr;
use core::time::Duration;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

/// How many keepalive packets a host may miss.
const KEEPALIVES: u32 = 4;

/// So that a flood of probes cannot keep a thread from its other work.
const ANSWERS_AT_ONCE: usize = 1024;

/// Has the kernel drop an idle connection once the other host has been silent for `limit`, of 5 seconds or more.
pub fn keep_alive(socket: impl AsFd, limit: Duration) -> rustix::io::Result<()> {
    let interval = limit / (KEEPALIVES + 1);
    sockopt::set_socket_keepalive(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, interval)?;
    sockopt::set_tcp_keepintvl(&socket, interval)?;
    sockopt::set_tcp_keepcnt(&socket, KEEPALIVES)
}

/// The listener that peers probe. Its descriptor is readable when a probe waits.
pub struct Responder(TcpListener);

impl Responder {
    /// Starts to listen.
    pub fn bind(place: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(place)?;
        listener.set_nonblocking(true)?;
        // Every peer may probe at once. The system cuts this to its limit.
        net::listen(&listener, i32::MAX)?;
        Ok(Self(listener))
    }

    /// Where it listens.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Shows the waiting probes that this process runs. It fails for want of descriptors.
    pub fn answer(&self) -> io::Result<()> {
        match self.0.incoming().take(ANSWERS_AT_ONCE).find_map(Result::err) {
            Some(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(()),
        }
    }
}

impl AsFd for Responder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// What a [`Probe`] has found so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessState {
    /// There is no connection: not yet, or because the process has ended or its host does not answer.
    Unreachable,
    /// Its kernel has answered, and the process has not.
    Stopped,
    /// The process has answered.
    Running,
}

/// A connection to a peer's [`Responder`].
pub struct Probe(TcpStream);

impl Probe {
    /// Starts to connect, without blocking. A stopped peer becomes unreachable if its host is silent for
    /// `silence_limit`.
    pub fn start(place: SocketAddr, silence_limit: Duration) -> io::Result<Self> {
        let family = if place.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC, None)?;
        keep_alive(&socket, silence_limit)?;
        // A failure shows in the state.
        _ = net::connect(&socket, &place);
        Ok(Self(socket.into()))
    }

    /// What is known now.
    pub fn state(&self) -> ProcessState {
        match self.0.peer_addr().and_then(|_| self.0.peek(&mut [0])) {
            Ok(_) => ProcessState::Running,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => ProcessState::Stopped,
            Err(_) => ProcessState::Unreachable,
        }
    }

    /// What is known once the process has answered, the connection has failed, or `limit` has passed.
    pub fn wait(&self, limit: Duration) -> ProcessState {
        _ = poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Timespec::try_from(limit).ok().as_ref());
        self.state()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    /// A probe whose connection waits at `responder`.
    fn waiting_probe(responder: &Responder) -> Probe {
        let probe = Probe::start(responder.local_addr().unwrap(), PATIENCE).unwrap();
        poll(&mut [PollFd::new(responder, PollFlags::IN)], None).unwrap();
        assert_eq!(probe.state(), ProcessState::Stopped);
        probe
    }

    #[test]
    fn a_process_counts_as_stopped_until_it_answers_or_ends() {
        let responder = Responder::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let answered = waiting_probe(&responder);
        responder.answer().unwrap();
        assert_eq!(answered.wait(PATIENCE), ProcessState::Running);

        let unanswered = waiting_probe(&responder);
        drop(responder);
        assert_eq!(unanswered.wait(PATIENCE), ProcessState::Unreachable);
    }
}
