//! The file of a record: a line with its version, a line with the number of ranks, and then a line for each entry.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::{Entry, Process, Script, Unrecorded};

const VERSION: u32 = 1;
/// A file of another kind may have no line ends, so no more of it is read.
const LONGEST_FIRST_LINE: u64 = 256;

/// Why a record cannot be written or replayed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is there, and has something in it.
    #[error("{} exists already, and a record never replaces a file; remove it, or choose another name", .0.display())]
    Exists(PathBuf),
    /// The system has refused.
    #[error("cannot write the record {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
    /// The text says why.
    #[error("cannot replay {}: {}", .0.display(), .1)]
    Replay(PathBuf, String),
}

/// Writes each entry at once, so that the file is whole whenever its process ends.
pub struct Writer {
    path: PathBuf,
    file: File,
    length: u64,
    /// Where each process's [`Entry::Polls`] is.
    polls: BTreeMap<Process, u64>,
}

impl Writer {
    /// Begins the record of a job of `ranks`, in a file that is new or empty.
    pub fn create(path: &Path, ranks: u32) -> Result<Self, Error> {
        let failed = |cause| Error::Write(path.into(), cause);
        let file = File::options().write(true).create(true).truncate(false).open(path).map_err(failed)?;
        // Another job may have been given the same name at the same moment. Not every file system has locks.
        let is_taken = matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock));
        if is_taken || file.metadata().map_err(failed)?.len() > 0 {
            return Err(Error::Exists(path.into()));
        }
        let mut writer = Self { path: path.into(), file, length: 0, polls: BTreeMap::new() };
        writer.restart(ranks)?;
        Ok(writer)
    }

    /// Forgets all entries, for another run.
    pub fn restart(&mut self, ranks: u32) -> Result<(), Error> {
        let (header, had_entries) = (format!("rankwire record {VERSION}\nranks {ranks}\n"), self.length > 0);
        (self.length, self.polls) = (header.len() as u64, BTreeMap::new());
        let emptied = if had_entries { self.file.set_len(0) } else { Ok(()) };
        emptied
            .and_then(|()| self.file.write_all_at(header.as_bytes(), 0))
            .map_err(|it| Error::Write(self.path.clone(), it))
    }

    /// Where it writes.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds an entry.
    pub fn write(&mut self, process: Process, entry: &Entry) -> Result<(), Error> {
        let mut line = Vec::new();
        _ = writeln!(line, "{process} {entry}");
        let offset =
            if let Entry::Polls(_) = entry { *self.polls.entry(process).or_insert(self.length) } else { self.length };
        self.length = self.length.max(offset + line.len() as u64);
        self.file.write_all_at(&line, offset).map_err(|cause| Error::Write(self.path.clone(), cause))
    }
}

/// A record that can be replayed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Record {
    scripts: BTreeMap<Process, Script>,
    /// The first process to use each.
    unrecorded: BTreeMap<Unrecorded, Process>,
}

impl Record {
    /// Reads a file for a job of `ranks`, and keeps the scripts of the processes that are `wanted`.
    pub fn read(path: &Path, ranks: u32, wanted: impl Fn(Process) -> bool) -> Result<Self, Error> {
        let file = File::open(path).map_err(|cause| cause.to_string());
        file.and_then(|file| Self::parse(BufReader::new(file), ranks, wanted))
            .map_err(|it| Error::Replay(path.into(), it))
    }

    fn parse(mut file: impl BufRead, ranks: u32, wanted: impl Fn(Process) -> bool) -> Result<Self, String> {
        let (mut record, mut lines_read, mut bytes) = (Self::default(), 0, Vec::new());
        for number in 1.. {
            bytes.clear();
            let most = if lines_read == 0 { LONGEST_FIRST_LINE } else { u64::MAX };
            let length = file.by_ref().take(most).read_until(b'\n', &mut bytes).map_err(|cause| cause.to_string())?;
            let line = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
            let words = Vec::from_iter(line.trim_start_matches('\u{feff}').split_whitespace());
            let damaged = || format!("it is damaged at line {number}");
            match (lines_read, &words[..]) {
                (2.., _) if length == 0 => break,
                (_, []) if length > 0 => continue,
                (0, ["rankwire", "record", version]) if version.parse() == Ok(VERSION) => {}
                (0, ["rankwire", "record", version]) => {
                    return Err(format!(
                        "it is a record of version {version}, and this Rankwire reads version {VERSION}"
                    ));
                }
                (0, _) => return Err("it is not a record that mpiexec --record has made".into()),
                (1, ["ranks", count]) => match count.parse::<u32>().map_err(|_| damaged())? {
                    count if count == ranks => {}
                    count => return Err(format!("it is the record of {count} ranks, and this job has {ranks}")),
                },
                (2.., [process, entry @ ..]) => {
                    let (process, entry) = Process::parse(process).zip(Entry::parse(entry)).ok_or_else(damaged)?;
                    if let Entry::Uses(what) = entry {
                        record.unrecorded.entry(what).or_insert(process);
                    }
                    if wanted(process) && !record.scripts.entry(process).or_default().add(entry) {
                        return Err(damaged());
                    }
                }
                _ => return Err(damaged()),
            }
            lines_read += 1;
        }
        match record.unrecorded.iter().find(|(what, _)| what.prevents_replay()) {
            Some((what, process)) => Err(format!("rank {} {}", process.rank, what.explanation())),
            None => Ok(record),
        }
    }

    /// What the user should know before the replay.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let warning = |(what, process): (&Unrecorded, &Process)| {
            format!("the replay may differ from the recorded run: rank {} {}", process.rank, what.explanation())
        };
        self.unrecorded.iter().map(warning)
    }

    /// Takes out a process's part.
    pub fn take(&mut self, process: Process) -> Script {
        self.scripts.remove(&process).unwrap_or_default()
    }
}
