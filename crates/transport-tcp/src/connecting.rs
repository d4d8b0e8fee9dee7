//! Making a connection: addresses, dialing, accepting, and the proof of the secret.

pub(crate) mod address;
pub(crate) mod dialing;
pub(crate) mod greeting;
pub(crate) mod listener;
