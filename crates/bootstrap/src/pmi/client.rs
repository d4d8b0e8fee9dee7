//! The requests that a rank makes of a server of PMI-1.

use super::Line;
use super::server::{Place, Server};
use crate::environment::{parsed, variable};
use crate::link::{await_input, send_all};
use crate::{Error, inherited};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// Slurm reads a whole request into 1,024 bytes, whatever it states as the longest value.
const LONGEST_VALUE: usize = 640;

/// The process that has greeted the server, if not 0. Its forked children share the socket, but must not use it.
static OWNER: AtomicU32 = AtomicU32::new(0);

pub(super) struct Pmi1 {
    rank: u32,
    pub size: u32,
    socket: BorrowedFd<'static>,
    received: Vec<u8>,
    /// The name of the job's store of keys and values.
    store: String,
    /// How many bytes fit a value, in hexadecimal.
    piece: usize,
    /// A barrier has ended while another answer was awaited.
    is_released: bool,
}

impl Pmi1 {
    /// The server that the environment names.
    pub fn offered() -> Result<Option<Self>, Error> {
        if variable("PMI_FD").is_none() {
            return Ok(None);
        }
        let number = |name| parsed::<u32>(name).map_err(|_| Error::Pmi(format!("{name} is missing or is no number")));
        let (descriptor, rank, size) = (number("PMI_FD")?, number("PMI_RANK")?, number("PMI_SIZE")?);
        if rank >= size {
            return Err(Error::Pmi(format!("PMI_RANK={rank} is not below PMI_SIZE={size}")));
        }
        let socket = inherited::socket(descriptor).ok_or_else(|| {
            Error::Pmi(format!("PMI_FD={descriptor} is not an open socket; a wrapper must pass that descriptor on"))
        })?;
        Ok(Some(Self { rank, size, socket, received: Vec::new(), store: String::new(), piece: 0, is_released: false }))
    }

    fn initialize(&mut self) -> Result<(), Error> {
        if OWNER.compare_exchange(0, std::process::id(), Ordering::SeqCst, Ordering::SeqCst).is_err() {
            return Err(Error::OutOfOrder("a process can join its job only once"));
        }
        self.ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init").map(drop)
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
                Some(line) if line.confirms("barrier_out") => {
                    self.is_released = true;
                    continue;
                }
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

impl Server for Pmi1 {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn greet(&mut self) -> Result<Place, Error> {
        self.initialize()?;
        let longest = self.ask("cmd=get_maxes", "maxes")?.field("vallen_max").and_then(|text| text.parse().ok());
        self.piece = (longest.unwrap_or(LONGEST_VALUE).clamp(16, LONGEST_VALUE) - 1) / 2;
        self.store = self.ask("cmd=get_my_kvsname", "my_kvsname")?.field("kvsname").unwrap_or_default().to_owned();
        // Slurm answers -1.
        let application = self.ask("cmd=get_appnum", "appnum")?.field("appnum").and_then(|text| text.parse().ok());
        Ok(Place { size: self.size, application: application.unwrap_or(0), universe: None })
    }

    fn pid(&self) -> Option<u32> {
        crate::peer::pid(self.socket)
    }

    /// Stores `bytes`, after their length, in as many values as that takes.
    fn put(&mut self, key: &str, bytes: &[u8]) -> Result<(), Error> {
        for (index, piece) in [&(bytes.len() as u32).to_le_bytes(), bytes].concat().chunks(self.piece).enumerate() {
            let (key, value) = (format!("rw-{key}-{}-{index}", self.rank), hex::encode(piece));
            self.ask(&format!("cmd=put kvsname={} key={key} value={value}", self.store), "put_result")?;
        }
        Ok(())
    }

    fn get(&mut self, key: &str, rank: u32) -> Result<Vec<u8>, Error> {
        let name = format!("rw-{key}-{rank}");
        let (mut stored, damaged) = (Vec::new(), || Error::Pmi(format!("the value of {name} came back damaged")));
        for index in 0.. {
            let answer = self.ask(&format!("cmd=get kvsname={} key={name}-{index}", self.store), "get_result")?;
            let piece = answer.field("value").and_then(|text| hex::decode(text).ok());
            stored.extend(piece.filter(|piece| !piece.is_empty()).ok_or_else(damaged)?);
            let (length, bytes) = stored.split_first_chunk().ok_or_else(damaged)?;
            match u32::from_le_bytes(*length) as usize {
                length if length == bytes.len() => return Ok(bytes.to_vec()),
                length if length < bytes.len() => break,
                _ => {}
            }
        }
        Err(damaged())
    }

    fn enter_barrier(&mut self) -> Result<(), Error> {
        self.send("cmd=barrier_in")
    }

    fn barrier_has_ended(&mut self, wait: Duration) -> Result<bool, Error> {
        Ok(std::mem::take(&mut self.is_released) || self.answer("barrier_out", wait)?.is_some())
    }

    fn barriers_expire(&self) -> bool {
        false
    }

    fn leave(&mut self) -> Result<(), Error> {
        self.ask("cmd=finalize", "finalize_ack").map(drop)
    }

    fn abort(&mut self, status: u8) {
        let _ = self.initialize();
        let _ = self.send(&format!("cmd=abort exitcode={status}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pmi::membership::await_others;
    use std::io::Write;
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    #[test]
    fn a_barrier_that_ends_before_another_answer_is_not_missed() {
        let (socket, mut server) = UnixStream::pair().unwrap();
        let socket = UnixStream::as_fd(Box::leak(Box::new(socket)));
        let mut pmi =
            Pmi1 { rank: 2, size: 4, socket, received: Vec::new(), store: String::new(), piece: 0, is_released: false };
        server.write_all(b"cmd=barrier_out\ncmd=get_result rc=0 value=00\n").unwrap();
        assert!(pmi.answer("get_result", Duration::MAX).unwrap().is_some());
        assert_eq!([(); 2].map(|()| pmi.barrier_has_ended(Duration::ZERO).unwrap()), [true, false]);
    }

    #[test]
    fn a_long_barrier_is_explained_and_still_completes() {
        let (socket, mut server) = UnixStream::pair().unwrap();
        let socket = UnixStream::as_fd(Box::leak(Box::new(socket)));
        let mut pmi =
            Pmi1 { rank: 2, size: 4, socket, received: Vec::new(), store: String::new(), piece: 0, is_released: false };
        let mut said = String::new();
        let release = |warning| {
            said = warning;
            server.write_all(b"cmd=barrier_out\ncmd=barrier_out\n").unwrap();
        };
        await_others(&mut pmi, 4, Duration::ZERO, release).unwrap();
        assert!(["rank 2", "4 ranks", "MPI_Init", "--kill-on-bad-exit"].iter().all(|part| said.contains(part)));
        await_others(&mut pmi, 4, Duration::ZERO, |warning| panic!("{warning}")).unwrap();
        assert!(pmi.received.is_empty());
    }
}
