//! A rank's connection to the launcher, which any of its threads may use.

use crate::request::Outcome;
use crate::wire::{Description, Message, Unreadable, VERSION};
use crate::{Entry, Error, Invitation, Notice, PageId};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags, recv, send};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// Open until the process ends: the launcher takes its closing for the rank's death, and `abort` needs it.
static LINK: OnceLock<Link> = OnceLock::new();

pub(crate) struct Link {
    socket: UnixStream,
    /// Keeps an abort from one thread out of the middle of another thread's frame.
    sending: Mutex<()>,
    inbox: Mutex<Inbox>,
    /// Wakes the threads that have left the watching of the socket to another.
    watch_ended: Condvar,
    /// The process that joined. Its forked children share the socket, but must not use it.
    owner: u32,
}

/// Why nothing more will arrive.
#[derive(Clone, Copy)]
enum End {
    Closed,
    Failed(Errno),
    Unreadable(Unreadable),
}

#[derive(Default)]
struct Inbox {
    received: Vec<u8>,
    /// The answer to the last request.
    answer: Option<Message>,
    notices: VecDeque<Notice>,
    /// Of requests, by ticket.
    outcomes: BTreeMap<u64, Outcome>,
    pages: BTreeMap<PageId, Vec<Entry>>,
    /// The first rank to die, and how. No request is answered after that.
    lost: Option<(u32, String)>,
    end: Option<End>,
    /// A thread sleeps on the socket. No other may read, or it would sleep through what it waits for.
    watched: bool,
}

impl Inbox {
    /// Takes in all that has arrived, without waiting.
    fn fill(&mut self, socket: &UnixStream) {
        let mut chunk = [MaybeUninit::uninit(); 4096];
        while self.end.is_none() {
            match recv(socket, &mut chunk, RecvFlags::DONTWAIT) {
                Ok((_, 0)) | Err(Errno::CONNRESET) => self.end = Some(End::Closed),
                Ok(((bytes, _), _)) => self.received.extend_from_slice(bytes),
                Err(Errno::AGAIN | Errno::INTR) if self.received.is_empty() => return self.received.shrink_to_fit(),
                Err(Errno::AGAIN | Errno::INTR) => return,
                Err(errno) => self.end = Some(End::Failed(errno)),
            }
            while let Some(taken) = Message::take(&mut self.received, usize::MAX).transpose() {
                match taken {
                    Ok(Message::Diagnostic(bytes)) => self.notices.push_back(Notice::Diagnostic(bytes)),
                    Ok(Message::Lost { rank, cause }) => {
                        self.lost.get_or_insert_with(|| (rank, cause.clone()));
                        self.notices.push_back(Notice::Lost { rank, cause });
                    }
                    Ok(Message::Outcome(ticket, outcome)) => drop(self.outcomes.insert(ticket, outcome)),
                    Ok(Message::Page(page, entries)) => drop(self.pages.insert(page, entries)),
                    Ok(answer) => self.answer = Some(answer),
                    Err(unreadable) => return self.end = Some(End::Unreadable(unreadable)),
                }
            }
        }
    }
}

impl From<End> for Error {
    fn from(end: End) -> Self {
        match end {
            End::Closed => io::Error::new(io::ErrorKind::UnexpectedEof, "it has ended").into(),
            End::Failed(errno) => io::Error::from(errno).into(),
            End::Unreadable(Unreadable::Version(launcher)) => Error::Version { program: VERSION, launcher },
            End::Unreadable(Unreadable::Malformed) => Error::Protocol("mpiexec sent a malformed frame"),
        }
    }
}

