//! The proof of the job's secret that opens each direction of a connection.

use std::os::fd::OwnedFd;

use rankwire_transport::{PeerId, Secret};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::connecting::address::Address;
use crate::socket::{self, Ended};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Greeting {
    sender: U32,
    proof: [u8; 32],
}

/// What a greeting proves. The listener's address holds its version, rank and nonce. Naming the sender stops a greeting
/// being echoed.
fn statement(listener: &Address, dialer: PeerId, sender: PeerId) -> Vec<u8> {
    [b"rankwire tcp", listener.as_bytes(), [dialer.0, sender.0].map(U32::new).as_bytes()].concat()
}

/// Makes and checks the greetings of one process.
pub(crate) struct Credentials {
    secret: Secret,
    pub(crate) own: Address,
}

impl Credentials {
    pub(crate) fn new(secret: Secret, own: Address) -> Self {
        Self { secret, own }
    }

    /// This process's greeting on the connection from `dialer` to `listener`, one of which it is.
    pub(crate) fn greet(&self, listener: &Address, dialer: PeerId) -> Greeting {
        let me = self.own.rank();
        Greeting { sender: me.0.into(), proof: self.secret.prove(&[&statement(listener, dialer, me)]) }
    }

    /// The peer that dialed this process, if the greeting is genuine.
    pub(crate) fn identify(&self, greeting: &Greeting) -> Option<PeerId> {
        let dialer = PeerId(greeting.sender.get());
        let genuine = self.secret.accepts(&[&statement(&self.own, dialer, dialer)], &greeting.proof);
        (genuine && dialer != self.own.rank()).then_some(dialer)
    }

    /// Whether the greeting comes from the listener that this process dialed.
    pub(crate) fn is_answer(&self, listener: &Address, greeting: &Greeting) -> bool {
        self.secret.accepts(&[&statement(listener, self.own.rank(), listener.rank())], &greeting.proof)
    }
}

/// A greeting on its way in.
pub(crate) struct PartialGreeting {
    greeting: Greeting,
    filled: usize,
}

impl PartialGreeting {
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
