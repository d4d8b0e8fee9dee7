//! The functions that glibc's loader calls.

use crate::substitution::{Decision, Step, Substitution};
use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_uint};
use rustix::fd::BorrowedFd;
use rustix::io::IoSlice;
use rustix::stdio::raw_stderr;

/// From `<link.h>`.
const LA_SER_ORIG: c_uint = 0x01;
const LA_SER_DEFAULT: c_uint = 0x40;

struct State(UnsafeCell<Option<Substitution>>);
// SAFETY: the loader calls us before there are threads, or with its lock held.
unsafe impl Sync for State {}

static STATE: State = State(UnsafeCell::new(None));

/// glibc gives a library's constructors the arguments of `main`, which is how we read the environment with no C library.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) = start;

unsafe extern "C" fn start(_: c_int, arguments: *const *const c_char, environment: *const *const c_char) {
    // SAFETY: both are arrays of C strings that a null pointer ends.
    let strings = |array: *const *const c_char| unsafe {
        let pointers = (0..).map(move |index| array.add(index).read());
        pointers.take_while(|text| !text.is_null()).map(|text| CStr::from_ptr(text).to_bytes())
    };
    let variable = |name: &[u8]| strings(environment).find_map(|entry| entry.strip_prefix(name)?.strip_prefix(b"="));
    let substitution = Substitution::new(strings(arguments).next().unwrap_or_default(), variable);
    // SAFETY: see `State`.
    unsafe { *STATE.0.get() = substitution };
}

/// Later versions of the interface changed nothing that we use, so we agree to whichever the loader has.
#[unsafe(no_mangle)]
extern "C" fn la_version(version: c_uint) -> c_uint {
    version
}

/// Returns the name that the loader is to use in place of `name`, or null for none. The loader has copied it before it
/// asks for another library.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const c_char, _cookie: *mut usize, flag: c_uint) -> *const c_char {
    // SAFETY: see `State`; and the loader passes a C string.
    let (Some(substitution), wanted) = (unsafe { (&mut *STATE.0.get(), CStr::from_ptr(name)) }) else { return name };
    let step = match flag {
        LA_SER_ORIG => Step::Request,
        LA_SER_DEFAULT => Step::LastResort,
        _ => Step::Candidate,
    };
    match substitution.decide(wanted, step) {
        Decision::Keep => name,
        Decision::Open(ours) => ours.as_ptr(),
        Decision::Refuse { who } => {
            let (path, reason) = (wanted.to_bytes(), b", an MPI that Rankwire cannot replace");
            let advice = b". It is not loaded, since each rank would run alone. Rebuild the program with mpicc\n";
            complain([b"rankwire: ", who, b" needs ", path, reason, advice]);
            core::ptr::null()
        }
    }
}

pub fn complain<const N: usize>(parts: [&[u8]; N]) {
    // SAFETY: the descriptor is only written to, and if it is closed that fails.
    let _ = rustix::io::writev(unsafe { BorrowedFd::borrow_raw(raw_stderr()) }, &parts.map(IoSlice::new));
}
