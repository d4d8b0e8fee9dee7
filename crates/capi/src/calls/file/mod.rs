//! Files: their handles, and their opening and closing.
//!
//! A file's handle has the bits of its own communicator's, so a request's error finds the file's handler. A collective
//! call goes through [`together`], which lets a rank with bad arguments take part.
#![allow(unsafe_code)]

pub(crate) mod access;
pub(crate) mod handlers;
pub(crate) mod properties;
pub(crate) mod views;

use super::info::{self, Info};
use super::{communicator, request};
use crate::abi::*;
use crate::argument::null;
use crate::failure::{Failure, Result};
use crate::table::lock;
use rankwire_io::{File, Hints, Mode};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

/// What C keeps for an open file.
struct Record {
    file: File,
    view: Mutex<Arc<views::Given>>,
    split: Mutex<Option<access::Split>>,
}

static FILES: Mutex<BTreeMap<FileHandle, Arc<Record>>> = Mutex::new(BTreeMap::new());

fn find(file: FileHandle) -> Result<Arc<Record>> {
    lock(&FILES).get(&file).cloned().ok_or_else(|| Failure::bad_handle(ERR_FILE, file))
}

/// Makes `call` even if the arguments are bad, in which case their failure is the one reported.
fn together<A, T>(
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

fn hint<'a>(info: &'a Info, key: &str) -> Option<&'a str> {
    str::from_utf8(info.get(key)?).ok()
}

pub(crate) fn file_open(
    comm: CommHandle,
    name: Option<&CStr>,
    mode: c_int,
    info: InfoHandle,
    opened: Option<&Cell<FileHandle>>,
) -> Result {
    let arguments = opened.ok_or_else(|| null("fh")).and_then(|opened| {
        opened.set(FILE_NULL);
        let (given, mut hints) = (info::read(info)?, Hints::default());
        hints.update(|key| hint(&given, key));
        Ok((path(name.ok_or_else(|| null("filename"))?), Mode::from_bits_retain(mode), hints))
    });
    let comm = communicator::id(comm)?;
    // SAFETY: the program keeps to its thread level, and no call here holds the engine while it uses a file.
    let file = together(arguments, |arguments| unsafe { File::open(comm, arguments) })?;
    let handle = FileHandle(file.comm().to_bits());
    let record = Record { file, view: Mutex::new(Arc::new(views::Given::bytes()?)), split: Mutex::new(None) };
    lock(&FILES).insert(handle, Arc::new(record));
    opened.inspect(|opened| opened.set(handle));
    handlers::inherit(handle)
}

pub(crate) fn file_close(file: &Cell<FileHandle>) -> Result {
    let record = find(file.get())?;
    // A split call that was begun and never ended runs to its end first.
    let split = lock(&record.split).take();
    split.map_or(Ok(()), |split| Ok::<_, Failure>(request::engine()?.free_request(split.request)?))?;
    let handle = file.replace(FILE_NULL);
    lock(&FILES).remove(&handle);
    // After a failure the handler stays, to hear of it.
    record.file.close()?;
    handlers::forget(handle);
    Ok(())
}

pub(crate) fn file_delete(name: &CStr, info: InfoHandle) -> Result {
    info::read(info)?;
    Ok(rankwire_io::delete(path(name))?)
}
