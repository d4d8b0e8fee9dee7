//! The plan file.

use serde::Deserialize;
use serde_json::json;

use super::{Plan, PlanError};
use crate::network::{Label, Network, parse};

const VERSION: u64 = 1;

/// Read first and alone, since another version may lay out the rest differently.
#[derive(Deserialize)]
struct Header {
    version: Option<u64>,
}

#[derive(Deserialize)]
struct Body {
    path: Vec<Vec<usize>>,
    sliced: Vec<Label>,
}

impl Plan {
    /// Reads `{"version": 1, "path": [[i, j], ...], "sliced": [labels]}`, with `version` optional, and checks it.
    pub fn from_json(network: &Network, text: impl AsRef<[u8]>) -> Result<Self, PlanError> {
        let Header { version } = parse(text.as_ref()).map_err(PlanError::Malformed)?;
        if let Some(version) = version.filter(|&version| version != VERSION) {
            return Err(PlanError::Version(version));
        }
        let Body { path, sliced } = parse(text.as_ref()).map_err(PlanError::Malformed)?;
        let sliced = sliced.into_iter().map(|label| network.leg(&label).ok_or(PlanError::UnknownLeg(label)));
        Self::new(network, &path, &sliced.collect::<Result<Vec<_>, _>>()?)
    }

    /// Writes what [`Plan::from_json`] reads back as an equal plan, with the network's own labels.
    pub fn to_json(&self, network: &Network) -> String {
        let sliced: Vec<_> = self.sliced.iter().map(|&leg| network.label(leg)).collect();
        format!(r#"{{"version":{VERSION},"path":{},"sliced":{}}}"#, json!(self.path()), json!(sliced))
    }
}
