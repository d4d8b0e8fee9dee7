//! Registers the program's memory, and keeps the registrations of messages' buffers if the provider does not.

use std::sync::Arc;

use rankwire_registration_cache::Cache;

use crate::fabric::{Access, Endpoint, Registration};

pub(super) enum Registrations {
    Uncached,
    /// A cache of so many bytes is made on first use, as it takes a thread.
    NotYetCached(usize),
    Cached(Cache<Registration>),
}

impl Registrations {
    /// # Safety
    /// The memory must be valid for `access`, and the result be used only while it is.
    pub unsafe fn get(
        &mut self,
        endpoint: &mut Endpoint,
        start: *mut u8,
        length: usize,
        access: Access,
    ) -> Option<Arc<Registration>> {
        // SAFETY: the cache ends its registrations when their pages go, and the rest is passed on to the caller.
        let mut register = |start, length, access| unsafe { endpoint.register(start, length, access) }.ok();
        if !matches!(access, Access::PeersReadAndWrite) {
            if let Self::NotYetCached(limit) = *self {
                *self = Cache::new(limit).map_or(Self::Uncached, Self::Cached);
            }
            if let Self::Cached(cache) = self
                && let Some(kept) = cache.get(start, length, |start, length| register(start, length, Access::Messages))
            {
                return Some(kept);
            }
        }
        // The cache may hold what the locked-memory limit leaves.
        let own = register(start, length, access)
            .or_else(|| self.cache()?.clear().then(|| register(start, length, access))?);
        own.map(Arc::new)
    }

    pub fn cache(&mut self) -> Option<&mut Cache<Registration>> {
        if let Self::Cached(cache) = self { Some(cache) } else { None }
    }
}
