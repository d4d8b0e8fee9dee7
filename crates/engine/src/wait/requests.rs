//! Waits for requests.

use rankwire_protocol::TransferId;
use rankwire_transport::Transport;

use super::{Caller, Holder};
use crate::base::{Awaited, CommId, Completion, RequestId, Result, Status, cold};
use crate::request::RequestState;

impl<H: Holder> Caller<H> {
    /// Makes progress until a request is no longer pending, and leaves it as it is.
    #[inline(always)]
    pub fn settle(&mut self, request: RequestId) -> Result<()> {
        self.settle_among(request, std::iter::empty())
    }

    /// Like [`Self::settle`], for a call that cannot return until all of `others` have settled too.
    #[inline(always)]
    pub fn settle_among(&mut self, request: RequestId, others: impl Iterator<Item = RequestId>) -> Result<()> {
        self.endpoint.link().flush();
        if self.state(request)? == RequestState::Pending {
            let is_over = match self.plain_transfer(request) {
                Some(transfer) => self.wait_briefly_for_transfer(transfer),
                None => self.wait_briefly_for_task(request),
            };
            if !is_over {
                self.wait_long_for(request, others);
            }
        } else if self.plain_transfer(request).is_none() {
            self.keep_progress();
        }
        Ok(())
    }

    /// Waits for a request and [finishes](crate::Core::finish) it.
    #[inline(always)]
    pub fn wait(&mut self, request: RequestId) -> Result<Completion> {
        self.settle(request)?;
        self.finish(request)
    }

    /// A shortcut for a plain send or receive: waits briefly, and if it succeeds finishes it. After `None`,
    /// [`Self::wait`] has the answer.
    #[inline(always)]
    pub fn wait_if_plain(&mut self, request: RequestId) -> Option<(Status, bool)> {
        let transfer = self.plain_transfer(request)?;
        self.endpoint.link().flush();
        if !self.endpoint.is_done(transfer)? {
            self.wait_briefly_for_transfer(transfer);
        }
        self.finish_if_plain(request)
    }

    /// Ends the transfer of a blocking call on `comm`.
    #[inline(always)]
    pub(crate) fn wait_for_transfer(&mut self, comm: CommId, transfer: TransferId) -> Result<Completion> {
        if self.endpoint.is_done(transfer) == Some(false) {
            self.wait_briefly_for_transfer(transfer);
        }
        match self.finish_if_plain(transfer.into()) {
            Some((status, _)) => Ok(Completion::new(comm, status)),
            None => cold(move || self.wait(transfer.into())),
        }
    }

    /// The completion of the receive, or of the send if only that failed.
    pub(crate) fn wait_for_both(&mut self, send: Option<TransferId>, receive: RequestId) -> Result<Completion> {
        self.settle_among(receive, send.into_iter().map(RequestId::from))?;
        let mut received = self.finish(receive)?;
        if let Some(send) = send {
            received.error = received.error.or(self.wait_for_transfer(received.comm, send)?.error);
        }
        Ok(received)
    }

    /// Says whether it has ended.
    #[inline(never)]
    pub(crate) fn wait_briefly_for_transfer(&mut self, id: TransferId) -> bool {
        if self.may_spin() {
            self.endpoint.watch(id);
            if self.endpoint.is_done(id) != Some(false) {
                return true;
            }
        }
        self.poll_briefly_for_transfer(id)
    }

    #[inline(never)]
    fn poll_briefly_for_transfer(&mut self, id: TransferId) -> bool {
        self.wait_briefly(|_| Some(id), |it| (it.endpoint.is_done(id) != Some(false)).then_some(())).is_some()
    }

    #[inline(never)]
    fn wait_briefly_for_task(&mut self, request: RequestId) -> bool {
        self.wait_briefly(|it| it.first_transfer(request), |it| (!it.is_pending(request)).then_some(())).is_some()
    }

    #[cold]
    #[inline(never)]
    fn wait_long_for(&mut self, request: RequestId, others: impl Iterator<Item = RequestId>) {
        let all: Vec<RequestId> = std::iter::once(request).chain(others.filter(|&other| other != request)).collect();
        let explain = |it: &mut Self| Awaited::all(all.iter().map(|&request| it.explain(request)));
        self.wait_long(&explain, &mut |it| !it.is_pending(request));
    }
}
