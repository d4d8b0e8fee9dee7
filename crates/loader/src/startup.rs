//! The arguments and environment that the kernel gave this process, and starting it again with them.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::{ptr, slice};
use rustix::fs::{self, CWD, Mode, OFlags, readlinkat_raw};
use rustix::io::read;
use rustix::mm::{self, MapFlags, ProtFlags};
use syscalls::{Sysno, syscall};

const PATH_MAX: usize = 4096;
/// The key, in the auxiliary vector, of the address of the program's interpreter.
const AT_BASE: usize = 7;

pub type Strings = *const *const c_char;

#[derive(Clone, Copy)]
pub struct Startup {
    arguments: Strings,
    environment: Strings,
}

impl Startup {
    /// # Safety
    /// These must be the arrays on the process's first stack, and the result must not be used once the program runs.
    pub unsafe fn new(arguments: Strings, environment: Strings) -> Self {
        Self { arguments, environment }
    }

    fn strings(&self, array: Strings) -> impl Iterator<Item = &CStr> {
        // SAFETY: both our arrays hold C strings, and a null pointer ends them.
        (0..).map_while(move |index| unsafe {
            let text = array.add(index).read();
            (!text.is_null()).then(|| CStr::from_ptr(text))
        })
    }

    pub fn program(&self) -> &[u8] {
        self.strings(self.arguments).next().unwrap_or_default().to_bytes()
    }

    pub fn variable(&self, name: &[u8]) -> Option<&[u8]> {
        self.strings(self.environment).find_map(|entry| value_of(name, entry))
    }

    /// Executes this program again, with `item` at the end of the colon-separated variable `name`. Returns if that fails.
    pub fn restart_with_appended(&self, name: &[u8], item: &[u8]) -> Option<()> {
        // Executing the link itself would name the process "exe".
        let mut program = [MaybeUninit::uninit(); PATH_MAX];
        let (program, _) = readlinkat_raw(CWD, c"/proc/self/exe", &mut program).ok()?;
        let program = joined(&[program])?;

        let old = self.variable(name).unwrap_or_default();
        let new = joined(&[name, b"=", old, if old.is_empty() { b"" } else { b":" }, item])?;
        let others = || self.strings(self.environment).filter(|entry| value_of(name, entry).is_none());
        let addresses = others().map(|entry| entry.as_ptr().expose_provenance()).chain([new.expose_provenance()]);
        let environment = null_terminated(others().count() + 1, addresses)?;
        // SAFETY: it is given a C string, and two arrays of them that a null pointer ends.
        unsafe { syscall!(Sysno::execve, program, self.arguments, environment) }.ok().map(drop)
    }
}

/// Whether the command was `ld.so PROGRAM`, as in `ldd`. The loader has then taken its own arguments out.
pub fn is_loader_itself() -> bool {
    let mut vector = [0; 1024];
    let length = fs::open(c"/proc/self/auxv", OFlags::CLOEXEC, Mode::empty()).and_then(|file| read(file, &mut vector));
    let (words, _) = vector[..length.unwrap_or(0)].as_chunks();
    let mut entries = words.as_chunks::<2>().0.iter().map(|entry| entry.map(usize::from_ne_bytes));
    !entries.any(|[key, value]| key == AT_BASE && value != 0)
}

fn value_of<'a>(name: &[u8], entry: &'a CStr) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name)?.strip_prefix(b"=")
}

fn joined(parts: &[&[u8]]) -> Option<*const u8> {
    null_terminated(parts.iter().map(|part| part.len()).sum(), parts.iter().copied().flatten().copied())
}

/// Copies `count` items to new memory, which is never freed, and puts a zero after them.
fn null_terminated<T>(count: usize, items: impl Iterator<Item = T>) -> Option<*const T> {
    let (bytes, access) = ((count + 1) * size_of::<T>(), ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: the mapping is new, zeroed, aligned to a page, and has room for the slice.
    let room = unsafe {
        let start = mm::mmap_anonymous(ptr::null_mut(), bytes, access, MapFlags::PRIVATE).ok()?;
        slice::from_raw_parts_mut(start.cast::<MaybeUninit<T>>(), count + 1)
    };
    room[..count].iter_mut().zip(items).for_each(|(place, item)| _ = place.write(item));
    Some(room.as_ptr().cast())
}
