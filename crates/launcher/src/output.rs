//! Carries the ranks' output to ours. Each destination has a thread, so a slow reader holds up only those who write
//! to it, and never the handling of failures and signals.

use crate::lines::Lines;
use crate::signals::{Notice, Signals};
use crate::verdict::Verdict;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::pipe::PIPE_BUF;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

/// What a pipe holds by default.
const CHUNK: usize = 16 * PIPE_BUF;

/// The pipes of the ranks started so far.
pub struct Output {
    /// Absent if both of our streams go to one place. A rank then has one pipe, which keeps its lines in order.
    stdout: Option<Vec<PipeReader>>,
    stderr: Vec<PipeReader>,
}

impl Output {
    pub fn new() -> Self {
        let identity = |stream: BorrowedFd| rustix::fs::fstat(stream).map(|stat| (stat.st_dev, stat.st_ino));
        let apart = identity(io::stdout().as_fd()) != identity(io::stderr().as_fd());
        Self { stdout: apart.then(Vec::new), stderr: Vec::new() }
    }

    /// The standard output and standard error of the next rank.
    pub fn add_rank(&mut self) -> io::Result<(PipeWriter, PipeWriter)> {
        let add = |readers: &mut Vec<PipeReader>| {
            let (reader, writer) = io::pipe()?;
            readers.push(reader);
            io::Result::Ok(writer)
        };
        let stderr = add(&mut self.stderr)?;
        Ok((self.stdout.as_mut().map_or_else(|| stderr.try_clone(), add)?, stderr))
    }

    pub fn forward(self) -> io::Result<Forwarding> {
        let (job_ended, job_running) = io::pipe()?;
        let shared = Arc::new(Shared { job_ended, reader_left: AtomicBool::new(false) });
        let stdout = self.stdout.map(|pipes| shared.clone().start(pipes, io::stdout())).transpose()?;
        let stderr = shared.clone().start(self.stderr, io::stderr())?;
        Ok(Forwarding { stdout, stderr, shared, job_running })
    }
}

/// A forwarding thread. It tells whether its output ended in the middle of a line.
type Forwarder = JoinHandle<io::Result<bool>>;

struct Shared {
    /// Closes when no process of the job is left. A pipe that someone outside the job holds is then not waited for.
    job_ended: PipeReader,
    reader_left: AtomicBool,
}

impl Shared {
    fn start(self: Arc<Self>, pipes: Vec<PipeReader>, to: impl AsFd + Send + 'static) -> io::Result<Forwarder> {
        Builder::new().spawn(move || {
            // Dropping the pipes passes a failure on to the ranks, as SIGPIPE.
            let mut pipes: Vec<_> = pipes.into_iter().map(Some).collect();
            match self.copy(&mut pipes, to.as_fd()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    self.reader_left.store(true, Ordering::SeqCst);
                    Ok(false)
                }
                outcome => outcome,
            }
        })
    }

    fn copy(&self, pipes: &mut [Option<PipeReader>], destination: BorrowedFd) -> io::Result<bool> {
        let mut lines = Lines::new(pipes.len(), Instant::now());
        let (mut chunk, mut released, mut wake) = (vec![0; CHUNK], Vec::new(), None::<Instant>);
        while pipes.iter().any(Option::is_some) {
            let open = pipes.iter().enumerate().filter_map(|(rank, pipe)| Some((rank, pipe.as_ref()?)));
            let (ranks, mut interests): (Vec<_>, Vec<_>) = open
                .filter(|&(rank, _)| lines.has_room(rank))
                .map(|(rank, pipe)| (rank, PollFd::new(pipe, PollFlags::IN)))
                .unzip();
            interests.push(PollFd::new(&self.job_ended, PollFlags::IN));
            let ready = wait(&mut interests, wake.map(|wake| wake.saturating_duration_since(Instant::now())))?;
            let (now, job_ended) = (Instant::now(), ready[ranks.len()]);
            for (rank, readable) in ranks.into_iter().zip(ready).filter(|&(_, readable)| readable || job_ended) {
                let length = match &mut pipes[rank] {
                    Some(pipe) if readable => pipe.read(&mut chunk)?,
                    _ => 0,
                };
                lines.push(rank, &chunk[..length], now);
                pipes[rank].take_if(|_| length == 0);
            }
            wake = lines.release(now, &mut released);
            write_all(destination, &released)?;
            released.clear();
        }
        Ok(lines.is_mid_line())
    }
}

fn wait(interests: &mut [PollFd], timeout: Option<Duration>) -> io::Result<Vec<bool>> {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    retry_on_intr(|| poll(interests, timeout.as_ref()))?;
    Ok(interests.iter().map(|interest| !interest.revents().is_empty()).collect())
}

/// Also works when whoever shares `destination` has made it nonblocking.
fn write_all(destination: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(destination, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => drop(wait(&mut [PollFd::new(&destination, PollFlags::OUT)], None)?),
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

pub struct Forwarding {
    stdout: Option<Forwarder>,
    stderr: Forwarder,
    shared: Arc<Shared>,
    job_running: PipeWriter,
}

impl Forwarding {
    /// Whether the reader of our output has closed it.
    pub fn reader_left(&self) -> bool {
        self.shared.reader_left.load(Ordering::SeqCst)
    }

    /// Writes the rest of the output and then the verdict, and returns the job's status. Gives up on a stalled reader
    /// after `patience`, or at a signal to stop.
    pub fn finish(self, verdict: Verdict, patience: Option<Duration>, signals: &Signals) -> io::Result<u8> {
        let status = verdict.status;
        let (finished, unfinished) = io::pipe()?;
        let finisher = Builder::new().spawn(move || {
            let _unfinished = unfinished;
            self.conclude(verdict)
        })?;
        loop {
            let mut interests = [PollFd::new(&finished, PollFlags::IN), PollFd::new(signals, PollFlags::IN)];
            match wait(&mut interests, patience)?[..] {
                [true, _] => return Ok(finisher.join().unwrap_or(1)),
                [_, true] => {
                    if let Notice::Stop { signal, .. } = signals.next()?
                        && patience.is_none()
                    {
                        return Ok(128 + signal.as_raw() as u8);
                    }
                }
                _ => return Ok(status),
            }
        }
    }

    fn conclude(self, verdict: Verdict) -> u8 {
        drop(self.job_running);
        let join = |forwarder: Forwarder| forwarder.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()));
        let stderr = join(self.stderr);
        if matches!(stderr, Ok(true)) && !verdict.messages.is_empty() {
            let _ = write_all(io::stderr().as_fd(), b"\n");
        }
        verdict.messages.iter().for_each(|message| crate::complain(message));
        match self.stdout.map_or(Ok(false), join).and(stderr) {
            Ok(_) => verdict.status,
            Err(error) => {
                crate::complain(&format!("cannot write the ranks' output: {error}"));
                verdict.status.max(1)
            }
        }
    }
}
