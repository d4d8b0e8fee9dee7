//! Reads what other processes have [allocated](crate::allocate), with no help of theirs and no call to the kernel once the
//! memory is mapped.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::RawFd;

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, Resource, getrlimit, pidfd_getfd, pidfd_open};

use crate::Mapping;

/// Enough for a send buffer of each rank of a large host, and far below the kernel's limit of 65,530 mappings.
const MOST_MAPPINGS: usize = 1024;
/// When there are that many, those go that have not been used for so many reads. Mapping anew costs more than a message in
/// frames, so those that are in use are not replaced.
const READS_TO_EXPIRE: u64 = 4 * MOST_MAPPINGS as u64;

/// A key counts offsets in these. They divide every page, so an address tells the rest.
const UNIT: usize = 4096;
const UNIT_BITS: u32 = 24;
const DESCRIPTOR_BITS: u32 = 16;

/// Names a place in a process's heap: the file, its descriptor in that process, and the offset. It is never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u64);

impl Key {
    /// `None` unless all fit. `serial` is not 0.
    pub(crate) fn new(descriptor: RawFd, serial: u64, offset: usize) -> Option<Self> {
        let (descriptor, units) = (descriptor as u64, (offset / UNIT) as u64);
        let fits = serial >> (u64::BITS - DESCRIPTOR_BITS - UNIT_BITS) == 0
            && descriptor >> DESCRIPTOR_BITS == 0
            && units >> UNIT_BITS == 0;
        fits.then_some(Self((serial << DESCRIPTOR_BITS | descriptor) << UNIT_BITS | units))
    }

    fn file(self) -> u64 {
        self.0 >> UNIT_BITS
    }

    fn descriptor(self) -> RawFd {
        (self.file() % (1 << DESCRIPTOR_BITS)) as RawFd
    }

    fn offset(self, address: u64) -> usize {
        (self.0 % (1 << UNIT_BITS)) as usize * UNIT + address as usize % UNIT
    }
}

struct MappedFile {
    mapping: Mapping,
    bytes: usize,
    last_read: u64,
}

/// The files of other processes' heaps that this one has mapped.
#[derive(Default)]
pub struct PeerHeaps {
    /// By process and file.
    files: BTreeMap<(u32, u64), MappedFile>,
    reads: u64,
}

/// It needs the same permission as reading the process's memory through the kernel.
fn map(pid: u32, key: Key) -> io::Result<MappedFile> {
    if getrlimit(Resource::As).current.is_some() {
        return Err(io::Error::other("`ulimit -v` leaves the address space to the program"));
    }
    let process = pidfd_open(Pid::from_raw(pid as i32).ok_or(io::ErrorKind::NotFound)?, PidfdFlags::empty())?;
    let file = File::from(pidfd_getfd(process, key.descriptor(), PidfdGetfdFlags::empty())?);
    let bytes = file.metadata()?.len() as usize;
    let mapping = Mapping::shared(&file, 0..bytes, 1)?;
    mapping.leave_out_of_dumps();
    Ok(MappedFile { mapping, bytes, last_read: 0 })
}

impl PeerHeaps {
    /// Where this process can read `length` bytes that process `pid` has at `address`, and has given `key` for. They stay
    /// there until the next call. `None` means that there is no room for another mapping.
    pub fn find(&mut self, pid: u32, key: Key, address: u64, length: usize) -> io::Result<Option<*const u8>> {
        let (name, offset) = ((pid, key.file()), key.offset(address));
        self.reads += 1;
        if !self.files.contains_key(&name) {
            // The descriptor was that of an earlier file, which has been freed.
            let is_replaced =
                |&(of, file): &(u32, u64)| of == pid && Key(file << UNIT_BITS).descriptor() == key.descriptor();
            let is_full = self.files.len() >= MOST_MAPPINGS;
            self.files
                .retain(|name, it| !(is_replaced(name) || is_full && self.reads - it.last_read > READS_TO_EXPIRE));
            if self.files.len() >= MOST_MAPPINGS {
                return Ok(None);
            }
            self.files.insert(name, map(pid, key)?);
        }
        let file = self.files.get_mut(&name).filter(|file| offset <= file.bytes && length <= file.bytes - offset);
        let file = file.ok_or(io::ErrorKind::InvalidInput)?;
        file.last_read = self.reads;
        Ok(Some(file.mapping.start().wrapping_add(offset)))
    }
}

#[cfg(test)]
#[allow(unsafe_code)]
mod tests {
    use std::alloc::Layout;
    use std::slice;

    use super::*;
    use crate::{allocate, free, key};

    #[test]
    fn bytes_are_found_where_their_owner_wrote_them_as_files_come_and_go() {
        let (mut heaps, pid) = (PeerHeaps::default(), std::process::id());
        for round in 1..20_usize {
            let (bytes, skipped) = ((33 << 20) + round, round * 5003);
            let start = allocate(Layout::from_size_align(bytes, 16).unwrap()).unwrap().wrapping_add(skipped);
            // SAFETY: they lie in the allocation.
            unsafe { start.write_bytes(round as u8, 100) };
            let (key, address) = (key(start, 100).unwrap(), start.addr() as u64);
            let found = match heaps.find(pid, key, address, 100) {
                Err(cause) if matches!(cause.raw_os_error(), Some(1 | 38)) => return eprintln!("skipped: {cause}"),
                found => found.unwrap().unwrap(),
            };
            // SAFETY: the same, from one byte earlier.
            let read = unsafe { slice::from_raw_parts(found.wrapping_sub(1), 101) };
            assert!(found != start && read[0] == 0 && read[1..] == [round as u8; 100]);
            assert!(heaps.find(pid, key, address, bytes).is_err());
            assert!(free(start.wrapping_sub(skipped)));
            assert_eq!(heaps.files[&(pid, key.file())].bytes, bytes);
            // SAFETY: it is still mapped here.
            assert_eq!(unsafe { found.read_volatile() }, 0, "a freed file keeps no pages");
        }
        assert_eq!(key(&0, 1), None);
    }
}
