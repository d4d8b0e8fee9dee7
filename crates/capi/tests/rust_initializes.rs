//! C code shares the engine that Rust code has started. MPI starts once in a process, so this file has one test.
#![allow(unsafe_code)]

mod from_c;

use std::ffi::c_int;
use std::ptr::{null_mut, without_provenance_mut};

use from_c::*;
use rankwire::op;

const BYTE: Handle = without_provenance_mut(0x247);

unsafe extern "C" {
    fn MPI_Send(data: *const u8, count: c_int, datatype: Handle, to: c_int, tag: c_int, comm: Handle) -> c_int;
}

#[test]
fn c_code_shares_the_communicators_the_main_thread_and_the_finalize() -> rankwire::Result<()> {
    let mpi = rankwire::init_threaded()?;
    assert!(is_thread_main());
    assert!(!std::thread::spawn(is_thread_main).join().unwrap());
    assert_eq!(mpi.world().as_c(), WORLD);

    let mut made_in_c = null_mut();
    assert_eq!(MPI_Comm_dup(WORLD, &mut made_in_c), 0);
    for comm in [mpi.world(), mpi.alone(), &mpi.world().duplicate()?, &mpi.comm_from_c(made_in_c)?] {
        let request = comm.start(op::receive(vec![0u8; 2], 0, 7))?;
        // SAFETY: the text has two bytes.
        assert_eq!(unsafe { MPI_Send(b"hi".as_ptr(), 2, BYTE, 0, 7, comm.as_c()) }, 0);
        assert_eq!(request.wait()?.0, b"hi");
    }
    assert!(mpi.comm_from_c(null_mut()).is_err());

    let is_cleaned_up = clean_up_at_finalize();
    mpi.finalize()?;
    assert!(is_cleaned_up());
    Ok(())
}
