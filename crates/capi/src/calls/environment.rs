//! What a program may ask about the library, the process and the machine: versions, names and time.

use super::info::{self, Info};
use super::lifecycle;
use super::membership::on_engine;
use crate::abi::*;
use crate::argument::write_string;
use crate::failure::Result;
use rustix::system::uname;
use rustix::time::{ClockId, Timespec, clock_getres};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::LazyLock;
use std::time::Instant;

pub(crate) fn get_version(version: &Cell<c_int>, subversion: &Cell<c_int>) -> Result {
    version.set(VERSION);
    subversion.set(SUBVERSION);
    Ok(())
}

pub(crate) fn get_library_version(version: &[Cell<c_char>], length: &Cell<c_int>) -> Result {
    length.set(write_string(version, concat!("Rankwire ", env!("CARGO_PKG_VERSION"))));
    Ok(())
}

pub(crate) fn get_processor_name(name: &[Cell<c_char>], length: &Cell<c_int>) -> Result {
    length.set(write_string(name, uname().nodename().to_bytes()));
    Ok(())
}

/// Seconds since the first call, which keeps every nanosecond within a double's precision for months.
pub(crate) fn wtime() -> f64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_secs_f64()
}

pub(crate) fn wtick() -> f64 {
    let Timespec { tv_sec, tv_nsec } = clock_getres(ClockId::Monotonic);
    tv_sec as f64 + tv_nsec as f64 * 1e-9
}

/// The one kind of resource that the library tells apart is the host, and a process never spans two.
pub(crate) fn get_hw_resource_info(resources: &Cell<InfoHandle>) -> Result {
    let mut contents = Info::default();
    contents.set("mpi_shared_memory", "true");
    resources.set(info::create(contents));
    Ok(())
}

/// What `MPI_Info_create_env` gives: the same before, during and after MPI.
pub(super) fn describe_process() -> Info {
    let mut contents = Info::default();
    let mut set = |key: &str, value: &[u8]| {
        if !value.is_empty() {
            contents.set(key, &value[..value.len().min(MAX_INFO_VAL as usize - 1)]);
        }
    };
    let mut arguments = std::env::args_os().map(OsStringExt::into_vec);
    set("command", &arguments.next().unwrap_or_default());
    set("argv", &arguments.collect::<Vec<_>>().join(&b' '));
    set("host", uname().nodename().to_bytes());
    set("arch", uname().machine().to_bytes());
    set("wdir", std::env::current_dir().unwrap_or_default().as_os_str().as_bytes());
    set("mpi_initial_errhandler", b"mpi_errors_are_fatal");
    contents
}

/// The contents of `MPI_INFO_ENV`.
pub(super) fn describe_job() -> Info {
    let mut contents = describe_process();
    if let Ok(size) = on_engine(COMM_WORLD, |engine, world| engine.size(world)) {
        contents.set("maxprocs", size.to_string());
        contents.set("thread_level", lifecycle::thread_level().1);
    }
    contents
}
