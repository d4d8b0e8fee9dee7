//! The files of `--trace` and `--profile`: one for each job, and for each further MPI program that a job's scripts run.

use crate::placement::plan::Plan;
use rankwire_trace::profile::Collector;
use rankwire_trace::{Error, Writer};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub struct Traces {
    /// The files that the user named.
    trace: Option<PathBuf>,
    profile: Option<PathBuf>,
    /// By job, and by the number of its MPI program, from 1.
    open: BTreeMap<(u32, u32), Files>,
    error: Option<Error>,
}

struct Files {
    trace: Option<Writer>,
    profile: Option<Collector>,
}

impl Files {
    fn finish(self) -> Option<Error> {
        let trace = self.trace.and_then(|trace| trace.finish().err());
        trace.or(self.profile.and_then(|profile| profile.finish().err()))
    }
}

/// `run.trace` becomes `run.2.trace` for spawned job 2, and `run.program3.trace` for a third program.
fn path_for(first: &Path, plan: &Plan, program: u32) -> PathBuf {
    let marks =
        [plan.is_spawned().then(|| plan.number.to_string()), (program > 1).then(|| format!("program{program}"))];
    match marks.into_iter().flatten().collect::<Vec<_>>().join(".") {
        marks if marks.is_empty() => first.into(),
        marks => first.with_extension(marks).with_added_extension(first.extension().unwrap_or_default()),
    }
}

impl Traces {
    pub fn new(trace: Option<PathBuf>, profile: Option<PathBuf>) -> Self {
        Self { trace, profile, open: BTreeMap::new(), error: None }
    }

    pub fn begin(&mut self, plan: &Plan, program: u32) -> Result<(), Error> {
        let path = |first: &Option<PathBuf>| Some(path_for(first.as_ref()?, plan, program));
        let trace = path(&self.trace).map(|path| Writer::create(path, plan.size())).transpose()?;
        let profile = path(&self.profile).map(|path| Collector::create(path, plan.size())).transpose()?;
        self.open.insert((plan.number, program), Files { trace, profile });
        Ok(())
    }

    pub fn feed(&mut self, job: u32, program: u32, rank: u32, records: &[u8]) {
        let error =
            self.open.get_mut(&(job, program)).and_then(|files| files.trace.as_mut()?.feed(rank, records).err());
        self.error = self.error.take().or(error);
    }

    pub fn feed_profile(&mut self, job: u32, program: u32, rank: u32, totals: &[u8]) {
        let error =
            self.open.get_mut(&(job, program)).and_then(|files| files.profile.as_mut()?.feed(rank, totals).err());
        self.error = self.error.take().or(error);
    }

    /// Finishes the files of these `programs` of a job.
    pub fn finish(&mut self, job: u32, programs: Range<u32>) {
        for (_, files) in self.open.extract_if((job, programs.start)..(job, programs.end), |_, _| true) {
            self.error = self.error.take().or(files.finish());
        }
    }

    /// Finishes all files, and gives the first error that any has had.
    pub fn finish_all(self) -> Option<Error> {
        self.open.into_values().map(Files::finish).fold(self.error, Option::or)
    }
}
