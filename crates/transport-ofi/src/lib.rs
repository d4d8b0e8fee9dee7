//! Rankwire's frames and remote memory over libfabric's reliable datagram endpoints.
//!
//! libfabric is loaded when it is first needed, so building this crate takes neither its headers nor its library.
//! A [`Choice`] picks one of the [`Provider`]s that it offers, and [`OfiTransport`] runs on that.
//!
//! Invariant: only holders of the job's secret are heard, and a buffer that the provider has is not touched until the
//! provider has given it back.

mod choice;
#[allow(unsafe_code)]
mod fabric;
mod provider;
mod transport;
mod wire;

pub use choice::Choice;
pub use provider::Provider;
pub use transport::{Config, OfiTransport};
