//! A rank's rows, and the chunks in which those that have changed go to the collector.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::clock::{Reading, core_wait};
use super::counter::{Counter, Key, SiteId, Sums, UnderWay};
use super::file::{Row, Site, State, Unfinished};
use crate::MAX_CHUNK;
use crate::recorder::{MAX_NAME, Outlet};

/// Further sites lose their callers, and from twice as many their place too.
const MAX_SITES: usize = 4096;
/// Further rows have only a site and an operation. These take about a megabyte.
const MAX_ROWS: usize = 16_384;
/// The totals are sent when the run has grown by this part, so that is about what `SIGKILL` loses.
const SEND_AFTER_PART: u32 = 16;
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

/// A chunk is a sequence of these, in JSON.
#[derive(Serialize, Deserialize)]
pub(super) enum Record {
    /// The rank's next.
    Site(Site),
    /// The rank's next, or a new value for an earlier one.
    Row(usize, Row),
    /// The last of each sending.
    State { state: State, is_ending: bool },
}

struct Entry {
    key: Key,
    sums: &'static Sums,
    /// Its calls, operations and late time when it was last sent.
    sent: Option<[u64; 3]>,
}

#[derive(Default)]
struct Tables {
    sites: FxHashMap<Site, SiteId>,
    unsent_sites: Vec<Site>,
    rows: Vec<Entry>,
    calls: Vec<&'static UnderWay>,
    paused_since: Option<Instant>,
    paused_for: Duration,
}

struct Sender {
    outlet: Outlet,
    due: Instant,
}

/// All that one rank has counted.
pub struct Totals {
    ranks: u32,
    ranks_per_core: u32,
    start: Reading,
    core_wait_at_start: u64,
    is_paused: AtomicBool,
    tables: Mutex<Tables>,
    /// `None` once the rank has finalized.
    sender: Mutex<Option<Sender>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Totals {
    /// For one of a job's `ranks`, whose time starts now. `outlet` is given each chunk; it may block, and must lose none.
    pub fn new(ranks: u32, ranks_per_core: u32, outlet: impl FnMut(&[u8]) + Send + 'static) -> Self {
        let start = Reading::now();
        let sender = Mutex::new(Some(Sender { outlet: Box::new(outlet), due: start.time }));
        let core_wait_at_start = core_wait().unwrap_or(0);
        Self {
            ranks,
            ranks_per_core,
            start,
            core_wait_at_start,
            is_paused: false.into(),
            tables: Mutex::default(),
            sender,
        }
    }

    /// A counter for one more thread.
    pub fn counter(&'static self) -> Counter {
        let under_way = Box::leak(Box::default());
        locked(&self.tables).calls.push(under_way);
        Counter::new(self, under_way)
    }

    /// Numbers a call, such as `MPI_Send`, with its line and the lines that led there.
    pub fn site(&self, call: &str, place: &str, callers: &str) -> SiteId {
        let cut = |text: &str| text[..text.floor_char_boundary(MAX_NAME)].to_owned();
        let mut site = Site { call: cut(call), place: cut(place), callers: cut(callers) };
        let Tables { sites, unsent_sites, .. } = &mut *locked(&self.tables);
        if sites.len() >= MAX_SITES && !sites.contains_key(&site) {
            site.callers.clear();
        }
        if sites.len() >= 2 * MAX_SITES && !sites.contains_key(&site) {
            site.place = "(other places)".into();
        }
        let next = sites.len() as u16;
        *sites.entry(site).or_insert_with_key(|site| {
            unsent_sites.push(site.clone());
            SiteId::new(next, call)
        })
    }

    pub(super) fn is_full(&self) -> bool {
        locked(&self.tables).rows.len() >= MAX_ROWS
    }

    pub(super) fn add_row(&self, key: Key) -> &'static Sums {
        let sums = Box::leak(Box::default());
        locked(&self.tables).rows.push(Entry { key, sums, sent: None });
        sums
    }

    /// Whether calls are to be left out.
    #[inline(always)]
    pub fn is_paused(&self) -> bool {
        self.is_paused.load(Ordering::Relaxed)
    }

    /// Stops or restarts the rank's time, for `MPI_Pcontrol`.
    pub fn set_paused(&self, is_paused: bool) {
        let mut tables = locked(&self.tables);
        let pause = tables.paused_since.map_or(Duration::ZERO, |since| since.elapsed());
        (tables.paused_since, tables.paused_for) = (is_paused.then(Instant::now), tables.paused_for + pause);
        self.is_paused.store(is_paused, Ordering::Relaxed);
    }

    /// Sends what has changed, if that is due or the process `is_ending`. Says when it is next due, unless it is finished.
    pub fn send(&self, is_ending: bool) -> Option<Duration> {
        let (mut sender, now) = (locked(&self.sender), Instant::now());
        let sender = sender.as_mut()?;
        if is_ending || now >= sender.due {
            sender.send(self.changes(is_ending, false));
            sender.due = now + ((now - self.start.time) / SEND_AFTER_PART).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        }
        Some(sender.due - now)
    }

    /// Sends the last totals, of a rank that has finalized.
    pub fn finish(&self) {
        if let Some(mut sender) = locked(&self.sender).take() {
            sender.send(self.changes(false, true));
        }
    }

    fn changes(&self, is_ending: bool, finalized: bool) -> Vec<Record> {
        let core_wait = core_wait().unwrap_or(0).saturating_sub(self.core_wait_at_start);
        let (mut tables, now) = (locked(&self.tables), Reading::now());
        let scale = now.nanoseconds_per_tick(self.start);
        let nanoseconds = |ticks: u64| (ticks as f64 * scale) as u64;
        let mut records = Vec::from_iter(tables.unsent_sites.drain(..).map(Record::Site));
        for (index, Entry { key, sums, sent }) in tables.rows.iter_mut().enumerate() {
            let counts @ [calls, operations, late] = [sums.calls.get(), sums.operations.get(), sums.late.get()];
            // A row that was read while it changed may be wrong, so the last sending has them all.
            if sent.replace(counts) != Some(counts) || finalized {
                let [time_ns, longest_ns, late_ns] = [sums.time.get(), sums.longest.get(), late].map(nanoseconds);
                let row = Row { calls, operations, bytes: sums.bytes.get(), time_ns, longest_ns, late_ns, ..key.row() };
                // A profile has the ranks of one job.
                records.push(Record::Row(index, Row { peer: row.peer.filter(|&peer| peer < self.ranks), ..row }));
            }
        }
        let unfinished = (tables.calls.iter().filter_map(|call| call.get()))
            .map(|(site, began)| Unfinished { site, time_ns: nanoseconds(now.ticks.saturating_sub(began)) })
            .collect();
        let elapsed = (tables.paused_since.unwrap_or(now.time) - self.start.time).saturating_sub(tables.paused_for);
        // Pauses are taken to have had their share of it.
        let core_wait_ns = (core_wait as f64 * elapsed.div_duration_f64(now.time - self.start.time)) as u64;
        let state = State {
            elapsed_ns: elapsed.as_nanos() as u64,
            ranks_per_core: self.ranks_per_core,
            core_wait_ns,
            finalized,
            unfinished,
        };
        records.push(Record::State { state, is_ending });
        records
    }
}

impl Sender {
    fn send(&mut self, records: Vec<Record>) {
        let mut chunk = Vec::new();
        for record in records {
            if chunk.len() >= MAX_CHUNK {
                (self.outlet)(&std::mem::take(&mut chunk));
            }
            serde_json::to_writer(&mut chunk, &record).expect("a record is plain data, and memory takes any write");
        }
        (self.outlet)(&chunk);
    }
}
