//! One option of `mpiexec`, and the ways to read its value.

use crate::placement::hosts::MAX_RANKS;
use crate::placement::plan::Variable;
use anyhow::{Context, Result, anyhow};
use lexopt::Parser;
use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;

/// An option, and the words after it.
pub struct Flag<'a> {
    pub name: &'a str,
    pub parser: &'a mut Parser,
}

impl<'a> Flag<'a> {
    /// Its name without dashes.
    pub fn bare(&self) -> &'a str {
        self.name.trim_start_matches('-')
    }

    pub fn value(&mut self) -> Result<OsString> {
        self.parser.value().map_err(|_| anyhow!("{} needs a value", self.name))
    }

    pub fn text(&mut self) -> Result<String> {
        self.value()?.into_string().map_err(|value| anyhow!("{} takes text, not '{}'", self.name, value.display()))
    }

    /// The value as `read` understands it. `kind` says what it should have been.
    pub fn read<T>(&mut self, kind: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        let text = self.text()?;
        read(&text).with_context(|| format!("{} takes {kind}, not '{text}'", self.name))
    }

    /// Gives the value to `read`, which says itself what is wrong with it.
    pub fn parse<T>(&mut self, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let text = self.text()?;
        read(&text).with_context(|| format!("{} '{text}'", self.name))
    }

    pub fn number(&mut self, kind: &str, range: RangeInclusive<u32>) -> Result<u32> {
        let kind = format!("{kind} from {} to {}", range.start(), range.end());
        self.read(&kind, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn ranks(&mut self) -> Result<u32> {
        self.number("a number of ranks", 1..=MAX_RANKS)
    }

    /// `NAME=VALUE`, or `NAME` with the value that `otherwise` finds.
    pub fn variable(
        &mut self,
        otherwise: fn(&mut Self, &OsStr) -> Result<Option<OsString>>,
    ) -> Result<Option<Variable>> {
        let word = self.value()?;
        let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let name = parts.next().filter(|name| !name.is_empty());
        let name = name.with_context(|| format!("{} takes a variable's name, not '{}'", self.name, word.display()))?;
        let value = parts.next().map_or_else(|| otherwise(self, name), |value| Ok(Some(value.to_owned())))?;
        Ok(value.map(|value| (name.to_owned(), value)))
    }
}

/// Which of `keywords` is meant by `word`. As in Open MPI, it may be in any case, and cut short if that is clear.
pub fn keyword<'a>(word: &str, keywords: &[&'a str]) -> Result<&'a str> {
    let lower = word.to_ascii_lowercase();
    let begun: Vec<&str> = keywords.iter().copied().filter(|it| !lower.is_empty() && it.starts_with(&lower)).collect();
    let meant = begun.iter().find(|it| **it == lower || begun.len() == 1);
    meant.copied().with_context(|| format!("'{word}' is not one of {}", keywords.join(", ")))
}

pub fn count(text: &str) -> Result<u32> {
    let count = text.parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.with_context(|| format!("'{text}' is not a number from 1 to {MAX_RANKS}"))
}
