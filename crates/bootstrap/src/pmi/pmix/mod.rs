//! The requests that a rank makes of a PMIx server, through a library that is loaded only then.
//!
//! Connecting, and the calls that end a job, run in threads of their own. The caller may have a small stack or other
//! work to do, and the library's thread must start with signals blocked and with a name of ours.

mod abi;
mod claim;
mod discovery;
#[allow(unsafe_code)]
mod library;

use super::server::{Place, Server};
use super::watchdog;
use crate::Error;
use crate::environment::parsed;
use library::Client;
use rankwire_transport::spawn_background;
use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

/// How long an aborting rank waits for a server that does not answer. It may first have to connect.
const ABORT_PATIENCE: Duration = Duration::from_secs(10);

/// The process that has begun to connect, if not 0. Its forked children lack the library's thread.
static OWNER: AtomicU32 = AtomicU32::new(0);
static CLIENT: OnceLock<Result<Client, String>> = OnceLock::new();
static SERVER_IS_LOST: AtomicBool = AtomicBool::new(false);

pub(super) struct Pmix {
    rank: u32,
    claim: Option<OwnedFd>,
    barrier: Option<Call>,
}

/// Work in a thread of its own.
struct Call(Receiver<Result<(), String>>);

impl Call {
    fn start(work: impl FnOnce() -> Result<(), String> + Send + 'static) -> Result<Self, Error> {
        let (done, outcome) = mpsc::channel();
        let started = spawn_background("rankwire-pmix", move || drop(done.send(work())));
        started.map(|_| Self(outcome)).map_err(|error| Error::Pmix(format!("cannot start a thread: {error}")))
    }

    fn has_ended(&self, wait: Duration) -> Result<bool, Error> {
        match self.0.recv_timeout(wait) {
            Ok(outcome) => outcome.map(|()| true).map_err(Error::Pmix),
            Err(RecvTimeoutError::Timeout) => Ok(false),
            Err(RecvTimeoutError::Disconnected) => Err(Error::Pmix("an earlier call has failed".to_owned())),
        }
    }
}

/// This process's connection, which the first call makes.
fn connect() -> Result<&'static Client, String> {
    let first = || {
        let (functions, file) = discovery::load()?;
        functions.connect().map_err(|cause| {
            let setting = discovery::SETTING;
            format!(
                "{cause}; if the launcher still runs and {} does not suit it, name its own library in {setting}",
                file.display()
            )
        })
    };
    CLIENT.get_or_init(first).as_ref().map_err(String::clone)
}

fn client() -> Result<&'static Client, Error> {
    if OWNER.load(Ordering::SeqCst) == std::process::id() { connect().map_err(Error::Pmix) } else { Err(Error::Forked) }
}

/// Nobody would end this rank any more, or show its output.
fn server_is_lost() {
    SERVER_IS_LOST.store(true, Ordering::SeqCst);
    if !watchdog::FINALIZED.load(Ordering::SeqCst) {
        crate::abort(1, "the launcher has gone");
    }
}

fn c_key(key: &str) -> CString {
    CString::new(format!("rankwire.{key}")).expect("our keys have no NUL")
}

impl Pmix {
    pub fn new() -> Result<Self, Error> {
        let rank = parsed("PMIX_RANK").map_err(|_| Error::Pmix("PMIX_RANK is missing or is no number".to_owned()))?;
        Ok(Self { rank, claim: None, barrier: None })
    }

    /// Makes this process the one that speaks for the rank. Fails if it already is, or another is.
    fn take_rank(&mut self) -> Result<(), Error> {
        if OWNER.load(Ordering::SeqCst) != 0 {
            return Err(Error::OutOfOrder("a process can join its job only once"));
        }
        self.claim = claim::claim(self.rank)?;
        OWNER.store(std::process::id(), Ordering::SeqCst);
        Ok(())
    }
}

impl Server for Pmix {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn greet(&mut self) -> Result<Place, Error> {
        self.take_rank()?;
        Call::start(|| connect().map(drop))?.has_ended(Duration::MAX)?;
        let client = client()?;
        let size = client.number(abi::RANK_WILDCARD, abi::JOB_SIZE).filter(|&size| self.rank < size);
        Ok(Place {
            size: size.ok_or_else(|| {
                Error::Pmix("it gives no size for the job; has this rank run an MPI program before?".to_owned())
            })?,
            application: client.number(self.rank, abi::APPNUM).unwrap_or(0),
            universe: client.number(abi::RANK_WILDCARD, abi::UNIV_SIZE),
        })
    }

    fn pid(&self) -> Option<u32> {
        discovery::server_pid()
    }

    /// A byte goes in front, since the library does not keep an empty value.
    fn put(&mut self, key: &str, bytes: &[u8]) -> Result<(), Error> {
        client()?.put(&c_key(key), &[&[0], bytes].concat()).map_err(Error::Pmix)
    }

    fn get(&mut self, key: &str, rank: u32) -> Result<Vec<u8>, Error> {
        let bytes = client()?.bytes(rank, &c_key(key));
        Ok(bytes
            .map_err(|cause| Error::Pmix(format!("no value from rank {rank}: {cause}")))?
            .into_iter()
            .skip(1)
            .collect())
    }

    fn enter_barrier(&mut self) -> Result<(), Error> {
        let (client, collects) = (client()?, !watchdog::FINALIZING.load(Ordering::SeqCst));
        self.barrier = Some(Call::start(move || client.fence(collects))?);
        Ok(())
    }

    fn barrier_has_ended(&mut self, wait: Duration) -> Result<bool, Error> {
        client()?;
        self.barrier.as_ref().ok_or(Error::OutOfOrder("this rank is in no barrier"))?.has_ended(wait)
    }

    /// Slurm's do, after its `PMIxTimeout`. A forked copy of the rank gets into none.
    fn barriers_expire(&self) -> bool {
        client().is_ok()
    }

    fn leave(&mut self) -> Result<(), Error> {
        let client = client()?;
        Call::start(|| client.finalize())?.has_ended(Duration::MAX).map(drop)
    }

    fn abort(&mut self, status: u8) {
        let _ = self.take_rank();
        let is_connected = !SERVER_IS_LOST.load(Ordering::SeqCst) && !watchdog::FINALIZED.load(Ordering::SeqCst);
        if is_connected && OWNER.load(Ordering::SeqCst) == std::process::id() {
            let request = Call::start(move || connect().map(|client| client.abort(status)));
            let _ = request.and_then(|request| request.has_ended(ABORT_PATIENCE));
        }
    }
}
