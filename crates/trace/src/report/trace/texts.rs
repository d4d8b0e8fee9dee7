//! The page's names, each stored once.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;

use crate::event::{Number, Text};
use crate::report::paths::Paths;

/// Far more than a program's source has; reached only by one that makes names up as it runs.
const MAX_BYTES: usize = 1 << 20;

/// An index into the page's texts. 0 is no text.
pub(super) type Id = u32;
const OTHER: Id = 1;

pub(super) struct Texts {
    list: Vec<String>,
    ids: HashMap<String, Id>,
    places: BTreeSet<Id>,
    bytes: usize,
    pub overflowed: bool,
}

impl Texts {
    pub fn new() -> Self {
        let list = vec![String::new(), "(others)".into()];
        Self { list, ids: HashMap::new(), places: BTreeSet::new(), bytes: 0, overflowed: false }
    }

    pub fn id(&mut self, text: &str) -> Id {
        if let Some(&id) = self.ids.get(text) {
            return id;
        } else if self.bytes + text.len() > MAX_BYTES {
            self.overflowed = true;
            return OTHER;
        }
        let id = self.list.len() as Id;
        self.bytes += text.len();
        self.list.push(text.into());
        self.ids.insert(text.into(), id);
        id
    }

    pub fn optional(&mut self, text: &Option<Text>) -> Id {
        text.as_ref().map_or(0, |text| self.id(text))
    }

    /// The same for a place in the source.
    pub fn place(&mut self, text: &Option<Text>) -> Id {
        let id = self.optional(text);
        self.places.insert(id);
        id
    }

    /// For when all places are known.
    pub fn shorten_places(&mut self) -> Paths {
        let paths = Paths::new(self.places.iter().map(|&id| &self[id]));
        self.places.iter().for_each(|&id| self.list[id as usize] = paths.shorten(&self.list[id as usize]));
        paths
    }

    pub fn all(&self) -> &[String] {
        &self.list
    }
}

impl Index<Id> for Texts {
    type Output = str;

    fn index(&self, id: Id) -> &str {
        &self.list[id as usize]
    }
}

/// A peer or a tag as the page has it: -1 for any.
pub(super) fn number(number: &Option<Number>) -> Option<i64> {
    number.as_ref().map(|number| match number {
        Number::Exactly(value) => (*value).into(),
        Number::Word(_) => -1,
    })
}
