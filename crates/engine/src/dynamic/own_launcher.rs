//! Spawning for a process that has no launcher of ours: it starts one for each job.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard};
use std::thread::JoinHandle;

use rankwire_bootstrap::request::{LauncherRequest, Outcome, SPAWN_FLAG, Spawn};
use rankwire_bootstrap::wire::Message;
use rankwire_transport::spawn_background;

use super::{Connects, external};
use crate::base::settings::{PROFILE_FILE, TRACE_FILE};
use crate::base::{Platform, abort, locked};
use crate::wait::Caller;

/// A thread for each launcher, which ends with it.
static WATCHERS: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

fn watchers() -> MutexGuard<'static, Vec<JoinHandle<()>>> {
    let mut watchers = locked(&WATCHERS);
    watchers.retain(|watcher| !watcher.is_finished());
    watchers
}

/// The library or executable that holds this code.
fn own_module() -> Option<PathBuf> {
    let (maps, here) = (std::fs::read("/proc/self/maps").ok()?, (own_module as *const ()).addr());
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        Some(line[line.find('/')?..].into()).filter(|_| range.contains(&here))
    })
}

/// The command `rankwire`: in the same prefix or Cargo folder as this code, or else on the `PATH`.
fn launcher() -> io::Result<PathBuf> {
    let folder = own_module().and_then(|module| Some(module.parent()?.to_owned()));
    let near = folder.iter().flat_map(|folder| ["../bin", ".", ".."].map(|place| folder.join(place)));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = near.chain(std::env::split_paths(&path)).map(|place| place.join("rankwire")).find(|it| it.is_file());
    found.ok_or_else(|| io::Error::other("the command rankwire is not on the PATH; or start this program with mpiexec"))
}

/// Starts a launcher, and returns what it makes of `spawn`.
pub(super) fn spawn(caller: &mut Caller<impl Connects>, spawn: Spawn) -> io::Result<Outcome> {
    let (socket, theirs) = UnixStream::pair()?;
    // The new job must not overwrite this one's trace or profile.
    let mut launcher = Command::new(launcher()?)
        .arg(SPAWN_FLAG)
        .env_remove(TRACE_FILE.name)
        .env_remove(PROFILE_FILE.name)
        .stdin(OwnedFd::from(theirs))
        .spawn()?;
    let outcome = ask(caller, &socket, spawn);
    let has_started = matches!(outcome, Ok(Ok(_)));
    // The launcher ends its job if the socket is closed.
    let lifeline = has_started.then_some(socket);
    let watch = move || {
        if let (Ok(status), Some(_)) = (launcher.wait(), &lifeline)
            && !status.success()
        {
            abort(status.code().unwrap_or(1), "a job that it spawned has failed");
        }
    };
    watchers().push(spawn_background("rankwire-spawn", watch)?);
    outcome
}

fn ask(caller: &mut Caller<impl Connects>, socket: &UnixStream, spawn: Spawn) -> io::Result<Outcome> {
    let (mut request, mut received) = (Message::Request(0, LauncherRequest::Spawn(spawn)).encode(), Vec::new());
    loop {
        // The answer is short, and its length is not known.
        received.extend(external::write_and_read(caller, socket.as_fd(), &std::mem::take(&mut request), 1)?);
        match Message::take(&mut received, usize::MAX) {
            Ok(None) => {}
            Ok(Some(Message::Outcome(_, outcome))) => return Ok(outcome),
            _ => return Err(io::Error::other("the command rankwire comes from another release")),
        }
    }
}

/// The jobs would not survive this process, so it waits for them as `mpiexec` would.
pub(super) fn wait_for_all<H: Connects>(caller: &mut Caller<H>) {
    if !watchers().is_empty() {
        external::wait_for(caller, "the end of the jobs that it has spawned", |nap| {
            H::Platform::sleep(nap);
            watchers().is_empty().then_some(())
        });
    }
}
