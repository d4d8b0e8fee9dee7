//! What `--check` looks for when MPI ends.

use rankwire_diagnose::check::{CollectiveId, Memo, Participant};
use rankwire_protocol::Stage;
use rankwire_transport::PeerId;

use super::{Observer, describe_message, fault};
use crate::base::{Awaited, Form, RequestId};
use crate::request::{Core, Link};
use crate::wait::{Caller, Holder};

/// As many requests or messages as this are written out.
const SHOWN: usize = 4;
/// No communicator has this context.
const FINAL: (PeerId, CollectiveId) = (PeerId(0), CollectiveId { context: u32::MAX, tag: 0 });

impl<H: Holder> Caller<H> {
    /// Tells `--check-leaks` how many objects of a kind that the caller keeps, such as `datatypes`, are left.
    pub fn count_leaks(&mut self, kind: &'static str, count: usize) {
        Observer::with(self, |observer, _| observer.leaks.push((kind, count)));
    }
}

impl Observer {
    fn refuse(&self, what: &str, lines: impl Iterator<Item = String>) {
        let mut lines = Vec::from_iter(std::collections::BTreeSet::from_iter(lines));
        if lines.is_empty() {
            return;
        }
        let more = lines.len().saturating_sub(SHOWN);
        lines.truncate(SHOWN);
        lines.extend((more > 0).then(|| format!("and {more} more")));
        fault(format_args!("{}: {what} at MPI_Finalize:\n  {}", self.origin(), lines.join("\n  ")));
    }
}

/// Returns if the program has completed all of its requests.
pub(crate) fn refuse_pending_requests<T: Link>(core: &mut Core<T>) {
    let audits = Observer::of(core).into_iter().flat_map(|observer| &observer.audits);
    let begun: Vec<_> = audits.filter(|it| it.1.form == Form::Nonblocking).map(|it| (*it.0, it.1.origin)).collect();
    let line = |(request, origin): (RequestId, _)| match core.explain(request) {
        awaited if awaited.has_origin => awaited.words(),
        _ => format!("an operation that was never waited for [{origin}]"),
    };
    let lines: Vec<String> = begun.into_iter().map(line).collect();
    let Some(observer) = Observer::of(core) else { return };
    observer.refuse("requests are still pending", lines.into_iter());
    observer.refuse("epochs of windows are still open", observer.windows.left_open());
    let dropped = observer.dropped.iter().cloned();
    observer.refuse("receives were dropped with no wait or cancel, and count as still pending", dropped);
}

/// What has not been freed, under `--check-leaks`.
pub(crate) fn leaks<T: Link>(core: &Core<T>) -> Option<String> {
    let observer = Observer::of(core).filter(|observer| observer.duties.counts_leaks)?;
    // A window has a communicator, and so does its clock window.
    let (windows, requests) = (observer.windows.count(), core.persistent_requests().count());
    let communicators = core.comms.count() - 2 - 2 * windows;
    let own = [("communicators", communicators), ("persistent requests", requests), ("windows", windows)];
    let counts: Vec<_> = own.iter().chain(&observer.leaks).map(|(kind, count)| format!("{kind} {count}")).collect();
    Some(counts.join(", "))
}

/// Returns once all ranks have come this far, if no message or receive is left unmatched here. What is left while a
/// session `is_open` may be its own, and is no fault.
pub(crate) fn refuse_unmatched_messages<H: Holder>(caller: &mut Caller<H>, is_open: impl Fn() -> bool) {
    let wait = |caller: &mut Caller<H>, is_over: fn(&mut Observer) -> bool| {
        let ready = |it: &mut Caller<H>| (Observer::with(it, |it, _| is_over(it)) != Some(false)).then_some(());
        caller.wait_until(|_| Awaited::finalization(), ready);
    };
    // Buffered sends, and those whose requests were freed, may still be on their way.
    Observer::with(caller, |observer, core| {
        observer.addressees.retain(|&peer| !core.peers.others.is_foreign(peer));
        observer.addressees.iter().for_each(|&peer| core.endpoint.send_memo(peer, Memo::Echo.encode()));
    });
    wait(caller, |observer| observer.addressees.is_empty());
    Observer::with(caller, |observer, core| {
        let (rank, size) = (core.peers.me.0, core.peers.of_job().len() as u32);
        observer.attend(core, FINAL, size, Participant { rank, member: rank, ..Participant::default() });
    });
    wait(caller, |observer| observer.verdicts.take(FINAL));

    if !is_open() {
        Observer::with(caller, |observer, _| observer.windows.settle_all());
    }
    let Some(observer) = Observer::of(caller).filter(|_| !is_open()) else { return };
    let messages = observer.unexpected.iter().map(|(&id, it)| describe_message(caller, Some(observer), id, it.message));
    observer.refuse("messages that were sent are unreceived", messages);
    let is_posted = |id| matches!(caller.endpoint.inspect(id), Some((Stage::Posted(..), ..)));
    let receives = observer.posted.iter().filter(|it| is_posted(*it.0)).map(|it| it.1.origin.to_string());
    observer.refuse("receives that no message matches are still pending", receives);
}
