//! What is checked of one request: that its buffers are left alone, and that it is completed.

use std::time::Instant;

use rankwire_diagnose::Site;
use rankwire_diagnose::check::Region;
use rankwire_protocol::TransferId;

use super::{Observer, Origin, fault};
use crate::base::{Buffer, Form, RequestId, signature};

/// Scattered data is packed for its checksum in pieces that stay in the first cache.
const PIECE_BYTES: usize = 16 << 10;
/// Owns a claim that is made only to see what is in its way. No request has this id.
const TRIAL: u64 = u64::MAX;

pub(super) struct Audit {
    pub origin: Origin,
    /// [`Form::Persistent`] for a request that need not be completed: each of its starts has an audit of its own.
    pub form: Form,
    /// It is a send that would have ended without its receive.
    pub held_since: Option<Instant>,
    pub is_cancelled: bool,
    /// What must stay as it is: "send" or "receive", the buffer and its checksum.
    reads: Vec<(&'static str, Buffer, u32)>,
    /// The receive whose message is compared with it.
    pub receive: Option<TransferId>,
    /// The call that sent the message that it received.
    pub sender: Option<String>,
}

pub(super) fn region_of(buffer: &Buffer) -> Region {
    match buffer.elements() {
        Some((base, datatype, skip)) => Region::scattered(base, datatype, skip..skip + buffer.len()),
        None => Region::contiguous(buffer.start().unwrap_or_default().addr(), buffer.len()),
    }
}

pub(super) fn checksum(buffer: &Buffer) -> u32 {
    if let Some(bytes) = buffer.as_slice() {
        return crc32fast::hash(bytes);
    }
    let (mut hasher, mut piece) = (crc32fast::Hasher::new(), vec![0; buffer.len().min(PIECE_BYTES)]);
    for offset in (0..buffer.len()).step_by(PIECE_BYTES) {
        let piece = &mut piece[..PIECE_BYTES.min(buffer.len() - offset)];
        buffer.read(offset, piece);
        hasher.update(piece);
    }
    hasher.finalize()
}

impl Audit {
    pub fn keep_unchanged(&mut self, buffer: &Buffer) {
        self.reads.push(("send", buffer.clone(), checksum(buffer)));
    }

    pub fn keep_received(&mut self, buffer: &Buffer) {
        self.reads.push(("receive", buffer.clone(), checksum(buffer)));
    }
}

impl Observer {
    pub(super) fn begin_audit(&mut self, request: RequestId, form: Form, origin: Origin, is_held: bool) {
        let held_since = is_held.then(Instant::now);
        let audit =
            Audit { origin, form, held_since, is_cancelled: false, reads: Vec::new(), receive: None, sender: None };
        self.audits.insert(request, audit);
    }

    pub(super) fn end_audit(&mut self, request: RequestId) -> Option<Audit> {
        self.claims.release(request.to_bits());
        self.audits.remove(&request)
    }

    /// Notes that `buffer` must stay as it is until the request is complete.
    pub(super) fn audit_read(&mut self, request: RequestId, buffer: &Buffer) {
        let is_checked = self.duties.checks && !buffer.is_empty();
        let Some(audit) = self.audits.get_mut(&request).filter(|_| is_checked) else { return };
        self.windows.refuse_overlap(&audit.origin, buffer, false);
        if audit.form != Form::Blocking {
            audit.keep_unchanged(buffer);
        }
    }

    /// Notes that nothing else may be received into `buffer` until the request is complete, or explains an overlap.
    pub(super) fn audit_write(&mut self, request: RequestId, buffer: &Buffer) -> Result<(), String> {
        let Some(&Audit { origin, .. }) = self.audits.get(&request).filter(|_| self.duties.checks) else {
            return Ok(());
        };
        let region = region_of(buffer);
        self.windows.refuse_overlap(&origin, buffer, true);
        self.windows.exempt(&region.addresses());
        let Err(other) = self.claims.claim(request.to_bits(), region) else { return Ok(()) };
        let (data, other) = (signature(buffer, buffer.len()), RequestId::from_bits(other));
        Err(match self.audits.get(&other).filter(|_| other != request) {
            Some(pending) => format!(
                "{origin}: overlapping receives: its buffer of {data} overlaps that of {}, which is still pending; \
                 if they are different variables, a count or a datatype is too large",
                pending.origin
            ),
            None => format!("{origin}: overlapping receives: parts of its own buffer overlap each other"),
        })
    }

    /// The pending receive that may write some of `buffer`.
    pub(super) fn pending_receive_in(&mut self, buffer: &Buffer) -> Option<Origin> {
        let other = (!self.claims.is_empty()).then(|| self.claims.claim(TRIAL, region_of(buffer)))?;
        self.claims.release(TRIAL);
        Some(self.audits.get(&RequestId::from_bits(other.err().filter(|&other| other != TRIAL)?))?.origin)
    }

    /// The program is told that a request is complete, and has its buffers back.
    pub(super) fn return_buffers(&mut self, request: RequestId) {
        self.claims.release(request.to_bits());
        let Some(Audit { origin, reads, .. }) = self.audits.get_mut(&request) else { return };
        if let Some((side, buffer, _)) = reads.drain(..).find(|(_, buffer, sum)| checksum(buffer) != *sum) {
            let (data, here) = (signature(&buffer, buffer.len()), Site::here());
            fault(format_args!(
                "{origin}: its {side} buffer of {data} was changed while it was pending, before {here}"
            ));
        }
    }

    pub(super) fn note_dropped(&mut self, request: RequestId) {
        let is_lost = |audit: &&Audit| self.duties.checks && audit.form == Form::Nonblocking && !audit.is_cancelled;
        self.dropped.extend(self.audits.get(&request).filter(is_lost).map(|audit| audit.origin.to_string()));
    }
}
