//! Finds out whether the program has loaded the CUDA driver, which it may do at any time.
//!
//! Every buffer of every call asks, so the usual answer takes two loads: the dynamic loader's list of libraries still
//! ends where it did.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

const DRIVER: &[u8] = b"libcuda.so";

/// The public start of the loader's `struct link_map`.
#[repr(C)]
struct LinkMap {
    address: usize,
    name: *const c_char,
    dynamic: *const c_void,
    next: AtomicPtr<LinkMap>,
}

/// What [`may_be_loaded`] looks at: [`NEVER`], [`ALWAYS`], or the link from a library that was the last one loaded at a
/// time when the driver was not.
static WATCHED: AtomicPtr<AtomicPtr<LinkMap>> = AtomicPtr::new((&raw const NEVER).cast_mut());
static NEVER: AtomicPtr<LinkMap> = AtomicPtr::new(ptr::null_mut());
static ALWAYS: AtomicPtr<LinkMap> = AtomicPtr::new(ptr::dangling_mut());
/// How many libraries had ever been loaded at the last search.
static SEARCHED_AT: AtomicU64 = AtomicU64::new(0);

/// Whether this host has NVIDIA's driver. Without it no buffer can be on a GPU. It loads nothing.
pub fn is_installed() -> bool {
    static INSTALLED: OnceLock<bool> = OnceLock::new();
    // The second is there before the first program has made the device files, and the third under Windows.
    let has_file = || ["/dev/nvidiactl", "/proc/driver/nvidia", "/dev/dxg"].iter().any(|file| Path::new(file).exists());
    *INSTALLED.get_or_init(|| has_file() || find_driver().is_some())
}

/// Comes before [`may_be_loaded`].
pub fn watch_for_driver() {
    if is_installed() {
        // Before the search, so that a driver that another thread is loading is found by it or else follows this library.
        let last = pin_last_library().filter(|_| find_driver().is_none());
        WATCHED.store(ptr::from_ref(last.unwrap_or(&ALWAYS)).cast_mut(), Relaxed);
    }
}

/// `false` if the program has certainly not loaded the driver.
#[inline(always)]
pub fn may_be_loaded() -> bool {
    // SAFETY: whichever it points to lives for ever.
    !unsafe { &*WATCHED.load(Relaxed) }.load(Relaxed).is_null()
}

/// The driver's library, if the program has loaded it. It then stays loaded.
pub(crate) fn driver_library() -> Option<NonNull<c_void>> {
    let loads = loads_so_far();
    if SEARCHED_AT.load(Relaxed) == loads {
        return None;
    }
    let library = find_driver();
    if library.is_none() {
        SEARCHED_AT.store(loads, Relaxed);
    }
    library
}

fn find_driver() -> Option<NonNull<c_void>> {
    open_last(|path| path.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(DRIVER)))
}

/// A handle, which is never closed, of the last loaded library whose path `suits`.
fn open_last(suits: impl Fn(&[u8]) -> bool) -> Option<NonNull<c_void>> {
    let mut found: Option<CString> = None;
    visit_libraries(&mut |info| {
        // SAFETY: the loader's names are C strings.
        let path = unsafe { CStr::from_ptr(info.dlpi_name) };
        if suits(path.to_bytes()) {
            found = Some(path.into());
        }
        true
    });
    // SAFETY: the name is a C string, and no code is loaded or run.
    found.and_then(|path| NonNull::new(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }))
}

/// Shows `visit` each loaded library in order, until it says `false`.
fn visit_libraries(mut visit: &mut dyn FnMut(&libc::dl_phdr_info) -> bool) {
    unsafe extern "C" fn call(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes its own record, and the pointer that it was given below.
        unsafe { (!(*visit.cast::<&mut dyn FnMut(&libc::dl_phdr_info) -> bool>())(&*info)).into() }
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

fn loads_so_far() -> u64 {
    let mut loads = 0;
    visit_libraries(&mut |info| {
        loads = info.dlpi_adds;
        false
    });
    loads
}

/// Keeps the last library loaded, so that its record can be watched. That happens to one library of a process only,
/// since a program may count on unloading those that it loads later.
fn pin_last_library() -> Option<&'static AtomicPtr<LinkMap>> {
    let (handle, mut record) = (open_last(|_| true)?, ptr::null::<LinkMap>());
    // SAFETY: the request stores a pointer to the library's record, which lives as long as the handle.
    unsafe {
        libc::dlinfo(handle.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut record).cast());
        record.as_ref().map(|record| &record.next)
    }
}
