//! Requests, and the progress that completes them.
//!
//! One send or receive is a *transfer*, which the endpoint keeps. Any other request is an entry in [`Requests`], and
//! most of those hold a [`Task`]. The parts below this one add their operations as tasks, and so need not be known here.

mod agenda;
mod completion;
mod explanation;
mod persistent;
mod procedure;
mod progress;
#[cfg(test)]
mod slot_tests;
mod task;

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use rankwire_matching::Pattern;
use rankwire_protocol::{Endpoint, Limits};
use rankwire_transport::Transport;

pub use completion::RequestState;
pub(crate) use explanation::{Outlook, need_of};
pub(crate) use persistent::Persistent;
pub use procedure::Stage;
pub(crate) use progress::Requests;
pub(crate) use task::{Callback, Outcome, Step, Task};

use crate::base::chooser::Chooser;
use crate::base::hooks::{Count, Counted, Event, Hooks};
use crate::comm::{Communicators, Route};
use crate::peers::{Peers, Placement};

/// So many unexpected messages are searched for the senders that a wildcard could match.
const MESSAGES_SEARCHED: usize = 256;

/// A transport that an engine can keep.
pub trait Link: Transport + 'static {}

impl<T: Transport + 'static> Link for T {}

pub(crate) type Tool<T> = dyn Hooks<Core<T>, Route>;

/// The parts that every operation works with. None of its methods blocks.
pub struct Core<T> {
    pub(crate) endpoint: Endpoint<T>,
    pub(crate) peers: Peers,
    pub(crate) comms: Communicators,
    pub(crate) requests: Requests<T>,
    /// Under `--check` or `--trace`. It is absent while it is being called.
    tool: Option<Box<Tool<T>>>,
    /// Under `--profile`.
    count: Option<Count>,
    /// There is one of those two, so that one test serves for both.
    is_watched: bool,
}

impl<T: Link> Core<T> {
    /// `link` knows the job's ranks as the peers of the same numbers.
    pub(crate) fn new(mut link: T, placement: Placement, limits: Limits) -> Self {
        let peers = Peers::new(placement);
        let (me, size) = (peers.me, peers.of_job().len() as u32);
        let comms = Communicators::new(&peers, link.slots());
        let (endpoint, requests) = (Endpoint::new(link, me, size, limits), Requests::new());
        Self { endpoint, peers, comms, requests, tool: None, count: None, is_watched: false }
    }

    /// Gives a link to an engine that was made with one that reaches nobody, and whose world has been withheld.
    pub(crate) fn connect(&mut self, link: T, placement: Placement, limits: Limits) {
        self.endpoint.replace_link(link, limits);
        self.peers = Peers::new(placement);
        self.comms.open_world(&self.peers, self.endpoint.link().slots());
    }

    pub(crate) fn attach_tool(&mut self, tool: Box<Tool<T>>) {
        (self.tool, self.is_watched) = (Some(tool), true);
    }

    pub(crate) fn attach_profile(&mut self, count: Count) {
        (self.count, self.is_watched) = (Some(count), true);
    }

    /// Whether there is a tool or a profile.
    #[inline(always)]
    pub(crate) fn is_watched(&self) -> bool {
        self.is_watched
    }

    /// Tells the profile, if there is one.
    #[inline(always)]
    pub(crate) fn count_in_profile(&self, counted: impl FnOnce() -> Option<Counted>) {
        if let Some(count) = self.count {
            counted().into_iter().for_each(count);
        }
    }

    #[inline(always)]
    pub(crate) fn is_observed(&self) -> bool {
        self.tool.is_some()
    }

    pub(crate) fn is_checked(&self) -> bool {
        self.tool().is_some_and(Tool::checks)
    }

    pub(crate) fn tool(&self) -> Option<&Tool<T>> {
        self.tool.as_deref()
    }

    /// Calls the tool, if there is one. What it does with the core is not observed.
    pub(crate) fn with_tool<R>(&mut self, call: impl FnOnce(&mut Tool<T>, &mut Self) -> R) -> Option<R> {
        let mut tool = self.tool.take()?;
        let result = call(&mut *tool, self);
        self.tool = Some(tool);
        Some(result)
    }

    /// Calls the tool's chooser, if there is one.
    pub(crate) fn with_chooser<R>(&mut self, call: impl FnOnce(&mut dyn Chooser<Self>, &mut Self) -> R) -> Option<R> {
        self.with_tool(|tool, core| Some(call(tool.chooser()?, core)))?
    }

    pub(crate) fn has_chooser(&mut self) -> bool {
        self.tool.as_mut().is_some_and(|tool| tool.chooser().is_some())
    }

    /// Some ranks whose messages are here for a receive of `pattern`.
    pub(crate) fn waiting_senders(&self, pattern: &Pattern) -> Vec<u32> {
        let envelopes = self.endpoint.unexpected().take(MESSAGES_SEARCHED).map(|(_, message)| message.envelope);
        Vec::from_iter(BTreeSet::from_iter(envelopes.filter(|it| pattern.matches(it)).map(|it| it.source.0)))
    }

    /// Tells tools whether the sends and receives that begin from now on are a library's own, which it begins at moments
    /// that the program does not decide.
    #[inline]
    pub fn set_internal(&mut self, is_internal: bool) {
        if self.is_observed() {
            self.report(Event::Internal(is_internal));
        }
    }

    /// Tells the tool, if there is one.
    #[cold]
    #[inline(never)]
    pub(crate) fn report(&mut self, event: Event<'_>) {
        self.with_tool(|tool, core| tool.observe(core, event));
    }
}

/// So that a caller can ask for a rank or a size as it asks for anything else.
impl<T> Deref for Core<T> {
    type Target = Communicators;

    #[inline(always)]
    fn deref(&self) -> &Communicators {
        &self.comms
    }
}

impl<T> DerefMut for Core<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Communicators {
        &mut self.comms
    }
}
