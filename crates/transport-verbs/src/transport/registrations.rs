//! Registering the program's memory: for as long as a window lasts, or in a cache for messages.

use std::sync::Arc;

use rankwire_registration_cache::Cache;
use rankwire_transport::Region;

use crate::layer::{Access, ProtectionDomain, Registration, Target};

/// Below this, a second port saves less than its registration and request cost: an estimate, of 20 µs at 200 Gb/s.
pub(super) const SHORTEST_FOR_TWO_PORTS: usize = 512 << 10;
/// The second half of a region's key if only the first port reaches it. That also keeps the key from being 0.
const NO_KEY: u32 = u32::MAX;

/// Some memory's registration on the first rail, and perhaps on the second.
pub(super) struct Registered(Vec<Registration>);

impl Registered {
    /// # Safety
    /// As for [`Registration::new`].
    unsafe fn new(domains: &[ProtectionDomain], start: *mut u8, length: usize, access: Access) -> Option<Self> {
        let domains = domains.iter().take(if length < SHORTEST_FOR_TWO_PORTS { 1 } else { 2 });
        // SAFETY: passed on to the caller.
        let all: Vec<_> =
            domains.map_while(|it| unsafe { Registration::new(it, start, length, access) }.ok()).collect();
        (!all.is_empty()).then_some(Self(all))
    }

    pub(super) fn on_rail(&self, rail: usize) -> Option<&Registration> {
        self.0.get(rail)
    }

    /// How peers name the byte at `place`.
    pub(super) fn region(&self, place: *const u8) -> Region {
        let Target { address, key } = self.0[0].target(place);
        let second = self.on_rail(1).map(|it| it.target(place).key).filter(|&key| key != 0).unwrap_or(NO_KEY);
        Region { address, key: u64::from(second) << 32 | u64::from(key) }
    }
}

/// How a peer's region is named on the first rail, and on the second if that reaches it.
pub(super) fn targets(Region { address, key }: Region) -> (Target, Option<Target>) {
    let second = Some((key >> 32) as u32).filter(|&key| key != NO_KEY);
    (Target { address, key: key as u32 }, second.map(|key| Target { address, key }))
}

pub(super) struct Registrations {
    domains: Vec<ProtectionDomain>,
    limit: usize,
    /// It is made on first use, as it takes a thread. The inner `None` means that there can be none.
    cache: Option<Option<Cache<Registered>>>,
}

impl Registrations {
    /// `limit` is the most bytes that the cache may lock.
    pub(super) fn new(domains: Vec<ProtectionDomain>, limit: usize) -> Self {
        // Each port's registration counts as locked.
        Self { limit: limit / domains.len(), domains, cache: None }
    }

    /// One that this process may read into and that peers may read, or `None` if the bytes must be copied.
    ///
    /// # Safety
    /// The bytes must be valid, and it must be used only while they are.
    pub(super) unsafe fn cached(&mut self, start: *const u8, length: usize) -> Option<Arc<Registered>> {
        let make = || Some(self.limit).filter(|&limit| limit > 0).and_then(|limit| Cache::new(limit).ok());
        let access = Access::LOCAL_WRITE | Access::REMOTE_READ | Access::RELAXED_ORDERING;
        // SAFETY: it pins the pages, and they are written only by reads that this process starts while they are valid.
        let register = |start, length| unsafe { Registered::new(&self.domains, start, length, access) };
        self.cache.get_or_insert_with(make).as_mut()?.get(start, length, register)
    }

    /// One for these bytes alone, which ends when it is dropped.
    ///
    /// # Safety
    /// As for [`Registration::new`].
    pub(super) unsafe fn own(&mut self, start: *mut u8, length: usize, access: Access) -> Option<Arc<Registered>> {
        // SAFETY: passed on to the caller.
        let register = || unsafe { Registered::new(&self.domains, start, length, access) };
        // The cache may hold what the locked-memory limit leaves.
        register().or_else(|| self.cache.as_mut()?.as_mut()?.clear().then(register)?).map(Arc::new)
    }

    /// Unpins the pages that the program has freed.
    pub(super) fn drop_changed(&mut self) {
        self.cache.iter_mut().flatten().for_each(Cache::drop_changed);
    }

    pub(super) fn made_for_cache(&self) -> u64 {
        self.cache.iter().flatten().map(Cache::registrations).sum()
    }
}
