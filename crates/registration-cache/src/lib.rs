//! Keeps an adapter's memory registrations for as long as the pages behind them stay the same.
//!
//! A registration pins pages, not addresses. After `munmap`, `mremap`, `madvise` or `brk`, a kept one would reach pages
//! that the program no longer sees. So the kernel reports those calls through `userfaultfd`, whoever makes them, and
//! every lookup asks it whether one is under way. A [`Cache`] knows nothing of what a registration is.
//!
//! Only private anonymous memory is cached: heaps, stacks and most static arrays. The pages of a file or of shared
//! memory can be replaced by another process, with no report. The exception is what
//! [`rankwire_shared_memory::allocate`] gives, whose end is known.
//!
//! Invariant: a registration is handed out only if its pages are the ones that the program sees.
//!
//! ```
//! use rankwire_registration_cache::{Cache, default_limit};
//!
//! let buffer = vec![1u8; 1 << 20];
//! // It is refused by old kernels and by many containers. Then copy through buffers that stay registered.
//! if let Ok(mut cache) = Cache::new(default_limit()) {
//!     for _ in 0..1000 {
//!         cache.get(buffer.as_ptr(), buffer.len(), |_start, _length| Some("a key"));
//!     }
//!     assert_eq!(cache.registrations(), 1);
//! }
//! ```

mod cache;
mod mappings;
#[allow(unsafe_code)]
mod userfaultfd;
mod watcher;

pub use cache::{Cache, default_limit};
