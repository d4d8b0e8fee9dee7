//! The choices that timing makes in an MPI job, for `mpiexec --record`, `--replay` and `--explore`.
//!
//! A rank numbers its calls whose answer timing decides; each is a *step*. It reports the answers as [`Entry`]s, which
//! a [`Writer`] adds to the file. A [`Record`] is that file read back, with a [`Script`] for each process. An
//! [`Explorer`] hears which other answers were possible, and gives the next run its [`Steering`].
//!
//! Invariant: a poll that finds nothing takes a step, but no room in the record.
//!
//! ```
//! use rankwire_replay::{Call, CallKind, Entry, Ruling, Script};
//!
//! let (mut script, test) = (Script::default(), Call { kind: CallKind::Test, argument: Some(1) });
//! script.add(Entry::Choice { step: 2, call: test, answer: vec![1] });
//! let rulings = [test; 3].map(|call| script.rule(call, |_| true));
//! assert_eq!(rulings, [vec![], vec![], vec![1]].map(Ruling::Answer));
//! ```

mod entry;
mod explorer;
mod file;
mod messages;
mod script;

pub use entry::{Call, CallKind, Entry, Process, Unrecorded};
pub use explorer::Explorer;
pub use file::{Error, Record, Writer};
pub use messages::{Guidance, Note, Steering, Subject, Turn};
pub use script::{Ruling, Script};
