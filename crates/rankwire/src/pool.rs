//! A function mapped over items by all ranks.
//!
//! No rank hands out the work. The root's items lie in a window, beside a counter from which each rank draws the index of
//! its next one. So the root works too, and nobody waits for it while it does.

use std::fmt;
use std::panic::{self, AssertUnwindSafe};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::panic_message;
use crate::reduce::Sum;
use crate::serialized::{decode, encode};
use crate::{Comm, Epoch, Error, Result};

/// Why [`Comm::map`] has no results.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MapError {
    /// The function returned an error, or its item or result could not be serialized.
    Failed {
        /// The index of the item.
        item: usize,
        /// The rank that worked on it.
        rank: usize,
        /// The error and its sources, as text.
        message: String,
    },
    /// The function panicked.
    Panicked {
        /// The index of the item.
        item: usize,
        /// The rank that worked on it.
        rank: usize,
        /// The message of the panic.
        message: String,
    },
    /// A call of MPI failed on this rank.
    Mpi(Error),
}

impl fmt::Display for MapError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed { item, rank, message } => write!(formatter, "item {item} failed on rank {rank}: {message}"),
            Self::Panicked { item, rank, message } => {
                write!(formatter, "item {item} panicked on rank {rank}: {message}")
            }
            Self::Mpi(error) => error.fmt(formatter),
        }
    }
}

impl std::error::Error for MapError {}

impl From<Error> for MapError {
    fn from(error: Error) -> Self {
        Self::Mpi(error)
    }
}

/// The item, whether it was a panic, and the message.
type Failure = (usize, bool, String);

/// The root's table holds the counter here, and after it where each item's bytes begin and the last one's end.
const COUNTER: usize = 0;
const BOUNDS: usize = 1;

fn with_sources(error: &dyn std::error::Error) -> String {
    Vec::from_iter(std::iter::successors(Some(error), |cause| cause.source()).map(ToString::to_string)).join(": ")
}

/// The root's items, as one rank draws them.
struct Queue<'a, 'env> {
    table: &'a Epoch<'env, usize>,
    bytes: &'a Epoch<'env, u8>,
    root: usize,
    count: usize,
}

impl Queue<'_, '_> {
    fn draw(&self) -> Result<Option<(usize, Vec<u8>)>> {
        let (index, mut bounds) = (self.table.fetch_and_op(1, self.root, COUNTER, Sum)?, [0; 2]);
        if index >= self.count {
            return Ok(None);
        }
        self.table.get(&mut bounds, self.root, BOUNDS + index)?;
        let mut item = vec![0; bounds[1] - bounds[0]];
        self.bytes.get(&mut item, self.root, bounds[0])?;
        Ok(Some((index, item)))
    }

    /// Does `work` until no item is left, or it fails, which leaves none for anyone.
    fn drain(
        &self,
        mut work: impl FnMut(usize, &[u8]) -> Result<(), Box<dyn std::error::Error>>,
    ) -> Result<Option<Failure>> {
        while let Some((index, item)) = self.draw()? {
            let failure = match panic::catch_unwind(AssertUnwindSafe(|| work(index, &item))) {
                Ok(Ok(())) => continue,
                Ok(Err(error)) => (index, false, with_sources(&*error)),
                Err(payload) => (index, true, panic_message(&*payload).into()),
            };
            return self.table.fetch_and_op(self.count, self.root, COUNTER, Sum).map(|_| Some(failure));
        }
        Ok(None)
    }
}

impl Comm<'_> {
    /// Applies `work` to each of the root's `items`, on whichever rank is free, and gives the root the results in the
    /// order of the items. All ranks call it and all work; the others' `items` are ignored.
    ///
    /// After an error or a panic in `work`, no further item is begun. Every rank then returns the failure of the first
    /// item that had one, and the communicator can be used again.
    ///
    /// ```
    /// rankwire::run(|world| {
    ///     let words = ["1", "22", "333"].map(String::from);
    ///     if let Some(numbers) = world.map(words, 0, |word| Ok(word.parse::<u32>()?))? {
    ///         assert_eq!(numbers, [1, 22, 333]);
    ///     }
    ///     Ok(())
    /// });
    /// ```
    pub fn map<T: Serialize + DeserializeOwned, R: Serialize + DeserializeOwned>(
        &self,
        items: impl IntoIterator<Item = T>,
        root: usize,
        mut work: impl FnMut(T) -> Result<R, Box<dyn std::error::Error>>,
    ) -> Result<Option<Vec<R>>, MapError> {
        let (mut table, mut bytes, mut unsent) = (vec![0; BOUNDS + 1], Vec::new(), None);
        for (index, item) in (self.rank() == root).then_some(items).into_iter().flatten().enumerate() {
            match encode(&item) {
                Ok(item) => bytes.extend(item),
                Err(error) => {
                    unsent = Some((index, false, error.to_string()));
                    break;
                }
            }
            table.push(bytes.len());
        }
        self.check_intra()?;
        let (mut table_window, mut bytes_window) =
            (self.allocate_window(table.len())?, self.allocate_window(bytes.len())?);
        let mut count = table.len() - BOUNDS - 1;
        table_window.local(move |items| items.copy_from_slice(&table))?;
        bytes_window.local(move |items| items.copy_from_slice(&bytes))?;
        // This also tells the others that the items are there.
        self.broadcast(&mut count, root)?;

        let mut results = Vec::new();
        let failure = table_window.lock_shared(root, |table| {
            bytes_window.lock_shared(root, |bytes| {
                Queue { table, bytes, root, count }.drain(|index, item| {
                    results.push((index, encode(&work(decode(item, root)?)?)?));
                    Ok(())
                })
            })
        })?;
        table_window.free()?;
        bytes_window.free()?;

        let failures = self.all_gather_serialized(&failure.or(unsent))?.into_iter().enumerate();
        match failures.filter_map(|(rank, failure)| Some((failure?, rank))).min() {
            Some(((item, false, message), rank)) => Err(MapError::Failed { item, rank, message }),
            Some(((item, true, message), rank)) => Err(MapError::Panicked { item, rank, message }),
            None => Ok(self.gather_serialized(&results, root)?.map(in_order).transpose()?),
        }
    }
}

/// From each rank's serialized results, with the indices of their items.
fn in_order<R: DeserializeOwned>(by_rank: Vec<Vec<(usize, Vec<u8>)>>) -> Result<Vec<R>> {
    let of_rank =
        |(rank, results): (usize, Vec<_>)| results.into_iter().map(move |(index, bytes)| (index, rank, bytes));
    let mut all: Vec<_> = by_rank.into_iter().enumerate().flat_map(of_rank).collect();
    all.sort_unstable_by_key(|&(index, ..)| index);
    all.into_iter().map(|(_, rank, bytes)| decode(&bytes, rank)).collect()
}
