//! The UDP socket: segmentation and receive offload, batched calls, congestion marks and ICMP errors.

use std::io;
use std::mem::{self, MaybeUninit, size_of};
use std::net::{SocketAddr, SocketAddrV4, UdpSocket};
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use libc::{c_int, iovec, msghdr, sockaddr_in};
use rustix::event::{PollFd, PollFlags, Timespec};

/// Datagrams taken in one call. Their buffers together fit a core's second-level cache.
pub(super) const BATCH: usize = 4;
const DATAGRAM: usize = 1 << 16;

/// Buffers start on a cache line, as the kernel's pages do, which makes its copies quicker.
pub(super) const LINE: usize = 64;

/// Runs sent in one call, at most. Only without segmentation offload are there more than a few.
pub(super) const RUNS: usize = 16;

/// Asked for each way: room for the full windows of a few peers. The system may grant less.
const SOCKET_BUFFER: c_int = 4 << 20;

/// In the low bits of IP's type of service.
const CONGESTION_CAPABLE: c_int = 0b10;
const CONGESTION_EXPERIENCED: u8 = 0b11;

/// Aligned room for the control messages that are asked for.
type Control = [u64; 16];

/// A datagram, or several of one sender joined by receive offload.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) source: SocketAddrV4,
    pub(super) congested: bool,
    length: usize,
    segment: usize,
}

/// Where a batch of datagrams lands.
pub(super) struct ReceiveBuffer {
    bytes: Box<[u8]>,
    /// Where the first line starts.
    start: usize,
    arrivals: Vec<Arrival>,
}

impl ReceiveBuffer {
    pub(super) fn new() -> Self {
        let bytes: Box<[u8]> = vec![0; BATCH * DATAGRAM + LINE].into();
        Self { start: bytes.as_ptr().addr().wrapping_neg() % LINE, bytes, arrivals: Vec::with_capacity(BATCH) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.arrivals.is_empty()
    }

    /// Each datagram, with its place among those that it was joined to.
    pub(super) fn datagrams(&self) -> impl Iterator<Item = (&Arrival, u16, &[u8])> {
        self.arrivals.iter().zip(self.bytes[self.start..].chunks(DATAGRAM)).flat_map(|(arrival, bytes)| {
            let segments = bytes[..arrival.length].chunks(arrival.segment.max(1));
            segments.enumerate().map(move |(index, segment)| (arrival, index as u16, segment))
        })
    }
}

/// Datagrams that the kernel cuts from `length` bytes at `start`: each has `segment` bytes, but the last may be shorter.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) start: usize,
    pub(super) length: usize,
    pub(super) segment: usize,
}

/// Waits until a datagram or an error arrives, and says whether there is an error.
pub(super) fn wait(udp: &UdpSocket, limit: Duration) -> bool {
    let mut watched = [PollFd::new(udp, PollFlags::IN)];
    _ = rustix::event::poll(&mut watched, Timespec::try_from(limit).ok().as_ref());
    watched[0].revents().contains(PollFlags::ERR)
}

pub(super) struct Socket {
    pub(super) udp: Arc<UdpSocket>,
    local: SocketAddrV4,
    /// A call failed, so [`Socket::refusal`] may have something.
    pub(super) has_errors: bool,
}

fn to_sockaddr(address: SocketAddrV4) -> sockaddr_in {
    sockaddr_in {
        sin_family: libc::AF_INET as _,
        sin_port: address.port().to_be(),
        sin_addr: libc::in_addr { s_addr: address.ip().to_bits().to_be() },
        sin_zero: [0; 8],
    }
}

fn from_sockaddr(address: &sockaddr_in) -> SocketAddrV4 {
    SocketAddrV4::new(u32::from_be(address.sin_addr.s_addr).into(), u16::from_be(address.sin_port))
}

/// The result points to the arguments, which must outlive its use.
fn message(name: *mut sockaddr_in, data: &mut iovec, control: &mut [u64]) -> msghdr {
    // SAFETY: all zeros is a valid `msghdr`.
    let mut message: msghdr = unsafe { mem::zeroed() };
    (message.msg_name, message.msg_namelen) = (name.cast(), size_of::<sockaddr_in>() as _);
    (message.msg_iov, message.msg_iovlen) = (data, 1);
    (message.msg_controllen, message.msg_control) = (size_of_val(control) as _, control.as_mut_ptr().cast());
    message
}

/// The start of a control message's data.
///
/// # Safety
/// The kernel has filled `message`, and its control buffer is still there.
unsafe fn control<T: zerocopy::FromBytes>(message: &msghdr, level: c_int, kind: c_int) -> Option<T> {
    // SAFETY: the macros stay within the control buffer, and the length is checked before the read.
    unsafe {
        let mut next = libc::CMSG_FIRSTHDR(message);
        while let Some(header) = next.as_ref() {
            let is_long_enough = header.cmsg_len >= libc::CMSG_LEN(size_of::<T>() as _) as _;
            if (header.cmsg_level, header.cmsg_type) == (level, kind) && is_long_enough {
                return Some(libc::CMSG_DATA(next).cast::<T>().read_unaligned());
            }
            next = libc::CMSG_NXTHDR(message, next);
        }
    }
    None
}

