//! The core that Rankwire's Rust API and C library share: communicators, requests and progress.
//!
//! All of MPI's calls are methods of a [`Caller`]. A process has one engine, made by [`initialize`] or [`open_session`],
//! and its caller is an [`Access`]. A simulator runs many engines in one thread, each as a [`Standalone`].
//!
//! The engine consists of parts, declared below in their order. Each uses only those before it.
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

mod base;

mod peers;

mod comm;

mod request;

mod wait;

mod p2p;

mod collective;

mod construct;

mod rma;

pub mod dynamic;

mod tools;

mod runtime;

pub use base::settings::{
    SETTINGS, Setting, SettingScope, accepts_overlap, be_lenient_by_default, compare_types_by_default, is_lenient,
};
pub use base::{
    Awaited, Blocks, Buffer, Collective, CommId, Completion, Error, ErrorClass, HostArray, MAX_TAG, MessageId,
    Neighbors, Operands, Party, Platform, Rank, Reduction, RequestId, Result, Root, SendMode, SessionId, Status,
    System, Tag, abort, at_exit, device,
};
pub use comm::{Communicators, Comparison, Group, RankRange, topology};
pub use construct::{Bridge, HardwareSplit};
pub use p2p::{BufferOwner, BufferSize, Find};
pub use peers::Placement;
pub use rankwire_diagnose::{Site, Stack};
pub use rankwire_hardware as hardware;
pub use rankwire_multiplexer::TRANSPORTS;
pub use rankwire_replay::CallKind;
pub use request::{Core, RequestState, Stage};
pub use rma::{Items, Lent, Lock, Target, Update, WindowId, WindowMemory, WindowPart};
pub use runtime::*;
pub use tools::timing::{enter_call, is_running_untraced, leave_call, set_tracing};
pub use wait::Caller;
