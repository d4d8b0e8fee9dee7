//! The collectives, and the operations of reductions.
#![allow(unsafe_code)]

mod arguments;
pub(crate) mod forms;
pub(crate) mod operation;
