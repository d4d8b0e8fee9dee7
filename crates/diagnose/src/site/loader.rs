//! What the dynamic loader and the unwinder know of an address, with no debug information.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::without_provenance_mut;
use std::string::String;

unsafe extern "C" {
    fn _Unwind_FindEnclosingFunction(address: *mut c_void) -> *mut c_void;
}

/// Where an address of code lies.
#[derive(Default)]
pub(crate) struct CodeLocation {
    /// The path of its executable or library.
    pub path: String,
    pub module_start: usize,
    pub is_in_executable: bool,
}

impl CodeLocation {
    /// The name of its executable or library, without the folder.
    pub fn module(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// # Safety
/// `name` is null, or is one of the loader's. Only another thread's `dlclose` of that very module could free it.
unsafe fn copy_name(name: *const c_char) -> Option<String> {
    // SAFETY: the loader's names are terminated.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into())
}

struct Search {
    address: usize,
    modules_seen: usize,
    found: CodeLocation,
}

unsafe extern "C" fn look_at_module(module: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader passes a module with its headers, and `locate` passes its search.
    let (module, search, headers) = unsafe {
        (
            &*module,
            &mut *search.cast::<Search>(),
            core::slice::from_raw_parts((*module).dlpi_phdr, (*module).dlpi_phnum.into()),
        )
    };
    let segments = headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
        let start = module.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
        start..start + header.p_memsz as usize
    });
    search.modules_seen += 1;
    if !segments.clone().any(|segment| segment.contains(&search.address)) {
        return 0;
    }
    // The executable comes first, and has no name here.
    let is_in_executable = search.modules_seen == 1;
    let path = match is_in_executable {
        true => std::env::args_os().next().map(|name| name.to_string_lossy().into()),
        // SAFETY: the name is the loader's.
        false => unsafe { copy_name(module.dlpi_name) },
    };
    let module_start = segments.map(|segment| segment.start).min().unwrap_or(0);
    search.found = CodeLocation { path: path.unwrap_or_default(), module_start, is_in_executable };
    1
}

pub(crate) fn locate(address: usize) -> CodeLocation {
    let mut search = Search { address, modules_seen: 0, found: CodeLocation::default() };
    // SAFETY: the function takes a `Search`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(look_at_module), (&raw mut search).cast()) };
    search.found
}

/// The function that holds `address`, if that is exported. The loader reads all of the module's symbols for it, which
/// in a large library takes a tenth of a millisecond.
pub(crate) fn export_at(address: usize) -> Option<String> {
    // SAFETY: all zeros are a valid `Dl_info`, the address is only looked up, and the name is the loader's.
    unsafe {
        let mut info: libc::Dl_info = core::mem::zeroed();
        libc::dladdr(without_provenance_mut(address), &mut info);
        copy_name(info.dli_sname)
    }
}

/// The start of the function that a call returns into.
pub(crate) fn function_start(return_address: usize) -> Option<usize> {
    // SAFETY: the address is only looked up.
    Some(unsafe { _Unwind_FindEnclosingFunction(without_provenance_mut(return_address)) }.addr()).filter(|&at| at != 0)
}
