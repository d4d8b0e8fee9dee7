//! Passes a file's descriptor over an abstract Unix socket, which works across user, PID and mount namespaces.
//!
//! The asker connects and sends a token. The answer is one byte, with the descriptor if a file has that token.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, thread};

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::peer::is_same_user;

/// One that is silent for this long is dropped, so that it holds up no other. If it was only slow, it asks again.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);
const ATTEMPTS: usize = 5;
/// The wait for a descriptor to be free, in this process or among those that the kernel lets a user have in flight.
const PAUSE: Duration = Duration::from_millis(1);

/// What another process needs to open a [`SharedFile`](crate::SharedFile) while its maker keeps it. The default names
/// none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Address {
    socket: u64,
    /// Random. Anyone can list the sockets, but not this.
    token: u64,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "@{}", name(self.socket))
    }
}

fn name(socket: u64) -> String {
    format!("rankwire-memory-{socket:016x}")
}

fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

/// A listening socket, and the files that it gives out.
#[derive(Debug)]
pub(crate) struct Server {
    listener: UnixListener,
    /// Closed to make room for an asker when the process has run out of descriptors.
    spare: Mutex<Option<UnixListener>>,
    socket: u64,
    files: Mutex<BTreeMap<u64, Arc<File>>>,
}

impl Server {
    pub fn new() -> io::Result<Self> {
        let socket = random();
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name(socket))?)?;
        Ok(Self { spare: Some(listener.try_clone()?).into(), listener, socket, files: Mutex::default() })
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<File>>> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, file: Arc<File>) -> Address {
        let token = random();
        self.files().insert(token, file);
        Address { socket: self.socket, token }
    }

    pub fn remove(&self, address: Address) {
        self.files().remove(&address.token);
    }

    /// Answers askers until one has got a file.
    pub fn give_one(&self) -> io::Result<()> {
        let mut spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let is_given = match self.listener.accept() {
                Ok((asker, _)) => self.answer(asker).unwrap_or(false),
                Err(cause) if Errno::from_io_error(&cause) == Some(Errno::MFILE) => {
                    if spare.take().is_none() {
                        thread::sleep(PAUSE);
                    }
                    continue;
                }
                Err(cause) => return Err(cause),
            };
            if spare.is_none() {
                *spare = self.listener.try_clone().ok();
            }
            if is_given {
                return Ok(());
            }
        }
    }

    /// Whether `asker` has got a file.
    fn answer(&self, mut asker: UnixStream) -> io::Result<bool> {
        if !is_same_user(&asker) {
            return Ok(false);
        }
        let mut token = 0u64;
        asker.set_read_timeout(Some(LONGEST_SILENCE))?;
        asker.read_exact(token.as_mut_bytes())?;
        let file = self.files().get(&token).cloned();
        let descriptors = Vec::from_iter(file.as_deref().map(File::as_fd));
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(&descriptors));
        loop {
            match net::sendmsg(&asker, &[IoSlice::new(&[file.is_some().into()])], &mut rights, SendFlags::NOSIGNAL) {
                Err(Errno::TOOMANYREFS | Errno::INTR) => thread::sleep(PAUSE),
                sent => return Ok(sent.map(|_| file.is_some())?),
            }
        }
    }

    /// Refuses new askers, even if a forked child has the socket too. [`Server::give_one`] fails once none is left.
    pub fn shut_down(&self) {
        let _ = net::shutdown(&self.listener, Shutdown::Both);
    }
}

/// The maker's own open file, with which it shares the offset and any lock.
pub(crate) fn ask(address: Address) -> io::Result<File> {
    let name = SocketAddr::from_abstract_name(name(address.socket))?;
    for _ in 0..ATTEMPTS {
        let server = match UnixStream::connect_addr(&name) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            connected => connected?,
        };
        if !is_same_user(&server) {
            return Err(io::Error::other("it belongs to another user"));
        }
        let (mut space, mut is_known) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [0]);
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        let answer =
            retry_on_intr(|| net::send(&server, address.token.as_bytes(), SendFlags::NOSIGNAL)).and_then(|_| {
                let bytes = &mut [IoSliceMut::new(&mut is_known)];
                retry_on_intr(|| net::recvmsg(&server, bytes, &mut rights, RecvFlags::CMSG_CLOEXEC))
            });
        if answer.is_ok_and(|answer| answer.bytes > 0) {
            let descriptor = rights.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
                _ => None,
            });
            return match descriptor {
                Some(descriptor) => Ok(descriptor.into()),
                // The kernel drops a descriptor for which there is no room.
                None if is_known == [1] => Err(Errno::MFILE.into()),
                None => Err(io::Error::other("its maker no longer has it")),
            };
        }
    }
    Err(io::Error::other("its maker does not answer"))
}
