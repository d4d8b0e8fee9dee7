//! What `cargo xtask codegen` writes from the tables. The module of each ABI includes `c.rs` and `fortran.rs`.

#[rustfmt::skip]
mod mpich;
#[rustfmt::skip]
pub mod openmpi;
#[rustfmt::skip]
mod standard;
#[rustfmt::skip]
#[allow(dead_code, reason = "all constants are there, whether or not the layers have a use for each")]
pub mod vocabulary;
