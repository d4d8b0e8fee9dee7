//! A file's size, group, mode, hints and pointers.

use super::opening::{find, together};
use crate::abi::*;
use crate::argument::unsigned;
use crate::calls::communicator::groups;
use crate::calls::object::info;
use crate::failure::{Result, fail};
use crate::handles::engine;
use rankwire_io::Whence;
use rankwire_objects::info::Info;
use std::os::unix::ffi::OsStrExt;

/// No size, place or offset of a file needs more than 63 bits.
fn give(value: rankwire_engine::Result<u64>, place: &Cell<i64>) -> Result {
    place.set(value?.cast_signed());
    Ok(())
}

fn origin(whence: c_int) -> Result<Whence> {
    match whence {
        SEEK_SET => Ok(Whence::Start),
        SEEK_CUR => Ok(Whence::Current),
        SEEK_END => Ok(Whence::End),
        _ => fail!(ERR_ARG, "whence is {whence}, which is none of MPI_SEEK_SET, MPI_SEEK_CUR and MPI_SEEK_END"),
    }
}

pub(crate) fn file_get_size(file: FileHandle, size: &Cell<i64>) -> Result {
    give(find(file)?.file.size(), size)
}

pub(crate) fn file_set_size(file: FileHandle, size: i64) -> Result {
    let record = find(file)?;
    together(unsigned(size, "size"), |size| record.file.set_size(size))
}

pub(crate) fn file_preallocate(file: FileHandle, size: i64) -> Result {
    let record = find(file)?;
    together(unsigned(size, "size"), |size| record.file.preallocate(size))
}

pub(crate) fn file_sync(file: FileHandle) -> Result {
    Ok(find(file)?.file.sync()?)
}

pub(crate) fn file_get_group(file: FileHandle, group: &Cell<GroupHandle>) -> Result {
    let comm = find(file)?.file.comm();
    let members = engine()?.group(comm)?;
    group.set(groups::create(members));
    Ok(())
}

pub(crate) fn file_get_amode(file: FileHandle, mode: &Cell<c_int>) -> Result {
    find(file).map(|record| mode.set(record.file.mode().bits()))
}

pub(crate) fn file_set_info(file: FileHandle, info: InfoHandle) -> Result {
    let (record, given) = (find(file)?, info::read(info)?);
    record.file.update_hints(|key| given.text(key));
    Ok(())
}

pub(crate) fn file_get_info(file: FileHandle, used: &Cell<InfoHandle>) -> Result {
    let record = find(file)?;
    let mut hints = Info::from_iter(record.file.hints().pairs());
    let name = record.file.path().as_os_str().as_bytes();
    if name.len() < MAX_INFO_VAL as usize {
        hints.set("filename", name);
    }
    used.set(info::create(hints.with_memory_kinds()));
    Ok(())
}

pub(crate) fn file_get_atomicity(file: FileHandle, flag: &Cell<c_int>) -> Result {
    find(file).map(|record| flag.set(record.file.is_atomic().into()))
}

pub(crate) fn file_set_atomicity(file: FileHandle, flag: c_int) -> Result {
    Ok(find(file)?.file.set_atomic(flag != 0)?)
}

pub(crate) fn file_seek(file: FileHandle, offset: i64, whence: c_int) -> Result {
    Ok(find(file)?.file.seek(offset, origin(whence)?)?)
}

pub(crate) fn file_seek_shared(file: FileHandle, offset: i64, whence: c_int) -> Result {
    let record = find(file)?;
    together(origin(whence).map(|whence| (offset, whence)), |target| record.file.seek_shared(target))
}

pub(crate) fn file_get_position(file: FileHandle, offset: &Cell<i64>) -> Result {
    give(find(file)?.file.position(), offset)
}

pub(crate) fn file_get_position_shared(file: FileHandle, offset: &Cell<i64>) -> Result {
    give(find(file)?.file.shared_position(), offset)
}

pub(crate) fn file_get_byte_offset(file: FileHandle, offset: i64, bytes: &Cell<i64>) -> Result {
    give(find(file)?.file.byte_offset(unsigned(offset, "offset")?), bytes)
}
