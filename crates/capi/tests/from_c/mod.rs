//! The C functions, as C code in a Rust program would call them.

use std::ffi::{c_int, c_void};
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::atomic::{AtomicBool, Ordering};

use mpi_abi as _;

pub type Handle = *mut c_void;
type Delete = extern "C" fn(Handle, c_int, *mut c_void, *mut c_void) -> c_int;

pub const WORLD: Handle = without_provenance_mut(0x101);
const SELF: Handle = without_provenance_mut(0x102);

// SAFETY: these are the standard's prototypes. The library checks handles, and follows no attribute's pointer.
unsafe extern "C" {
    pub safe fn MPI_Comm_dup(comm: Handle, new: &mut Handle) -> c_int;
    safe fn MPI_Barrier(comm: Handle) -> c_int;
    safe fn MPI_Is_thread_main(flag: &mut c_int) -> c_int;
    safe fn MPI_Comm_create_keyval(copy: *mut c_void, delete: Delete, key: &mut c_int, state: *mut c_void) -> c_int;
    safe fn MPI_Comm_set_attr(comm: Handle, key: c_int, value: *mut c_void) -> c_int;
}

pub fn is_thread_main() -> bool {
    let mut flag = -1;
    assert_eq!(MPI_Is_thread_main(&mut flag), 0);
    flag == 1
}

/// Does what a library does to clean up at finalize. The result says whether its callback has run, with MPI working.
pub fn clean_up_at_finalize() -> impl Fn() -> bool {
    static CLEANED: AtomicBool = AtomicBool::new(false);
    extern "C" fn delete(comm: Handle, _key: c_int, _value: *mut c_void, _state: *mut c_void) -> c_int {
        assert!(comm == SELF && !CLEANED.swap(true, Ordering::Relaxed));
        MPI_Barrier(WORLD)
    }
    let mut key = 0;
    assert_eq!(MPI_Comm_create_keyval(null_mut(), delete, &mut key, null_mut()), 0);
    assert_eq!(MPI_Comm_set_attr(SELF, key, null_mut()), 0);
    || CLEANED.load(Ordering::Relaxed)
}
