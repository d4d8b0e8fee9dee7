//! What `--check` looks for when MPI ends.

use rankwire_diagnose::Reporter;
use rankwire_diagnose::check::{CollectiveId, Memo, Participant};
use rankwire_protocol::Stage;
use rankwire_transport::{PeerId, Transport};

use super::fault;
use crate::collective::Form;
use crate::request::Work;
use crate::{Access, Awaited, CommId, Engine, Result};

/// As many requests or messages as this are written out.
const SHOWN: usize = 4;
/// No communicator has this context.
const FINAL: CollectiveId = CollectiveId { context: u32::MAX, tag: 0 };

impl<T: Transport> Engine<T> {
    /// Tells `--check-leaks` how many objects of a kind that the caller keeps, such as `datatypes`, are left.
    pub fn count_leaks(&mut self, kind: &'static str, count: usize) {
        if let Some(observer) = &mut self.observer {
            observer.leaks.push((kind, count));
        }
    }

    fn refuse_leftovers(&mut self, what: &str, mut lines: Vec<String>) {
        // What is left may be an open session's.
        if lines.is_empty() || crate::lifecycle::open_sessions() > 0 {
            return;
        }
        lines.sort();
        lines.dedup();
        let (here, more) = (self.origin(), lines.len().saturating_sub(SHOWN));
        lines.truncate(SHOWN);
        lines.extend((more > 0).then(|| format!("and {more} more")));
        fault(format_args!("{here}: {what} at MPI_Finalize:\n  {}", lines.join("\n  ")));
    }

    fn pending_requests(&mut self) -> Vec<String> {
        let audited = self.tasks.iter().filter_map(|(key, task)| Some((key, task.audit.as_ref()?)));
        let begun: Vec<_> = audited.filter(|it| it.1.form == Form::Nonblocking).map(|it| (it.0, it.1.origin)).collect();
        let line = |(key, origin): (crate::request::TaskKey, _)| match self.explain(key.into()) {
            awaited if awaited.has_origin => awaited.words(),
            _ => format!("an operation that was never waited for [{origin}]"),
        };
        begun.into_iter().map(line).collect()
    }
}

impl Access {
    fn wait_at_end(&mut self, mut is_over: impl FnMut(&mut Engine) -> bool) {
        self.wait_until(|_| Awaited::finalization(), |engine| is_over(engine).then_some(()));
    }

    /// Returns once all ranks have come this far, if nothing is left pending or unreceived here.
    pub(crate) fn check_ending(&mut self) -> Result<()> {
        let pending = self.pending_requests();
        self.refuse_leftovers("requests are still pending", pending);
        let dropped = self.observer().dropped.iter().cloned().collect();
        self.refuse_leftovers("receives were dropped with no wait or cancel, and count as still pending", dropped);
        self.tell_leaks();

        // Buffered sends, and those whose requests were freed, may still be on their way.
        let size = self.size(CommId::WORLD)?;
        self.observer().addressees.retain(|peer| peer.0 < size);
        for peer in self.observer().addressees.clone() {
            self.endpoint.send_memo(peer, Memo::Echo.encode());
        }
        self.wait_at_end(|engine| engine.observer().addressees.is_empty());
        let rank = self.me.0;
        self.attend(PeerId(0), FINAL, size, Participant { rank, member: rank, ..Participant::default() });
        self.wait_at_end(|engine| engine.observer().meetings.leave(PeerId(0), FINAL));

        let Some(observer) = &self.observer else { return Ok(()) };
        let messages = observer.shelved.iter().map(|(&id, it)| self.describe_message(id, it.message)).collect();
        let is_posted = |id| matches!(self.endpoint.inspect(id), Some((Stage::Posted(..), ..)));
        let receives = observer.posted.iter().filter(|it| is_posted(*it.0)).map(|it| it.1.origin.to_string()).collect();
        self.refuse_leftovers("messages that were sent are unreceived", messages);
        self.refuse_leftovers("receives that no message matches are still pending", receives);
        Ok(())
    }

    fn tell_leaks(&mut self) {
        if self.observer().duties.counts_leaks {
            let is_standing = |work: &Work| matches!(work, Work::Persistent { .. } | Work::Partitioned(_));
            let requests = self.tasks.values().filter(|task| is_standing(&task.work)).count();
            let own = [("communicators", self.communicators.len() - 2), ("persistent requests", requests)];
            let counts = own.iter().chain(&self.observer().leaks).map(|(kind, count)| format!("{kind} {count}"));
            let remark = Reporter::leaks(counts.collect::<Vec<_>>().join(", "));
            self.watch().say(&remark);
        }
    }
}
