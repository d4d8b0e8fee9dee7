//! What is checked of one request: that its buffers are left alone, and that it is completed.

use std::time::Instant;

use rankwire_diagnose::Site;
use rankwire_diagnose::check::Region;
use rankwire_transport::Transport;
use slotmap::{Key, KeyData};
use xxhash_rust::xxh3::Xxh3Default;

use super::{Origin, fault};
use crate::collective::Form;
use crate::request::{Kind, TaskKey, Work};
use crate::watch::signature;
use crate::{Buffer, Engine, RequestId, Result};

/// Data is packed for its checksum in pieces that stay in the first cache.
const PIECE_BYTES: usize = 16 << 10;

pub(crate) struct Audit {
    pub origin: Origin,
    /// [`Form::Persistent`] for a request that is inactive, and need not be completed.
    pub form: Form,
    /// It is a send that would have ended without its receive, or a collective that needs only some members.
    pub held_since: Option<Instant>,
    pub is_cancelled: bool,
    /// What it sends, each with its checksum.
    reads: Vec<(Buffer, u64)>,
    /// The call that sent the message that it received.
    pub(super) sender: Option<String>,
}

fn checksum(buffer: &Buffer) -> u64 {
    let (mut hasher, mut piece) = (Xxh3Default::new(), vec![0; buffer.len().min(PIECE_BYTES)]);
    for offset in (0..buffer.len()).step_by(PIECE_BYTES) {
        let piece = &mut piece[..PIECE_BYTES.min(buffer.len() - offset)];
        buffer.read(offset, piece);
        hasher.update(piece);
    }
    hasher.digest()
}

impl<T: Transport> Engine<T> {
    /// Begins the audit of a task that the current call has made or started.
    #[cold]
    pub(crate) fn audit(&mut self, key: TaskKey, form: Form) {
        let origin = self.origin();
        self.tasks[key].audit = Some(Box::new(Audit {
            origin,
            form,
            held_since: None,
            is_cancelled: false,
            reads: Vec::new(),
            sender: None,
        }));
    }

    /// Notes that `buffer` must stay as it is until the task is complete.
    pub(crate) fn audit_read(&mut self, key: TaskKey, buffer: &Buffer) {
        let is_checked = self.is_checked() && !buffer.is_empty();
        if let Some(audit) = self.tasks[key].audit.as_mut().filter(|audit| is_checked && audit.form != Form::Blocking) {
            audit.reads.push((buffer.clone(), checksum(buffer)));
        }
    }

    /// Notes that nothing else may be received into `buffer` until the task is complete.
    pub(crate) fn audit_write(&mut self, key: TaskKey, buffer: &Buffer) {
        if !self.is_checked() {
            return;
        }
        let region = match buffer.elements() {
            Some((base, datatype, skip)) => Region::scattered(base, datatype, skip..skip + buffer.len()),
            None => Region::contiguous(buffer.start().unwrap_or_default().addr(), buffer.len()),
        };
        let Err(other) = self.observer().claims.claim(key.data().as_ffi(), region) else { return };
        let (origin, data, other) = (self.origin(), signature(buffer, buffer.len()), KeyData::from_ffi(other).into());
        match self.tasks.get(other).and_then(|task| task.audit.as_ref()).filter(|_| other != key) {
            Some(pending) => fault(format_args!(
                "{origin}: overlapping receives: its buffer of {data} overlaps that of {}, which is still pending",
                pending.origin
            )),
            None => fault(format_args!("{origin}: overlapping receives: parts of its own buffer overlap each other")),
        }
    }

    /// The program is told that a task is complete, and has its buffers back.
    #[cold]
    pub(crate) fn return_buffers(&mut self, key: TaskKey) {
        self.observe();
        if let Some(audit) = &self.tasks[key].audit
            && let Some((buffer, _)) = audit.reads.iter().find(|(buffer, sum)| checksum(buffer) != *sum)
        {
            let (origin, data, here) = (audit.origin, signature(buffer, buffer.len()), Site::here());
            fault(format_args!("{origin}: its send buffer of {data} was changed while it was pending, before {here}"));
        }
        self.stop_auditing_buffers(key);
    }

    fn stop_auditing_buffers(&mut self, key: TaskKey) {
        self.observer().claims.release(key.data().as_ffi());
        if let Some(audit) = &mut self.tasks[key].audit {
            audit.reads.clear();
        }
    }

    /// Tells `--check` that a request will rightly never be waited for. Freeing it says the same.
    pub fn excuse(&mut self, request: RequestId) {
        let Kind::Task(key) = request.kind() else { return };
        if self.tasks.get(key).is_none_or(|task| task.audit.is_none()) {
            return;
        }
        self.stop_auditing_buffers(key);
        self.tasks[key].audit = None;
        match self.tasks[key].work {
            Work::Persistent { active: Some(inner), .. } => self.excuse(inner),
            Work::Exchange { send, receive, .. } => [send, receive].into_iter().for_each(|half| self.excuse(half)),
            _ => {}
        }
    }

    /// Tells `--check` that the program has let go of a receive, and so of its data. Unless it is persistent or was
    /// cancelled, that is a fault at the end of MPI: an error that caused it is then reported first.
    pub fn note_dropped_receive(&mut self, request: RequestId) {
        let Kind::Task(key) = request.kind() else { return };
        let audit = self.tasks.get(key).and_then(|task| task.audit.as_ref()).filter(|_| self.is_checked());
        if let Some(origin) = audit.filter(|it| it.form == Form::Nonblocking && !it.is_cancelled).map(|it| it.origin) {
            self.observer().dropped.insert(origin.to_string());
        }
    }

    /// Starts a persistent request, whose origin is then both calls.
    #[cold]
    pub(crate) fn start_observed(&mut self, request: RequestId) -> Result<()> {
        let task = if let Kind::Task(key) = request.kind() { self.tasks.get(key) } else { None };
        let prepared = task.and_then(|task| task.audit.as_ref()).map(|it| it.origin.prepared.unwrap_or(it.origin.site));
        let origin = Origin { prepared, ..self.origin() };
        self.with_origin(origin, |engine| engine.activate(request))
    }
}
