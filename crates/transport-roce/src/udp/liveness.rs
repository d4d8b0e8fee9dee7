//! Tells a peer that is stopped, as in a debugger, from one that is dead or cut off.
//!
//! Neither answers a packet. But each process also listens for TCP, and hangs up on every caller. If it is stopped,
//! its kernel still takes the call and nobody hangs up. No byte is ever sent or read on such a connection.

use std::io;
use std::net::{SocketAddrV4, TcpListener, TcpStream};
use std::time::Duration;

use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

/// A peer is lost after this many checks without a sign of life. They are counted, not timed, so that a process
/// which was itself stopped does not blame its peers.
pub(super) const CHECKS: u32 = 10;
/// Until then the silence may be that of an idle link, whose probe has only just left.
const CHECKS_BEFORE_CALLING: u32 = 3;

/// The kernel drops a call when the other host has missed this many probes, one each interval.
const KEEPALIVE_PROBES: u32 = 4;
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);

/// The listener that the peers call.
pub(super) struct Witness(TcpListener);

impl Witness {
    pub(super) fn bind(place: SocketAddrV4) -> io::Result<Self> {
        let listener = TcpListener::bind(place)?;
        listener.set_nonblocking(true)?;
        // Every peer may call at once. The system cuts this to its limit.
        net::listen(&listener, i32::MAX)?;
        Ok(Self(listener))
    }

    pub(super) fn port(&self) -> io::Result<u16> {
        Ok(self.0.local_addr()?.port())
    }

    /// Shows the callers that this process runs.
    pub(super) fn hang_up(&self) {
        self.0.incoming().take(libc::SOMAXCONN as usize).map_while(Result::ok).for_each(drop);
    }
}

fn call(place: SocketAddrV4) -> io::Result<TcpStream> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = net::socket_with(AddressFamily::INET, SocketType::STREAM, flags, None)?;
    sockopt::set_socket_keepalive(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, KEEPALIVE_INTERVAL)?;
    sockopt::set_tcp_keepintvl(&socket, KEEPALIVE_INTERVAL)?;
    sockopt::set_tcp_keepcnt(&socket, KEEPALIVE_PROBES)?;
    // The next check sees how it went.
    _ = net::connect(&socket, &place);
    Ok(socket.into())
}

/// What is known of one peer since it was last heard.
#[derive(Default)]
pub(super) struct Liveness {
    silent_checks: u32,
    call: Option<TcpStream>,
    has_hung_up: bool,
}

impl Liveness {
    pub(super) fn hear(&mut self) {
        *self = Self::default();
    }

    /// Says whether the peer has been silent since the check before, or why it is lost.
    pub(super) fn check(&mut self, place: SocketAddrV4) -> Result<bool, &'static str> {
        self.silent_checks += 1;
        if let Some(call) = self.call.take().filter(|call| call.peer_addr().is_ok()) {
            self.has_hung_up = call.peek(&mut [0]).is_ok();
            if !self.has_hung_up {
                (self.silent_checks, self.call) = (1, Some(call));
                return Ok(true);
            }
        }
        match self.silent_checks {
            ..CHECKS_BEFORE_CALLING => {}
            CHECKS_BEFORE_CALLING..=CHECKS => self.call = call(place).ok(),
            _ if self.has_hung_up => {
                return Err(
                    "retries exceeded: it runs and TCP reaches it, but UDP does not; check firewalls and the MTU",
                );
            }
            _ => return Err("retries exceeded: its host does not answer; check the host, the network and firewalls"),
        }
        Ok(self.silent_checks > 1)
    }
}
