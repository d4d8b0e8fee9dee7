//! What the user is told when a job uses TCP between hosts that have something faster.

use rankwire_transport::{Adapter, LinkError};

use crate::opening::{OFI, VERBS};

/// Names one of a host's `adapters`, which are not none, and why it is not used. `refusal` says why the job does not use a transport that
/// is among those `built`.
pub(crate) fn reason(adapters: &[Adapter], built: &[&str], refusal: impl FnOnce(&str) -> Option<LinkError>) -> String {
    let adapter = adapters.iter().find(|it| it.needs_libfabric.is_some()).unwrap_or(&adapters[0]);
    let transport = if adapter.needs_libfabric.is_some() { OFI } else { VERBS };
    let why = built.contains(&transport).then(|| refusal(transport)).flatten();
    let why = why.map_or_else(|| format!("this program was built without the feature {transport}"), |why| why.0);
    format!("the active RDMA adapter {adapter}: {why}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_is_that_of_the_transport_which_the_adapter_needs() {
        let adapters = [("mlx5_0", None), ("cxi0", Some("Slingshot"))]
            .map(|(name, needs_libfabric)| Adapter { name: name.into(), needs_libfabric });
        let said = |adapters, built| reason(adapters, built, |name| Some(LinkError(format!("no {name} on n2"))));
        assert!(said(&adapters, &[OFI, VERBS]).ends_with("the active RDMA adapter cxi0 (Slingshot): no ofi on n2"));
        assert!(said(&adapters[..1], &[OFI, VERBS]).ends_with("mlx5_0: no verbs on n2"));
        assert!(said(&adapters[..1], &[OFI]).ends_with("built without the feature verbs"));
    }
}
