//! What the layers use of the C library beside the standard's functions.

use rankwire_abi::extensions::{Call, Extensions};
use rankwire_abi::*;

unsafe extern "C" {
    #[link_name = "rankwire_extensions"]
    pub safe static EXTENSIONS: Extensions;
}

/// Raises an error on `comm`, or with `COMM_NULL` on no object, and returns its code in the standard ABI.
pub fn raise(call: &'static CStr, comm: CommHandle, class: c_int, message: &CStr) -> c_int {
    // SAFETY: both strings are terminated, and the name is never freed.
    unsafe { (EXTENSIONS.raise)(call.as_ptr(), comm, class, message.as_ptr()) }
}

const LACKING: &CStr = c"this is an extension of another MPI, which Rankwire does not have";

/// What a missing extension does in C.
///
/// # Safety
/// `call` is a constant string.
pub unsafe fn refuse(call: Call) -> c_int {
    // SAFETY: the caller's promise.
    raise(unsafe { CStr::from_ptr(call) }, COMM_NULL, ERR_UNSUPPORTED_OPERATION, LACKING)
}

/// What one does that has no way to return an error code.
#[unsafe(export_name = "common_abort")]
unsafe extern "C" fn abort(call: Call) -> ! {
    // SAFETY: the generated callers pass a constant string.
    unsafe { (EXTENSIONS.abort)(call, LACKING.as_ptr()) }
}
