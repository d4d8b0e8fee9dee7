//! Makes and frees communicators. The members gather each other's [addresses](entry::Address), and build the route from
//! those. Only a [duplicate] of many members can do with less.

mod duplicate;
mod entry;
mod hardware;
mod inter;
mod intra;
mod topologies;

pub use hardware::HardwareSplit;
pub use inter::Bridge;

use crate::collective::Collectives;
use crate::p2p::SendBuffers;
use crate::wait::Holds;

/// A holder whose engine can make and free communicators.
pub trait Constructs: Holds<Collectives> + Holds<SendBuffers> {}

impl<H: Holds<Collectives> + Holds<SendBuffers>> Constructs for H {}
