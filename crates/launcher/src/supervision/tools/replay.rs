//! The files of `--record` and `--replay`, and the runs of `--explore`.

use crate::command_line::options::Options;
use crate::processes::descendants;
use anyhow::Result;
use rankwire_replay::{Entry, Error, Explorer, Guidance, Note, Process, Record, Writer};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

/// A rank's guidance is sent in pieces of this many bytes, so that other orders can pass between them.
const PIECE: usize = 256 << 10;

/// What the launcher knows of the choices that timing makes, over all runs.
#[derive(Default)]
pub struct Choices {
    writer: Option<Writer>,
    record: Option<Record>,
    explorer: Option<Explorer>,
    /// Of the processes that are fetching theirs.
    guidance: BTreeMap<Process, String>,
    /// Some rank of this run has asked for its guidance.
    is_used: bool,
    /// The user has ended this run.
    pub is_stopped: bool,
    warned_of: BTreeSet<rankwire_replay::Unrecorded>,
    error: Option<Error>,
}

/// Makes the first of `rankwire.record`, `rankwire.2.record` and so on that is not there.
fn create_unnamed(ranks: u32) -> Result<Writer, Error> {
    let mut names = std::iter::once("rankwire.record".into()).chain((2..).map(|it| format!("rankwire.{it}.record")));
    let create =
        |name: String| Some(Writer::create(Path::new(&name), ranks)).filter(|it| !matches!(it, Err(Error::Exists(_))));
    names.find_map(create).expect("the names never end")
}

impl Choices {
    /// Opens the files for a run of `ranks`.
    pub fn begin(&mut self, options: &Options, ranks: u32) -> Result<(), Error> {
        self.record = options.replay.as_ref().map(|path| Record::read(path, ranks, |_| true)).transpose()?;
        self.record.iter().flat_map(Record::warnings).for_each(|warning| crate::complain(&warning));
        match (&mut self.writer, &options.record) {
            (Some(writer), _) => writer.restart(ranks)?,
            (None, Some(path)) => self.writer = Some(Writer::create(path, ranks)?),
            (None, None) => self.writer = self.explorer.is_some().then(|| create_unnamed(ranks)).transpose()?,
        }
        Ok(())
    }

    /// The piece of a process's guidance that begins at `offset`. It is empty at the end.
    pub fn guidance(&mut self, process: Process, offset: usize) -> String {
        if offset == 0 {
            let script = self.record.as_mut().map(|record| record.take(process));
            let steering = self.explorer.as_ref().map(|explorer| explorer.steering(process));
            self.guidance.insert(process, Guidance { records: self.writer.is_some(), script, steering }.encode());
            self.is_used = true;
        }
        let rest = self.guidance.get(&process).and_then(|text| text.get(offset..)).unwrap_or_default();
        let piece = rest[..rest.len().min(PIECE)].to_owned();
        if piece.is_empty() {
            self.guidance.remove(&process);
        }
        piece
    }

    /// Takes a process's note, and may give a warning for the user.
    pub fn hear(&mut self, process: Process, note: &[u8]) -> Option<String> {
        match (Note::decode(note)?, &mut self.explorer) {
            (Note::Entry(entry), _) => {
                // After a gap, further entries would mislead a replay.
                if self.error.is_none() {
                    self.error = self.writer.as_mut()?.write(process, &entry).err();
                }
                if let Entry::Uses(what) = entry {
                    return what.warning(process.rank).filter(|_| self.warned_of.insert(what));
                }
            }
            (Note::Chosen { turn, answer, time }, Some(explorer)) => explorer.chosen(process, turn, answer, time),
            (Note::Rival(turn, answer), Some(explorer)) => explorer.rival(process, turn, answer),
            (_, None) => {}
        }
        None
    }

    /// The first error in writing.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    fn remove_record(&mut self) {
        // The user may have named a device.
        let path = self.writer.take().map(|writer| PathBuf::from(writer.path()));
        _ = path.filter(|path| path.is_file()).map(std::fs::remove_file);
    }
}

/// Has `run` run the job as often as the options say.
pub fn run(options: &Options, mut run: impl FnMut(&mut Choices) -> Result<ExitCode>) -> Result<ExitCode> {
    if let Some(runs) = options.explore.filter(|_| !options.only_plans) {
        return explore(options, runs, run);
    }
    let mut choices = Choices::default();
    let status = run(&mut choices);
    // The record of a job that never began would only stand in the way of the next attempt.
    if !choices.is_used {
        choices.remove_record();
    }
    status
}

/// Runs the job up to `runs` times, until one fails.
fn explore(options: &Options, runs: u32, mut run: impl FnMut(&mut Choices) -> Result<ExitCode>) -> Result<ExitCode> {
    let mut choices = Choices { explorer: Some(Explorer::default()), ..Choices::default() };
    let input = rustix::fs::tell(rustix::stdio::stdin());
    for number in 1..=runs {
        if !options.is_quiet {
            crate::complain(&format!("run {number} of {runs}"));
        }
        // A pipe cannot be read again.
        _ = input.map(|start| rustix::fs::seek(rustix::stdio::stdin(), rustix::fs::SeekFrom::Start(start)));
        let (start, status) = (Instant::now(), run(&mut choices));
        descendants::kill_all(&[]);
        let (true, Some(writer), None) = (std::mem::take(&mut choices.is_used), &choices.writer, &choices.error) else {
            choices.remove_record();
            let status = status?;
            anyhow::ensure!(status != ExitCode::SUCCESS, "there is nothing to explore: no rank has started MPI");
            return Ok(status);
        };
        if status.as_ref().ok() != Some(&ExitCode::SUCCESS) {
            let path = writer.path().to_string_lossy();
            let (file, also) = (shell_words::quote(&path), if options.record.is_some() { " and --record" } else { "" });
            crate::complain(&match choices.warned_of.is_empty() {
                _ if choices.is_stopped => {
                    format!("run {number} of {runs} has been stopped; its choices are in {file}")
                }
                true => format!(
                    "run {number} of {runs} has failed; to repeat it, use --replay {file} in place of --explore{also}"
                ),
                false => {
                    format!("run {number} of {runs} has failed; its choices are in {file}, which cannot be replayed")
                }
            });
            return status;
        }
        choices.explorer.iter_mut().for_each(|explorer| explorer.end_run(start.elapsed(), (runs - number) as usize));
    }
    choices.remove_record();
    if let Some(explorer) = choices.explorer {
        let rest =
            if explorer.has_branches() { "more runs would try others" } else { "no other was seen to be possible" };
        crate::complain(&format!(
            "all {runs} runs have passed; different sets of matches: {}; {rest}",
            explorer.outcomes()
        ));
    }
    Ok(ExitCode::SUCCESS)
}
