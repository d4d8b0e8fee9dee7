//! What one rank asks of the launcher by itself: to start another job, and to keep names for all hosts.

use serde::{Deserialize, Serialize};
use std::ffi::OsString;

/// As its only argument, it makes a launcher that runs one [`Spawn`] for a process which has no launcher of ours. Its
/// standard input is a socket to that process, and the job ends if that is closed.
pub const SPAWN_FLAG: &str = "--rankwire-spawn";

/// One program of a job that is to be started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    /// The executable, and then its arguments.
    pub command: Vec<OsString>,
    /// How many ranks run it.
    pub ranks: u32,
    /// Where they run, counted from [`Spawn::folder`].
    pub folder: Option<OsString>,
    /// Folders in which to look for the executable first, with colons between them.
    pub path: Option<OsString>,
    /// Hosts, as `--host` takes them.
    pub hosts: Option<String>,
}

/// A job that is to be started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spawn {
    /// Its programs, in order of rank.
    pub programs: Vec<Launch>,
    /// The asker's working folder.
    pub folder: OsString,
}

/// A request of one rank's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LauncherRequest {
    /// Answered with the port at which the new job waits for its parents.
    Spawn(Spawn),
    /// From rank 0 of a spawned job: all its ranks have joined, and it waits at this port.
    Started(String),
    /// Keeps a port under a service's name, for as long as the asker lives.
    Publish(String, String),
    /// Forgets the asker's service of this name.
    Unpublish(String),
    /// Answered with the port of this service.
    Lookup(String),
    /// Answered with a piece of what the asker is to record or replay, from this byte on. The last is empty.
    Guidance(u64),
}

/// A port's name or nothing, or else why the request failed.
pub type Outcome = Result<String, String>;
