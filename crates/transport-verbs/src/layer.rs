//! A safe layer over libibverbs.
//!
//! Each object keeps alive what it was made from, so they are torn down in the order that the adapter requires
//! however they are dropped. A [`QueuePair`]'s type holds its kind and state, and offers only what those allow. A
//! [`Buffer`] is withdrawn from the adapter before it is freed, so work that outlives it fails and touches nothing.
//!
//! ```no_run
//! use rankwire_transport_verbs::layer::*;
//! use rankwire_transport_verbs::{Choice, ports};
//!
//! let selection = Choice::default().select(&ports()?)?;
//! let device = Device::open(&selection.port.device)?;
//! let (domain, queue) = (ProtectionDomain::new(&device)?, CompletionQueue::new(&device, 16, None)?);
//! let buffer = Buffer::new(&domain, 64, Access::LOCAL_WRITE)?;
//!
//! let pair = QueuePair::<Rc, _>::new(&domain, Queues::new(&queue, 8))?.init(&selection, Access::empty())?;
//! pair.receive(1, buffer.slice(0..64))?;
//! let itself = Remote { path: selection.path_to_itself(), queue_pair: pair.number(), first_sequence: 0, reads: 1 };
//! let pair = pair.connect(&selection, &itself)?.start(0, 1)?;
//! pair.send(Signal::Always(2), Data::Inline(b"hello"))?;
//! # Ok::<(), rankwire_transport::LinkError>(())
//! ```
//!
//! Nothing is sent before the queue pair is ready to send:
//!
//! ```compile_fail,E0599
//! # use rankwire_transport_verbs::layer::*;
//! fn early(pair: QueuePair<Rc, ReadyToReceive>) {
//!     pair.send(Signal::Always(0), Data::Inline(b"x"));
//! }
//! ```
//!
//! No state is skipped:
//!
//! ```compile_fail,E0599
//! # use rankwire_transport_verbs::layer::*;
//! fn skip(pair: QueuePair<Rc, Init>) {
//!     pair.start(0, 1);
//! }
//! ```
//!
//! Only a reliable connection reads:
//!
//! ```compile_fail,E0599
//! # use rankwire_transport_verbs::layer::*;
//! fn unreliable(pair: QueuePair<Uc, ReadyToSend>, into: Slice, from: Target) {
//!     pair.read(Signal::Always(0), into, from);
//! }
//! ```

mod completion;
mod device;
mod handle;
mod library;
mod memory;
mod pair;
mod work;

pub use completion::{Completion, CompletionChannel, CompletionQueue, Failure};
pub(crate) use device::queried;
pub use device::{AddressHandle, Device, Limits, ProtectionDomain};
pub use memory::{Access, Buffer, Registration, Slice, Target};
pub use pair::{
    Connected, Init, Kind, QueuePair, Queues, Rc, ReadyToReceive, ReadyToSend, Receiving, Remote, Reset,
    SharedReceiveQueue, Uc, Ud,
};
pub use work::{Data, GRH_BYTES, Signal};
