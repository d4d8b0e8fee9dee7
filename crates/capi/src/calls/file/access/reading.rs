//! The forms of a read.

use super::Place::{self, At, Individual, Shared};
use super::{Call, end};
use crate::abi::*;
use crate::failure::Result;
use rankwire_io::Direction;
use rankwire_io::Participants::{All, One};

type Memory = *mut c_void;

fn read(file: FileHandle, place: Place, memory: Memory, count: i64, datatype: DatatypeHandle) -> Call {
    Call { file, direction: Direction::Read, place, memory, count, datatype }
}

pub(crate) unsafe fn file_read(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    status: Option<&CStatus>,
) -> Result {
    unsafe { read(file, Individual, memory, count, datatype).run(One, status) }
}

pub(crate) unsafe fn file_read_at(
    file: FileHandle,
    offset: i64,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    status: Option<&CStatus>,
) -> Result {
    unsafe { read(file, At(offset), memory, count, datatype).run(One, status) }
}

pub(crate) unsafe fn file_read_shared(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    status: Option<&CStatus>,
) -> Result {
    unsafe { read(file, Shared, memory, count, datatype).run(One, status) }
}

pub(crate) unsafe fn file_read_all(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    status: Option<&CStatus>,
) -> Result {
    unsafe { read(file, Individual, memory, count, datatype).run(All, status) }
}

pub(crate) unsafe fn file_read_at_all(
    file: FileHandle,
    offset: i64,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    status: Option<&CStatus>,
) -> Result {
    unsafe { read(file, At(offset), memory, count, datatype).run(All, status) }
}

pub(crate) unsafe fn file_read_ordered(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    status: Option<&CStatus>,
) -> Result {
    unsafe { read(file, Shared, memory, count, datatype).run(All, status) }
}

pub(crate) unsafe fn file_iread(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    request: &Cell<RequestHandle>,
) -> Result {
    unsafe { read(file, Individual, memory, count, datatype).start(One, Some(request)) }
}

pub(crate) unsafe fn file_iread_at(
    file: FileHandle,
    offset: i64,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    request: &Cell<RequestHandle>,
) -> Result {
    unsafe { read(file, At(offset), memory, count, datatype).start(One, Some(request)) }
}

pub(crate) unsafe fn file_iread_shared(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    request: &Cell<RequestHandle>,
) -> Result {
    unsafe { read(file, Shared, memory, count, datatype).start(One, Some(request)) }
}

pub(crate) unsafe fn file_iread_all(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    request: Option<&Cell<RequestHandle>>,
) -> Result {
    unsafe { read(file, Individual, memory, count, datatype).start(All, request) }
}

pub(crate) unsafe fn file_iread_at_all(
    file: FileHandle,
    offset: i64,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    request: Option<&Cell<RequestHandle>>,
) -> Result {
    unsafe { read(file, At(offset), memory, count, datatype).start(All, request) }
}

pub(crate) unsafe fn file_read_all_begin(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
) -> Result {
    unsafe { read(file, Individual, memory, count, datatype).begin("MPI_File_read_all_end") }
}

pub(crate) fn file_read_all_end(file: FileHandle, _memory: Memory, status: Option<&CStatus>) -> Result {
    end(file, "MPI_File_read_all_end", status)
}

pub(crate) unsafe fn file_read_at_all_begin(
    file: FileHandle,
    offset: i64,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
) -> Result {
    unsafe { read(file, At(offset), memory, count, datatype).begin("MPI_File_read_at_all_end") }
}

pub(crate) fn file_read_at_all_end(file: FileHandle, _memory: Memory, status: Option<&CStatus>) -> Result {
    end(file, "MPI_File_read_at_all_end", status)
}

pub(crate) unsafe fn file_read_ordered_begin(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
) -> Result {
    unsafe { read(file, Shared, memory, count, datatype).begin("MPI_File_read_ordered_end") }
}

pub(crate) fn file_read_ordered_end(file: FileHandle, _memory: Memory, status: Option<&CStatus>) -> Result {
    end(file, "MPI_File_read_ordered_end", status)
}
