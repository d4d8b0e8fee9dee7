//! Error classes, codes and their strings. The predefined ones have the standard ABI's numbers.

use std::collections::BTreeMap;

use rankwire_engine::ErrorClass;

use crate::error_texts::ERROR_TEXTS;
use crate::failure::{Failure, Result, refuse};

/// `MPI_ERR_LASTCODE`.
pub(crate) const LAST_PREDEFINED: i32 = ERROR_TEXTS[ERROR_TEXTS.len() - 1].0;

/// A class is its own class.
struct Added {
    class: i32,
    text: Option<Vec<u8>>,
}

/// The predefined classes, and the classes and codes that the program has added.
#[derive(Default)]
pub struct Codes(BTreeMap<i32, Added>);

fn predefined_text(code: i32) -> Option<&'static str> {
    ERROR_TEXTS.iter().find(|(class, _)| *class == code).map(|(_, text)| *text)
}

fn not(what: &str, code: i32) -> Failure {
    Failure::new(ErrorClass::Arg as i32, format_args!("{code} is not {what}"))
}

impl Codes {
    fn added(&mut self, code: i32) -> Result<&mut Added> {
        self.0.get_mut(&code).ok_or_else(|| not("an error class or code that the program added", code))
    }

    /// The class of `code`.
    pub fn class_of(&self, code: i32) -> Result<i32> {
        let class = predefined_text(code).map(|_| code).or_else(|| Some(self.0.get(&code)?.class));
        class.ok_or_else(|| not("an error code", code))
    }

    /// The string of `code`, without the details of any failure.
    pub fn text_of(&self, code: i32) -> Result<Vec<u8>> {
        let added = || Some(self.0.get(&code)?.text.clone().unwrap_or_default());
        predefined_text(code).map(Vec::from).or_else(added).ok_or_else(|| not("an error code", code))
    }

    /// The value of the attribute `MPI_LASTUSEDCODE`.
    pub fn last_class(&self) -> i32 {
        self.0.iter().rfind(|(code, added)| **code == added.class).map_or(LAST_PREDEFINED, |(code, _)| *code)
    }

    /// Adds a code of `class`, or with `None` a class.
    pub fn add(&mut self, class: Option<i32>) -> Result<i32> {
        if let Some(class) = class
            && self.class_of(class)? != class
        {
            refuse!(Arg, "{class} is an error code, not a class");
        }
        let code = self.0.last_key_value().map_or(LAST_PREDEFINED, |(last, _)| *last) + 1;
        self.0.insert(code, Added { class: class.unwrap_or(code), text: None });
        Ok(code)
    }

    /// Gives an added class or code its string.
    pub fn set_text(&mut self, code: i32, text: &[u8]) -> Result {
        self.added(code).map(|added| added.text = Some(text.into()))
    }

    /// Takes the string off an added class or code.
    pub fn remove_text(&mut self, code: i32) -> Result {
        match self.added(code)?.text.take() {
            Some(_) => Ok(()),
            None => refuse!(Arg, "error code {code} has no string"),
        }
    }

    /// Removes an added class or code, once it has neither a string nor codes of its own.
    pub fn remove(&mut self, code: i32, as_class: bool) -> Result {
        let added = self.added(code)?;
        if (added.class == code) != as_class {
            refuse!(Arg, "{code} is an error {}", if as_class { "code, not a class" } else { "class, not a code" });
        }
        if added.text.is_some() {
            refuse!(Arg, "{code} still has a string: call MPI_Remove_error_string first");
        }
        if let Some((member, _)) = self.0.iter().find(|(other, added)| **other != code && added.class == code) {
            refuse!(Arg, "class {code} still has the code {member}: call MPI_Remove_error_code first");
        }
        self.0.remove(&code);
        Ok(())
    }
}
