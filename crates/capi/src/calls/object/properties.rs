//! Whether an object exists, and its name and hints.

use super::info;
use crate::abi::*;
use crate::argument::write_string;
use crate::calls::datatype::registry;
use crate::failure::{Result, bad_handle};
use crate::handles::{ObjectHandle, check_comm, engine};
use rankwire_engine::{CommId, WindowId};
use rankwire_objects::{Kind, Object, objects};

/// The object of a handle, which must exist. `MPI_FILE_NULL` does: it has the error handler that files inherit.
pub(super) fn live<H: ObjectHandle>(handle: H) -> Result<Object> {
    let (object, bits) = (handle.object(), handle.to_bits());
    match H::KIND {
        Kind::Communicator => check_comm(CommHandle(bits))?,
        Kind::Window => engine()?.check_window(WindowId::of(CommId::from_bits(bits)))?,
        Kind::Datatype => drop(registry::any(DatatypeHandle(bits))?),
        Kind::File if handle != H::NULL && !objects().has(object) => return Err(bad_handle(ERR_FILE, handle)),
        Kind::Session if !objects().has(object) => return Err(bad_handle(ERR_SESSION, handle)),
        Kind::File | Kind::Session => {}
    }
    Ok(object)
}

/// Also allows a duplicate whose request has yet to complete, since mpi4py sets the handler of one.
pub(super) fn live_or_unfinished<H: ObjectHandle>(handle: H) -> Result<Object> {
    match handle.object().comm_id() {
        Some(comm) if H::KIND == Kind::Communicator && engine()?.is_unfinished(comm) => Ok(handle.object()),
        _ => live(handle),
    }
}

/// Trailing spaces do not count.
pub(crate) fn set_name(handle: impl ObjectHandle, name: &CStr) -> Result {
    let (object, name) = (live_or_unfinished(handle)?, name.to_bytes());
    let name = name[..name.len().min(MAX_OBJECT_NAME as usize - 1)].trim_ascii_end();
    objects().record(object).name = Some(name.into());
    if let Some(comm) = object.comm_id() {
        engine()?.set_name(comm, &String::from_utf8_lossy(name));
    }
    Ok(())
}

pub(crate) fn get_name<H: ObjectHandle>(handle: H, name: &[Cell<c_char>], length: &Cell<c_int>) -> Result {
    let object = (handle != H::NULL).then(|| live_or_unfinished(handle)).transpose()?;
    let given = object.and_then(|object| objects().record(object).name.clone());
    length.set(write_string(name, given.as_deref().unwrap_or(handle.name().unwrap_or_default().as_bytes())));
    Ok(())
}

pub(crate) fn set_info(handle: impl ObjectHandle, hints: InfoHandle) -> Result {
    let (given, object) = (info::read(hints)?, live(handle)?);
    objects().record(object).hints.update(object.kind, &given);
    Ok(())
}

pub(crate) fn get_info(handle: impl ObjectHandle, used: &Cell<InfoHandle>) -> Result {
    let object = live_or_unfinished(handle)?;
    let hints = objects().record(object).hints.in_use(object.kind);
    used.set(info::create(hints));
    Ok(())
}
