//! The collectives, and the operations of reductions.
#![allow(unsafe_code)]

pub(crate) mod arguments;
pub(crate) mod forms;
pub(crate) mod operation;
