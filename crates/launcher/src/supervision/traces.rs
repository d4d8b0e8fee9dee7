//! The files of `--trace`: one for each job, and for each further MPI program that a job's scripts run.

use crate::placement::plan::Plan;
use rankwire_trace::{Error, Writer};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

pub struct Traces {
    /// The file that the user named. Without one, nothing is traced.
    first: Option<PathBuf>,
    /// By job, and by the number of its MPI program, from 1.
    open: BTreeMap<(u32, u32), Writer>,
    error: Option<Error>,
}

impl Traces {
    pub fn new(first: Option<PathBuf>) -> Self {
        Self { first, open: BTreeMap::new(), error: None }
    }

    /// `run.trace` becomes `run.2.trace` for spawned job 2, and `run.program3.trace` for a third program.
    pub fn begin(&mut self, plan: &Plan, program: u32) -> Result<(), Error> {
        let Some(first) = &self.first else { return Ok(()) };
        let marks =
            [plan.is_spawned().then(|| plan.number.to_string()), (program > 1).then(|| format!("program{program}"))];
        let path = match marks.into_iter().flatten().collect::<Vec<_>>().join(".") {
            marks if marks.is_empty() => first.clone(),
            marks => first.with_extension(marks).with_added_extension(first.extension().unwrap_or_default()),
        };
        self.open.insert((plan.number, program), Writer::create(path, plan.size())?);
        Ok(())
    }

    pub fn feed(&mut self, job: u32, program: u32, rank: u32, records: &[u8]) {
        let error = self.open.get_mut(&(job, program)).and_then(|trace| trace.feed(rank, records).err());
        self.error = self.error.take().or(error);
    }

    /// Finishes the files of these `programs` of a job.
    pub fn finish(&mut self, job: u32, programs: Range<u32>) {
        for (_, trace) in self.open.extract_if((job, programs.start)..(job, programs.end), |_, _| true) {
            self.error = self.error.take().or(trace.finish().err());
        }
    }

    /// Finishes all files, and gives the first error that any has had.
    pub fn finish_all(self) -> Option<Error> {
        self.open.into_values().map(|trace| trace.finish().err()).fold(self.error, Option::or)
    }
}
