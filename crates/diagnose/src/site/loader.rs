//! What the dynamic loader and the unwinder know of an address, with no debug information.

use core::ffi::{CStr, c_char, c_void};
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
    /// The function that holds it, if that is exported.
    pub export: Option<String>,
}

impl CodeLocation {
    /// The name of its executable or library, without the folder.
    pub fn module(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_in_executable(&self) -> bool {
        // SAFETY: the call only reads what the kernel gave the process.
        self.module_start == locate(unsafe { libc::getauxval(libc::AT_ENTRY) } as usize).module_start
    }
}

pub(crate) fn locate(address: usize) -> CodeLocation {
    // SAFETY: the loader's names are terminated, and are copied at once. Only another thread's `dlclose` of that very
    // module could free them meanwhile.
    let text = |name: *const c_char| (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy());
    // SAFETY: all zeros are a valid `Dl_info`.
    let mut info: libc::Dl_info = unsafe { core::mem::zeroed() };
    // SAFETY: the address is only looked up.
    if unsafe { libc::dladdr(without_provenance_mut(address), &mut info) } == 0 {
        return CodeLocation::default();
    }
    let path = text(info.dli_fname).unwrap_or_default().into();
    CodeLocation { path, module_start: info.dli_fbase.addr(), export: text(info.dli_sname).map(String::from) }
}

/// The start of the function that a call returns into.
pub(crate) fn function_start(return_address: usize) -> Option<usize> {
    // SAFETY: the address is only looked up.
    Some(unsafe { _Unwind_FindEnclosingFunction(without_provenance_mut(return_address)) }.addr()).filter(|&at| at != 0)
}
