//! The handles of files, and their opening and closing.

use super::representations::GivenView;
use crate::abi::*;
use crate::calls::object::info;
use crate::failure::{Failure, Result, bad_handle};
use crate::handles::{ObjectHandle, comm_id, engine, lock};
use rankwire_engine::RequestId;
use rankwire_io::{File, Hints, Mode};
use rankwire_objects::objects;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

/// A split collective call that has begun.
pub(super) struct Split {
    pub request: RequestId,
    /// The name of the function that ends it.
    pub ending: &'static str,
}

/// What C keeps for an open file.
pub(super) struct Record {
    pub file: File,
    pub view: Mutex<Arc<GivenView>>,
    pub split: Mutex<Option<Split>>,
}

static FILES: Mutex<BTreeMap<FileHandle, Arc<Record>>> = Mutex::new(BTreeMap::new());

pub(super) fn find(file: FileHandle) -> Result<Arc<Record>> {
    lock(&FILES).get(&file).cloned().ok_or_else(|| bad_handle(ERR_FILE, file))
}

/// Makes `call` even if the arguments are bad, in which case their failure is the one reported.
pub(super) fn together<A, T>(
    arguments: Result<A>,
    call: impl FnOnce(rankwire_engine::Result<A>) -> rankwire_engine::Result<T>,
) -> Result<T> {
    match arguments {
        Ok(arguments) => Ok(call(Ok(arguments))?),
        Err(failure) => {
            let _ = call(Err(rankwire_io::error_of_code(failure.code(), failure.message())));
            Err(failure)
        }
    }
}

fn path(name: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(name.to_bytes()))
}

pub(crate) fn file_open(
    comm: CommHandle,
    name: Option<&CStr>,
    mode: c_int,
    info: InfoHandle,
    opened: Option<&Cell<FileHandle>>,
) -> Result {
    let arguments = opened.ok_or_else(|| Failure::null_pointer("fh")).and_then(|opened| {
        opened.set(FILE_NULL);
        let (given, mut hints) = (info::read(info)?, Hints::default());
        hints.update(|key| given.text(key));
        Ok((path(name.ok_or_else(|| Failure::null_pointer("filename"))?), Mode::from_bits_retain(mode), hints))
    });
    let comm = comm_id(comm)?;
    // SAFETY: the program keeps to its thread level, and no call here holds the engine while it uses a file.
    let file = together(arguments, |arguments| unsafe { File::open(comm, arguments) })?;
    let handle = FileHandle(file.comm().to_bits());
    let record = Record { file, view: Mutex::new(Arc::new(GivenView::bytes()?)), split: Mutex::new(None) };
    lock(&FILES).insert(handle, Arc::new(record));
    opened.inspect(|opened| opened.set(handle));
    let mut objects = objects();
    let inherited = objects.handler(FILE_NULL.object());
    objects.set_handler(handle.object(), inherited)
}

pub(crate) fn file_close(file: &Cell<FileHandle>) -> Result {
    let record = find(file.get())?;
    // A split call that was begun and never ended runs to its end first.
    let split = lock(&record.split).take();
    split.map_or(Ok(()), |split| Ok::<_, Failure>(engine()?.free_request(split.request)?))?;
    let handle = file.replace(FILE_NULL);
    lock(&FILES).remove(&handle);
    let closed = record.file.close();
    let handler = objects().bound_handler(handle.object());
    objects().forget(handle.object());
    closed.map_err(|error| Failure::from(error).handled_by(handler))
}

pub(crate) fn file_delete(name: &CStr, info: InfoHandle) -> Result {
    info::read(info)?;
    Ok(rankwire_io::delete(path(name))?)
}
