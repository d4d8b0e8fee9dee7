//! Other jobs: spawning, ports, published names, joining and disconnecting.
//!
//! Arguments that count only at the root are read only there, and a fault in them fails the call on all ranks.
#![allow(unsafe_code)]

use super::construction::{derive, release};
use crate::abi::*;
use crate::argument::{self, non_negative, write_string};
use crate::calls::object::info;
use crate::calls::object::properties::set_name;
use crate::failure::{Failure, Result, fail};
use crate::handles::{ObjectHandle, comm_handle, engine, on_engine};
use rankwire_engine::dynamic::Program;
use rankwire_engine::{Access, CommId, Error, ErrorClass, Rank, Result as EngineResult};
use rankwire_objects::objects;
use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

/// What `read` finds if this process is `root`, as the engine takes it.
fn at_root<T: Default>(comm: CommHandle, root: c_int, read: impl FnOnce() -> Result<T>) -> Result<EngineResult<T>> {
    let (rank, size) = on_engine(comm, |engine, comm| Ok((engine.rank(comm)?, engine.size(comm)?)))?;
    if root as u32 >= size {
        fail!(ERR_ROOT, "the root is {root}, but the ranks are 0 to {}", size - 1);
    }
    let class = |failure: &Failure| {
        let classes = [ErrorClass::Port, ErrorClass::Spawn, ErrorClass::Info, ErrorClass::InfoValue];
        classes.into_iter().find(|&class| class as c_int == failure.code()).unwrap_or(ErrorClass::Arg)
    };
    let found = if rank.0 == root as u32 { read() } else { Ok(T::default()) };
    Ok(found.map_err(|failure| Error::new(class(&failure), failure.message())))
}

fn text(name: &CStr, class: c_int) -> Result<&str> {
    name.to_str().map_err(|_| Failure::new(class, format_args!("the name {name:?} is not UTF-8")))
}

/// # Safety
/// `argv` is null, or strings up to a null pointer.
unsafe fn program(command: &CStr, mut argv: *mut *mut c_char, ranks: c_int, hints: InfoHandle) -> Result<Program> {
    let word = |word: &CStr| OsStr::from_bytes(word.to_bytes()).to_owned();
    let mut words: Vec<OsString> = vec![word(command)];
    // SAFETY: the caller's promise.
    while let Some(&next) = unsafe { argv.as_ref() }.filter(|next| !next.is_null()) {
        // SAFETY: the same.
        words.push(word(unsafe { CStr::from_ptr(next) }));
        argv = argv.wrapping_add(1);
    }
    let (mut program, hints) = (Program::new(words, non_negative(ranks, "maxprocs")? as u32), info::read(hints)?);
    for (key, value) in Program::KEYS.into_iter().filter_map(|key| Some((key, hints.get(key)?))) {
        program.set(key, OsStr::from_bytes(value))?;
    }
    Ok(program)
}

thread_local! {
    /// For the libraries of other ABIs, which convert those codes.
    pub(crate) static ERRCODES_WRITTEN: Cell<usize> = const { Cell::new(0) };
}

/// # Safety
/// `codes` is null, or has room for all the ranks that the root asks for.
unsafe fn spawn(
    (comm, root): (CommHandle, c_int),
    new: &Cell<CommHandle>,
    codes: *mut c_int,
    programs: impl FnOnce() -> Result<Vec<Program>>,
) -> Result {
    new.set(COMM_NULL);
    let programs = at_root(comm, root, programs)?;
    derive(comm, new, |engine, comm| {
        let spawned = engine.spawn(comm, Rank(root as u32), programs);
        let runs = spawned.counts.iter().flat_map(|&(asked, started)| (0..asked).map(move |rank| rank < started));
        for (index, runs) in runs.take_while(|_| !codes.is_null()).enumerate() {
            // SAFETY: the caller's promise.
            unsafe { codes.add(index).write(if runs { SUCCESS } else { ERR_SPAWN }) };
            ERRCODES_WRITTEN.set(index + 1);
        }
        spawned.comm
    })
}

#[expect(clippy::too_many_arguments, reason = "the standard's prototype")]
pub(crate) unsafe fn comm_spawn(
    command: Option<&CStr>,
    argv: *mut *mut c_char,
    ranks: c_int,
    hints: InfoHandle,
    root: c_int,
    comm: CommHandle,
    new: &Cell<CommHandle>,
    codes: *mut c_int,
) -> Result {
    // SAFETY: the standard's rules for the arrays.
    unsafe {
        spawn((comm, root), new, codes, || {
            Ok(vec![program(command.ok_or_else(|| Failure::null_pointer("command"))?, argv, ranks, hints)?])
        })
    }
}

