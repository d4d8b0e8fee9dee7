//! What ranks tell each other when they start. Each receives only as much of it as does not grow with the job.

use crate::link::Link;
use crate::wire::Message;
use crate::{Directory, Error};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;
use std::time::Duration;

/// One rank's part of an exchange.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    /// For all ranks. Equal ones are merged, so it should say nothing that differs from rank to rank.
    #[serde(with = "serde_bytes")]
    pub summary: Vec<u8>,
    /// For the ranks of the same host.
    #[serde(with = "serde_bytes")]
    pub for_host: Vec<u8>,
    /// For the ranks that look it up.
    #[serde(with = "serde_bytes")]
    pub address: Vec<u8>,
}

/// The different summaries of some ranks, each with the lowest rank that gave it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summaries(BTreeMap<ByteBuf, u32>);

impl Summaries {
    /// Adds that of `rank`.
    pub fn add(&mut self, rank: u32, summary: &[u8]) {
        self.0.entry(summary.to_vec().into()).and_modify(|lowest| *lowest = rank.min(*lowest)).or_insert(rank);
    }

    /// Each with its lowest rank, in order of that.
    pub fn list(&self) -> Vec<(u32, &[u8])> {
        let mut list: Vec<_> = self.0.iter().map(|(summary, &rank)| (rank, &summary[..])).collect();
        list.sort_unstable();
        list
    }
}

/// What the ranks of one host have published for each other, in order of rank. It is kept in one piece.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Neighbors(#[serde(with = "serde_bytes")] Vec<u8>);

impl Neighbors {
    /// Adds the next rank's.
    pub fn push(&mut self, for_host: &[u8]) {
        self.0 = postcard::to_extend(for_host, std::mem::take(&mut self.0)).expect("a vector has room for any bytes");
    }

    /// Each rank's.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let next;
            (next, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(next)
        })
    }
}

/// What a rank has once all have published.
pub struct Published {
    /// Of the whole job.
    pub summaries: Summaries,
    /// Of this rank's host.
    pub neighbors: Neighbors,
    /// The way to each rank's address.
    pub directory: Directory,
}

/// An exchange in which this rank has done its part. It must be finished before the rank begins another, or finalizes.
pub struct Publishing(pub(crate) Stage);

pub(crate) enum Stage {
    Done(Published),
    /// In a job of this size.
    Awaited(&'static Link, u32),
}

impl Publishing {
    /// Blocks until all ranks have published. Any thread may call it.
    pub fn finish(self) -> Result<Published, Error> {
        match self.0 {
            Stage::Done(published) => Ok(published),
            Stage::Awaited(link, size) => match link.answer(Duration::MAX)? {
                Some(Message::Published(answer, neighbors)) => {
                    let directory = Directory::of_launcher(link, answer.exchange, size, answer.entries);
                    Ok(Published { summaries: answer.summaries, neighbors, directory })
                }
                _ => Err(Error::Protocol("mpiexec did not answer with what the ranks have published")),
            },
        }
    }
}
