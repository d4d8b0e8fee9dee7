//! The buffers that packets are sent from and received into.

use memmap2::{MmapOptions, MmapRaw};
use rankwire_transport::LinkError;

use super::endpoint::{Access, Endpoint, Local, Registration};

const CACHE_LINE: usize = 64;

/// Numbered buffers of one length. Their pages cost nothing until they are used or pinned.
pub(crate) struct Pool {
    memory: MmapRaw,
    length: usize,
}

impl Pool {
    /// The pool must outlive `endpoint`, which must outlive the registration.
    pub fn new(
        endpoint: &mut Endpoint,
        count: usize,
        length: usize,
    ) -> Result<(Self, Option<Registration>), LinkError> {
        let bytes = count * length.next_multiple_of(CACHE_LINE);
        let memory = MmapOptions::new().len(bytes).map_anon();
        let memory = MmapRaw::from(memory.map_err(|error| LinkError(format!("cannot map buffers: {error}")))?);
        let registration = endpoint.needs_local_registration().then(|| {
            // SAFETY: the provider uses it only for operations, whose callers vouch for their memory.
            unsafe { endpoint.register(memory.as_mut_ptr(), bytes, Access::Packets) }
        });
        let hint = |why| LinkError(format!("{why}; it needs {} KiB of locked memory (ulimit -l)", bytes >> 10));
        Ok((Self { memory, length }, registration.transpose().map_err(hint)?))
    }

    /// The first `length` bytes of a buffer, for an operation.
    pub fn local<'a>(&self, buffer: usize, length: usize, registration: Option<&'a Registration>) -> Local<'a> {
        let offset = buffer * self.length.next_multiple_of(CACHE_LINE);
        assert!(length <= self.length && offset < self.memory.len());
        Local { start: self.memory.as_mut_ptr().wrapping_add(offset), length, registration }
    }

    /// The same bytes. Whoever posts an operation on a buffer undertakes not to ask for them until it has completed.
    pub fn bytes(&mut self, buffer: usize, length: usize) -> &mut [u8] {
        // SAFETY: they lie in the mapping, and the provider does not have them.
        unsafe { std::slice::from_raw_parts_mut(self.local(buffer, length, None).start, length) }
    }
}
