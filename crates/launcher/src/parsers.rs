//! The parsers of outside input, as pure functions for fuzzing. Each says whether it accepted `bytes`.

use crate::frame::{self, Order, Report};

/// A host file, and the value of `--host`.
pub fn hosts(bytes: &[u8]) -> bool {
    crate::hostfile::parse(bytes).is_ok() | crate::hostfile::parse_list(&String::from_utf8_lossy(bytes)).is_ok()
}

/// Slurm's compressed list of nodes.
pub fn slurm_nodes(bytes: &[u8]) -> bool {
    crate::slurm::expand_nodes(&String::from_utf8_lossy(bytes)).is_ok()
}

/// Frames between agents, in either direction.
pub fn agent_frames(bytes: &[u8]) -> bool {
    frame::take_all::<Order>(&mut bytes.to_vec()).is_ok() | frame::take_all::<Report>(&mut bytes.to_vec()).is_ok()
}
