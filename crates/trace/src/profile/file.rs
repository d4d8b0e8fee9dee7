//! The file: one JSON object, which `docs/tracing.md` describes.

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::event::MAX_RANKS;
use crate::storage::{FOREIGN, Input};

pub(crate) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Profile {
    #[serde(rename = "rankwire_profile")]
    pub version: u32,
    /// The job's, whether or not all its ranks have sent anything.
    pub size: u32,
    pub sites: Vec<Site>,
    /// In ascending order.
    pub ranks: Vec<Rank>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Site {
    pub call: String,
    pub place: String,
    pub callers: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Rank {
    pub rank: u32,
    pub state: State,
    pub rows: Vec<Row>,
}

/// A rank when it last sent its totals.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State {
    pub elapsed_ns: u64,
    pub ranks_per_core: u32,
    pub core_wait_ns: u64,
    pub finalized: bool,
    pub unfinished: Vec<Unfinished>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Unfinished {
    pub site: u32,
    pub time_ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Operation {
    Send,
    Receive,
    Collective,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Row {
    pub site: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<u32>,
    /// The least of its sizes: 0 or a power of two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub calls: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub time_ns: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub longest_ns: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub operations: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub late_ns: u64,
}

/// All that every version has.
#[derive(Deserialize)]
struct Heading {
    rankwire_profile: Option<u32>,
}

impl Profile {
    pub fn read(input: &Input) -> Result<Self, Error> {
        let damaged = |fault: &dyn std::fmt::Display| input.refusal(format!("the profile is damaged: {fault}"));
        let unparsed = |error: serde_json::Error| match error.is_io() {
            true => input.unreadable(error.into()),
            false => damaged(&error),
        };
        match serde_json::from_reader::<_, Heading>(input.text()?).map_err(unparsed)?.rankwire_profile {
            None => return Err(input.refusal(FOREIGN)),
            Some(VERSION) => {}
            Some(version) => {
                return Err(input.refusal(format!(
                    "the profile is of version {version}, and this release reads version {VERSION}: use a later Rankwire"
                )));
            }
        }
        let profile: Self = serde_json::from_reader(input.text()?).map_err(unparsed)?;
        profile.check().map_err(|fault| damaged(&fault))?;
        Ok(profile)
    }

    fn check(&self) -> Result<(), String> {
        let below = |field, value: u32, limit: u32| match value < limit {
            true => Ok(()),
            false => Err(format!("`{field}` cannot be {value}")),
        };
        below("size", self.size, MAX_RANKS + 1)?;
        if !self.ranks.is_sorted_by(|one, next| one.rank < next.rank) {
            return Err("its ranks are out of order".into());
        }
        let site = |site| below("site", site, self.sites.len() as u32);
        for Rank { rank, state, rows } in &self.ranks {
            below("rank", *rank, self.size)?;
            state.unfinished.iter().try_for_each(|call| site(call.site))?;
            for row in rows {
                site(row.site)?;
                row.peer.map_or(Ok(()), |peer| below("peer", peer, self.size))?;
            }
        }
        Ok(())
    }
}