impl Socket {
    pub(super) fn bind(place: SocketAddrV4) -> io::Result<Self> {
        let udp = Arc::new(UdpSocket::bind(place)?);
        udp.set_nonblocking(true)?;
        let SocketAddr::V4(local) = udp.local_addr()? else { return Err(io::ErrorKind::Unsupported.into()) };
        let socket = Self { udp, local, has_errors: false };
        // The invariant CRC covers "don't fragment", and the identification that the kernel uses with it.
        socket.set(libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_DO)?;
        socket.set(libc::IPPROTO_IP, libc::IP_RECVERR, 1)?;
        // The rest only help.
        _ = socket.set(libc::IPPROTO_IP, libc::IP_TOS, CONGESTION_CAPABLE);
        _ = socket.set(libc::IPPROTO_IP, libc::IP_RECVTOS, 1);
        _ = socket.set(libc::SOL_UDP, libc::UDP_GRO, 1);
        _ = socket.set(libc::SOL_SOCKET, libc::SO_RCVBUF, SOCKET_BUFFER);
        _ = socket.set(libc::SOL_SOCKET, libc::SO_SNDBUF, SOCKET_BUFFER);
        Ok(socket)
    }

    fn set(&self, level: c_int, option: c_int, value: c_int) -> io::Result<()> {
        let (value, size) = (ptr::from_ref(&value).cast(), size_of::<c_int>() as _);
        // SAFETY: `value` points to `size` readable bytes.
        let status = unsafe { libc::setsockopt(self.udp.as_raw_fd(), level, option, value, size) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub(super) fn local(&self) -> SocketAddrV4 {
        self.local
    }

    /// The bytes of payload that it can hold. The kernel counts its own overhead too, and allows half for that.
    pub(super) fn room(&self) -> u32 {
        rustix::net::sockopt::socket_recv_buffer_size(&self.udp).map_or(0, |bytes| bytes as u32 / 2)
    }

    /// A kernel without segmentation would ignore the request, and send one long datagram.
    pub(super) fn can_segment(&self) -> bool {
        self.set(libc::SOL_UDP, libc::UDP_SEGMENT, 0).is_ok()
    }

    /// Sends at most [`RUNS`] runs out of `bytes`. An error comes with the first run that did not go.
    pub(super) fn send(&mut self, to: SocketAddrV4, bytes: &[u8], runs: &[Run]) -> Result<(), (Run, io::Error)> {
        if let [run] = runs
            && run.segment == run.length
        {
            // The cheapest call. After a failure, the general one tries again.
            if self.udp.send_to(&bytes[run.start..][..run.length], to).is_ok() {
                return Ok(());
            }
            self.has_errors = true;
        }
        let mut name = to_sockaddr(to);
        let mut parts = [(iovec { iov_base: ptr::null_mut(), iov_len: 0 }, [0u64; 4]); RUNS];
        let mut messages = [const { MaybeUninit::<libc::mmsghdr>::uninit() }; RUNS];
        let (name, messages) = (ptr::from_mut(&mut name), &mut messages[..runs.len()]);
        for ((run, (data, control)), slot) in runs.iter().zip(&mut parts).zip(&mut *messages) {
            let piece = &bytes[run.start..][..run.length];
            *data = iovec { iov_base: piece.as_ptr().cast_mut().cast(), iov_len: piece.len() };
            let mut message = message(name, data, control);
            // SAFETY: the control buffer is aligned, and has room for a header and two bytes.
            unsafe {
                let header = libc::CMSG_FIRSTHDR(&message);
                ((*header).cmsg_level, (*header).cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
                (*header).cmsg_len = libc::CMSG_LEN(2) as _;
                libc::CMSG_DATA(header).cast::<u16>().write_unaligned(run.segment as u16);
                message.msg_controllen = if run.segment < run.length { libc::CMSG_SPACE(2) as _ } else { 0 };
            }
            slot.write(libc::mmsghdr { msg_hdr: message, msg_len: 0 });
        }
        let (mut sent, mut has_failed) = (0, false);
        while let rest @ [_, ..] = &mut messages[sent..] {
            // SAFETY: the loop above filled every message, and all that they point to is alive.
            let count = unsafe { libc::sendmmsg(self.udp.as_raw_fd(), rest.as_mut_ptr().cast(), rest.len() as _, 0) };
            self.has_errors |= count != rest.len() as c_int;
            match usize::try_from(count) {
                Ok(count) => sent += count,
                Err(_) if has_failed => return Err((runs[sent], io::Error::last_os_error())),
                // The first failure may only be the news of an earlier datagram's fate.
                Err(_) => has_failed = true,
            }
        }
        Ok(())
    }

    /// Replaces what `received` holds, and says whether the socket is now known to be empty.
    ///
    /// It takes up to `MOST` datagrams. A look for a second one costs as much as finding the first.
    pub(super) fn receive<const MOST: usize>(&mut self, received: &mut ReceiveBuffer) -> bool {
        const { assert!(MOST <= BATCH) };
        let (mut names, mut controls) = ([to_sockaddr(self.local); MOST], [Control::default(); MOST]);
        let mut buffers = [iovec { iov_base: ptr::null_mut(), iov_len: DATAGRAM }; MOST];
        for (buffer, bytes) in buffers.iter_mut().zip(received.bytes[received.start..].chunks_exact_mut(DATAGRAM)) {
            buffer.iov_base = bytes.as_mut_ptr().cast();
        }
        let mut parts = names.iter_mut().zip(&mut buffers).zip(&mut controls);
        let mut messages = [(); MOST].map(|()| {
            let ((name, buffer), control) = parts.next().expect("the arrays are equally long");
            libc::mmsghdr { msg_hdr: message(name, buffer, control), msg_len: 0 }
        });
        let socket = self.udp.as_raw_fd();
        // SAFETY: each message points to a name, buffer and control buffer of its own, alive and writable.
        let count = unsafe {
            if MOST == 1 {
                let length = libc::recvmsg(socket, &mut messages[0].msg_hdr, 0);
                messages[0].msg_len = length as _;
                if length < 0 { -1 } else { 1 }
            } else {
                libc::recvmmsg(socket, messages.as_mut_ptr(), MOST as _, 0, ptr::null_mut())
            }
        };
        received.arrivals.clear();
        let Ok(count) = usize::try_from(count) else {
            let is_empty = io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock;
            self.has_errors |= !is_empty;
            return is_empty;
        };
        for (libc::mmsghdr { msg_hdr, msg_len }, name) in messages[..count].iter().zip(&names) {
            // SAFETY: the kernel filled this message, and `controls` is alive.
            let (segment, marks) = unsafe {
                (
                    control::<u32>(msg_hdr, libc::SOL_UDP, libc::UDP_GRO),
                    control::<u8>(msg_hdr, libc::SOL_IP, libc::IP_TOS),
                )
            };
            received.arrivals.push(Arrival {
                source: from_sockaddr(name),
                congested: marks.is_some_and(|marks| marks & 3 == CONGESTION_EXPERIENCED),
                length: *msg_len as usize,
                segment: segment.unwrap_or(*msg_len) as usize,
            });
        }
        count < MOST && !self.has_errors
    }

    /// A destination whose host said that nothing listens there, and how the datagram that it refused began.
    pub(super) fn refusal(&mut self) -> Option<(SocketAddrV4, [u8; 8])> {
        while self.has_errors {
            let (mut name, mut room, mut start) = (to_sockaddr(self.local), Control::default(), [0; 8]);
            let mut data = iovec { iov_base: start.as_mut_ptr().cast(), iov_len: start.len() };
            let mut message = message(&mut name, &mut data, &mut room);
            // SAFETY: all that `message` points to is alive and writable.
            self.has_errors = unsafe { libc::recvmsg(self.udp.as_raw_fd(), &mut message, libc::MSG_ERRQUEUE) } >= 0;
            // SAFETY: the kernel filled the message if the call succeeded. An extended error begins with its errno.
            let errno = self.has_errors.then(|| unsafe { control(&message, libc::SOL_IP, libc::IP_RECVERR) });
            if errno.flatten() == Some(libc::ECONNREFUSED) {
                return Some((from_sockaddr(&name), start));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn segments_and_congestion_marks_arrive_as_sent() {
        let [mut first, mut second] =
            [(); 2].map(|()| Socket::bind(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)).unwrap());
        let runs = [Run { start: 0, length: 7, segment: 3 }, Run { start: 7, length: 2, segment: 2 }];
        assert!(first.send(second.local(), b"aaabbbcee", &runs).is_ok());
        first.set(libc::IPPROTO_IP, libc::IP_TOS, CONGESTION_EXPERIENCED.into()).unwrap();
        assert!(first.send(second.local(), b"aaabbbcdd", &runs[1..]).is_ok());
        let (mut received, mut seen) = (ReceiveBuffer::new(), Vec::new());
        while seen.last().is_none_or(|(bytes, _)| bytes != b"dd") {
            wait(&second.udp, Duration::from_secs(1));
            _ = if seen.is_empty() {
                second.receive::<1>(&mut received)
            } else {
                second.receive::<BATCH>(&mut received)
            };
            seen.extend(received.datagrams().map(|(arrival, _, bytes)| (bytes.to_vec(), arrival.congested)));
        }
        let expected = [("aaa", false), ("bbb", false), ("c", false), ("ee", false), ("dd", true)];
        assert_eq!(seen, expected.map(|(text, congested)| (Vec::from(text), congested)));
    }
}
