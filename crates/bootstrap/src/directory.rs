//! The ranks' addresses, fetched when they are first wanted. The launcher has them all, so no rank is ever asked.

use crate::Error;
use crate::link::Link;
use crate::pmi::Store;
use crate::wire::Message;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How many consecutive ranks' entries `mpiexec` gives at a time, which takes about a page of memory. The ranks of a job
/// that is no larger are given all of them unasked, by any launcher.
pub const PAGE: u32 = 32;

/// What can be looked up about a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The name of its host.
    pub host_name: String,
    /// What it has published as its address.
    #[serde(with = "serde_bytes")]
    pub address: Vec<u8>,
}

/// Names the entries of [`PAGE`] consecutive ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PageId {
    /// The launcher's number for the exchange, among those of all its jobs.
    pub exchange: u32,
    /// The first of the ranks.
    pub first: u32,
}

enum Source {
    /// All entries are at hand.
    None,
    Ours {
        link: &'static Link,
        exchange: u32,
        asked: BTreeSet<PageId>,
    },
    Pmi(Store),
}

/// The entries of one exchange.
pub struct Directory {
    source: Source,
    size: u32,
    entries: BTreeMap<u32, Entry>,
}

impl Directory {
    fn new(source: Source, size: u32, first_entries: Vec<Entry>) -> Self {
        Self { source, size, entries: (0..size).zip(first_entries).collect() }
    }

    pub(crate) fn alone(own: Entry) -> Self {
        Self::new(Source::None, 1, vec![own])
    }

    pub(crate) fn of_launcher(link: &'static Link, exchange: u32, size: u32, first_entries: Vec<Entry>) -> Self {
        Self::new(Source::Ours { link, exchange, asked: BTreeSet::new() }, size, first_entries)
    }

    pub(crate) fn of_pmi(store: Store, size: u32, first_entries: Vec<Entry>) -> Self {
        Self::new(Source::Pmi(store), size, first_entries)
    }

    /// Whether every rank's entry is at hand.
    pub fn is_complete(&self) -> bool {
        self.entries.len() == self.size as usize
    }

    /// The entry of `rank`. If that is not at hand it is asked for, and `mpiexec` has `wait` to answer; a later call
    /// finds a later answer. The server of another launcher is on this host and has every entry, so it is waited for.
    pub fn get(&mut self, rank: u32, wait: Duration) -> Result<Option<&Entry>, Error> {
        let missing = || Error::Protocol("the launcher has no address for that rank");
        match &mut self.source {
            _ if self.entries.contains_key(&rank) => {}
            _ if rank >= self.size => return Err(missing()),
            Source::None => {}
            Source::Pmi(store) => drop(self.entries.insert(rank, store.entry(rank)?)),
            Source::Ours { link, exchange, asked } => {
                let page = PageId { exchange: *exchange, first: rank - rank % PAGE };
                if asked.insert(page) {
                    link.send(&Message::WantPage(page))?;
                }
                let Some(entries) = link.page(page, wait)? else { return Ok(None) };
                asked.remove(&page);
                self.entries.extend((page.first..self.size).zip(entries));
            }
        }
        self.entries.get(&rank).map(Some).ok_or_else(missing)
    }
}
