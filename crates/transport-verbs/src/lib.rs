//! Rankwire's frames over InfiniBand and RoCE adapters.
//!
//! [`ports`] describes the host's adapters, and a [`Choice`] picks one; both are in every build. The feature `device`
//! adds what needs libibverbs: `VerbsTransport`, and the safe `layer` that it stands on.
//!
//! Invariant: only holders of the job's secret are connected, and an adapter touches only memory that is still
//! registered.
//!
//! ```
//! use rankwire_transport_verbs::{Choice, ports};
//!
//! let mut choice = Choice::default();
//! choice.partition_key = Some("0x8001".parse()?);
//! match choice.select(&ports()?) {
//!     Ok(selection) => println!("using {selection}"),
//!     Err(why) => println!("no RDMA here: {why}"),
//! }
//! # Ok::<(), rankwire_transport::LinkError>(())
//! ```

#[cfg_attr(not(feature = "device"), allow(dead_code, reason = "it is tested in every build"))]
mod address;
#[cfg_attr(not(feature = "device"), allow(dead_code, reason = "it is tested in every build"))]
mod atomics;
mod choice;
#[cfg_attr(not(feature = "device"), allow(dead_code, reason = "it is tested in every build"))]
mod credit;
#[cfg_attr(not(feature = "device"), allow(dead_code, reason = "it is tested in every build"))]
mod datagram;
mod hints;
#[cfg(feature = "device")]
#[allow(unsafe_code)]
pub mod layer;
mod port;
#[cfg_attr(not(feature = "device"), allow(dead_code, reason = "it is tested in every build"))]
mod slot;
mod sysfs;
#[cfg(test)]
mod tests;
#[cfg(feature = "device")]
mod transport;
mod values;
#[cfg_attr(not(feature = "device"), allow(dead_code, reason = "it is tested in every build"))]
mod wire;

pub use address::Path;
pub use choice::{Choice, Selection};
pub use hints::{locked_memory_hint, locked_memory_limit};
pub use port::{Counter, Gid, GidKind, LinkLayer, Partition, Port, PortState};
pub use sysfs::{active_ports, ports};
#[cfg(feature = "device")]
pub use transport::{Config, Statistics, VerbsTransport};
pub use values::{Mtu, PartitionKey};
