//! `librankwire_loader.so`, which `mpiexec` and `rankwire exec` name in `LD_AUDIT`. glibc's loader shows it the name of
//! each library that a process wants (see `rtld-audit(7)`), and it answers the names of other MPIs with ours.
//!
//! It is loaded into every process below a rank, in a namespace of its own. So it needs no other library, not even a
//! C library, and has no thread-local data. Without `std` it cannot unwind, and is therefore built on its own:
//!
//! ```text
//! cargo rustc --package rankwire-loader --profile loader --crate-type cdylib
//! ```

#![no_std]

#[allow(unsafe_code)]
mod audit;
#[allow(unsafe_code)]
#[cfg(all(panic = "abort", not(test)))]
mod freestanding;
#[allow(unsafe_code)]
mod library_file;
mod names;
#[allow(unsafe_code)]
mod startup;
mod static_tls;
mod substitution;
