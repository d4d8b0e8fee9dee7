//! The process's one engine: its lock, its start and end, sessions, and the progress thread.

mod counters;
mod engine;
mod finalization;
#[allow(unsafe_code)]
mod float_mode;
#[allow(unsafe_code)]
mod late_links;
#[allow(unsafe_code)]
mod lifecycle;
#[allow(unsafe_code)]
mod lock;
#[allow(unsafe_code)]
mod process;
#[allow(unsafe_code)]
mod progress_thread;
mod session;
mod thread_check;

pub use counters::{COUNTERS, Counter};
pub use engine::Standalone;
pub use lifecycle::{
    ThreadLevel, admit_threads, before_finalize, close_session, drop_session, finalize, has_had_sessions, initialize,
    is_finalized, is_initialized, is_main_thread, is_running, open_session, thread_level,
};
pub use lock::{Exclusive, Guard};
pub use process::{Access, Locked, affinity, world_rank};
pub use session::PROCESS_SETS;
