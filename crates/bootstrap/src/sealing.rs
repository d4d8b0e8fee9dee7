//! Hands the job's secret over a channel that others may be able to read, as those of Slurm and PMI are.

use crate::Error;
use crate::wire::random;
use ed25519_compact::x25519::{PublicKey, SecretKey};
use sha2::{Digest, Sha256};

/// An X25519 key for one job. It keeps out those who listen; the channel must keep out those who would write to it.
pub struct Sealer {
    private: SecretKey,
    public: [u8; 32],
}

impl Sealer {
    /// Makes a random key.
    pub fn new() -> Result<Self, Error> {
        Self::from_seed(random()?)
    }

    /// The key that all who have this job's secret share.
    pub fn of_job(secret: [u8; 32]) -> Result<Self, Error> {
        Self::from_seed(Sha256::new().chain_update(b"rankwire job key").chain_update(secret).finalize().into())
    }

    fn from_seed(seed: [u8; 32]) -> Result<Self, Error> {
        let private = SecretKey::new(seed);
        let public = *private.recover_public_key().map_err(|_| Error::Protocol("a random key was weak"))?;
        Ok(Self { private, public })
    }

    /// What the other end needs to know.
    pub fn public(&self) -> [u8; 32] {
        self.public
    }

    /// Seals a secret for the owner of the key `peer`, or opens one that it has sealed. Once for each pair of keys.
    pub fn seal_or_open(&self, peer: [u8; 32], secret: [u8; 32]) -> Result<[u8; 32], Error> {
        let shared = PublicKey::new(peer).dh(&self.private).map_err(|_| Error::Protocol("a peer's key is weak"))?;
        let pad = Sha256::new().chain_update(b"rankwire job secret").chain_update(&shared[..]).finalize();
        Ok(std::array::from_fn(|index| secret[index] ^ pad[index]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_addressee_opens_a_sealed_secret() {
        let [sender, addressee, listener] = [(); 3].map(|()| Sealer::new().unwrap());
        let sealed = sender.seal_or_open(addressee.public(), [7; 32]).unwrap();
        assert_ne!(sealed, [7; 32]);
        assert_eq!(addressee.seal_or_open(sender.public(), sealed).unwrap(), [7; 32]);
        assert_ne!(listener.seal_or_open(sender.public(), sealed).unwrap(), [7; 32]);
    }
}
