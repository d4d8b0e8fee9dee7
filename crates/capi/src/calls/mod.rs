//! The implementations of the C functions.
//!
//! # How to add a function
//!
//! 1. Add its row to `abi/functions.txt`, and run `cargo xtask codegen`. The new shim shows the arguments to take.
//! 2. Write it as a free `pub(crate) fn` (or `unsafe fn`) named in lower case, in a module that is listed below. Put
//!    `#[inline]` on those that carry messages. What it means, apart from this ABI, belongs in `rankwire-objects`.
//! 3. Add a C program to `tests/programs`.
//!
//! The shim has already checked that MPI is running, and whatever the function's row in `abi/functions.txt` says: null
//! pointers and negative counts. It passes outputs as `&Cell`, and arrays of known length as slices. A failure goes to
//! the error handler of the file, communicator or window among the arguments, unless `Failure::on` names another.
//!
//! One function serves both `MPI_Name` and `MPI_Name_c`: a count arrives as `i64`, and a pointer to counts is generic
//! over `Width`. To tell the two apart, mark the row `with_form` or `separately`.
//!
//! | from C | use |
//! |---|---|
//! | communicator | `handles::{comm_id, comm_handle, on_engine}` |
//! | pointer, count and datatype | `Data::buffer`; `datatype::committed` for the type alone |
//! | status | `CStatus::set` |
//! | info | `info::{read, create}` |
//! | array of a length that only MPI knows | `argument::slice` |
//!
//! Hold no lock, the engine's `Access` included, while a user's callback runs.

mod collective;
mod communicator;
mod datatype;
mod file;
mod message;
mod object;
mod process;
mod request;
mod tool;
mod window;

// The shims find every function here. The compiler refuses a name that two modules define.
pub(crate) use collective::{arguments::*, forms::*, operation::*};
pub(crate) use communicator::{cartesian::*, construction::*, dynamic::*, graphs::*, groups::*, membership::*};
pub(crate) use datatype::sections::{add_section, remove_section};
pub(crate) use datatype::{constructors::*, decoding::*, fortran::*, packing::*, properties::*, registry::*};
pub(crate) use file::{access::*, opening::*, properties::*, representations::*, views::*};
pub(crate) use message::{
    Peer, attached_buffers::*, exchanging::*, partitioned::*, probing::*, receiving::*, sending::*,
};
pub(crate) use object::{attributes::*, error_codes::*, error_handlers::*, info::*, integer_handles::*};
pub(crate) use object::{predefined_attributes::*, properties::*};
pub(crate) use process::{abi_queries::*, environment::*, gpu::*, lifecycle::*, memory::*, session::*};
pub(crate) use request::{completion::*, control::*, generalized::*, status::*};
pub(crate) use tool::{Text, categories::*, control::*, events::*, performance::*, t_finalize, t_init_thread};
pub(crate) use window::{access::*, creation::*, properties::*, synchronization::*};
