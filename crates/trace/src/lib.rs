//! Records a job's calls and messages, writes them to one file that Perfetto opens, and makes a page of that file.
//!
//! Each rank has a [`Recorder`], which hands out chunks of bytes. Someone else carries those to the one `Writer`, in
//! order for each rank. `report` reads what it wrote. Both need the feature `files`.
//!
//! A `profile` keeps only totals, and has the same two sides.
//!
//! Invariant: memory is bounded on both sides, and the file is readable after every chunk.
//!
//! ```
//! use rankwire_trace::{Call, Message, Protocol, Recorder, Writer};
//!
//! let (outlet, chunks) = std::sync::mpsc::channel();
//! let mut recorder = Recorder::new(move |chunk| outlet.send(chunk.to_vec()).unwrap());
//! let mut call = Call::new(recorder.name("MPI_Send"));
//! call.site = Some(recorder.name("ring.c:31"));
//! let message = Message::new(1, 0, 7, 80, Protocol::Eager, recorder.name("shm"));
//! let entered = recorder.begin(1_000, 0, call);
//! recorder.sent(1_100, 0, message);
//! recorder.end(1_200, entered);
//! recorder.flush();
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("job.json");
//! let mut writer = Writer::create(&path, 2)?;
//! for chunk in chunks.try_iter() {
//!     writer.feed(0, &chunk)?;
//! }
//! writer.finish()?;
//! assert!(rankwire_trace::report(&path)?.contains("ring.c:31"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What a rank must record
//!
//! Nothing on the wire identifies a message. Messages with the same source, destination, context and tag match in the
//! order in which they were sent, so the writer pairs the nth send of such a *channel* with its nth match. Hence:
//!
//! - Tell [`Recorder::sent`] and [`Recorder::matched`] of every message of a channel, or of none, and do so while
//!   paused too. A paused recorder keeps only the message's place in its channel.
//! - Both sides give the same context, the one on the wire, and the peer's rank in the world.
//! - Record a match when it is made, inside the call that makes it, and not when its data is complete.
//!
//! Time is in nanoseconds since 1970: the wall clock read once, plus a monotonic clock since.
//!
//! # Surviving the rank
//!
//! Call [`Recorder::flush`] at finalize, at abort and once a rank has been blocked for a while, so that a deadlock's
//! calls are in the file. A rank that crashes loses what it has not flushed.

#[cfg(feature = "files")]
mod error;
#[cfg(feature = "files")]
mod event;
#[cfg(feature = "files")]
pub mod profile;
mod record;
mod recorder;
#[cfg(feature = "files")]
mod report;
#[cfg(feature = "files")]
mod role;
#[cfg(feature = "files")]
mod storage;
#[cfg(feature = "files")]
mod writer;

#[cfg(feature = "files")]
pub use error::Error;
pub use record::{MAX_CHUNK, Name, Protocol};
pub use recorder::{Call, Entered, Message, Receipt, Recorder};
#[cfg(feature = "files")]
pub use report::{compare, report};
#[cfg(feature = "files")]
pub use writer::Writer;
