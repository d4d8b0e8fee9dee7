//! Reads and writes. Each of their forms is a [`Call`] that is run, started or begun.
//!
//! # Safety
//! In every function here, the buffer holds the elements and stays valid until the operation has ended.
#![allow(clippy::undocumented_unsafe_blocks, reason = "all pass on the promise above")]

use super::opening::{Record, Split, find, together};
use crate::abi::*;
use crate::argument::unsigned;
use crate::calls::datatype::{Data, registry};
use crate::calls::request;
use crate::failure::{Failure, Result, fail};
use crate::handles::{engine, lock};
use rankwire_engine::Status;
use rankwire_io::Participants::{All, One};
use rankwire_io::{Direction, Participants, Position, Transfer};
use std::sync::Arc;

/// Where a call starts, as C says it.
#[derive(Clone, Copy)]
enum Place {
    At(i64),
    Individual,
    Shared,
}

type Started<'a> = Option<&'a Cell<RequestHandle>>;

struct Call {
    file: FileHandle,
    direction: Direction,
    place: Place,
    data: Data,
}

impl Call {
    unsafe fn transfer(&self, record: &Record) -> Result<Transfer> {
        let (Data(base, _, datatype), memory) = (self.data, unsafe { self.data.buffer() }?);
        let position = match self.place {
            Place::At(offset) => Position::At(unsigned(offset, "offset")?),
            Place::Individual => Position::Individual,
            Place::Shared => Position::Shared,
        };
        let datatype = if memory.is_empty() { BYTE } else { datatype };
        let view = Arc::clone(&lock(&record.view));
        let converter = unsafe { view.converter(self.direction, base, datatype) }?;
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

    unsafe fn start(self, participants: Participants, started: Started) -> Result {
        started.inspect(|started| started.set(REQUEST_NULL));
        let record = find(self.file)?;
        let transfer =
            started.ok_or_else(|| Failure::null_pointer("request")).and_then(|_| unsafe { self.transfer(&record) });
        let id = together(transfer, |transfer| record.file.start(participants, transfer))?;
        started.inspect(|started| started.set(request::handle(id)));
        Ok(())
    }

    unsafe fn begin(self, ending: &'static str) -> Result {
        let record = find(self.file)?;
        let transfer = check_no_split(&record).and_then(|()| unsafe { self.transfer(&record) });
        let request = together(transfer, |transfer| record.file.start(All, transfer))?;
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
    let completion = engine()?.wait(split.request)?;
    request::report(completion, status)
}

/// Defines functions from their direction, their place and the method of [`Call`] that carries them out.
macro_rules! accesses {
    ($(
        $name:ident: $direction:ident $place:ident $(($offset:ident))?,
        $method:ident($how:expr $(, $last:ident: $type:ty)?);
    )*) => {$(
        pub(crate) unsafe fn $name(file: FileHandle, $($offset: i64,)? data: Data, $($last: $type)?) -> Result {
            let (direction, place) = (Direction::$direction, Place::$place $(($offset))?);
            unsafe { Call { file, direction, place, data }.$method($how $(, $last.into())?) }
        }
    )*};
}

macro_rules! ends {
    ($($name:ident: $c_name:literal;)*) => {$(
        pub(crate) fn $name(file: FileHandle, status: Option<&CStatus>) -> Result {
            end(file, $c_name, status)
        }
    )*};
}

accesses! {
    file_read: Read Individual, run(One, status: Option<&CStatus>);
    file_read_at: Read At(offset), run(One, status: Option<&CStatus>);
    file_read_shared: Read Shared, run(One, status: Option<&CStatus>);
    file_read_all: Read Individual, run(All, status: Option<&CStatus>);
    file_read_at_all: Read At(offset), run(All, status: Option<&CStatus>);
    file_read_ordered: Read Shared, run(All, status: Option<&CStatus>);
    file_iread: Read Individual, start(One, request: &Cell<RequestHandle>);
    file_iread_at: Read At(offset), start(One, request: &Cell<RequestHandle>);
    file_iread_shared: Read Shared, start(One, request: &Cell<RequestHandle>);
    file_iread_all: Read Individual, start(All, request: Started);
    file_iread_at_all: Read At(offset), start(All, request: Started);
    file_read_all_begin: Read Individual, begin("MPI_File_read_all_end");
    file_read_at_all_begin: Read At(offset), begin("MPI_File_read_at_all_end");
    file_read_ordered_begin: Read Shared, begin("MPI_File_read_ordered_end");
}

accesses! {
    file_write: Write Individual, run(One, status: Option<&CStatus>);
    file_write_at: Write At(offset), run(One, status: Option<&CStatus>);
    file_write_shared: Write Shared, run(One, status: Option<&CStatus>);
    file_write_all: Write Individual, run(All, status: Option<&CStatus>);
    file_write_at_all: Write At(offset), run(All, status: Option<&CStatus>);
    file_write_ordered: Write Shared, run(All, status: Option<&CStatus>);
    file_iwrite: Write Individual, start(One, request: &Cell<RequestHandle>);
    file_iwrite_at: Write At(offset), start(One, request: &Cell<RequestHandle>);
    file_iwrite_shared: Write Shared, start(One, request: &Cell<RequestHandle>);
    file_iwrite_all: Write Individual, start(All, request: Started);
    file_iwrite_at_all: Write At(offset), start(All, request: Started);
    file_write_all_begin: Write Individual, begin("MPI_File_write_all_end");
    file_write_at_all_begin: Write At(offset), begin("MPI_File_write_at_all_end");
    file_write_ordered_begin: Write Shared, begin("MPI_File_write_ordered_end");
}

ends! {
    file_read_all_end: "MPI_File_read_all_end";
    file_read_at_all_end: "MPI_File_read_at_all_end";
    file_read_ordered_end: "MPI_File_read_ordered_end";
    file_write_all_end: "MPI_File_write_all_end";
    file_write_at_all_end: "MPI_File_write_at_all_end";
    file_write_ordered_end: "MPI_File_write_ordered_end";
}
