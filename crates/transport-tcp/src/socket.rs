//! Sockets as this transport uses them: never blocking, never signalling, closed on exec.

use std::fmt;
use std::io::IoSlice;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use rankwire_transport::liveness::keep_alive;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendAncillaryBuffer, SendFlags, SocketFlags, SocketType, sockopt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

type Result<T, E = Errno> = std::result::Result<T, E>;

const FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);

/// How many connections may wait while this process computes. The kernel lowers it to `net.core.somaxconn`.
pub(crate) const BACKLOG: usize = 65_535;

/// How long the kernel keeps a silent connection to itself. A peer greets within milliseconds.
const SILENCE_SECONDS: libc::c_int = 30;

/// How long a peer's host may leave this one unanswered. Its kernel answers even for a process that is stopped.
pub(crate) const SILENCE_LIMIT: Duration = Duration::from_secs(20);

/// Why a connection is of no more use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ended {
    Closed,
    Failed(Errno),
    NoAddress,
    Silent,
    Impostor,
    Garbled { header: u8, payload: u32 },
}

impl Ended {
    /// Whether the other end let go of a connection that it had.
    pub(crate) fn is_hang_up(self) -> bool {
        matches!(self, Self::Closed | Self::Failed(Errno::CONNRESET | Errno::PIPE))
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Closed => write!(formatter, "the peer closed it"),
            Self::Failed(Errno::MFILE) => write!(
                formatter,
                "this process has used all its {} file descriptors; raise the limit (`ulimit -n`) to two for each peer",
                getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
            ),
            Self::Silent | Self::Failed(Errno::TIMEDOUT) => write!(
                formatter,
                "its host has not answered for {} seconds: it is down, or the link is cut or firewalled",
                SILENCE_LIMIT.as_secs()
            ),
            Self::Failed(error) => write!(formatter, "{error}"),
            Self::NoAddress => write!(formatter, "its address was never given"),
            Self::Impostor => write!(formatter, "what answered does not hold the job's secret"),
            Self::Garbled { header, payload } => {
                write!(formatter, "it carried an impossible frame: a header of {header} bytes, a payload of {payload}")
            }
        }
    }
}

/// Opens a descriptor, raising the soft limit only once it is in the way, since a high one can break `select`.
pub(crate) fn with_descriptor(open: impl Fn() -> Result<OwnedFd>) -> Result<OwnedFd> {
    open().or_else(|error| {
        if error != Errno::MFILE {
            return Err(error);
        }
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).map_err(|_| error)?;
        open()
    })
}

/// Accepted connections inherit the options that are set here.
fn open(address: SocketAddr) -> Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = with_descriptor(|| net::socket_with(family, SocketType::STREAM, FLAGS, None))?;
    sockopt::set_tcp_nodelay(&socket, true)?;
    if address.ip().is_loopback() {
        // Loopback needs no pacing: 10 MiB went about 4% faster than with BBR. If this is refused, the default works.
        // Fixed buffer sizes from 256 KiB to 4 MiB were within a few percent of the kernel's own choice.
        _ = sockopt::set_tcp_congestion(&socket, "reno");
    } else {
        keep_alive(&socket, SILENCE_LIMIT)?;
    }
    Ok(socket)
}

/// A listening socket, and the address that it got.
pub(crate) fn listen(address: SocketAddr) -> Result<(OwnedFd, SocketAddr)> {
    let socket = open(address)?;
    defer_accept(&socket);
    // The last job's closed connections must not use up a narrow range of ports.
    sockopt::set_socket_reuseaddr(&socket, address.port() != 0)?;
    if address.is_ipv6() && address.ip().is_unspecified() {
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    net::bind(&socket, &address)?;
    net::listen(&socket, BACKLOG as i32)?;
    let bound = net::getsockname(&socket)?.try_into()?;
    Ok((socket, bound))
}

pub(crate) fn accept(listener: &OwnedFd) -> Result<OwnedFd> {
    with_descriptor(|| net::accept_with(listener, FLAGS))
}

/// Starts to connect. Until that is done, the socket merely seems full.
pub(crate) fn dial(address: SocketAddr) -> Result<OwnedFd> {
    let socket = open(address)?;
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS | Errno::INTR) => Ok(socket),
        Err(error) => Err(error),
    }
}

/// Whether dialing has succeeded yet.
pub(crate) fn is_connected(socket: &OwnedFd) -> Result<bool> {
    sockopt::socket_error(socket)??;
    Ok(net::getpeername(socket).is_ok())
}

