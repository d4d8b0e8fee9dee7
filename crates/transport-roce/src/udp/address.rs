//! What a process publishes, and what two processes derive from that and the job's secret.

use std::io;
use std::net::SocketAddrV4;

use rankwire_transport::{AddressHeader, LinkError, PeerId, Secret};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Config;
use super::socket::Socket;
use crate::packet::{PartitionKey, Psn, Qpn};
use crate::queue::{End, Mtu, Settings};

type Proof = [u8; 16];

#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Address {
    header: AddressHeader,
    ip: [u8; 4],
    port: U16,
    mtu: U16,
    /// The bytes of payload that its socket can hold.
    room: U32,
    /// Of all the above. A peer with another secret would otherwise look like one that is stopped.
    proof: Proof,
}

impl Address {
    pub(super) fn rank(&self) -> PeerId {
        self.header.rank()
    }

    pub(super) fn room(&self) -> usize {
        self.room.get() as usize
    }

    pub(super) fn socket(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.ip.into(), self.port.get())
    }
}

/// Goes ahead of a process's packets until it is answered, so that the receiver need not know it beforehand.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Greeting {
    sender: Address,
    proof: Proof,
}

pub(super) struct Credentials {
    secret: Secret,
    pub(super) own: Address,
}

/// What a proof is for.
fn statement<'a>(purpose: &'a str, addresses: &'a [Address]) -> [&'a [u8]; 3] {
    [b"rankwire roce ", purpose.as_bytes(), addresses.as_bytes()]
}

impl Credentials {
    pub(super) fn new(config: &Config, socket: &Socket, mtu: Mtu) -> io::Result<Self> {
        let mut own = Address {
            header: AddressHeader::new(config.version, config.me)?,
            ip: socket.local().ip().octets(),
            port: socket.local().port().into(),
            mtu: (mtu.bytes() as u16).into(),
            room: socket.room().into(),
            proof: Proof::default(),
        };
        let secret = config.secret.clone();
        own.proof = secret.prove(&statement("address", &[own]));
        Ok(Self { secret, own })
    }

    fn is_genuine(&self, address: &Address) -> bool {
        let unsealed = Address { proof: Proof::default(), ..*address };
        self.secret.accepts(&statement("address", &[unsealed]), &address.proof)
    }

    /// Reads the address of `peer`, which must have this process's version and secret.
    pub(super) fn parse(&self, bytes: &[u8], peer: PeerId) -> Result<Address, LinkError> {
        let refuse = |why: String| LinkError(format!("the RoCE address of rank {} is refused: {why}", peer.0));
        self.own.header.check_peer(bytes, peer).map_err(refuse)?;
        let address = Address::read_from_bytes(bytes).ok().filter(|address| self.is_genuine(address));
        address.ok_or_else(|| refuse("it is damaged, or was made with another job's secret".into()))
    }

    pub(super) fn greet(&self, peer: &Address) -> Greeting {
        Greeting { sender: self.own, proof: self.secret.prove(&statement("greeting", &[self.own, *peer])) }
    }

    /// The sender of a genuine greeting to this process.
    pub(super) fn identify(&self, bytes: &[u8]) -> Option<Address> {
        let Greeting { sender, proof } = Greeting::read_from_bytes(bytes).ok()?;
        self.secret.accepts(&statement("greeting", &[sender, self.own]), &proof).then_some(())?;
        self.parse(sender.as_bytes(), sender.rank()).ok()
    }

    /// This process's end of its connection with `peer`, who derives the mirror image.
    pub(super) fn settings(&self, peer: &Address) -> Settings {
        let derive = |pair: [Address; 2]| {
            let bits = u128::from_le_bytes(self.secret.prove(&statement("queue pair", &pair)));
            // Numbers 0 and 1 are for management, and all ones is for multicast.
            let number = Qpn::new(2 + bits as u32 % 0xff_fffd);
            (End::new(number, Psn::new((bits >> 32) as u32)), (bits >> 64) as u16)
        };
        let ((local, own_half), (remote, other_half)) = (derive([self.own, *peer]), derive([*peer, self.own]));
        let mut settings = Settings::new(local, remote);
        settings.partition = PartitionKey(0x8000 | (1 + (own_half ^ other_half) % 0x7fff));
        settings.mtu = Mtu::new(self.own.mtu.get().min(peer.mtu.get()).into()).unwrap_or(Mtu::ETHERNET);
        settings.window = settings.window.min((self.own.room().min(peer.room()) / settings.mtu.bytes()) as u32);
        settings
    }
}
