//! Rankwire's frames over TCP, on IPv4 or IPv6.
//!
//! Each process listens on one port and publishes its addresses. The first frame for a peer dials it, with a proof of
//! the job's secret in front, and waits for no answer; the connection is then used both ways. The proof keeps
//! strangers out. It does not hide or protect the frames from someone who controls the network between two hosts.
//!
//! Invariant: a byte that was accepted reaches the peer in order with no further call, unless the peer goes away.
//! That is why dropping a [`TcpTransport`] waits until its peers' hosts have all that it sent.
//!
//! ```
//! use rankwire_transport::{PeerId, Progress, Transport, Urgency, kit::Recorder};
//! use rankwire_transport_tcp::{Config, TcpTransport};
//!
//! let (secret, version) = ([7; 32], 1);
//! let mut first = TcpTransport::listen(Config::new(PeerId(0), secret, version))?;
//! let mut second = TcpTransport::listen(Config::new(PeerId(1), secret, version))?;
//! first.add_peer(PeerId(1), &second.address())?;
//! assert_eq!(first.send(PeerId(1), b"head", &mut &b"x"[..], Urgency::Now), Ok(Progress::Sent));
//!
//! let mut recorder = Recorder::default();
//! while recorder.frames.is_empty() {
//!     second.poll(None, &mut recorder);
//! }
//! assert_eq!(recorder.frames[0].payload, b"x");
//! # Ok::<(), rankwire_transport::LinkError>(())
//! ```

mod alignment;
mod closing;
mod connecting;
mod frame;
mod link;
mod peers;
mod readiness;
mod receipts;
mod sending;
mod socket;
mod transport;

pub use transport::{Config, TcpTransport};
