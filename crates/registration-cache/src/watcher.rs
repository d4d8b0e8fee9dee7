//! The process's one thread that reads the kernel's reports, and its log of them.
//!
//! A thread that unmaps watched memory waits until the report is read. So the reader ends only when nothing is
//! watched, and neither it nor anyone who holds its lock allocates or frees: that could unmap memory too.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::ops::{Deref, Range};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{mem, process, thread};

use rankwire_transport::{BackgroundThread, LinkError};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use crate::mappings;
use crate::userfaultfd::{Status, Userfaultfd};

/// A cache that has missed more changes than this drops all that it has. The log takes 64 KiB.
const LOGGED: usize = 4096;
const MAPS: &str = "/proc/self/maps";
const EVERYTHING: Range<usize> = 0..usize::MAX;
/// A change ends within a few switches between threads, unless the program makes them without pause.
const YIELDS_FOR_A_CHANGE: usize = 10_000;

struct Log {
    /// The addresses of change `n` are at `n % LOGGED`.
    changes: Vec<Range<usize>>,
    count: usize,
}

impl Log {
    fn add(&mut self, addresses: Range<usize>) {
        self.changes[self.count % LOGGED] = addresses;
        self.count += 1;
    }
}

pub(crate) struct Watcher {
    reports: Userfaultfd,
    /// Readable once the thread is to end.
    stop: OwnedFd,
    log: Mutex<Log>,
    is_reading: AtomicBool,
    process: u32,
}

/// A watcher with its thread. That ends with the last cache, or a program that left by `pthread_exit` would never exit.
pub(crate) struct RunningWatcher {
    watcher: Arc<Watcher>,
    thread: Option<BackgroundThread>,
}

impl RunningWatcher {
    /// A mapping can be watched through only one descriptor, so all caches share this.
    pub(crate) fn get() -> Result<Arc<Self>, LinkError> {
        static RUNNING: Mutex<Weak<RunningWatcher>> = Mutex::new(Weak::new());
        let mut shared = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let running = shared.upgrade().map_or_else(|| Self::start().map(Arc::new), Ok).map_err(|error| {
            LinkError(format!(
                "userfaultfd is refused ({error}); it takes Linux 5.19, or 6.10 on Arm, and in a container a seccomp \
                 profile that allows it"
            ))
        })?;
        *shared = Arc::downgrade(&running);
        Ok(running)
    }

    fn start() -> io::Result<Self> {
        let watcher = Arc::new(Watcher {
            reports: Userfaultfd::open()?,
            stop: eventfd(0, EventfdFlags::CLOEXEC)?,
            log: Mutex::new(Log { changes: vec![0..0; LOGGED], count: 0 }),
            is_reading: AtomicBool::new(false),
            process: process::id(),
        });
        let reader = watcher.clone();
        let thread = Some(BackgroundThread::spawn("rankwire-memory", move || reader.read_reports())?);
        // A thread allocates and frees as it starts, so nothing may be watched until then.
        while !watcher.is_reading.load(Ordering::Acquire) {
            thread::yield_now();
        }
        Ok(Self { watcher, thread })
    }
}

impl Deref for RunningWatcher {
    type Target = Watcher;

    fn deref(&self) -> &Watcher {
        &self.watcher
    }
}

impl Drop for RunningWatcher {
    fn drop(&mut self) {
        let stop = || Ok(rustix::io::write(&self.stop, &1u64.to_ne_bytes())?);
        if self.is_inherited() || self.unwatch_all().and_then(|()| stop()).is_err() {
            mem::forget(self.thread.take());
        }
    }
}

impl Watcher {
    /// Closing the descriptor would not do, as a forked child may have it too. When this returns, no report is unread.
    fn unwatch_all(&self) -> io::Result<()> {
        // Another thread may move or extend a mapping meanwhile, so this goes on until it finds none.
        loop {
            let (maps, mut has_found) = (fs::read(MAPS)?, false);
            for mapping in String::from_utf8_lossy(&maps).lines().filter_map(mappings::parse) {
                // Watching it again fails if it is another library's.
                let pages = &mapping.addresses;
                if mapping.is_anonymous && self.is_watched(pages) && self.reports.watch(pages).is_ok() {
                    self.reports.unwatch(pages)?;
                    has_found = true;
                }
            }
            if !has_found {
                return Ok(());
            }
        }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read_reports(&self) {
        self.is_reading.store(true, Ordering::Release);
        loop {
            let mut sources = [PollFd::new(&self.reports, PollFlags::IN), PollFd::new(&self.stop, PollFlags::IN)];
            _ = poll(&mut sources, None);
            // Reading lets the changing thread go on, so the lock keeps it from a lookup until its change is logged.
            let mut log = self.log();
            match self.reports.read() {
                Ok(addresses) => log.add(addresses),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock && sources[1].revents().is_empty() => {}
                // It is told to end, or the program has closed our descriptor, so nothing counts as watched any more.
                Err(_) => return log.add(EVERYTHING),
            }
        }
    }

    /// A forked child has neither the thread nor any pinned page, and the descriptor still speaks of its parent.
    pub(crate) fn is_inherited(&self) -> bool {
        self.process != process::id()
    }

    /// The addresses of the first change after the `seen` ones, which it counts.
    pub(crate) fn next_change(&self, seen: &mut usize) -> Option<Range<usize>> {
        let log = self.log();
        match log.count - *seen {
            0 => None,
            1..=LOGGED => {
                *seen += 1;
                Some(log.changes[(*seen - 1) % LOGGED].clone())
            }
            _ => {
                *seen = log.count;
                Some(EVERYTHING)
            }
        }
    }

    /// Whether `pages` are in one watched mapping. If so, every change that began before this call is in the log.
    pub(crate) fn is_watched(&self, pages: &Range<usize>) -> bool {
        for _ in 0..YIELDS_FOR_A_CHANGE {
            match self.reports.status(pages) {
                Status::Changing => thread::yield_now(),
                status => return status == Status::Watched,
            }
        }
        false
    }

    /// Watches `pages`, and cuts them where their mappings meet. The error is the addresses that cannot be watched.
    pub(crate) fn watch(&self, pages: &Range<usize>) -> Result<Vec<Range<usize>>, Range<usize>> {
        if self.is_watched(pages) {
            // It may be another library that watches them.
            return self.reports.watch(pages).map(|()| vec![pages.clone()]).map_err(|_| pages.clone());
        }
        let maps = File::open(MAPS).map_err(|_| EVERYTHING)?;
        let lines = BufReader::new(maps).split(b'\n').map_while(Result::ok);
        let watch_mapping = |mappings::Mapping { addresses, can_be_cached, .. }| {
            let part = pages.start.max(addresses.start)..pages.end.min(addresses.end);
            if !can_be_cached {
                return Err(addresses);
            }
            if !self.is_watched(&part) {
                // It may have replaced a watched mapping unreported, as `shmat` can.
                self.log().add(addresses.clone());
            }
            // All of it: watching a part would split it, and then `mremap` of the whole would fail.
            if self.reports.watch(&addresses).is_ok() && self.is_watched(&part) { Ok(part) } else { Err(part) }
        };
        mappings::covering(lines, pages).ok_or(pages.clone())?.into_iter().map(watch_mapping).collect()
    }
}
