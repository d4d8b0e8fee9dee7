//! The implementations of the C functions.
//!
//! # How to add a function
//!
//! 1. Add its row to `abi/functions.txt`, run `cargo xtask codegen` and build. The error gives the signature to write.
//! 2. Write it as a free `pub(crate) fn` (or `unsafe fn`) named in lower case, in any module or folder here, with
//!    `use crate::abi::*` and `use crate::failure::{Result, fail}`. Put `#[inline]` on those that carry messages.
//! 3. Run `cargo xtask codegen` again, and commit what it writes. Add a C program to `tests/programs`.
//!
//! The shim has already checked that MPI is running, and whatever the function's row in `abi/functions.txt` says: null
//! pointers and negative counts. It passes outputs as `&Cell`, and arrays of known length as slices. A failure goes to
//! the error handler of the first communicator among the arguments, unless `Failure::on` names another.
//!
//! One function serves both `MPI_Name` and `MPI_Name_c`: a count arrives as `i64`, and a pointer to counts is generic
//! over `Width`. To tell the two apart, take `form: Form` first, or write a second function `name_c`.
//!
//! | from C | use |
//! |---|---|
//! | communicator | `communicator::{id, handle}`, and `created`, `duplicated`, `release` over its life |
//! | pointer, count and datatype | `datatype::buffer`; `datatype::committed` for the type alone |
//! | status | `CStatus::set` |
//! | info | `info::{read, create}` |
//! | array of a length that only MPI knows | `argument::slice` |
//! | a new kind of handle | `table::Table`, in a `Mutex`, or in the engine's `Exclusive` if messages need it |
//!
//! Hold no lock, the engine's `Access` included, while a user's callback runs or a hook of `communicator` is called.

// `cargo xtask codegen` writes the list below.
pub(crate) mod abi_queries;
pub(crate) mod attributes;
pub(crate) mod cartesian;
pub(crate) mod collective;
pub(crate) mod communicator;
pub(crate) mod construction;
pub(crate) mod datatype;
pub(crate) mod dynamic;
pub(crate) mod environment;
pub(crate) mod error_codes;
pub(crate) mod error_handlers;
pub(crate) mod file;
pub(crate) mod gpu;
pub(crate) mod graphs;
pub(crate) mod groups;
pub(crate) mod info;
pub(crate) mod integer_handles;
pub(crate) mod lifecycle;
pub(crate) mod membership;
pub(crate) mod memory;
pub(crate) mod message;
pub(crate) mod operation;
pub(crate) mod predefined_attributes;
pub(crate) mod request;
pub(crate) mod session;
pub(crate) mod status;
pub(crate) mod tool;
pub(crate) mod window;
