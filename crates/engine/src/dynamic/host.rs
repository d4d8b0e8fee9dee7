//! Tells whether processes that different launchers have started share a host.

use std::os::unix::fs::MetadataExt;

use rankwire_bootstrap::wire::kernel_identity;
use serde::{Deserialize, Serialize};

/// Equal for processes that see the same network, and so the same abstract sockets.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Machine {
    kernel: [u8; 16],
    network: u64,
}

impl Machine {
    pub fn here() -> Self {
        let network = std::fs::metadata("/proc/self/ns/net").map_or(0, |file| file.ino());
        Self { kernel: kernel_identity(), network }
    }
}

/// Whether a process of this user's in this PID namespace has ended, even if it has not been waited for.
pub(super) fn has_ended(pid: u32) -> bool {
    match std::fs::read(format!("/proc/{pid}/stat")) {
        Ok(stat) => stat.rsplit(|&byte| byte == b')').next().is_some_and(|fields| fields.starts_with(b" Z")),
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
    }
}