impl Link {
    /// Joins as the invited rank. Gives nothing to a process that has only inherited the invitation from that rank.
    pub fn open(invitation: &Invitation) -> Result<Option<(&'static Self, Description)>, Error> {
        let link = Self {
            socket: UnixStream::connect_addr(&SocketAddr::from_abstract_name(&invitation.socket)?)?,
            sending: Mutex::default(),
            inbox: Mutex::default(),
            watch_ended: Condvar::new(),
            owner: std::process::id(),
        };
        link.send(&Message::Join { key: invitation.key, rank: invitation.rank })?;
        match link.answer(Duration::MAX)? {
            Some(Message::Welcome(description)) => Ok(Some((LINK.get_or_init(|| link), description))),
            Some(Message::Alone) => Ok(None),
            Some(Message::Taken(pid)) => Err(Error::RankTaken { rank: invitation.rank, pid }),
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

    pub fn launcher_pid(&self) -> Option<u32> {
        crate::peer::pid(self.socket.as_fd())
    }

    pub fn send(&self, message: &Message) -> Result<(), Error> {
        let socket = self.socket()?;
        let _sending = self.sending.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(send_all(socket, &message.encode())?)
    }

    /// Allocates nothing, and gives up if the lock stays taken, since the interrupted code may hold it.
    pub fn send_from_handler(&self, frame: &[u8]) {
        for _ in 0..100 {
            if let Ok(_sending) = self.sending.try_lock() {
                return drop(send_all(&self.socket, frame));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Waits at most `wait` for the answer to the last request.
    pub fn answer(&self, wait: Duration) -> Result<Option<Message>, Error> {
        let answer_or_loss = |inbox: &mut Inbox| {
            inbox
                .answer
                .take()
                .map(Ok)
                .or_else(|| inbox.lost.clone().map(|(rank, cause)| Err(Error::Lost { rank, cause })))
        };
        self.wait_for(wait, answer_or_loss)?.transpose()
    }

    /// Waits at most `wait` for the next notice.
    pub fn notice(&self, wait: Duration) -> Result<Option<Notice>, Error> {
        self.wait_for(wait, |inbox| inbox.notices.pop_front())
    }

    /// Waits at most `wait` for the outcome of a request.
    pub fn outcome(&self, ticket: u64, wait: Duration) -> Result<Option<Outcome>, Error> {
        self.wait_for(wait, |inbox| inbox.outcomes.remove(&ticket))
    }

    /// Waits at most `wait` for a page that has been asked for.
    pub fn page(&self, page: PageId, wait: Duration) -> Result<Option<Vec<Entry>>, Error> {
        self.wait_for(wait, |inbox| inbox.pages.remove(&page))
    }

    /// Returns once the launcher has gone.
    pub fn outwait_launcher(&self) {
        let _ = self.wait_for(Duration::MAX, |_| None::<()>);
    }

    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_for<T>(&self, wait: Duration, take: impl Fn(&mut Inbox) -> Option<T>) -> Result<Option<T>, Error> {
        let (socket, start) = (self.socket()?, Instant::now());
        let mut inbox = self.inbox();
        loop {
            if !inbox.watched {
                inbox.fill(socket);
            }
            let left = wait.saturating_sub(start.elapsed());
            match (take(&mut inbox), inbox.end) {
                (Some(taken), _) => return Ok(Some(taken)),
                (None, Some(end)) => return Err(end.into()),
                (None, None) if left.is_zero() => return Ok(None),
                (None, None) => {}
            }
            if inbox.watched {
                inbox = self.watch_ended.wait_timeout(inbox, left).unwrap_or_else(PoisonError::into_inner).0;
            } else {
                inbox.watched = true;
                drop(inbox);
                await_input(socket, left);
                inbox = self.inbox();
                inbox.watched = false;
                self.watch_ended.notify_all();
            }
        }
    }
}

/// Sends every byte. A closed peer is an error, not a signal.
pub(crate) fn send_all(socket: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[retry_on_intr(|| send(&socket, bytes, SendFlags::NOSIGNAL))?..];
    }
    Ok(())
}

/// Sleeps until there is something to read, for at most `wait`. Whether there is.
pub(crate) fn await_input(socket: impl AsFd, wait: Duration) -> bool {
    let timeout = Timespec::try_from(wait).ok();
    poll(&mut [PollFd::new(&socket, PollFlags::IN)], timeout.as_ref()).is_ok_and(|ready| ready > 0)
}
