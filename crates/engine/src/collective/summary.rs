//! What reports and checks say of a collective, which its schedule no longer shows.

use std::ops::Range;

use crate::base::{Buffer, Collective, Form, Operands, Root};
use crate::comm::Route;

/// Who takes part.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// As the standard says for this kind of communicator.
    Usual,
    /// All members as one group, even on an intercommunicator.
    Everyone,
}

#[derive(Clone)]
pub(super) struct Summary {
    /// The blocking call's name, without `MPI_`.
    kind: &'static str,
    /// It makes a communicator.
    pub constructs: bool,
    pub root: Option<Root>,
    /// Of the vector or of one block, unless the blocks vary.
    pub bytes: Option<usize>,
    /// Members that must have begun it before it can end here.
    pub needed: Range<u32>,
}

impl Summary {
    pub fn new(collective: &Collective, scope: Scope, route: &Route) -> Self {
        use Collective::*;
        let (kind, root, bytes) = match *collective {
            Barrier => ("Barrier", None, None),
            Broadcast { bytes, root } => ("Bcast", Some(root), Some(bytes)),
            Reduce { bytes, root, .. } => ("Reduce", Some(root), Some(bytes)),
            Allreduce { bytes, .. } => ("Allreduce", None, Some(bytes)),
            Gather { bytes, root, .. } => ("Gather", Some(root), Some(bytes)),
            Gatherv { root, .. } => ("Gatherv", Some(root), None),
            Scatter { bytes, root, .. } => ("Scatter", Some(root), Some(bytes)),
            Scatterv { root, .. } => ("Scatterv", Some(root), None),
            Allgather { receive, .. } => ("Allgather", None, Some(receive)),
            Allgatherv { .. } => ("Allgatherv", None, None),
            Alltoall { receive, .. } => ("Alltoall", None, Some(receive)),
            Alltoallv { .. } => ("Alltoallv", None, None),
            ReduceScatter { .. } => ("Reduce_scatter", None, None),
            ReduceScatterBlock { bytes, .. } => ("Reduce_scatter_block", None, Some(bytes)),
            Scan { bytes, .. } => ("Scan", None, Some(bytes)),
            Exscan { bytes, .. } => ("Exscan", None, Some(bytes)),
            NeighborAllgather { .. } => ("Neighbor_allgather", None, None),
            NeighborAllgatherv { .. } => ("Neighbor_allgatherv", None, None),
            NeighborAlltoall { .. } => ("Neighbor_alltoall", None, None),
            NeighborAlltoallv { .. } => ("Neighbor_alltoallv", None, None),
        };
        let constructs = scope == Scope::Everyone;
        let is_root = root == Some(Root::Here) || route.boundary().is_none() && root == Some(Root::Rank(route.me()));
        let needed = match (collective, root) {
            _ if constructs => 0..route.members().size(),
            (Barrier, _) => route.targets(),
            _ if bytes.is_none_or(|bytes| bytes == 0) => 0..0,
            (Broadcast { .. } | Scatter { .. }, Some(Root::Rank(root))) => {
                let root = route.targets().start.saturating_add(root);
                root..root.saturating_add(1)
            }
            (Reduce { .. } | Gather { .. }, _) if is_root => route.targets(),
            (Scan { .. } | Exscan { .. }, _) => 0..route.me(),
            (_, None) => route.targets(),
            _ => 0..0,
        };
        Self { kind, constructs, root, bytes: bytes.filter(|_| !constructs), needed }
    }

    /// Its `bytes`, or if the blocks vary, all that this member sends.
    pub fn size(&self, operands: &Operands) -> usize {
        self.bytes.unwrap_or_else(|| operands.send.iter().map(Buffer::len).sum())
    }

    /// The name of the C call.
    pub fn name(&self, form: Form) -> String {
        match form {
            _ if self.constructs => "the making of a communicator".into(),
            Form::Blocking => format!("MPI_{}", self.kind),
            Form::Nonblocking => format!("MPI_I{}", self.kind.to_lowercase()),
            Form::Persistent => format!("MPI_{}_init", self.kind),
        }
    }
}
