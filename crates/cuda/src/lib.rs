//! MPI's work on memory in NVIDIA's GPUs: copying, packing and reducing it, and sharing it between processes.
//!
//! It needs no CUDA toolkit, and never loads the driver: it uses the one that the program has loaded, of release 525
//! or later.
//!
//! Invariant: whatever a GPU may still touch is kept until it is done.
//!
//! ```
//! let on_the_stack = [0u8; 8];
//! // SAFETY: the array outlives the answer.
//! let found = unsafe { rankwire_cuda::Memory::find(on_the_stack.as_ptr(), 8) };
//! assert!(found.is_none());
//! ```

#[allow(unsafe_code)]
mod driver;
mod gpu;
mod layout;
#[allow(unsafe_code)]
mod loader;
#[allow(unsafe_code)]
mod memory;
mod pipeline;
mod pool;
mod ptx;
mod sharing;
mod work;

pub use driver::{Error, Result, is_loaded};
pub use gpu::Pending;
pub use loader::{is_installed, may_be_loaded, watch_for_driver};
pub use memory::{Memory, Pinned};
pub use pipeline::{Download, Upload};
pub use sharing::Description;
pub use work::{Destination, can_reduce};
