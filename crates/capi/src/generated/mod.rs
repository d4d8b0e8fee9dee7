//! What `cargo xtask codegen` writes from the tables in `abi/`.

#[rustfmt::skip]
#[allow(dead_code, reason = "the whole ABI is defined, whether or not the library has a use for each name")]
pub(crate) mod definitions;

#[rustfmt::skip]
#[allow(unsafe_code, unused_unsafe, unused_variables, non_snake_case, reason = "one pattern serves every function")]
#[allow(clippy::useless_conversion, clippy::redundant_closure, reason = "one pattern serves every function")]
mod shims;
