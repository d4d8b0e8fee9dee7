//! The launcher's side: takes chunks, and keeps the file whole.

mod pairing;
mod rank;
mod tracks;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use crate::Error;
use crate::event::MAX_RANKS;
use crate::storage::Output;
use rank::Rank;
use tracks::Tracks;

/// Writes a job's trace. Dropping it finishes the file too, but tells of no error.
///
/// A fault is returned once. After a bad chunk that rank is ignored, and after a failed write everything is.
pub struct Writer {
    path: PathBuf,
    /// `None` once it is finished or has failed.
    file: Option<Output>,
    /// Nanoseconds since 1970 at the trace's time 0.
    origin: u64,
    created: Instant,
    /// `None` for a rank that sent a bad chunk.
    ranks: BTreeMap<u32, Option<Rank>>,
    tracks: Tracks,
}

impl Writer {
    /// Makes or empties the file, for a job of `ranks` that is about to start. Unless its name ends in `.json`, it is
    /// compressed with gzip.
    pub fn create(path: impl AsRef<Path>, ranks: u32) -> Result<Self, Error> {
        let path = path.as_ref().to_owned();
        let file = File::create(&path).map_err(|cause| Error::Write { path: path.clone(), cause })?;
        let mut writer = Self {
            file: Some(Output::new(file, &path)),
            path,
            origin: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64),
            created: Instant::now(),
            ranks: BTreeMap::new(),
            tracks: Tracks::new(ranks),
        };
        writer.write()?;
        Ok(writer)
    }

    /// Says when the job began by its ranks' clock, if that is not the time of day, as in a simulation.
    #[must_use]
    pub fn with_origin(mut self, origin: u64) -> Self {
        self.origin = origin;
        self
    }

    /// Adds the next chunk of `rank`. It is in the file when this returns.
    pub fn feed(&mut self, rank: u32, chunk: &[u8]) -> Result<(), Error> {
        if rank >= MAX_RANKS {
            return Err(Error::Chunk { rank, fault: format!("a trace holds at most {MAX_RANKS} ranks") });
        }
        let entry = self.ranks.entry(rank).or_insert_with(|| Some(Rank::new(rank, self.origin)));
        let (Some(state), Some(_)) = (entry.as_mut(), &self.file) else { return Ok(()) };
        let outcome = state.chunk(chunk, &mut self.tracks);
        if outcome.is_err() {
            *entry = None;
        }
        self.write()?;
        outcome.map_err(|fault| Error::Chunk { rank, fault })
    }

    /// Ends the file, however the job ended.
    pub fn finish(mut self) -> Result<(), Error> {
        self.close()
    }

    fn write(&mut self) -> Result<(), Error> {
        let outcome = self.file.as_mut().map_or(Ok(()), |file| file.add(&self.tracks.text));
        self.tracks.text.clear();
        outcome.map_err(|cause| {
            self.file = None;
            Error::Write { path: self.path.clone(), cause }
        })
    }

    fn close(&mut self) -> Result<(), Error> {
        if self.file.is_some() {
            self.tracks.finish(self.created.elapsed().as_nanos() as u64);
            self.write()?;
        }
        self.file.take().map_or(Ok(()), Output::finish).map_err(|cause| Error::Write { path: self.path.clone(), cause })
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
