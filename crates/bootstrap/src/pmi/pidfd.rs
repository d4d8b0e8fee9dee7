//! Passes a rank's pidfd to the rank that watches it, for which its process id may name another process, or none.
//! With it goes an eventfd, by which the rank says that it has begun to finalize.

use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix};
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

/// A rank's socket, named after the first half of its key. Anyone can list the name, so a message carries the whole.
pub(super) struct Mailbox {
    socket: UnixDatagram,
    key: [u8; 32],
}

fn address(key: &[u8; 32]) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(format!("rankwire-rank-{}", hex::encode(&key[..16])).as_bytes())?)
}

impl Mailbox {
    pub fn open(key: [u8; 32]) -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        net::bind(&socket, &address(&key)?)?;
        Ok(Self { socket, key })
    }

    /// Leaves this process's pidfd and its `event` in the mailbox of the rank that has `key`, without waiting.
    pub fn send_own(&self, key: &[u8; 32], event: &OwnedFd) -> io::Result<()> {
        let process = pidfd_open(getpid(), PidfdFlags::empty())?;
        let (mut space, descriptors) =
            ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))], [process.as_fd(), event.as_fd()]);
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(&descriptors));
        net::sendmsg_addr(&self.socket, &address(key)?, &[IoSlice::new(key)], &mut rights, SendFlags::DONTWAIT)?;
        Ok(())
    }

    /// Waits until a pidfd and an eventfd have been left here.
    pub fn take(self) -> Option<(OwnedFd, OwnedFd)> {
        loop {
            let (mut space, mut key) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))], [0; 32]);
            let (mut rights, flags) = (RecvAncillaryBuffer::new(&mut space), RecvFlags::CMSG_CLOEXEC);
            net::recvmsg(&self.socket, &mut [IoSliceMut::new(&mut key)], &mut rights, flags).ok()?;
            if let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) =
                rights.drain().next().filter(|_| key == self.key)
            {
                return descriptors.next().zip(descriptors.next());
            }
        }
    }
}
