//! Networks in cotengra's and OMEinsum's JSON.

use std::collections::HashMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeOwned, Deserializer, IgnoredAny, MapAccess};
use serde_json::{Map, Value, json};

use super::{Label, Leg, Network, NetworkError};

#[derive(Deserialize)]
struct CotengraFile {
    inputs: Vec<Vec<Label>>,
    output: Vec<Label>,
    size_dict: Sizes,
}

/// From OMEinsum's `writejson`, which has no sizes unless they were added.
#[derive(Deserialize)]
struct WrittenFile {
    inputs: Vec<Vec<Label>>,
    output: Vec<Label>,
    size: Option<Sizes>,
}

#[derive(Deserialize)]
struct OmeinsumFile {
    einsum: Einsum,
    size: Sizes,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `ixs` and `iy`")]
struct Einsum {
    ixs: Vec<Vec<Label>>,
    iy: Vec<Label>,
}

/// A list, not a map, so that a label with two sizes is noticed.
struct Sizes(Vec<(Label, u64)>);

impl<'de> Deserialize<'de> for Sizes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Sizes(Vec::new()))
    }
}

impl<'de> de::Visitor<'de> for Sizes {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object that maps labels to sizes")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((label, size)) = entries.next_entry::<Label, Value>()? {
            let Some(size) = size.as_u64() else {
                let fault = format!("leg {label} has size {size}; a size must be a positive 64-bit integer");
                return Err(de::Error::custom(fault));
            };
            self.0.push((label, size));
        }
        Ok(self)
    }
}

/// Reads a JSON object, with or without a byte order mark. Other keys may hold Python's `NaN` and `Infinity`.
pub(crate) fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    // serde would also take a list for a struct, field by field.
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err("expected a JSON object, in UTF-8".into());
    }
    // No key that is read takes a fraction. A fault that changes with the fraction is about that value.
    let read = |fraction| serde_json::from_slice::<T>(&replace_non_finite(text, fraction));
    read(b"0.1").map_err(|error| match read(b"0.2") {
        Err(other) if other.to_string() != error.to_string() => {
            format!("NaN or Infinity is not allowed at line {} column {}", error.line(), error.column())
        }
        _ => error.to_string(),
    })
}

/// Puts a number for each of the words that Python writes and JSON lacks. All else stays in its line and column.
fn replace_non_finite(text: &[u8], number: &[u8; 3]) -> Vec<u8> {
    let (mut text, mut at, mut is_quoted) = (text.to_vec(), 0, false);
    while at < text.len() {
        match text[at] {
            b'"' => is_quoted = !is_quoted,
            b'\\' => at += 1,
            b'N' | b'I' if !is_quoted => {
                if let Some(word) = ["NaN", "Infinity"].iter().find(|word| text[at..].starts_with(word.as_bytes())) {
                    text[at..at + word.len()].fill(b' ');
                    text[at..at + number.len()].copy_from_slice(number);
                }
            }
            _ => {}
        }
        at += 1;
    }
    text
}

impl Network {
    /// Reads cotengra's JSON (`inputs`, `output`, `size_dict`) or OMEinsum's (`einsum.ixs`, `einsum.iy`, `size`).
    pub fn from_json(text: impl AsRef<[u8]>) -> Result<Self, NetworkError> {
        Self::from_json_with_size(text, None)
    }

    /// As [`Network::from_json`], and also reads a file from OMEinsum's `writejson`. That has no sizes, so every leg
    /// gets `leg_size`, unless `size` or `size_dict` was added to it. Other files must give their own.
    pub fn from_json_with_size(text: impl AsRef<[u8]>, leg_size: Option<u64>) -> Result<Self, NetworkError> {
        let text = text.as_ref();
        // The keys alone choose the format, since the other format's keys may be there as extras, holding anything.
        let keys: HashMap<String, IgnoredAny> = parse(text).map_err(NetworkError::Malformed)?;
        let has = |key| keys.contains_key(key);
        if has("einsum") && !(has("inputs") && has("size_dict")) {
            let OmeinsumFile { einsum, size } = parse(text).map_err(NetworkError::Malformed)?;
            Self::new(einsum.ixs, einsum.iy, size.0)
        } else if has("tree") && has("inputs") && !has("size_dict") {
            let WrittenFile { inputs, output, size } = parse(text).map_err(NetworkError::Malformed)?;
            let uniform = |size| inputs.iter().flatten().map(|label| (label.clone(), size)).collect();
            let sizes = size.map(|sizes| sizes.0).or_else(|| leg_size.map(uniform)).ok_or(NetworkError::NoSizes)?;
            Self::new(inputs, output, sizes)
        } else if has("inputs") || has("size_dict") {
            let CotengraFile { inputs, output, size_dict } = parse(text).map_err(NetworkError::Malformed)?;
            Self::new(inputs, output, size_dict.0)
        } else {
            let fault = "expected cotengra's `inputs`, `output` and `size_dict`, or OMEinsum's `einsum` and `size`";
            Err(NetworkError::Malformed(fault.into()))
        }
    }

    /// Writes cotengra's JSON. Equal networks give the same text.
    pub fn to_json(&self) -> String {
        let labels = |legs: &[Leg]| legs.iter().map(|&leg| self.label(leg)).collect::<Vec<_>>();
        let inputs: Vec<_> = self.inputs.iter().map(|legs| labels(legs)).collect();
        let sizes: Map<_, _> = self.legs().map(|leg| (self.label(leg).key(), self.size(leg).into())).collect();
        json!({ "inputs": inputs, "output": labels(&self.output), "size_dict": sizes }).to_string()
    }
}
