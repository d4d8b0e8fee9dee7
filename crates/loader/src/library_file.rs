//! What a library's file says of itself.

use crate::names::{self, Name};
use core::ffi::CStr;
use elf::abi::{DT_SONAME, EI_NIDENT, PT_TLS};
use elf::file::{FileHeader, parse_ident};
use elf::segment::SegmentTable;
use elf::{ElfBytes, endian::NativeEndian};
use rustix::fs::{self, Access, Mode, OFlags};
use rustix::mm::{self, MapFlags, ProtFlags};

pub struct Contents {
    pub soname: Name,
    /// Every real MPI defines `PMPI_Init`. Profilers and the stubs of serial builds do not.
    pub is_mpi: bool,
}

pub fn exists(path: &CStr) -> bool {
    fs::access(path, Access::EXISTS).is_ok()
}

/// Nothing, if `path` is no library.
pub fn read(path: &CStr) -> Option<Contents> {
    let file = fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let length = usize::try_from(fs::fstat(&file).ok()?.st_size).ok()?;
    // SAFETY: the mapping is new, and nothing that `parse` returns refers to it. Like the loader, we trust that a library
    // is not rewritten while it is in use.
    unsafe {
        let start = mm::mmap(core::ptr::null_mut(), length, ProtFlags::READ, MapFlags::PRIVATE, &file, 0).ok()?;
        let contents = parse(core::slice::from_raw_parts(start.cast(), length));
        let _ = mm::munmap(start, length);
        contents
    }
}

fn parse(bytes: &[u8]) -> Option<Contents> {
    let file = ElfBytes::<NativeEndian>::minimal_parse(bytes).ok()?;
    let (symbols, strings) = file.dynamic_symbol_table().ok()??;
    let text = |offset: u64| strings.get_raw(offset as usize).unwrap_or_default();
    let soname = file.dynamic().ok()??.iter().find(|entry| entry.d_tag == DT_SONAME);
    Some(Contents {
        soname: soname.map_or(Name::Unrelated, |entry| names::classify(text(entry.d_val()))),
        is_mpi: symbols.iter().any(|symbol| !symbol.is_undefined() && text(symbol.st_name.into()) == b"PMPI_Init"),
    })
}

/// The room that the library's thread-local data takes in each thread. Every library of every process is asked, so this
/// reads only the header and the table of segments.
pub fn thread_local_bytes(path: &CStr) -> Option<usize> {
    let (file, mut bytes) = (fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?, [0; 1024]);
    let length = rustix::io::read(&file, &mut bytes).ok()?;
    let (identity, rest) = bytes[..length].split_at_checked(EI_NIDENT)?;
    let header = FileHeader::parse_tail(parse_ident::<NativeEndian>(identity).ok()?, rest).ok()?;
    let length = rustix::io::pread(&file, &mut bytes, header.e_phoff).ok()?;
    let segments = SegmentTable::new(header.endianness, header.class, &bytes[..length]);
    let segment = segments.iter().take(header.e_phnum.into()).find(|segment| segment.p_type == PT_TLS)?;
    usize::try_from(segment.p_memsz.saturating_add(segment.p_align)).ok()
}
