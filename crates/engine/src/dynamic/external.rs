//! Waits for what is not a message: a socket, or the launcher.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rankwire_bootstrap::Job;
use rankwire_bootstrap::exchange::Exchange;
use rankwire_bootstrap::request::{LauncherRequest, Outcome};
use rankwire_diagnose::Need;
use rankwire_protocol::{greeting, read_greeting};

use super::Connects;
use crate::base::{Awaited, Error, Platform, Result};
use crate::wait::Caller;

/// What a process waits for while it connects.
pub(super) const OTHER_SIDE: &str = "word from the other side of a new connection";
/// The transports are left alone for this part of their silence so far, within the two bounds below.
const NAP_DIVISOR: u32 = 16;
const SHORTEST_NAP: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(10);

/// Makes progress until `attempt` gives something. It may sleep for as long as it is told, and other threads have the
/// engine meanwhile. To the search for deadlocks, this rank needs nobody.
pub(super) fn wait_for<H: Connects, R>(
    caller: &mut Caller<H>,
    words: &str,
    mut attempt: impl FnMut(Duration) -> Option<R>,
) -> R {
    if let Some(result) = caller.0.unlocked(|| attempt(Duration::ZERO)) {
        return result;
    }
    caller.as_long_wait(&|_| Awaited::new(Need::Nothing, words.into()), |caller, wait| {
        let mut quiet_since = H::Platform::now();
        loop {
            let now = H::Platform::now();
            let mut nap = ((now - quiet_since) / NAP_DIVISOR).clamp(SHORTEST_NAP, LONGEST_NAP);
            if caller.progress() {
                (quiet_since, nap) = (now, Duration::ZERO);
            }
            H::check_in(caller, Some(wait));
            if let Some(result) = caller.0.unlocked(|| attempt(nap)) {
                return result;
            }
        }
    })
}

/// Writes `bytes` to a socket while it reads exactly `length` from it.
pub(super) fn write_and_read(
    caller: &mut Caller<impl Connects>,
    socket: BorrowedFd<'_>,
    bytes: &[u8],
    length: usize,
) -> io::Result<Vec<u8>> {
    let mut exchange = Exchange::new(bytes.into(), length, None);
    wait_for(caller, OTHER_SIDE, |nap| exchange.advance(socket, nap).transpose())
}

/// Gives `bytes` to the process at the other end of a socket, which makes the same call, and returns its bytes.
pub(super) fn swap(caller: &mut Caller<impl Connects>, socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<Vec<u8>> {
    let header = greeting(&(bytes.len() as u64).to_le_bytes());
    let theirs = write_and_read(caller, socket, &header, header.len())?;
    let length = read_greeting(&theirs).map_err(io::Error::other)?.try_into().map_err(io::Error::other)?;
    write_and_read(caller, socket, bytes, usize::try_from(u64::from_le_bytes(length)).map_err(io::Error::other)?)
}

/// The launcher's answer to `request`; `None` if the launcher is not ours.
pub(super) fn ask_launcher(
    caller: &mut Caller<impl Connects>,
    words: &str,
    request: LauncherRequest,
) -> Result<Option<Outcome>> {
    let Some(channel) = caller.part::<Job>().0.side_channel() else { return Ok(None) };
    let ticket = channel.ask(request).map_err(Error::other)?;
    wait_for(caller, words, |nap| channel.outcome(ticket, nap).transpose()).map(Some).map_err(Error::other)
}
