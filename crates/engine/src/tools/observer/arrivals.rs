//! Finds stores to the buffer of a pending receive. Only the bytes that the message fills count, since a count that is too
//! large takes in other variables.
//!
//! Before the message comes, the endpoint compares the buffer with a copy. Afterwards it is audited like a send's. A
//! collective's is compared with a checksum before its first step.

use rankwire_diagnose::memory::is_readable;
use rankwire_protocol::{Stage, TransferId};

use super::audit::{Audit, checksum, region_of};
use super::collectives::Judged;
use super::sampling::is_sampled;
use super::{Observer, Origin, fault};
use crate::base::{Blocks, Buffer, Kind, RequestId};
use crate::request::{Core, Link};

/// Of a longer buffer, only the start is checked.
const MOST_CHECKED: usize = 16 << 20;

/// A receive that has matched or a collective that has begun, and the bytes that it will have filled.
pub(super) struct Arrival {
    /// A collective has none.
    pub receive: Option<TransferId>,
    pub request: RequestId,
    pub filled: Buffer,
}

/// A nonblocking collective that has taken no step, and blocks that it will receive, each with its checksum.
pub(super) struct Unstarted(RequestId, Vec<(Buffer, u32)>);

/// The gaps of a datatype may be any distance, and would all be mapped.
fn can_be_read(buffer: &Buffer) -> bool {
    let span = region_of(buffer).addresses();
    span.len() <= 4 * MOST_CHECKED && is_readable(&span)
}

impl Observer {
    /// Notes what a collective's receive buffer holds, if this call is checked.
    pub(super) fn sample_collective(&mut self, call: Judged, request: RequestId, origin: Origin, blocks: &Blocks) {
        let bytes = blocks.iter().map(Buffer::len).sum();
        if is_sampled(self.calls.count(origin.prepared.unwrap_or(origin.site)), bytes) && bytes <= MOST_CHECKED {
            let checked = blocks.iter().filter(|block| !block.is_on_device() && can_be_read(block));
            let sums = checked.map(|block| (block.clone(), checksum(block))).collect();
            self.unstarted.insert(call, Unstarted(request, sums));
        }
    }

    /// A collective is about to take its first step.
    pub(super) fn compare_collective(&mut self, call: Judged) {
        let Some(Unstarted(request, blocks)) = self.unstarted.remove(&call) else { return };
        let Some(Audit { origin, .. }) = self.audits.get(&request) else { return };
        if blocks.iter().any(|(block, sum)| checksum(block) != *sum) {
            let call = self.in_call();
            fault(format_args!(
                "{origin}: its receive buffer was changed while it was pending, before its data came{call}"
            ));
        }
        self.arrivals.extend(blocks.into_iter().map(|(filled, _)| Arrival { receive: None, request, filled }));
    }

    /// Words for the current call. The progress thread is in none.
    fn in_call(&self) -> String {
        let here = self.origin();
        if here.site.call.is_some() { format!(" in {here}") } else { String::new() }
    }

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
        can_be_read(&start).then_some(())?;
        if let Some((Stage::Posted(..), ..)) = core.endpoint.inspect(receive) {
            core.endpoint.expect_unchanged(receive, start.clone());
        }
        Some(start)
    }

    pub(super) fn refuse_change(&self, receive: TransferId, byte: usize) {
        if let Some(posted) = self.posted.get(&receive) {
            let (origin, call) = (posted.origin, self.in_call());
            fault(format_args!(
                "{origin}: byte {byte} of its receive buffer was changed while it was pending, before its message came{call}"
            ));
        }
    }

    /// Takes the checksums of the messages that are whole.
    pub(super) fn audit_arrivals<T: Link>(&mut self, core: &Core<T>) {
        let is_over = |arrival: &mut Arrival| match (arrival.receive, arrival.request.kind()) {
            (Some(receive), _) => core.endpoint.is_done(receive) != Some(false),
            (None, kind) => !matches!(kind, Kind::Task(key) if core.requests.is_running(key)),
        };
        for Arrival { receive, request, filled } in self.arrivals.extract_if(.., is_over) {
            let is_pending = receive.is_none_or(|receive| core.endpoint.is_done(receive).is_some());
            self.audits.get_mut(&request).filter(|_| is_pending).into_iter().for_each(|it| it.keep_received(&filled));
        }
    }
}
