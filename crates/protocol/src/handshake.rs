//! What a process tells its peers before any frame: its protocol version, then its address.

use alloc::vec::Vec;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The version of the frames and of the transports' formats. All ranks of a job must have the same.
pub const VERSION: u32 = 9;

const MAGIC: [u8; 8] = *b"rankwire";

/// The same in every version, so that any two can tell each other apart.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Preamble {
    magic: [u8; 8],
    version: U32,
}

/// Why a peer's greeting was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HandshakeError {
    /// It is not a greeting.
    #[error("the peer does not speak Rankwire's protocol")]
    Foreign,
    /// It comes from another version.
    #[error("the peer speaks protocol version {0} and this rank version {VERSION}; use one Rankwire for all ranks")]
    Version(u32),
}

/// The greeting of a process that is reached at `address`.
pub fn greeting(address: &[u8]) -> Vec<u8> {
    [Preamble { magic: MAGIC, version: VERSION.into() }.as_bytes(), address].concat()
}

/// The address in a peer's greeting.
pub fn read_greeting(greeting: &[u8]) -> Result<&[u8], HandshakeError> {
    match Preamble::read_from_prefix(greeting) {
        Ok((Preamble { magic: MAGIC, version }, address)) if version == VERSION => Ok(address),
        Ok((Preamble { magic: MAGIC, version }, _)) => Err(HandshakeError::Version(version.get())),
        _ => Err(HandshakeError::Foreign),
    }
}

#[cfg(test)]
mod tests {
    use alloc::format;
    use alloc::string::ToString;

    use super::*;

    #[test]
    fn another_version_is_refused_naming_both() {
        let mut bytes = greeting(b"here");
        assert_eq!(read_greeting(&bytes), Ok(&b"here"[..]));
        bytes[8] += 1;
        let refusal = read_greeting(&bytes).unwrap_err().to_string();
        assert!(
            refusal.contains(&format!("version {}", VERSION + 1)) && refusal.contains(&format!("version {VERSION}")),
            "{refusal}"
        );
        assert_eq!(read_greeting(b"GET / HTTP/1.1"), Err(HandshakeError::Foreign));
    }
}
