//! The functions that glibc's loader calls.

use crate::startup::{Startup, Strings};
use crate::static_tls::StaticTls;
use crate::substitution::{Decision, Step, Substitution};
use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_long, c_uint};
use rustix::fd::BorrowedFd;
use rustix::io::IoSlice;
use rustix::stdio::raw_stderr;

/// From `<link.h>`.
const LA_ACT_CONSISTENT: c_uint = 0;
const LA_SER_ORIG: c_uint = 0x01;
const LA_SER_DEFAULT: c_uint = 0x40;

/// The public start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    address: usize,
    path: *const c_char,
}

struct State<T>(UnsafeCell<Option<T>>);
// SAFETY: the loader calls us before there are threads, or with its lock held.
unsafe impl<T> Sync for State<T> {}

static SUBSTITUTION: State<Substitution> = State(UnsafeCell::new(None));
/// Present only until the libraries that the program starts with are loaded.
static STATIC_TLS: State<StaticTls> = State(UnsafeCell::new(None));

/// glibc gives a library's constructors the arguments of `main`, which is how we read the environment with no C library.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, Strings, Strings) = start;

unsafe extern "C" fn start(_: c_int, arguments: Strings, environment: Strings) {
    // SAFETY: see `State`. Only `STATIC_TLS` keeps `startup`, and is emptied before the program runs.
    unsafe {
        let startup = Startup::new(arguments, environment);
        *SUBSTITUTION.0.get() = Substitution::new(startup);
        *STATIC_TLS.0.get() = Some(StaticTls::new(startup));
    }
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
    let (Some(substitution), wanted) = (unsafe { (&mut *SUBSTITUTION.0.get(), CStr::from_ptr(name)) }) else {
        return name;
    };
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

/// Called for each object that has been mapped. The result says that we audit none of its symbols.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(object: &LinkMap, _namespace: c_long, _cookie: *mut usize) -> c_uint {
    // SAFETY: see `State`; and the path is a C string.
    let (static_tls, path) = unsafe { (&mut *STATIC_TLS.0.get(), CStr::from_ptr(object.path)) };
    // The program, which has its room already, and the kernel's vDSO have no path.
    if let Some(static_tls) = static_tls.as_mut().filter(|_| path.to_bytes().contains(&b'/')) {
        static_tls.add(path);
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_activity(cookie: &&LinkMap, activity: c_uint) {
    // The cookie is the first object of a namespace. Those of the auditors after us are complete before the program's.
    // SAFETY: the path is a C string.
    if activity == LA_ACT_CONSISTENT && unsafe { CStr::from_ptr(cookie.path) }.is_empty() {
        // SAFETY: see `State`.
        unsafe { *STATIC_TLS.0.get() = None };
    }
}

pub fn complain<const N: usize>(parts: [&[u8]; N]) {
    // SAFETY: the descriptor is only written to, and if it is closed that fails.
    let _ = rustix::io::writev(unsafe { BorrowedFd::borrow_raw(raw_stderr()) }, &parts.map(IoSlice::new));
}