/// Whether the other end has closed a connection on which it has sent nothing.
pub(crate) fn is_hung_up(socket: &OwnedFd) -> bool {
    matches!(net::recv(socket, &mut [0], RecvFlags::PEEK), Ok((0, _)))
}

/// For how long the peer's host has acknowledged nothing although it was asked again; zero while all is well.
///
/// `TCP_USER_TIMEOUT` would do this in the kernel, but it also ends a connection whose reader is merely slow.
#[allow(unsafe_code)]
pub(crate) fn silence(socket: &OwnedFd) -> Duration {
    // SAFETY: the structure is all integers; the descriptor is open, and the call writes at most `length` bytes.
    let info = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let mut length = size_of_val(&info) as libc::socklen_t;
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            (&raw mut info).cast(),
            &raw mut length,
        );
        info
    };
    let is_asking = info.tcpi_retransmits > 1 || info.tcpi_probes > 1;
    Duration::from_millis(if is_asking { info.tcpi_last_ack_recv.into() } else { 0 })
}

/// Reads what is there, perhaps nothing, into a buffer that is not empty.
#[inline]
pub(crate) fn read(socket: &OwnedFd, into: &mut [u8]) -> Result<usize, Ended> {
    match net::recv(socket, &mut *into, RecvFlags::empty()) {
        Ok((0, _)) => Err(Ended::Closed),
        Ok((bytes, _)) => Ok(bytes),
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        Err(Errno::FAULT) => Err(fault_in_writing(into)),
        Err(error) => Err(Ended::Failed(error)),
    }
}

/// No page is smaller.
const PAGE: usize = 4096;

/// The kernel has refused the program's buffer. Touching it makes that the crash that any other copy would have been,
/// whose report names the buffer, and not a broken link.
#[cold]
fn fault_in_writing(bytes: &mut [u8]) -> Ended {
    for page in bytes.chunks_mut(PAGE) {
        [0, page.len() - 1].into_iter().for_each(|index| page[index] = std::hint::black_box(0));
    }
    Ended::Failed(Errno::FAULT)
}

/// The same for a send.
#[cold]
fn fault_in_reading(parts: [&[u8]; 4]) -> Ended {
    for page in parts.iter().flat_map(|part| part.chunks(PAGE)) {
        std::hint::black_box([page[0], page[page.len() - 1]]);
    }
    Ended::Failed(Errno::FAULT)
}

/// Writes what fits, perhaps nothing, in one system call.
#[inline]
pub(crate) fn write(socket: &OwnedFd, parts: [&[u8]; 4]) -> Result<usize, Ended> {
    let written = match parts {
        [only, [], [], []] | [[], only, [], []] => net::send(socket, only, SendFlags::NOSIGNAL),
        _ => net::sendmsg(socket, &parts.map(IoSlice::new), &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL),
    };
    match written {
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        Err(Errno::FAULT) => Err(fault_in_reading(parts)),
        other => other.map_err(Ended::Failed),
    }
}

/// Tells the peer that nothing more will come. `false` means that the connection is gone already.
pub(crate) fn finish_writing(socket: &OwnedFd) -> bool {
    net::shutdown(socket, net::Shutdown::Write).is_ok()
}

/// Keeps silent strangers from costing a descriptor. Without it, the listener's own bound still holds.
#[allow(unsafe_code)]
fn defer_accept(listener: &OwnedFd) {
    let seconds = SILENCE_SECONDS;
    let (value, length) = ((&raw const seconds).cast(), size_of_val(&seconds) as libc::socklen_t);
    // SAFETY: the descriptor is open, and `value` points to `length` readable bytes.
    unsafe { libc::setsockopt(listener.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_DEFER_ACCEPT, value, length) };
}

/// How many written bytes the peer's host has not acknowledged. The end of the stream counts as one.
pub(crate) fn unacknowledged(socket: &OwnedFd) -> usize {
    queued(socket, libc::TIOCOUTQ)
}

/// How many written bytes have not left this host even once.
pub(crate) fn unsent(socket: &OwnedFd) -> usize {
    queued(socket, libc::SIOCOUTQNSD as libc::Ioctl)
}

#[allow(unsafe_code)]
fn queued(socket: &OwnedFd, request: libc::Ioctl) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open, and both requests that come here write one `int` or nothing.
    unsafe { libc::ioctl(socket.as_raw_fd(), request, &raw mut bytes) };
    bytes as usize
}
