//! The requests that a rank makes of a PMI server.

use super::{Line, watchdog};
use crate::environment::{parsed, variable};
use crate::link::{await_input, send_all};
use crate::wire::MAX_PAYLOAD;
use crate::{Error, inherited};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use std::io::Write;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// Slurm reads a whole request into 1,024 bytes, whatever it states as the longest value.
const LONGEST_VALUE: usize = 640;

/// How long a rank waits for the others in silence. Far longer than a healthy start should take.
const SILENT_WAIT: Duration = Duration::from_secs(30);

/// The process that has greeted the server, if not 0. Its forked children share the socket, but must not use it.
static OWNER: AtomicU32 = AtomicU32::new(0);

pub(crate) struct Pmi {
    pub rank: u32,
    pub size: u32,
    socket: BorrowedFd<'static>,
    received: Vec<u8>,
    /// The name of the job's store of keys and values.
    store: String,
    /// How many bytes fit a value, in hexadecimal.
    piece: usize,
    /// How many exchanges there have been. A key can be set only once.
    round: u32,
}

impl Pmi {
    /// The server that the environment names, if this process is one of several ranks.
    pub fn offered() -> Result<Option<Self>, Error> {
        if variable("PMI_FD").is_none() {
            return Ok(None);
        }
        let number = |name| parsed::<u32>(name).map_err(|_| Error::Pmi(format!("{name} is missing or is no number")));
        let (descriptor, rank, size) = (number("PMI_FD")?, number("PMI_RANK")?, number("PMI_SIZE")?);
        if rank >= size {
            return Err(Error::Pmi(format!("PMI_RANK={rank} is not below PMI_SIZE={size}")));
        }
        if size == 1 {
            return Ok(None);
        }
        let socket = inherited::socket(descriptor).ok_or_else(|| {
            Error::Pmi(format!("PMI_FD={descriptor} is not an open socket; a wrapper must pass that descriptor on"))
        })?;
        Ok(Some(Self { rank, size, socket, received: Vec::new(), store: String::new(), piece: 0, round: 0 }))
    }

    /// Greets the server, and returns which of the job's programs this is.
    pub fn greet(&mut self) -> Result<u32, Error> {
        self.initialize()?;
        let longest = self.ask("cmd=get_maxes", "maxes")?.field("vallen_max").and_then(|text| text.parse().ok());
        self.piece = (longest.unwrap_or(LONGEST_VALUE).clamp(16, LONGEST_VALUE) - 1) / 2;
        self.store = self.ask("cmd=get_my_kvsname", "my_kvsname")?.field("kvsname").unwrap_or_default().to_owned();
        // Slurm answers -1.
        Ok(self.ask("cmd=get_appnum", "appnum")?.field("appnum").and_then(|text| text.parse().ok()).unwrap_or(0))
    }

    fn initialize(&mut self) -> Result<(), Error> {
        if OWNER.compare_exchange(0, std::process::id(), Ordering::SeqCst, Ordering::SeqCst).is_err() {
            return Err(Error::OutOfOrder("a process can join its job only once"));
        }
        self.ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init").map(drop)
    }

    /// The server's process, which has started every rank on this host.
    pub fn server_pid(&self) -> Option<u32> {
        crate::peer::pid(self.socket)
    }

    /// Gives `bytes` to every rank, and returns what each gave.
    pub fn exchange(&mut self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        self.round += 1;
        let round = self.round;
        self.put(&format!("{round}-{}", self.rank), bytes)?;
        self.barrier()?;
        (0..self.size).map(|rank| self.get(&format!("{round}-{rank}"))).collect()
    }

    /// Stores `bytes`, after their length, in as many values as that takes. Others see them after a barrier.
    pub fn put(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        for (index, piece) in [&(bytes.len() as u32).to_le_bytes(), bytes].concat().chunks(self.piece).enumerate() {
            let request = format!("cmd=put kvsname={} key=rw-{name}-{index} value={}", self.store, hex::encode(piece));
            self.ask(&request, "put_result")?;
        }
        Ok(())
    }

    pub fn get(&mut self, name: &str) -> Result<Vec<u8>, Error> {
        let (mut stored, damaged) = (Vec::new(), || Error::Pmi(format!("the value of rw-{name} came back damaged")));
        for index in 0.. {
            let answer = self.ask(&format!("cmd=get kvsname={} key=rw-{name}-{index}", self.store), "get_result")?;
            let piece = answer.field("value").and_then(|text| hex::decode(text).ok());
            stored.extend(piece.filter(|piece| !piece.is_empty()).ok_or_else(damaged)?);
            let (length, bytes) = stored.split_first_chunk().ok_or_else(damaged)?;
            match u32::from_le_bytes(*length) as usize {
                length if length == bytes.len() => return Ok(bytes.to_vec()),
                length if length < bytes.len() || length > MAX_PAYLOAD => break,
                _ => {}
            }
        }
        Err(damaged())
    }

