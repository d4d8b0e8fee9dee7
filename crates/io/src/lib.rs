//! MPI-IO: files that the ranks of a communicator open together, and see through views.
//!
//! Each operation is written once, as an `async` function whose only waits are for the engine's requests. A blocking
//! call drives it to its end, and a nonblocking one leaves it to the engine's progress.
//!
//! Invariant: a collective call succeeds on all ranks or fails on all. So a rank whose arguments are bad still makes
//! the call, and passes the error in their place.
//!
//! ```
//! use rankwire_datatype::{Datatype, Primitive};
//! use rankwire_engine::{Buffer, CommId, ThreadLevel};
//! use rankwire_io::{Direction, File, Hints, Mode, Participants, Position, Transfer};
//!
//! rankwire_engine::initialize(ThreadLevel::Single)?;
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("greeting");
//! // SAFETY: there is one thread, which holds no access to the engine, and the text is only read.
//! let (file, text) = unsafe {
//!     let file = File::open(CommId::WORLD, Ok((&path, Mode::CREATE | Mode::WRITE_ONLY, Hints::default())))?;
//!     (file, Buffer::bytes(b"hello".as_ptr(), 5))
//! };
//! let write = Transfer::new(Direction::Write, Position::At(0), text, Datatype::primitive(Primitive::Char));
//! assert_eq!(file.run(Participants::All, Ok(write))?, 5);
//! file.close()?;
//! assert_eq!(std::fs::read(&path)?, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[allow(unsafe_code)]
mod atomicity;
mod coverage;
#[allow(unsafe_code)]
mod driving;
mod error;
mod file;
#[allow(unsafe_code)]
mod host_copy;
mod independent;
#[allow(unsafe_code)]
mod opening;
mod options;
mod representation;
#[allow(unsafe_code)]
mod shared_pointer;
#[allow(unsafe_code)]
mod storage;
#[allow(unsafe_code)]
mod team;
mod tiling;
mod transfer;
#[allow(unsafe_code)]
mod two_phase;
mod view;

pub use error::error_of_code;
pub use file::{File, Whence};
pub use opening::delete;
pub use options::{Hints, Mode};
pub use representation::{Converter, Representation};
pub use transfer::{Direction, Participants, Position, Transfer};
pub use view::View;
