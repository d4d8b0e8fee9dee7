//! Communicators as the `MPI_Comm` of C code that is linked with the same engine.

use std::ffi::c_void;
use std::ptr;

use rankwire_engine::{CommId, WindowId};

use crate::error::refuse;
use crate::{Comm, Mpi, Result};

/// The standard ABI's constants. Any other communicator's handle is its id.
const PREDEFINED: [(CommId, usize); 2] = [(CommId::WORLD, 0x101), (CommId::SELF, 0x102)];

impl Comm<'_> {
    /// Its `MPI_Comm`, for C code that is linked with `rankwire-capi`. That code must not free it.
    pub fn as_c(&self) -> *mut c_void {
        let predefined = PREDEFINED.iter().find(|(id, _)| *id == self.id);
        ptr::without_provenance_mut(predefined.map_or(self.id.to_bits() as usize, |&(_, handle)| handle))
    }
}

impl Mpi {
    /// The communicator behind an `MPI_Comm` of C code that is linked with `rankwire-capi`. It stays that code's to
    /// free, and its name and attributes are not shared.
    pub fn comm_from_c(&self, handle: *mut c_void) -> Result<Comm<'_>> {
        let predefined = PREDEFINED.iter().find(|(_, constant)| *constant == handle.addr());
        let id = predefined.map_or(CommId::from_bits(handle.addr() as u64), |&(id, _)| id);
        if self.world().engine()?.check_window(WindowId::of(id)).is_ok() {
            refuse!(Comm, "the handle is a window's, not a communicator's");
        }
        Comm::borrowed(self.world().permit, id)
    }
}