    pub fn barrier(&mut self) -> Result<(), Error> {
        self.send("cmd=barrier_in")?;
        self.await_others(SILENT_WAIT, |warning| drop(std::io::stderr().write_all(warning.as_bytes())))
    }

    /// Waits for the end of a barrier, and warns once after `patience`. PMI cannot tell a slow rank from a dead one.
    fn await_others(&mut self, patience: Duration, warn: impl FnOnce(String)) -> Result<(), Error> {
        if self.answer("barrier_out", patience)?.is_none() {
            let (rank, size, seconds) = (self.rank, self.size, patience.as_secs());
            warn(format!(
                "rankwire: rank {rank}: still waiting, after {seconds} s, for all {size} ranks to get through MPI_Init; \
                 if one has died, cancel the job, and give srun --kill-on-bad-exit so that a death ends it\n"
            ));
            self.answer("barrier_out", Duration::MAX)?;
        }
        Ok(())
    }

    pub fn begin_finalize(&mut self) -> Result<(), Error> {
        watchdog::FINALIZING.store(true, Ordering::SeqCst);
        self.send("cmd=barrier_in")
    }

    /// Whether all ranks have begun to finalize, waiting at most `wait`. If so, takes leave of the server.
    pub fn finalize(&mut self, wait: Duration) -> Result<bool, Error> {
        let all_in = self.answer("barrier_out", wait)?.is_some();
        if all_in {
            watchdog::FINALIZED.store(true, Ordering::SeqCst);
            self.ask("cmd=finalize", "finalize_ack")?;
        }
        Ok(all_in)
    }

    /// Asks the server to end the job, whether or not this process has joined it.
    pub fn abort(mut self, status: u8) {
        let _ = self.initialize();
        let _ = self.send(&format!("cmd=abort exitcode={status}"));
    }

    fn send(&self, request: &str) -> Result<(), Error> {
        if OWNER.load(Ordering::SeqCst) != std::process::id() {
            return Err(Error::Forked);
        }
        send_all(self.socket, format!("{request}\n").as_bytes()).map_err(|error| Error::Pmi(error.to_string()))
    }

    fn ask(&mut self, request: &str, expected: &str) -> Result<Line, Error> {
        self.send(request)?;
        self.answer(expected, Duration::MAX)?.ok_or_else(|| Error::Pmi(format!("no answer to '{request}'")))
    }

    fn answer(&mut self, expected: &str, wait: Duration) -> Result<Option<Line>, Error> {
        let (start, mut chunk) = (Instant::now(), [0; 2048]);
        loop {
            match Line::take(&mut self.received).map_err(|fault| Error::Pmi(fault.to_owned()))? {
                Some(line) if line.confirms(expected) => return Ok(Some(line)),
                Some(line) => return Err(Error::Pmi(format!("expected {expected}, but got '{}'", line.text()))),
                None => {}
            }
            let left = wait.saturating_sub(start.elapsed());
            if !await_input(self.socket, left) && left.is_zero() {
                return Ok(None);
            }
            match recv(self.socket, &mut chunk, RecvFlags::DONTWAIT) {
                Ok((0, _)) => return Err(Error::Pmi("the launcher has closed the connection".to_owned())),
                Ok((length, _)) => self.received.extend(&chunk[..length]),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(errno) => return Err(Error::Pmi(errno.to_string())),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    #[test]
    fn a_long_barrier_is_explained_and_still_completes() {
        let (socket, mut server) = UnixStream::pair().unwrap();
        let socket = UnixStream::as_fd(Box::leak(Box::new(socket)));
        let mut pmi = Pmi { rank: 2, size: 4, socket, received: Vec::new(), store: String::new(), piece: 0, round: 0 };
        let mut said = String::new();
        let release = |warning| {
            said = warning;
            server.write_all(b"cmd=barrier_out\ncmd=barrier_out\n").unwrap();
        };
        pmi.await_others(Duration::ZERO, release).unwrap();
        assert!(["rank 2", "4 ranks", "MPI_Init", "--kill-on-bad-exit"].iter().all(|part| said.contains(part)));
        pmi.await_others(Duration::ZERO, |warning| panic!("{warning}")).unwrap();
        assert!(pmi.received.is_empty());
    }
}
