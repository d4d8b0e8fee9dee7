//! Reads and writes. Each of their forms is a [`Call`] that is run, started or begun.
//!
//! # Safety
//! In every function here and below, the buffer holds the elements and stays valid until the operation has ended.
#![allow(clippy::undocumented_unsafe_blocks, reason = "all pass on the promise above")]

pub(crate) mod reading;
pub(crate) mod writing;

use super::properties::unsigned;
use super::{Record, find, together};
use crate::abi::*;
use crate::argument::null;
use crate::calls::datatype::{buffer, registry};
use crate::calls::request;
use crate::failure::{Result, fail};
use crate::table::lock;
use rankwire_engine::{RequestId, Status};
use rankwire_io::{Direction, Participants, Position, Transfer};
use std::sync::Arc;

/// Where a call starts, as C says it.
#[derive(Clone, Copy)]
enum Place {
    At(i64),
    Individual,
    Shared,
}

/// A split collective call that has begun.
pub(super) struct Split {
    pub request: RequestId,
    /// The name of the function that ends it.
    ending: &'static str,
}

struct Call {
    file: FileHandle,
    direction: Direction,
    place: Place,
    memory: *const c_void,
    count: i64,
    datatype: DatatypeHandle,
}

impl Call {
    unsafe fn transfer(&self, record: &Record) -> Result<Transfer> {
        let memory = unsafe { buffer(self.memory, self.count, self.datatype) }?;
        let position = match self.place {
            Place::At(offset) => Position::At(unsigned(offset, "offset")?),
            Place::Individual => Position::Individual,
            Place::Shared => Position::Shared,
        };
        let datatype = if memory.is_empty() { BYTE } else { self.datatype };
        let view = Arc::clone(&lock(&record.view));
        let converter = unsafe { view.converter(self.direction, self.memory, datatype) }?;
        Ok(Transfer::new(self.direction, position, memory, registry::any(datatype)?).converted_by(converter))
    }

    unsafe fn run(self, participants: Participants, status: Option<&CStatus>) -> Result {
        let record = find(self.file)?;
        let bytes = together(unsafe { self.transfer(&record) }, |transfer| record.file.run(participants, transfer));
        if let Some(status) = status {
            let mut moved = Status::EMPTY;
            moved.bytes = *bytes.as_ref().unwrap_or(&0);
            status.set(&moved);
        }
        bytes.map(drop)
    }

    unsafe fn start(self, participants: Participants, started: Option<&Cell<RequestHandle>>) -> Result {
        started.inspect(|started| started.set(REQUEST_NULL));
        let record = find(self.file)?;
        let transfer = started.ok_or_else(|| null("request")).and_then(|_| unsafe { self.transfer(&record) });
        let id = together(transfer, |transfer| record.file.start(participants, transfer))?;
        started.inspect(|started| started.set(request::handle(id)));
        Ok(())
    }

    unsafe fn begin(self, ending: &'static str) -> Result {
        let record = find(self.file)?;
        let transfer = check_no_split(&record).and_then(|()| unsafe { self.transfer(&record) });
        let request = together(transfer, |transfer| record.file.start(Participants::All, transfer))?;
        *lock(&record.split) = Some(Split { request, ending });
        Ok(())
    }
}

fn check_no_split(record: &Record) -> Result {
    match *lock(&record.split) {
        Some(Split { ending, .. }) => fail!(ERR_IO, "a file has one split collective at a time: call {ending} first"),
        None => Ok(()),
    }
}

fn end(file: FileHandle, ending: &str, status: Option<&CStatus>) -> Result {
    let record = find(file)?;
    let Some(split) = lock(&record.split).take_if(|split| split.ending == ending) else {
        fail!(ERR_IO, "no split collective of this kind has begun on the file")
    };
    let completion = request::engine()?.wait(split.request)?;
    request::report(completion, status)
}
