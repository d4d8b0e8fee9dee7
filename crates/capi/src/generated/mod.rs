//! What `cargo xtask codegen` writes from the tables in `abi/`.

#[rustfmt::skip]
#[allow(unsafe_code, unused_unsafe, unused_variables, non_snake_case, reason = "one pattern serves every function")]
#[allow(clippy::useless_conversion, clippy::redundant_closure, reason = "one pattern serves every function")]
mod shims;
