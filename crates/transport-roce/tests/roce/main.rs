//! Packets, queue pairs on a virtual clock, and the transport on loopback.

#[cfg(feature = "std")]
mod loopback;
mod packets;
mod reliable;
mod unreliable;
mod wire;
