//! The proof of the job's secret that opens each direction of a connection.

use std::os::fd::OwnedFd;

use hmac::{Hmac, KeyInit, Mac};
use rankwire_transport::PeerId;
use sha2::Sha256;
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::address::Address;
use crate::socket::{self, Ended};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Greeting {
    sender: U32,
    proof: [u8; 32],
}

/// Makes and checks the greetings of one process.
pub(crate) struct Credentials {
    keyed: Hmac<Sha256>,
    pub(crate) own: Address,
}

impl Credentials {
    pub(crate) fn new(secret: &[u8; 32], own: Address) -> Self {
        Self { keyed: Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"), own }
    }

    /// The listener's address holds its version, rank and nonce. Naming the sender stops a greeting being echoed.
    fn proof(&self, listener: &Address, dialer: PeerId, sender: PeerId) -> Hmac<Sha256> {
        let ranks = [U32::new(dialer.0), U32::new(sender.0)];
        self.keyed
            .clone()
            .chain_update(b"rankwire tcp")
            .chain_update(listener.as_bytes())
            .chain_update(ranks.as_bytes())
    }

    /// This process's greeting on the connection from `dialer` to `listener`, one of which it is.
    pub(crate) fn greet(&self, listener: &Address, dialer: PeerId) -> Greeting {
        let me = self.own.rank();
        Greeting { sender: me.0.into(), proof: self.proof(listener, dialer, me).finalize().into_bytes().into() }
    }

    /// The peer that dialed this process, if the greeting is genuine.
    pub(crate) fn identify(&self, greeting: &Greeting) -> Option<PeerId> {
        let dialer = PeerId(greeting.sender.get());
        let genuine = self.proof(&self.own, dialer, dialer).verify_slice(&greeting.proof).is_ok();
        (genuine && dialer != self.own.rank()).then_some(dialer)
    }

    /// Whether the greeting comes from the listener that this process dialed.
    pub(crate) fn is_answer(&self, listener: &Address, greeting: &Greeting) -> bool {
        self.proof(listener, self.own.rank(), listener.rank()).verify_slice(&greeting.proof).is_ok()
    }
}

/// A greeting on its way in.
pub(crate) struct Arriving {
    greeting: Greeting,
    filled: usize,
}

impl Arriving {
    pub(crate) fn new() -> Self {
        Self { greeting: Greeting::new_zeroed(), filled: 0 }
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.filled > 0
    }

    /// Reads no further than the end of the greeting, and gives it once it is whole.
    pub(crate) fn read(&mut self, socket: &OwnedFd) -> Result<Option<Greeting>, Ended> {
        self.filled += socket::read(socket, &mut self.greeting.as_mut_bytes()[self.filled..])?;
        Ok((self.filled == size_of::<Greeting>()).then_some(self.greeting))
    }
}
