//! What MPI's objects and arguments mean, whichever language or ABI calls: attributes, error handlers and codes, info,
//! and the checks of a collective's buffers. A binding only turns its handles and pointers into the types here.
//!
//! Invariant: [`objects`] is the one lock on the process's objects. Its holder neither takes the engine nor runs a
//! callback of the program's, and no message or collective takes it.
//!
//! ```
//! use rankwire_engine::CommId;
//! use rankwire_objects::{Object, info::Info, objects};
//!
//! let (world, mut given) = (Object::comm(CommId::WORLD), Info::default());
//! given.set("mpi_assert_no_any_tag", "true");
//! given.set("colour", "blue");
//! objects().record(world).hints.update(world.kind, &given);
//! let used = objects().record(world).hints.in_use(world.kind);
//! assert_eq!((used.text("mpi_assert_no_any_tag"), used.text("colour")), (Some("true"), None));
//! ```

pub mod attributes;
pub mod codes;
pub mod collective;
pub mod environment;
#[rustfmt::skip]
mod error_texts;
mod failure;
pub mod handlers;
pub mod hardware;
mod hints;
pub mod info;
mod object;
pub mod raising;
mod registry;

pub use failure::{Action, BoundHandler, Callback, Failure, Result};
pub use hints::Hints;
pub use object::{Id, Kind, Object};
pub use registry::{Objects, Record, copy_attributes, objects, release};
