//! The parsers of outside input, as pure functions for fuzzing. Each says whether it accepted `bytes`.

use crate::placement::{hostfile, rankfile};
use crate::tree::frame::{self, Order, Report};

/// A host file, a rank file, the value of `--host`, and the lists of Grid Engine and LSF.
pub fn hosts(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    [
        hostfile::parse(bytes),
        hostfile::parse_list(&text),
        hostfile::parse_grid_engine(bytes),
        hostfile::parse_lsf(&text),
    ]
    .iter()
    .any(Result::is_ok)
        | rankfile::parse(bytes).is_ok()
}

/// Slurm's compressed list of nodes.
pub fn slurm_nodes(bytes: &[u8]) -> bool {
    crate::placement::slurm::expand_nodes(&String::from_utf8_lossy(bytes)).is_ok()
}

/// Frames between agents, in either direction.
pub fn agent_frames(bytes: &[u8]) -> bool {
    frame::take_all::<Order>(&mut bytes.to_vec()).is_ok() | frame::take_all::<Report>(&mut bytes.to_vec()).is_ok()
}
