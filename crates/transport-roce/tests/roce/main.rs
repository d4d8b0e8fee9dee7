//! Packets, queue pairs on a virtual clock, and the transport on real sockets.

#[cfg(feature = "std")]
mod loopback;
#[cfg(feature = "std")]
mod namespaces;
mod packets;
mod reliable;
#[cfg(feature = "std")]
#[allow(unsafe_code)]
mod remote;
#[cfg(feature = "std")]
mod stopping;
mod unreliable;
mod wire;
