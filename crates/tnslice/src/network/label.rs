//! The names that users give to legs.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer};

/// A leg's name, kept as it was written so that plans name legs the way their network does.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Label {
    /// A JSON string.
    Text(String),
    /// A JSON integer.
    Integer(i64),
}

impl Label {
    /// The label as the key of a JSON object, where integers are text too.
    pub(super) fn key(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Integer(number) => number.to_string(),
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Integer(number) => write!(f, "{number}"),
        }
    }
}

impl From<String> for Label {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Label {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<char> for Label {
    fn from(letter: char) -> Self {
        Self::Text(letter.into())
    }
}

impl From<i64> for Label {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl<'de> Deserialize<'de> for Label {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LabelVisitor)
    }
}

struct LabelVisitor;

impl de::Visitor<'_> for LabelVisitor {
    type Value = Label;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a label: text or a signed 64-bit integer")
    }

    fn visit_str<E>(self, text: &str) -> Result<Label, E> {
        Ok(text.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Label, E> {
        Ok(number.into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Label, E> {
        i64::try_from(number).map(Label::from).map_err(|_| E::invalid_value(de::Unexpected::Unsigned(number), &self))
    }
}
