//! The launcher's side: keeps each rank's latest totals, and the file that has them all.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::file::{Profile, Rank, Site, State, VERSION};
use super::totals::Record;
use crate::Error;
use crate::storage::Output;

/// After it has written the file, the collector leaves it alone for this many times as long as that took.
const REST: u32 = 50;
/// The same once a rank is ending, when this process may be about to end too.
const LAST_REST: u32 = 1;

enum Destination {
    /// A file that is replaced whole, so that a kill never leaves half of one.
    Regular(PathBuf),
    /// A pipe or a device, which is written once, at the end.
    Stream(File),
}

/// Writes a job's profile, now and then and when it is finished.
///
/// A fault is returned once. After a bad chunk that rank is ignored. A failed write is tried again, and only the last
/// is a fault.
pub struct Collector {
    path: PathBuf,
    destination: Destination,
    profile: Profile,
    site_numbers: HashMap<Site, u32>,
    /// The profile's number for each site of each rank; `None` for a rank that sent a bad chunk.
    sites_of: BTreeMap<u32, Option<Vec<u32>>>,
    /// When the last write began and ended.
    written: (Instant, Instant),
}

impl Collector {
    /// Makes or empties the file, for a job of `ranks` that is about to start. Unless its name ends in `.json`, it is
    /// compressed with gzip.
    pub fn create(path: impl AsRef<Path>, ranks: u32) -> Result<Self, Error> {
        let path = path.as_ref();
        let create = || {
            let file = File::create(path)?;
            let is_regular = file.metadata()?.is_file();
            let mut collector = Self {
                path: path.into(),
                destination: if is_regular {
                    Destination::Regular(path.canonicalize()?)
                } else {
                    Destination::Stream(file)
                },
                profile: Profile { version: VERSION, size: ranks, sites: Vec::new(), ranks: Vec::new() },
                site_numbers: HashMap::new(),
                sites_of: BTreeMap::new(),
                written: (Instant::now(), Instant::now()),
            };
            collector.replace_file().map(|()| collector)
        };
        create().map_err(|cause| Error::WriteProfile { path: path.into(), cause })
    }

    /// Takes the next chunk of `rank`.
    pub fn feed(&mut self, rank: u32, chunk: &[u8]) -> Result<(), Error> {
        let Some(mut sites) = self.sites_of.entry(rank).or_insert(Some(Vec::new())).take() else { return Ok(()) };
        let mut rest = None;
        for record in serde_json::Deserializer::from_slice(chunk).into_iter() {
            let record = record.map_err(|error| error.to_string());
            rest = record
                .and_then(|it| self.apply(rank, &mut sites, it))
                .map_err(|fault| Error::Totals { rank, fault })?;
        }
        self.sites_of.insert(rank, Some(sites));
        let (began, ended) = self.written;
        if rest.is_some_and(|rest| ended.elapsed() >= (ended - began) * rest) {
            // A disk that is full now may have room by the end, when the error would be told.
            _ = self.replace_file();
        }
        Ok(())
    }

    /// If the record completes a sending, says how long a rest the file may have had.
    fn apply(&mut self, rank: u32, sites: &mut Vec<u32>, record: Record) -> Result<Option<u32>, String> {
        let Profile { size, sites: all_sites, ranks, .. } = &mut self.profile;
        if rank >= *size {
            return Err(format!("the job has {size} ranks"));
        }
        let place = ranks.binary_search_by_key(&rank, |it| it.rank).unwrap_or_else(|place| {
            ranks.insert(place, Rank { rank, state: State::default(), rows: Vec::new() });
            place
        });
        let renumber = |site: &mut u32| {
            *site = *sites.get(*site as usize).ok_or_else(|| format!("site {site} was never given"))?;
            Ok::<_, String>(())
        };
        match record {
            Record::Site(site) => sites.push(*self.site_numbers.entry(site).or_insert_with_key(|site| {
                all_sites.push(site.clone());
                all_sites.len() as u32 - 1
            })),
            Record::Row(index, mut row) => {
                renumber(&mut row.site)?;
                let rows = &mut ranks[place].rows;
                match index.cmp(&rows.len()) {
                    std::cmp::Ordering::Less => rows[index] = row,
                    std::cmp::Ordering::Equal => rows.push(row),
                    std::cmp::Ordering::Greater => return Err(format!("row {index} is out of order")),
                }
            }
            Record::State { mut state, is_ending } => {
                state.unfinished.iter_mut().try_for_each(|call| renumber(&mut call.site))?;
                ranks[place].state = state;
                return Ok(Some(if is_ending { LAST_REST } else { REST }));
            }
        }
        Ok(None)
    }

    /// Writes the file for the last time, however the job ended.
    pub fn finish(mut self) -> Result<(), Error> {
        let outcome = match &self.destination {
            Destination::Regular(_) => self.replace_file(),
            Destination::Stream(file) => file.try_clone().and_then(|file| self.write(file)),
        };
        outcome.map_err(|cause| Error::WriteProfile { path: self.path, cause })
    }

    fn replace_file(&mut self) -> io::Result<()> {
        let Destination::Regular(path) = &self.destination else { return Ok(()) };
        let (began, draft) = (Instant::now(), path.with_added_extension("part"));
        let outcome = File::create(&draft).and_then(|file| self.write(file)).and_then(|()| fs::rename(&draft, path));
        self.written = (began, Instant::now());
        outcome.inspect_err(|_| _ = fs::remove_file(&draft))
    }

    fn write(&self, file: File) -> io::Result<()> {
        let (mut output, mut text) = (Output::new(file, &self.path), serde_json::to_vec(&self.profile)?);
        text.push(b'\n');
        output.add(&text)?;
        output.finish()
    }
}