#[expect(clippy::too_many_arguments, reason = "the standard's prototype")]
pub(crate) unsafe fn comm_spawn_multiple(
    count: c_int,
    commands: *mut *mut c_char,
    argvs: *mut *mut *mut c_char,
    ranks: *const c_int,
    hints: *const InfoHandle,
    root: c_int,
    comm: CommHandle,
    new: &Cell<CommHandle>,
    codes: *mut c_int,
) -> Result {
    // SAFETY: at the root each array has `count` elements, but that of the arguments may be null.
    let programs = || unsafe {
        let count = non_negative(count, "count")?;
        let commands = argument::slice(commands, count, "array_of_commands")?;
        let ranks = argument::slice(ranks, count, "array_of_maxprocs")?;
        let hints = argument::slice(hints, count, "array_of_info")?;
        let each = |index: usize| {
            let argv = if argvs.is_null() { std::ptr::null_mut() } else { *argvs.add(index) };
            program(argument::string(commands[index], "a command")?, argv, ranks[index], hints[index])
        };
        (0..count).map(each).collect()
    };
    // SAFETY: the standard's rule for the array.
    unsafe { spawn((comm, root), new, codes, programs) }
}

pub(crate) fn comm_get_parent(parent: &Cell<CommHandle>) -> Result {
    let Some(comm) = engine()?.parent()?.map(comm_handle) else {
        parent.set(COMM_NULL);
        return Ok(());
    };
    parent.set(comm);
    let has_name = objects().record(comm.object()).name.is_some();
    if has_name { Ok(()) } else { set_name(comm, c"MPI_COMM_PARENT") }
}

pub(crate) fn open_port(hints: InfoHandle, port: &[Cell<c_char>]) -> Result {
    info::read(hints)?;
    write_string(port, engine()?.open_port()?);
    Ok(())
}

pub(crate) fn close_port(port: &CStr) -> Result {
    Ok(engine()?.close_port(text(port, ERR_PORT)?)?)
}

type Meet = fn(&mut Access, CommId, Rank, EngineResult<(&str, Option<Duration>)>) -> EngineResult<CommId>;

fn meet(
    port: Option<&CStr>,
    hints: InfoHandle,
    root: c_int,
    comm: CommHandle,
    new: &Cell<CommHandle>,
    how: Meet,
) -> Result {
    new.set(COMM_NULL);
    let seconds = |value: &[u8]| {
        let value = String::from_utf8_lossy(value);
        let time = value.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        time.ok_or_else(|| Failure::new(ERR_INFO_VALUE, format_args!("timeout is {value:?}, but must be seconds")))
    };
    let port = at_root(comm, root, || {
        let port = port.ok_or_else(|| Failure::new(ERR_PORT, "port_name is a null pointer"))?;
        Ok((text(port, ERR_PORT)?, info::read(hints)?.get("timeout").map(seconds).transpose()?))
    })?;
    derive(comm, new, |engine, comm| how(engine, comm, Rank(root as u32), port))
}

pub(crate) fn comm_accept(
    port: Option<&CStr>,
    hints: InfoHandle,
    root: c_int,
    comm: CommHandle,
    new: &Cell<CommHandle>,
) -> Result {
    meet(port, hints, root, comm, new, Access::accept)
}

pub(crate) fn comm_connect(
    port: Option<&CStr>,
    hints: InfoHandle,
    root: c_int,
    comm: CommHandle,
    new: &Cell<CommHandle>,
) -> Result {
    meet(port, hints, root, comm, new, Access::connect)
}

pub(crate) unsafe fn comm_join(socket: c_int, new: &Cell<CommHandle>) -> Result {
    new.set(COMM_NULL);
    non_negative(socket, "fd")?;
    // SAFETY: it is not -1, and the caller keeps it open. If it is not open, its first use fails.
    derive(COMM_SELF, new, |engine, _| engine.join(unsafe { BorrowedFd::borrow_raw(socket) }))
}

pub(crate) fn comm_disconnect(comm: &Cell<CommHandle>) -> Result {
    let handle = comm.get();
    // The communicator is gone even if a member has been lost, but its handler must still hear of that.
    let handler = objects().bound_handler(handle.object());
    release(handle)?;
    comm.set(COMM_NULL);
    on_engine(handle, Access::disconnect_communicator).map_err(|failure| failure.handled_by(handler))
}

pub(crate) fn publish_name(service: &CStr, hints: InfoHandle, port: &CStr) -> Result {
    info::read(hints)?;
    Ok(engine()?.publish(text(service, ERR_SERVICE)?, text(port, ERR_PORT)?)?)
}

pub(crate) fn unpublish_name(service: &CStr, hints: InfoHandle, port: &CStr) -> Result {
    info::read(hints)?;
    Ok(engine()?.unpublish(text(service, ERR_SERVICE)?, text(port, ERR_PORT)?)?)
}

pub(crate) fn lookup_name(service: &CStr, hints: InfoHandle, port: &[Cell<c_char>]) -> Result {
    info::read(hints)?;
    write_string(port, engine()?.look_up(text(service, ERR_NAME)?)?);
    Ok(())
}
