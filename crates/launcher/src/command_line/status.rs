//! `rankwire status`, and the socket on which a running `mpiexec` answers it. The asker sends nothing.

use crate::polling::{Outflow, Ready, Watch};
use anyhow::{Context, Result, bail, ensure};
use rustix::net::sockopt::socket_peercred;
use rustix::process;
use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::rc::Rc;
use std::time::Duration;

/// How many askers are kept, in each of the two stages, before the oldest is dropped.
const MOST_ASKERS: usize = 8;
/// The monitor answers within two seconds; the rest is for a busy host.
const PATIENCE: Duration = Duration::from_secs(10);

/// How the names of this user's sockets begin. Then come the two processes of `mpiexec`, and the job.
fn prefix() -> String {
    format!("rankwire-status-{}-", process::geteuid().as_raw())
}

fn is_ours(socket: &UnixStream) -> bool {
    socket_peercred(socket).is_ok_and(|peer| peer.uid == process::geteuid())
}

pub struct StatusServer {
    listener: UnixListener,
    waiting: VecDeque<Outflow<UnixStream>>,
    answered: VecDeque<Outflow<UnixStream>>,
}

impl StatusServer {
    pub fn open(job: u64) -> io::Result<Self> {
        let name = format!("{}{}-{}-{job:x}", prefix(), std::os::unix::process::parent_id(), std::process::id());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, waiting: VecDeque::new(), answered: VecDeque::new() })
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        watch.input(&self.listener);
        self.answered.iter().for_each(|asker| asker.watch(watch));
    }

    /// Whether the ranks must be asked.
    pub fn serve(&mut self, ready: &Ready) -> bool {
        self.answered.iter_mut().for_each(Outflow::flush);
        self.answered.retain(|asker| asker.backlog() > 0);
        let was_idle = self.waiting.is_empty();
        if ready.has(&self.listener) {
            let asker = self.listener.accept().ok().filter(|(socket, _)| is_ours(socket));
            self.waiting.extend(asker.and_then(|(socket, _)| Outflow::new(socket).ok()));
            self.waiting.drain(..self.waiting.len().saturating_sub(MOST_ASKERS));
        }
        was_idle && !self.waiting.is_empty()
    }

    pub fn answer(&mut self, text: &str) {
        let text: Rc<[u8]> = text.as_bytes().into();
        self.waiting.iter_mut().for_each(|asker| asker.send(text.clone()));
        self.answered.extend(self.waiting.drain(..).filter(|asker| asker.backlog() > 0));
        self.answered.drain(..self.answered.len().saturating_sub(MOST_ASKERS));
    }
}

/// The text of `rankwire status [PID]`.
pub fn ask(arguments: &[OsString]) -> Result<String> {
    let wanted = match arguments {
        [] => None,
        [pid] if pid.to_str().is_some_and(|pid| pid.parse::<u32>().is_ok()) => pid.to_str(),
        _ => bail!("usage: rankwire status [PID]"),
    };
    let sockets = std::fs::read("/proc/net/unix").context("cannot list this host's sockets")?;
    let (sockets, prefix) = (String::from_utf8_lossy(&sockets), prefix());
    let jobs: BTreeSet<&str> =
        sockets.lines().filter_map(|line| line.split_once(" @")?.1.strip_prefix(&prefix)).collect();

    let mut answers = Vec::new();
    for job in jobs.iter().filter(|job| wanted.is_none_or(|wanted| job.split('-').take(2).any(|pid| pid == wanted))) {
        let connected = UnixStream::connect_addr(&SocketAddr::from_abstract_name(format!("{prefix}{job}"))?);
        let Some(mut socket) = connected.ok().filter(is_ours) else { continue };
        socket.set_read_timeout(Some(PATIENCE))?;
        let mut text = String::new();
        let text = match socket.read_to_string(&mut text) {
            Ok(1..) => &text,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => "does not answer; it may be suspended",
            _ => "has just ended",
        };
        answers.push(format!("mpiexec {}: {text}\n", job.split('-').next().unwrap_or_default()));
    }
    let which = wanted.map(|pid| format!(" as process {pid}")).unwrap_or_default();
    ensure!(!answers.is_empty(), "no mpiexec of yours is running on this host{which}");
    Ok(answers.join("\n"))
}
