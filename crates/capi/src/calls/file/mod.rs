//! Files.
//!
//! A file's handle has the bits of its own communicator's, so a request's error finds the file's handler. A collective
//! call goes through `together`, which lets a rank with bad arguments take part.
#![allow(unsafe_code)]

pub(crate) mod access;
pub(crate) mod opening;
pub(crate) mod properties;
pub(crate) mod representations;
pub(crate) mod views;
