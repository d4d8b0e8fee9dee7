//! Memory on this host, which an origin copies, updates and locks by itself.

mod control;
#[allow(unsafe_code)]
mod memory;
#[allow(unsafe_code)]
mod update;

pub use control::{Control, Guarded, Lock, LockWaiter};
pub use memory::{Direction, Helper, LocalMemory, Packed, copy_between, kernel_copy, locate, unreachable_memory};
pub use update::{Method, NO_RESULT, Update};
