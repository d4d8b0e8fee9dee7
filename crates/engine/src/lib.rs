//! The core that Rankwire's Rust API and C library share: communicators, requests and progress.
//!
//! An [`Engine`] never blocks, so many can run in one thread on a simulated network. A real process has one, made
//! by [`initialize`] or [`open_session`] and reached through an [`Access`], which adds the calls that wait.
//!
//! Invariant: user code never runs while the engine is borrowed.
//!
//! ```
//! use rankwire_engine::{Access, Buffer, CommId, Party, Rank, SendMode, Tag, ThreadLevel};
//!
//! rankwire_engine::initialize(ThreadLevel::Single)?;
//! let (sent, mut received) = ([42u8], [0u8]);
//! // SAFETY: this is the only access, and both arrays outlive the calls.
//! unsafe {
//!     let mut engine = Access::acquire()?;
//!     let me = Party::Rank(Rank(0));
//!     engine.send(CommId::SELF, me, Tag(1), SendMode::Standard, Buffer::bytes(sent.as_ptr(), 1))?;
//!     engine.receive(CommId::SELF, me, None, Buffer::bytes(received.as_mut_ptr(), 1))?.into_result()?;
//!     drop(engine);
//!     rankwire_engine::finalize()?;
//! }
//! assert_eq!(received, [42]);
//! # Ok::<(), rankwire_engine::Error>(())
//! ```

mod blocking;
mod board;
mod buffered;
mod collective;
mod communicator;
mod construction;
mod counters;
pub mod device;
pub mod dynamic;
mod engine;
mod error;
#[allow(unsafe_code)]
mod exclusive;
#[allow(unsafe_code)]
mod exit;
mod failure;
mod group;
mod home;
#[allow(unsafe_code)]
mod lifecycle;
mod links;
mod long_reduction;
mod meeting;
mod messaging;
mod mode;
mod observer;
#[allow(unsafe_code)]
mod owned;
mod partitioned;
mod persistent;
mod procedure;
#[allow(unsafe_code)]
mod process;
mod recent;
#[allow(unsafe_code)]
mod reduction;
mod request;
mod run;
mod session;
mod settings;
mod status;
mod summary;
pub mod topology;
mod tracing;
mod waiting;
mod watch;
#[allow(unsafe_code)]
mod window;

pub use buffered::{BufferOwner, BufferSize};
pub use collective::{Blocks, Operands};
pub use communicator::CommId;
pub use counters::{COUNTERS, Counter};
pub use engine::Engine;
pub use error::{Error, ErrorClass, Result};
pub use exclusive::{Exclusive, Guard};
pub use exit::at_exit;
pub use group::*;
pub use lifecycle::{
    ThreadLevel, admit_threads, before_finalize, close_session, drop_session, finalize, has_had_sessions, initialize,
    is_finalized, is_initialized, is_main_thread, is_running, open_session, thread_level,
};
pub use messaging::{MAX_TAG, SendMode};
pub use procedure::Stage;
pub use process::{Access, abort, world_rank};
pub use rankwire_collective::{Collective, Neighbors, Root};
pub use rankwire_diagnose::{Site, Stack};
pub use rankwire_matching::{Rank, Tag};
pub use rankwire_multiplexer::TRANSPORTS;
pub use rankwire_protocol::{Buffer, MessageId};
pub use reduction::{HostArray, Reduction};
pub use request::{RequestId, RequestState};
pub use session::{PROCESS_SETS, SessionId};
pub use settings::{SETTINGS, Setting, SettingScope};
pub use status::{Completion, Party, Status};
pub use tracing::{enter_call, is_running_untraced, leave_call, set_tracing};
pub use watch::Awaited;
pub use window::{Items, Lock, Target, Update, WindowId, WindowMemory, WindowPart};
