//! Finds stores to the buffer of a pending receive. Only the bytes that the message fills count, since a count that is too
//! large takes in other variables.
//!
//! Before the message comes, the endpoint compares the buffer with a copy. Afterwards it is audited like a send's.

use rankwire_diagnose::memory::is_readable;
use rankwire_protocol::{Stage, TransferId};

use super::audit::region_of;
use super::sampling::is_sampled;
use super::{Observer, Origin, fault};
use crate::base::{Buffer, RequestId};
use crate::request::{Core, Link};

/// Of a longer buffer, only the start is checked.
const MOST_CHECKED: usize = 16 << 20;

/// A receive that has matched, and the bytes that it will have filled.
pub(super) struct Arrival {
    pub receive: TransferId,
    pub request: RequestId,
    pub filled: Buffer,
}

impl Observer {
    /// Gives the part of a new receive's buffer that is checked, if this call is.
    pub(super) fn sample_receive<T: Link>(
        &mut self,
        core: &mut Core<T>,
        origin: Origin,
        receive: TransferId,
        buffer: &Buffer,
    ) -> Option<Buffer> {
        let bytes = buffer.len().min(MOST_CHECKED);
        let is_due = is_sampled(self.calls.count(origin.prepared.unwrap_or(origin.site)), bytes);
        let start = (is_due && !buffer.is_on_device()).then(|| buffer.part(0, bytes))?;
        let span = region_of(&start).addresses();
        // The gaps of a datatype may be any distance, and would all be mapped.
        (span.len() <= 4 * MOST_CHECKED && is_readable(&span)).then_some(())?;
        if let Some((Stage::Posted(..), ..)) = core.endpoint.inspect(receive) {
            core.endpoint.expect_unchanged(receive, start.clone());
        }
        Some(start)
    }

    pub(super) fn refuse_change(&self, receive: TransferId, byte: usize) {
        if let Some(posted) = self.posted.get(&receive) {
            let origin = posted.origin;
            fault(format_args!(
                "{origin}: byte {byte} of its receive buffer was changed while it was pending, before its message came in {}",
                self.origin()
            ));
        }
    }

    /// Takes the checksums of the messages that are whole.
    pub(super) fn audit_arrivals<T: Link>(&mut self, core: &Core<T>) {
        let is_over = |arrival: &mut Arrival| core.endpoint.is_done(arrival.receive) != Some(false);
        for Arrival { receive, request, filled } in self.arrivals.extract_if(.., is_over) {
            if let Some(audit) = self.audits.get_mut(&request).filter(|_| core.endpoint.is_done(receive).is_some()) {
                audit.keep_unchanged(&filled);
            }
        }
    }
}
