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

mod collective;
mod comm;
mod data;
pub mod dynamic;
mod error;
#[allow(unsafe_code)]
pub mod file;
mod message;
pub mod op;
#[cfg(feature = "serde")]
mod pool;
mod rare_list;
#[allow(unsafe_code)]
pub mod reduce;
mod request;
mod runtime;
#[cfg(feature = "serde")]
mod serialized;
pub mod testing;
#[allow(unsafe_code)]
pub mod tools;
#[allow(unsafe_code)]
mod window;

pub use comm::Comm;
pub use comm::attribute::Attribute;
pub use comm::group::Group;
pub use comm::topology::{Cartesian, dims_create};
pub use data::blocks::{Blocks, BlocksMut, Split};
pub use data::buffer::{Buffer, BufferMut, Input, Output};
#[cfg(feature = "cuda")]
pub use data::gpu::{GpuInput, GpuOutput, GpuView};
pub use data::layout::{Halo, HaloRegions, Layout, ReadRegion, Region, Regions, View};
#[cfg(feature = "bytemuck")]
pub use data::other_crates::pod::Pod;
pub use data::types::{Data, Receivable, SingleValue, packed_size};
pub use error::{Error, ErrorKind, Result};
pub use message::address::{Any, MAX_TAG, Root, Source, Status, TagFilter};
pub use message::blocking::Message;
pub use message::buffered::BufferSize;
pub use message::partitioned::{Partition, PartitionedReceive, PartitionedSend};
#[cfg(feature = "serde")]
pub use pool::MapError;
pub use rankwire_derive::Data;
#[cfg(feature = "testing")]
pub use rankwire_derive::test;
pub use rankwire_engine::Comparison;
pub use rankwire_engine::device::is_supported as supports_gpus;
pub use rankwire_engine::hardware::Level as HardwareLevel;
pub use rankwire_objects::environment::{processor_name, wall_time};
pub use request::nonblocking::{Completer, Request};
pub use request::operation::Operation;
pub use request::persistent::Persistent;
pub use request::scope::Scope;
pub use request::waiting::{Requests, test_all, test_any, test_some, wait_all, wait_any, wait_some};
pub use runtime::lifecycle::{Mpi, abort, init, init_threaded, is_bound_within, run, set_tracing};
pub use runtime::owned::OwnedComm;
pub use runtime::session::Session;
pub use runtime::threads::{Shareable, Shared};
pub use window::{DynamicWindow, Epoch, SharedWindow, Window};

/// What the derive expands to. It is no part of the API.
#[doc(hidden)]
pub mod __derive {
    pub use crate::data::shape::Shape;
    pub use crate::data::types::{AsBytes, Field};
}
