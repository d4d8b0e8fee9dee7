//! What a program may ask about its process and its machine.

use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;
use std::time::Instant;

use rankwire_engine::ThreadLevel::{self, Funneled, Multiple, Serialized, Single};
use rustix::system::uname;

use crate::failure::{Result, refuse};
use crate::info::Info;

/// Seconds since this process first asked, on a clock that never steps back.
pub fn wall_time() -> f64 {
    // A recent origin keeps every nanosecond within a double's precision for months.
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_secs_f64()
}

/// The name of this host.
pub fn processor_name() -> String {
    uname().nodename().to_string_lossy().into_owned()
}

/// The world model's level, or that of the sessions of a process that has only those.
pub fn thread_level() -> ThreadLevel {
    rankwire_engine::thread_level().unwrap_or(Multiple)
}

/// The value of the info key `thread_level`.
pub fn level_name(level: ThreadLevel) -> &'static str {
    match level {
        Single => "MPI_THREAD_SINGLE",
        Funneled => "MPI_THREAD_FUNNELED",
        Serialized => "MPI_THREAD_SERIALIZED",
        Multiple => "MPI_THREAD_MULTIPLE",
    }
}

/// The level that the hints of a new session ask for.
pub fn wanted_level(hints: &Info) -> Result<ThreadLevel> {
    let Some(wanted) = hints.get("thread_level") else { return Ok(Single) };
    match [Single, Funneled, Serialized, Multiple].into_iter().find(|&level| level_name(level).as_bytes() == wanted) {
        Some(level) => Ok(level),
        None => refuse!(InfoValue, "thread_level is \"{}\", which is no MPI_THREAD_ level", wanted.escape_ascii()),
    }
}

/// What `MPI_Info_create_env` gives, with each value cut to `longest`. With the world's size, it is `MPI_INFO_ENV`.
pub fn describe(world_size: Option<u32>, longest: usize) -> Info {
    let mut arguments = std::env::args_os().map(OsStringExt::into_vec);
    let process = [
        ("command", arguments.next().unwrap_or_default()),
        ("argv", arguments.collect::<Vec<_>>().join(&b' ')),
        ("host", processor_name().into()),
        ("arch", uname().machine().to_bytes().into()),
        ("wdir", std::env::current_dir().unwrap_or_default().into_os_string().into_vec()),
        ("mpi_initial_errhandler", "mpi_errors_are_fatal".into()),
    ];
    let job = world_size
        .map(|size| [("maxprocs", size.to_string().into()), ("thread_level", level_name(thread_level()).into())]);
    let known = process.iter().chain(job.iter().flatten()).filter(|(_, value)| !value.is_empty());
    known.map(|(key, value)| (key, &value[..value.len().min(longest)])).collect()
}
