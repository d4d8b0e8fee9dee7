//! The registrations that are kept, by address.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rankwire_shared_memory::{HeapMapping, heap_mapping};
use rankwire_transport::LinkError;
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use crate::mappings::overlap;
use crate::watcher::RunningWatcher;

/// Each takes room in the adapter's tables. libfabric keeps as many.
const MOST_ENTRIES: usize = 1024;
/// Learning that memory cannot be cached takes reading a long file, so the answer is used this many times.
const USES_OF_A_REFUSAL: u32 = 256;
const MOST_REFUSALS: usize = 64;

/// Half of what this process may lock, which leaves the rest to windows and to a transport's buffers.
pub fn default_limit() -> usize {
    getrlimit(Resource::Memlock).current.map_or(usize::MAX, |bytes| bytes as usize / 2)
}

struct Entry<R> {
    pages: Range<usize>,
    /// The pages that are watched, cut where their mappings meet.
    parts: Vec<Range<usize>>,
    registration: Arc<R>,
    last_use: u64,
}

/// Registrations of type `R`. One ends when neither the cache nor a user holds it.
pub struct Cache<R> {
    watcher: Arc<RunningWatcher>,
    seen_changes: usize,
    /// By first address. None lies inside another, so their ends are in order too.
    entries: BTreeMap<usize, Entry<R>>,
    /// Those that entries have been made in. They need no watching.
    heap_mappings: Vec<HeapMapping>,
    /// Addresses that could not be watched, and how many more lookups will believe that.
    refusals: Vec<(Range<usize>, u32)>,
    bytes: usize,
    limit: usize,
    lookups: u64,
    registrations: u64,
}

impl<R> Cache<R> {
    /// One that keeps at most `limit` bytes registered. A thread runs while there is any. The error says why the kernel
    /// will not report changes, without which nothing can be cached.
    pub fn new(limit: usize) -> Result<Self, LinkError> {
        Ok(Self {
            watcher: RunningWatcher::get()?,
            seen_changes: 0,
            entries: BTreeMap::new(),
            heap_mappings: Vec::new(),
            refusals: Vec::new(),
            bytes: 0,
            limit,
            lookups: 0,
            registrations: 0,
        })
    }

    /// A registration that covers the `length` bytes at `start`, and holds for as long as the caller keeps those valid.
    ///
    /// If none is kept, `register` is given the start and length of their whole pages, which are writable. If it fails,
    /// it is tried once more with the cache empty. `None` means that the bytes must be copied instead.
    pub fn get(
        &mut self,
        start: *const u8,
        length: usize,
        mut register: impl FnMut(*mut u8, usize) -> Option<R>,
    ) -> Option<Arc<R>> {
        let end = start.addr().checked_add(length)?.checked_next_multiple_of(page_size())?;
        let pages = start.addr() / page_size() * page_size()..end;
        if length == 0 || pages.len() > self.limit || self.watcher.is_inherited() {
            return None;
        }
        self.lookups += 1;
        if let Some(registration) = self.find(&pages) {
            return Some(registration);
        }

        // Watching comes first, so that no change can fall between the two.
        let in_heap = heap_mapping(start, length);
        let parts = if in_heap.is_some() { Vec::new() } else { self.watch(&pages)? };
        self.drop_changed();
        if let Some(mapping) = in_heap.filter(|new| self.heap_mappings.iter().all(|it| it.addresses != new.addresses)) {
            self.heap_mappings.push(mapping);
        }
        self.make_room(&pages);
        let mut register = || register(start.with_addr(pages.start).cast_mut(), pages.len());
        let registration = Arc::new(register().or_else(|| self.clear().then(register)?)?);
        (self.registrations, self.bytes) = (self.registrations + 1, self.bytes + pages.len());
        let entry = Entry { pages, parts, registration: registration.clone(), last_use: self.lookups };
        self.entries.insert(entry.pages.start, entry);
        Some(registration)
    }

    /// Lets go of the registrations whose pages have changed. Lookups do this too; in between, those pages stay pinned.
    pub fn drop_changed(&mut self) {
        if self.watcher.is_inherited() {
            return;
        }
        while let Some(changed) = self.watcher.next_change(&mut self.seen_changes) {
            self.remove_overlapping(&changed);
        }
        while let Some(index) = self.heap_mappings.iter().position(HeapMapping::is_gone) {
            let gone = self.heap_mappings.swap_remove(index);
            self.remove_overlapping(&gone.addresses);
        }
    }

    /// Lets go of all registrations, so that something else can be locked, and says whether there were any.
    pub fn clear(&mut self) -> bool {
        self.entries.clear();
        std::mem::take(&mut self.bytes) > 0
    }

    /// How many registrations it has made.
    pub fn registrations(&self) -> u64 {
        self.registrations
    }

    fn find(&mut self, pages: &Range<usize>) -> Option<Arc<R>> {
        // Behind one that has changed, another may cover the pages, and a new entry must not lie inside that.
        loop {
            let (&start, entry) = self.entries.range(..=pages.start).next_back()?;
            if entry.pages.end < pages.end {
                return None;
            }
            // The kernel is asked before the log is read, which then has all that went before.
            if !entry.parts.iter().all(|part| self.watcher.is_watched(part)) {
                self.remove(start);
            }
            self.drop_changed();
            if let Some(entry) = self.entries.get_mut(&start) {
                entry.last_use = self.lookups;
                return Some(entry.registration.clone());
            }
        }
    }

    fn watch(&mut self, pages: &Range<usize>) -> Option<Vec<Range<usize>>> {
        self.refusals.retain(|(_, uses)| *uses > 0);
        if let Some((_, uses)) = self.refusals.iter_mut().find(|(refused, _)| overlap(refused, pages)) {
            *uses -= 1;
            return None;
        }
        let remember = |refused| {
            self.refusals.truncate(MOST_REFUSALS - 1);
            self.refusals.insert(0, (refused, USES_OF_A_REFUSAL));
        };
        self.watcher.watch(pages).map_err(remember).ok()
    }

    /// Drops the entries that lie inside `pages`, and then the least recently used.
    fn make_room(&mut self, pages: &Range<usize>) {
        while let Some((&start, entry)) = self.entries.range(pages.start..).next()
            && entry.pages.end <= pages.end
        {
            self.remove(start);
        }
        while (self.entries.len() >= MOST_ENTRIES || self.bytes > self.limit - pages.len())
            && let Some((&oldest, _)) = self.entries.iter().min_by_key(|(_, entry)| entry.last_use)
        {
            self.remove(oldest);
        }
    }

    fn remove_overlapping(&mut self, addresses: &Range<usize>) {
        while let Some((&start, entry)) = self.entries.range(..addresses.end).next_back()
            && overlap(&entry.pages, addresses)
        {
            self.remove(start);
        }
    }

    fn remove(&mut self, start: usize) {
        self.bytes -= self.entries.remove(&start).map_or(0, |entry| entry.pages.len());
    }
}
