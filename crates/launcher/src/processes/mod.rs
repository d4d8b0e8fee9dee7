//! The processes of one host, for `mpiexec` and its agents alike: their signals, and seeing that none is left behind.

pub mod descendants;
#[allow(unsafe_code)]
pub mod guard;
#[allow(unsafe_code)]
pub mod signals;
