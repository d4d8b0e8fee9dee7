//! MPI in safe Rust.
//!
//! [`run`] or [`init`] gives the world, a [`Comm`]. Its methods are the common blocking calls. Every other form is
//! described once by a function of [`op`], and then [run](Comm::run), [started](Comm::start) with buffers that it
//! owns, started in a [scope](Comm::scope) with buffers that it borrows, or [prepared](Comm::prepare) for many starts.
//!
//! Invariant: safe code cannot touch memory that an operation is using, nor receive an invalid value, whatever it
//! forgets or drops and whatever the other ranks send.
//!
//! ```
//! use rankwire::{op, reduce::Sum};
//!
//! rankwire::run(|world| {
//!     let next = (world.rank() + 1) % world.size();
//!     let sending = world.start(op::send(vec![1.5, 2.5], next, 0))?;
//!     let (numbers, _) = world.receive_vec::<f64>(rankwire::Any, 0)?;
//!     sending.wait()?;
//!
//!     let total = world.all_reduce(numbers[0] + numbers[1], Sum)?;
//!     assert_eq!(total, 4.0 * world.size() as f64);
//!     Ok(())
//! });
//! ```

#[allow(unsafe_code)]
mod abandoned;
mod address;
mod attribute;
#[allow(unsafe_code)]
mod blocks;
#[allow(unsafe_code)]
mod buffer;
mod buffered;
mod c_handle;
mod collectives;
mod comm;
#[allow(unsafe_code)]
mod data;
pub mod dynamic;
mod error;
#[allow(unsafe_code)]
pub mod file;
#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod gpu;
mod group;
#[allow(unsafe_code)]
mod layout;
#[allow(unsafe_code)]
mod lifecycle;
#[allow(unsafe_code)]
mod messages;
pub mod op;
#[allow(unsafe_code)]
mod operation;
#[allow(unsafe_code)]
mod partitioned;
mod pattern;
#[allow(unsafe_code)]
mod persistent;
#[allow(unsafe_code)]
pub mod reduce;
#[allow(unsafe_code)]
mod request;
#[allow(unsafe_code)]
mod scope;
#[allow(unsafe_code)]
mod session;
mod shape;
pub mod testing;
#[allow(unsafe_code)]
mod threads;
#[allow(unsafe_code)]
pub mod tools;
mod topology;
mod waiting;
#[allow(unsafe_code)]
mod window;

pub use address::{Any, MAX_TAG, Root, Source, Status, TagFilter};
pub use attribute::Attribute;
pub use blocks::{Blocks, BlocksMut, Split};
pub use buffer::{Buffer, BufferMut, Input, Output};
pub use buffered::BufferSize;
pub use comm::Comm;
pub use data::{Data, Receivable, packed_size};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "cuda")]
pub use gpu::{GpuInput, GpuOutput, GpuView};
pub use group::{Comparison, Group};
pub use layout::{Layout, Region, Regions, View};
pub use lifecycle::{Mpi, abort, init, init_threaded, run, set_tracing};
pub use messages::Message;
pub use operation::Operation;
pub use partitioned::{Partition, PartitionedReceive, PartitionedSend};
pub use persistent::Persistent;
pub use rankwire_derive::Data;
#[cfg(feature = "testing")]
pub use rankwire_derive::test;
pub use rankwire_engine::device::is_supported as supports_gpus;
pub use rankwire_objects::environment::{processor_name, wall_time};
pub use request::{Completer, Request};
pub use scope::Scope;
pub use session::Session;
pub use threads::{Shareable, Shared};
pub use topology::{Cartesian, dims_create};
pub use waiting::{test_all, test_any, test_some, wait_all, wait_any, wait_some};
pub use window::{DynamicWindow, Epoch, SharedWindow, Window};

/// What the derive expands to. It is no part of the API.
#[doc(hidden)]
pub mod __derive {
    pub use crate::data::AsBytes;
    pub use crate::shape::Shape;
}
