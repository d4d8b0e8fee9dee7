//! The statuses of a call that completes several requests.

use crate::abi::*;
use crate::failure::{Failure, Result};

/// Fills the array in order. `MPI_ERROR` is written only if some request fails, and then in every status.
pub(super) struct Statuses<'a> {
    array: Option<&'a [CStatus]>,
    filled: usize,
    first_failure: Option<Failure>,
}

impl<'a> Statuses<'a> {
    #[inline(always)]
    pub(super) fn new(array: Option<&'a [CStatus]>) -> Self {
        Self { array, filled: 0, first_failure: None }
    }

    /// Where the next status goes.
    #[inline(always)]
    pub(super) fn vacant(&self) -> Option<&'a CStatus> {
        self.array?.get(self.filled)
    }

    /// Moves past the vacant status, which tells of the request at `index`.
    #[inline(always)]
    pub(super) fn record(&mut self, index: usize, outcome: Result) {
        if outcome.is_err() || self.first_failure.is_some() {
            self.record_error(index, outcome.err());
        }
        self.filled += 1;
    }

    #[cold]
    #[inline(never)]
    fn record_error(&mut self, index: usize, failure: Option<Failure>) {
        if let Some(status) = self.vacant() {
            status.error.set(failure.as_ref().map_or(SUCCESS, Failure::code));
        }
        if let (None, Some(failure)) = (&self.first_failure, failure) {
            self.array.unwrap_or_default().iter().take(self.filled).for_each(|status| status.error.set(SUCCESS));
            let summary = Failure::new(ERR_IN_STATUS, format_args!("request {index}: {}", failure.message()));
            self.first_failure = Some(summary.on(failure.comm().unwrap_or(COMM_NULL)));
        }
    }

    #[inline(always)]
    pub(super) fn verdict(self) -> Result {
        self.first_failure.map_or(Ok(()), Err)
    }
}
