//! The forms of a write.

use super::Place::{self, At, Individual, Shared};
use super::{Call, end};
use crate::abi::*;
use crate::failure::Result;
use rankwire_io::Direction;
use rankwire_io::Participants::{All, One};

type Memory = *const c_void;

fn write(file: FileHandle, place: Place, memory: Memory, count: i64, datatype: DatatypeHandle) -> Call {
    Call { file, direction: Direction::Write, place, memory, count, datatype }
}

pub(crate) unsafe fn file_write(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    status: Option<&CStatus>,
) -> Result {
    unsafe { write(file, Individual, memory, count, datatype).run(One, status) }
}

pub(crate) unsafe fn file_write_at(
    file: FileHandle,
    offset: i64,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    status: Option<&CStatus>,
) -> Result {
    unsafe { write(file, At(offset), memory, count, datatype).run(One, status) }
}

pub(crate) unsafe fn file_write_shared(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    status: Option<&CStatus>,
) -> Result {
    unsafe { write(file, Shared, memory, count, datatype).run(One, status) }
}

pub(crate) unsafe fn file_write_all(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    status: Option<&CStatus>,
) -> Result {
    unsafe { write(file, Individual, memory, count, datatype).run(All, status) }
}

pub(crate) unsafe fn file_write_at_all(
    file: FileHandle,
    offset: i64,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    status: Option<&CStatus>,
) -> Result {
    unsafe { write(file, At(offset), memory, count, datatype).run(All, status) }
}

pub(crate) unsafe fn file_write_ordered(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    status: Option<&CStatus>,
) -> Result {
    unsafe { write(file, Shared, memory, count, datatype).run(All, status) }
}

pub(crate) unsafe fn file_iwrite(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    request: &Cell<RequestHandle>,
) -> Result {
    unsafe { write(file, Individual, memory, count, datatype).start(One, Some(request)) }
}

pub(crate) unsafe fn file_iwrite_at(
    file: FileHandle,
    offset: i64,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    request: &Cell<RequestHandle>,
) -> Result {
    unsafe { write(file, At(offset), memory, count, datatype).start(One, Some(request)) }
}

pub(crate) unsafe fn file_iwrite_shared(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    request: &Cell<RequestHandle>,
) -> Result {
    unsafe { write(file, Shared, memory, count, datatype).start(One, Some(request)) }
}

pub(crate) unsafe fn file_iwrite_all(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    request: Option<&Cell<RequestHandle>>,
) -> Result {
    unsafe { write(file, Individual, memory, count, datatype).start(All, request) }
}

pub(crate) unsafe fn file_iwrite_at_all(
    file: FileHandle,
    offset: i64,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
    request: Option<&Cell<RequestHandle>>,
) -> Result {
    unsafe { write(file, At(offset), memory, count, datatype).start(All, request) }
}

pub(crate) unsafe fn file_write_all_begin(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
) -> Result {
    unsafe { write(file, Individual, memory, count, datatype).begin("MPI_File_write_all_end") }
}

pub(crate) fn file_write_all_end(file: FileHandle, _memory: Memory, status: Option<&CStatus>) -> Result {
    end(file, "MPI_File_write_all_end", status)
}

pub(crate) unsafe fn file_write_at_all_begin(
    file: FileHandle,
    offset: i64,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
) -> Result {
    unsafe { write(file, At(offset), memory, count, datatype).begin("MPI_File_write_at_all_end") }
}

pub(crate) fn file_write_at_all_end(file: FileHandle, _memory: Memory, status: Option<&CStatus>) -> Result {
    end(file, "MPI_File_write_at_all_end", status)
}

pub(crate) unsafe fn file_write_ordered_begin(
    file: FileHandle,
    memory: Memory,
    count: i64,
    datatype: DatatypeHandle,
) -> Result {
    unsafe { write(file, Shared, memory, count, datatype).begin("MPI_File_write_ordered_end") }
}

pub(crate) fn file_write_ordered_end(file: FileHandle, _memory: Memory, status: Option<&CStatus>) -> Result {
    end(file, "MPI_File_write_ordered_end", status)
}
