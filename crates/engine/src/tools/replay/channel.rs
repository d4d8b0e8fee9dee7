//! Where a rank's guidance comes from, and where its notes go.
//!
//! Our `mpiexec` reads and writes the files. Under another launcher every rank reads the record, and rank 0 writes one.

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use rankwire_bootstrap::request::LauncherRequest;
use rankwire_bootstrap::{Job, SideChannel};
use rankwire_diagnose::Reporter;
use rankwire_replay::{Entry, Guidance, Note, Process, Record, Writer};

use super::Choices;
use crate::base::settings::{CHOICES, RECORD_FILE, REPLAY_FILE};
use crate::base::{Error, Result, locked};
use crate::tools::deadlock::{MonitorLink, warn};

/// Rank 0's, where no `mpiexec` of ours has it.
static WRITER: Mutex<Option<Writer>> = Mutex::new(None);

#[derive(Clone, Copy)]
pub(crate) struct Channel {
    pub(super) rank: u32,
    /// Unless this rank writes the file. It does that itself, since its monitor's thread would not survive a crash.
    monitor: Option<MonitorLink>,
}

impl Channel {
    /// The note has left this process, or reached its relay, when this returns.
    pub(super) fn send(self, note: &Note) {
        match self.monitor {
            Some(monitor) => monitor.say(&Reporter::choice(note.encode())),
            None => write_note(self.rank, &note.encode()),
        }
    }
}

/// Adds a rank's note to the file that this process writes.
pub(crate) fn write_note(rank: u32, note: &[u8]) {
    let mut writer = locked(&WRITER);
    let (Some(Note::Entry(entry)), Some(file)) = (Note::decode(note), writer.as_mut()) else { return };
    if let Entry::Uses(what) = entry {
        what.warning(rank).inspect(|warning| warn(warning));
    }
    if let Err(cause) = file.write(Process::of_rank(rank), &entry) {
        warn(&cause.to_string());
        *writer = None;
    }
}

/// What makes this rank's choices, if the user has asked for any of the three tools.
pub(crate) fn join(job: &Job, monitor: MonitorLink) -> Result<Option<Choices>> {
    let guidance = match job.side_channel() {
        Some(launcher) if CHOICES.is_on() => ask(launcher)?,
        Some(_) => return Ok(None),
        None => open_files(job)?,
    };
    let writes = job.side_channel().is_none() && job.rank() == 0;
    let channel = Channel { rank: job.rank(), monitor: (!writes).then_some(monitor) };
    Ok((guidance.records || guidance.script.is_some()).then(|| Choices::new(channel, guidance)))
}

fn ask(launcher: SideChannel) -> Result<Guidance> {
    let mut text = String::new();
    loop {
        let ticket = launcher.ask(LauncherRequest::Guidance(text.len() as u64)).map_err(Error::other)?;
        let outcome = launcher.outcome(ticket, Duration::MAX).map_err(Error::other)?;
        match outcome.unwrap_or(Ok(String::new())).map_err(Error::other)? {
            piece if piece.is_empty() => break,
            piece => text += &piece,
        }
    }
    Guidance::decode(&text).ok_or_else(|| Error::other("mpiexec has not said what to record or replay"))
}

fn open_files(job: &Job) -> Result<Guidance> {
    let (me, is_first) = (Process::of_rank(job.rank()), job.rank() == 0);
    let read = |path: String| Record::read(Path::new(&path), job.size(), |process| process == me);
    let record = REPLAY_FILE.value().map(read).transpose().map_err(Error::other)?;
    record.iter().filter(|_| is_first).flat_map(Record::warnings).for_each(|warning| warn(&warning));
    let written = RECORD_FILE.value();
    if let Some(path) = written.as_ref().filter(|_| is_first) {
        *locked(&WRITER) = Some(Writer::create(Path::new(path), job.size()).map_err(Error::other)?);
    }
    Ok(Guidance { records: written.is_some(), script: record.map(|mut record| record.take(me)), steering: None })
}
