//! Plans and contracts tensor networks by slicing.

pub mod network;
pub mod plan;
pub mod search;
