//! The statuses of a call that completes several requests.

use crate::abi::*;
use crate::failure::{Failure, Result};
use crate::handles::ObjectHandle;

/// Fills the array in order. The standard promises `MPI_ERROR` only if some request fails, but programs written for
/// MPICH read it after success too, so it is always written.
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
        if let Some(status) = self.vacant() {
            status.error.set(outcome.as_ref().err().map_or(SUCCESS, Failure::code));
        }
        if let Err(failure) = outcome {
            self.record_failure(index, failure);
        }
        self.filled += 1;
    }

    #[cold]
    #[inline(never)]
    fn record_failure(&mut self, index: usize, failure: Failure) {
        if self.first_failure.is_none() {
            let summary = Failure::new(ERR_IN_STATUS, format_args!("request {index}: {}", failure.message()));
            self.first_failure = Some(summary.on(failure.object().unwrap_or(COMM_NULL.object())));
        }
    }

    #[inline(always)]
    pub(super) fn verdict(self) -> Result {
        self.first_failure.map_or(Ok(()), Err)
    }
}
