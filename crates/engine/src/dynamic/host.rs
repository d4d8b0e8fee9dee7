//! Tells whether processes that different launchers have started share a host.

use std::os::unix::fs::MetadataExt;

use rankwire_bootstrap::wire::kernel_identity;
use serde::{Deserialize, Serialize};

/// Equal for processes that see the same processes and the same network.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Machine {
    kernel: [u8; 16],
    namespaces: [u64; 2],
}

impl Machine {
    pub fn here() -> Self {
        let namespace = |kind| std::fs::metadata(format!("/proc/self/ns/{kind}")).map_or(0, |file| file.ino());
        Self { kernel: kernel_identity(), namespaces: ["pid", "net"].map(namespace) }
    }
}

/// Whether a process of this user's on this machine has ended, even if it has not been waited for.
pub(super) fn has_ended(pid: u32) -> bool {
    match std::fs::read(format!("/proc/{pid}/stat")) {
        Ok(stat) => stat.rsplit(|&byte| byte == b')').next().is_some_and(|fields| fields.starts_with(b" Z")),
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
    }
}
