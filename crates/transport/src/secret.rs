//! Proofs that a process holds the job's secret: HMAC-SHA-256, cut to the length that a transport has room for.

use core::fmt;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// The job's secret, ready to make and check proofs.
#[derive(Clone)]
pub struct Secret(Hmac<Sha256>);

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

impl Secret {
    /// From the bytes that all of a job's processes have.
    pub fn new(bytes: &[u8; 32]) -> Self {
        Self(Hmac::new_from_slice(bytes).expect("HMAC takes a key of any length"))
    }

    fn mac<const BYTES: usize>(&self, statement: &[&[u8]]) -> Hmac<Sha256> {
        const { assert!(16 <= BYTES && BYTES <= 32, "a proof has 16 to 32 bytes") };
        statement.iter().fold(self.0.clone(), Mac::chain_update)
    }

    /// A proof, of 16 to 32 bytes, for the parts of `statement` laid end to end. The first should name its purpose.
    pub fn prove<const BYTES: usize>(&self, statement: &[&[u8]]) -> [u8; BYTES] {
        let digest = self.mac::<BYTES>(statement).finalize().into_bytes();
        core::array::from_fn(|index| digest[index])
    }

    /// Whether `proof` is that of `statement`. The time that it takes does not tell how close a guess was.
    pub fn accepts<const BYTES: usize>(&self, statement: &[&[u8]], proof: &[u8; BYTES]) -> bool {
        self.mac::<BYTES>(statement).verify_truncated_left(proof).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_only_for_its_secret_and_statement() {
        let (secret, statement) = (Secret::new(&[1; 32]), [&b"purpose"[..], b"facts"]);
        let proof: [u8; 16] = secret.prove(&statement);
        assert!(secret.accepts(&statement, &proof));
        assert!(!secret.accepts(&statement[..1], &proof) && !Secret::new(&[2; 32]).accepts(&statement, &proof));
    }
}
