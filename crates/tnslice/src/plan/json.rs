//! The plan file.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Plan, PlanError, omeinsum};
use crate::network::{Label, Leg, Legs, Network, parse};

const VERSION: u64 = 1;

/// Read first and alone, since another version may lay out the rest differently.
#[derive(Deserialize)]
struct Header {
    version: Option<u64>,
    path: Option<IgnoredAny>,
    tree: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Body {
    path: Vec<Vec<usize>>,
    sliced: Vec<Label>,
}

/// What OMEinsum's `writejson` writes beside its tree.
#[derive(Deserialize)]
struct Written {
    inputs: Vec<Vec<Label>>,
    #[serde(default)]
    slices: Vec<Label>,
}

fn legs(network: &Network, labels: Vec<Label>) -> Result<Vec<Leg>, PlanError> {
    labels.into_iter().map(|label| network.leg(&label).ok_or(PlanError::UnknownLeg(label))).collect()
}

impl Plan {
    /// Reads `{"version": 1, "path": [[i, j], ...], "sliced": [labels]}`, with `version` optional, or a file from
    /// OMEinsum's `writejson`, and checks it.
    pub fn from_json(network: &Network, text: impl AsRef<[u8]>) -> Result<Self, PlanError> {
        let Header { version, path, tree } = parse(text.as_ref()).map_err(PlanError::Malformed)?;
        if let Some(version) = version.filter(|&version| version != VERSION) {
            return Err(PlanError::Version(version));
        }
        if path.is_none() && tree.is_some() {
            let Written { inputs, slices } = parse(text.as_ref()).map_err(PlanError::Malformed)?;
            let is_same = |(labels, own): (Vec<Label>, &Legs)| legs(network, labels).is_ok_and(|legs| legs == own[..]);
            if inputs.len() != network.inputs().len() || !inputs.into_iter().zip(network.inputs()).all(is_same) {
                return Err(PlanError::Malformed("its `inputs` are not those of the network".into()));
            }
            let pairs = omeinsum::pairs(text.as_ref(), network.inputs().len()).map_err(PlanError::Malformed)?;
            return Self::checked(network, &pairs, &legs(network, slices)?);
        }
        let Body { path, sliced } = parse(text.as_ref()).map_err(PlanError::Malformed)?;
        Self::new(network, &path, &legs(network, sliced)?)
    }

    /// Writes what [`Plan::from_json`] reads back as an equal plan, with the network's own labels.
    pub fn to_json(&self, network: &Network) -> String {
        let sliced: Vec<_> = self.sliced.iter().map(|&leg| network.label(leg)).collect();
        format!(r#"{{"version":{VERSION},"path":{},"sliced":{}}}"#, json!(self.path()), json!(sliced))
    }
}
