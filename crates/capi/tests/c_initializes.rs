//! Rust code shares the engine that C code has started. MPI starts once in a process, so this file has one test.
#![allow(unsafe_code)]

mod from_c;

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use from_c::*;
use rankwire::op;

unsafe extern "C" {
    fn MPI_Init(argc: *mut c_int, argv: *mut c_void) -> c_int;
    fn MPI_Finalize() -> c_int;
}

#[test]
fn rust_code_joins_in_and_gets_errors_once_c_has_finalized() -> rankwire::Result<()> {
    // SAFETY: both pointers may be null.
    assert_eq!(unsafe { MPI_Init(null_mut(), null_mut()) }, 0);
    let is_cleaned_up = clean_up_at_finalize();
    rankwire::run(|world| Ok(world.barrier()?));
    assert!(is_thread_main() && !is_cleaned_up());

    let (mpi, mut made_in_c) = (rankwire::init()?, null_mut());
    assert_eq!(MPI_Comm_dup(WORLD, &mut made_in_c), 0);
    let comm = mpi.comm_from_c(made_in_c)?.duplicate()?;
    let pending = comm.start(op::receive(vec![0u8], 0, 0))?;
    // SAFETY: no other call is under way.
    assert_eq!(unsafe { MPI_Finalize() }, 0);
    assert!(is_cleaned_up());
    for outcome in [comm.barrier(), pending.wait().map(drop)] {
        assert_eq!(outcome.unwrap_err().to_string(), "MPI has been finalized");
    }
    Ok(())
}
