//! The file from which a run resumes.
//!
//! Version 3 is the line `tnmpi checkpoint 3`, a line of JSON, the sum of the finished slices, and the 64-bit XXH3 of
//! all that. The sum is little-endian: [`tnslice::exec::Bins`] if the JSON says so, and otherwise mantissas in double
//! precision. Slices are numbered in row-major order of the stored plan's sliced legs. Any device can go on from it.
//! Version 2 lacks bins, and version 1 also the sum's scale.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tnslice::exec::Scale;
use tnslice::network::{Leg, Network};
use tnslice::plan::Plan;
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_128};

use crate::files;
use crate::options::Dtype;

const SIGNATURE: &str = "tnmpi checkpoint ";
const VERSION_LINE: &str = "3\n";
const READABLE_VERSION_LINES: [&str; 3] = ["1\n", "2\n", VERSION_LINE];

/// What was being computed, and how much is left.
#[derive(Default, Serialize, Deserialize)]
pub struct Header {
    network: String,
    dtype: String,
    data: String,
    plan: Value,
    pub remaining: Vec<Range<u64>>,
    #[serde(default)]
    exponent: i64,
    log2_lost: Option<f64>,
    #[serde(default)]
    pub is_binned: bool,
}

/// A checkpoint's content. Only rank 0 has the sum.
pub struct Checkpoint {
    pub header: Header,
    pub sum: Vec<u8>,
}

fn fingerprint(network: &Network) -> String {
    let numbers = |legs: &[Leg]| legs.iter().map(|leg| leg.index()).collect::<Vec<_>>();
    let inputs: Vec<_> = network.inputs().iter().map(|legs| numbers(legs)).collect();
    let legs: Vec<_> = network.legs().map(|leg| (network.label(leg), network.size(leg))).collect();
    hex(xxh3_128(json!([inputs, numbers(network.output()), legs]).to_string().as_bytes()))
}

fn hex(fingerprint: u128) -> String {
    format!("{fingerprint:032x}")
}

impl Header {
    pub fn new(network: &Network, plan: &Plan, dtype: Dtype, data: u128) -> Result<Self> {
        let (plan, dtype) = (serde_json::from_str(&plan.to_json(network))?, dtype.name().into());
        Ok(Self { network: fingerprint(network), dtype, data: hex(data), plan, ..Self::default() })
    }

    /// The stored plan, if the checkpoint is for this network and type, and for the `given` plan if there is one.
    pub fn plan(&self, network: &Network, dtype: Dtype, given: Option<&Plan>) -> Result<Plan> {
        ensure!(self.network == fingerprint(network), "it was written for another network");
        ensure!(self.dtype == dtype.name(), "it was written for --dtype {}, not {}", self.dtype, dtype.name());
        let plan = Plan::from_json(network, self.plan.to_string())?;
        let essence =
            |plan: &Plan| (plan.path(), plan.sliced().iter().copied().collect::<std::collections::BTreeSet<_>>());
        ensure!(given.is_none_or(|given| essence(given) == essence(&plan)), "it was written for another plan");
        let ends = self.remaining.iter().flat_map(|range| [range.start, range.end]);
        ensure!(ends.chain([plan.report().slices.exact().unwrap_or(0)]).is_sorted(), "its slices are not the plan's");
        Ok(plan)
    }

    pub fn check_data(&self, data: u128) -> Result<()> {
        ensure!(self.data == hex(data), "it was written for other input data (another --data or --seed)");
        Ok(())
    }

    /// That of the sum.
    pub fn scale(&self) -> Scale {
        Scale { exponent: self.exponent, log2_lost: self.log2_lost.unwrap_or(f64::NEG_INFINITY) }
    }

    pub fn save(&mut self, path: &Path, sum: &[u8], scale: Scale) -> Result<()> {
        (self.exponent, self.log2_lost) = (scale.exponent, Some(scale.log2_lost).filter(|lost| lost.is_finite()));
        let head = format!("{SIGNATURE}{VERSION_LINE}{}\n", serde_json::to_string(self)?);
        let mut hash = Xxh3::new();
        hash.update(head.as_bytes());
        hash.update(sum);
        files::write(path, &[head.as_bytes(), sum, &hash.digest().to_le_bytes()])
    }
}

impl Checkpoint {
    /// `None` if the file is missing or empty.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            metadata => ensure!(metadata?.is_file(), "it is not a regular file"),
        }
        let (mut file, mut bytes, start) = (File::open(path)?, Vec::new(), SIGNATURE.len() + VERSION_LINE.len());
        if Read::by_ref(&mut file).take(start as u64).read_to_end(&mut bytes)? == 0 {
            return Ok(None);
        }
        let Some(version) = bytes.strip_prefix(SIGNATURE.as_bytes()) else { bail!("it is not a checkpoint") };
        let is_readable = READABLE_VERSION_LINES.iter().any(|line| line.as_bytes().starts_with(version));
        ensure!(is_readable, "it is not of version 1, 2 or 3, which this release reads");
        file.read_to_end(&mut bytes)?;
        let body = bytes.split_last_chunk().filter(|(body, hash)| xxh3_64(body) == u64::from_le_bytes(**hash));
        let body = body.and_then(|(body, _)| body.get(start..)).context("it is damaged or cut short")?;
        let length = body.iter().position(|&byte| byte == b'\n').context("it has no header")?;
        let header = serde_json::from_slice(&body[..length])?;
        bytes.truncate(start + body.len());
        bytes.drain(..=start + length);
        Ok(Some(Self { header, sum: bytes }))
    }
}

/// What to put before the reason why a checkpoint is refused.
pub fn refusal(path: &Path) -> String {
    format!("cannot resume from the checkpoint {}", path.display())
}
