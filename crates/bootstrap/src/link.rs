//! A rank's connection to the launcher.

use crate::wire::{Description, Message, Unreadable, VERSION};
use crate::{Error, Invitation};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{SendFlags, send};
use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

/// Open until the process ends: the launcher takes its closing for the rank's death, and `abort` needs it.
static LINK: OnceLock<Link> = OnceLock::new();

pub(crate) struct Link {
    socket: UnixStream,
    /// Keeps an abort from one thread out of the middle of another thread's frame.
    sending: Mutex<()>,
    /// The process that joined. Its forked children share the socket, but must not use it.
    owner: u32,
}

impl Link {
    /// Joins as the invited rank.
    pub fn open(invitation: &Invitation) -> Result<(&'static Self, Description), Error> {
        let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(&invitation.socket)?)?;
        let link = Self { socket, sending: Mutex::new(()), owner: std::process::id() };
        link.send(&Message::Join { key: invitation.key, rank: invitation.rank })?;
        match link.receive()? {
            Message::Welcome(description) => Ok((LINK.get_or_init(|| link), description)),
            Message::Taken(pid) => Err(Error::RankTaken { rank: invitation.rank, pid }),
            _ => Err(Error::Protocol("mpiexec did not accept this process's RANKWIRE_KEY and RANKWIRE_RANK")),
        }
    }

    /// The link that this process, or the one that it was forked from, has opened.
    pub fn opened() -> Option<&'static Self> {
        LINK.get()
    }

    fn socket(&self) -> Result<&UnixStream, Error> {
        if self.owner == std::process::id() { Ok(&self.socket) } else { Err(Error::Forked) }
    }

    pub fn send(&self, message: &Message) -> Result<(), Error> {
        let socket = self.socket()?;
        let _sending = self.sending.lock().unwrap_or_else(PoisonError::into_inner);
        let frame = message.encode();
        let mut sent = 0;
        while sent < frame.len() {
            sent += retry_on_intr(|| send(socket, &frame[sent..], SendFlags::NOSIGNAL)).map_err(io::Error::from)?;
        }
        Ok(())
    }

    /// Waits for the answer to the last request. The launcher sends nothing unasked, so no bytes follow it.
    pub fn receive(&self) -> Result<Message, Error> {
        let mut socket = self.socket()?;
        let (mut received, mut chunk) = (Vec::new(), [0; 4096]);
        loop {
            match socket.read(&mut chunk) {
                Ok(0) => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it has ended").into()),
                Ok(length) => received.extend(&chunk[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
            match Message::take(&mut received, usize::MAX) {
                Ok(Some(message)) => return Ok(message),
                Ok(None) => {}
                Err(Unreadable::Version(launcher)) => return Err(Error::Version { program: VERSION, launcher }),
                Err(Unreadable::Malformed) => return Err(Error::Protocol("mpiexec sent a malformed frame")),
            }
        }
    }

    /// Waits at most `wait` for an answer to start arriving.
    pub fn has_answer(&self, wait: Duration) -> Result<bool, Error> {
        match poll(&mut [PollFd::new(self.socket()?, PollFlags::IN)], Timespec::try_from(wait).ok().as_ref()) {
            Ok(ready) => Ok(ready > 0),
            Err(Errno::INTR) => Ok(false),
            Err(errno) => Err(io::Error::from(errno).into()),
        }
    }
}
