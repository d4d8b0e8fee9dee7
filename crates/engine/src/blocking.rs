//! The calls that return when their operation is complete.

use rankwire_protocol::TransferId;
use rankwire_transport::Transport;

use crate::collective::{Form, Scope};
use crate::meeting::{Meeting, NOTE_SPINS};
use crate::messaging::Incoming;
use crate::request::{Kind, stale};
use crate::run::{Pause, Run, Setup};
use crate::{
    Access, Awaited, Buffer, Collective, CommId, Completion, Engine, Operands, Party, RequestId, RequestState, Result,
    SendMode, Status, Tag,
};

impl Access {
    /// Makes progress until a request is no longer pending, and leaves it as it is.
    #[inline(always)]
    pub fn settle(&mut self, request: RequestId) -> Result<()> {
        self.settle_among(request, std::iter::empty())
    }

    /// Like [`Access::settle`], for a call that cannot return until all of `others` have settled too.
    #[inline(always)]
    pub fn settle_among(&mut self, request: RequestId, others: impl Iterator<Item = RequestId>) -> Result<()> {
        self.endpoint.link().flush();
        if self.state(request)? == RequestState::Pending {
            let is_over = match request.kind() {
                Kind::Transfer(transfer) => self.await_transfer(transfer),
                Kind::Task(_) => self.await_task(request),
            };
            if !is_over {
                self.watch_request(request, others);
            }
        } else if let Kind::Task(_) = request.kind() {
            self.keep_progress();
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn watch_request(&mut self, request: RequestId, others: impl Iterator<Item = RequestId>) {
        let all: Vec<RequestId> = std::iter::once(request).chain(others.filter(|&other| other != request)).collect();
        let explain = |engine: &mut Engine| Awaited::all(all.iter().map(|&request| engine.explain(request)));
        self.wait_watched(&explain, &mut |engine| engine.state(request) != Ok(RequestState::Pending));
    }

    /// A shortcut for a plain send or receive: waits briefly, and if it succeeds finishes it. After `None`,
    /// [`Access::wait`] has the answer.
    #[inline(always)]
    pub fn wait_if_plain(&mut self, request: RequestId) -> Option<Status> {
        let Kind::Transfer(transfer) = request.kind() else { return None };
        self.endpoint.link().flush();
        if !self.endpoint.is_done(transfer)? {
            self.await_transfer(transfer);
        }
        self.finish_if_plain(request)
    }

    /// Like the other `await_` methods, this is brief, and says whether the wait is over.
    #[inline(never)]
    fn await_transfer(&mut self, id: TransferId) -> bool {
        if self.may_spin() {
            self.endpoint.watch(id);
        }
        self.wait_briefly(|_| Some(id), |engine| (engine.endpoint.is_done(id) != Some(false)).then_some(())).is_some()
    }

    #[inline(never)]
    fn await_task(&mut self, request: RequestId) -> bool {
        let is_over = |engine: &mut Engine| (engine.state(request) != Ok(RequestState::Pending)).then_some(());
        self.wait_briefly(|engine| engine.first_transfer(request), is_over).is_some()
    }

    /// Waits for a request and [finishes](crate::Engine::finish) it.
    #[inline(always)]
    pub fn wait(&mut self, request: RequestId) -> Result<Completion> {
        self.settle(request)?;
        self.finish(request)
    }

    #[inline(always)]
    fn wait_for_transfer(&mut self, comm: CommId, transfer: TransferId) -> Result<Completion> {
        if self.endpoint.is_done(transfer) == Some(false) && !self.await_transfer(transfer) {
            self.endpoint.label(transfer, comm.to_bits());
            self.watch_request(transfer.into(), std::iter::empty());
        }
        if let Some(status) = self.finish_if_plain(transfer.into()) {
            return Ok(Completion::new(comm, status));
        }
        let outcome = self.endpoint.finish(transfer).ok_or_else(stale)?;
        Ok(Completion { comm, ..Completion::of(outcome, &self.endpoint) })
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

    /// A blocking call under observation is a request and a wait.
    #[cold]
    #[inline(never)]
    fn run_observed(&mut self, start: impl FnOnce(&mut Engine) -> Result<RequestId>) -> Result<Completion> {
        let request = start(self)?;
        self.wait(request)
    }

    /// Sends, and returns when the buffer can be reused.
    #[inline(always)]
    pub fn send(&mut self, comm: CommId, to: Party, tag: Tag, mode: SendMode, buffer: Buffer) -> Result<()> {
        let Some(outgoing) = self.recent.outgoing(comm, to, tag, mode) else {
            return self.send_by_route(comm, to, tag, mode, buffer);
        };
        self.endpoint.send(outgoing, buffer).map_or(Ok(()), |transfer| self.complete_send(comm, transfer))
    }

    #[inline(never)]
    fn send_by_route(&mut self, comm: CommId, to: Party, tag: Tag, mode: SendMode, buffer: Buffer) -> Result<()> {
        if self.is_observed() {
            return self.send_observed(comm, to, tag, mode, buffer);
        }
        let outgoing = self.outgoing(comm, to, tag, mode)?;
        self.keep_recent(comm);
        self.launch_send(comm, outgoing, mode, buffer)?.map_or(Ok(()), |transfer| self.complete_send(comm, transfer))
    }

    #[inline(never)]
    fn complete_send(&mut self, comm: CommId, transfer: TransferId) -> Result<()> {
        self.wait_for_transfer(comm, transfer)?.into_result().map(drop)
    }

    #[cold]
    #[inline(never)]
    fn send_observed(&mut self, comm: CommId, to: Party, tag: Tag, mode: SendMode, buffer: Buffer) -> Result<()> {
        let outgoing = self.outgoing(comm, to, tag, mode)?;
        let sent =
            self.run_observed(|engine| engine.observe_send(comm, outgoing, (mode, Form::Blocking), buffer, None));
        sent?.into_result().map(drop)
    }

    /// Receives. A message that does not fit is an error inside the completion, beside its status.
    #[inline(always)]
    pub fn receive(&mut self, comm: CommId, from: Party, tag: Option<Tag>, buffer: Buffer) -> Result<Completion> {
        match self.recent.incoming(comm, from, tag) {
            Some(incoming) => self.receive_checked(comm, incoming, buffer),
            None => self.receive_by_route(comm, from, tag, buffer),
        }
    }

    #[inline(never)]
    fn receive_by_route(&mut self, comm: CommId, from: Party, tag: Option<Tag>, buffer: Buffer) -> Result<Completion> {
        let Some(incoming) = self.incoming(comm, from, tag)? else { return Ok(Completion::new(comm, Status::NOBODY)) };
        if self.is_observed() {
            return self.run_observed(move |it| Ok(it.observe_receive(comm, Some(incoming), buffer, Form::Blocking)));
        }
        self.keep_recent(comm);
        self.receive_checked(comm, incoming, buffer)
    }

    /// For an engine that is not observed.
    #[inline(always)]
    fn receive_checked(&mut self, comm: CommId, (pattern, peer): Incoming, buffer: Buffer) -> Result<Completion> {
        let transfer = self.endpoint.receive(pattern, peer, buffer);
        self.wait_for_transfer(comm, transfer)
    }

    /// The blocking form of [`Engine::start_exchange`](crate::Engine::start_exchange).
    pub fn exchange(
        &mut self,
        comm: CommId,
        send: (Party, Tag, Option<Buffer>),
        receive: (Party, Option<Tag>, Buffer),
    ) -> Result<Completion> {
        let ((to, send_tag, Some(sent)), (from, receive_tag, _), None) = (&send, &receive, &self.observer) else {
            let request = self.start_exchange(comm, send, receive)?;
            return self.wait(request);
        };
        let outgoing = self.outgoing(comm, *to, *send_tag, SendMode::Standard)?;
        let incoming = self.incoming(comm, *from, *receive_tag)?;
        let send = self.launch_send(comm, outgoing, SendMode::Standard, sent.clone())?;
        match (send, incoming) {
            (Some(send), _) => self.endpoint.label(send, comm.to_bits()),
            (None, Some(incoming)) => return self.receive_checked(comm, incoming, receive.2),
            (None, None) => {}
        }
        let receive = self.post_receive(comm, incoming, receive.2);
        self.wait_for_both(send, receive)
    }

    /// Runs a collective. The run stays on the stack, and is no request.
    #[inline(always)]
    pub fn collective(&mut self, comm: CommId, collective: &Collective, operands: Operands) -> Result<()> {
        let manner = self.blocking_manner();
        match self.meet_if_short(comm, collective, &operands, manner) {
            Meeting::Over => {
                self.keep_progress();
                Ok(())
            }
            Meeting::Begun => self.conclude_meeting(comm, collective, &operands),
            Meeting::Unsuitable => self.collective_by_schedule(comm, collective, operands),
        }
    }

    #[inline(never)]
    fn collective_by_schedule(&mut self, comm: CommId, collective: &Collective, operands: Operands) -> Result<()> {
        let mut setup = self.set_up(comm, Scope::Usual, collective)?;
        if self.has_gpus {
            self.choose_schedule(collective, &mut setup, &operands)?;
        }
        self.run_in_order(comm, &setup, &operands)
    }

    /// Runs a collective that has its place in the order of a communicator's.
    #[inline(always)]
    pub(crate) fn run_in_order(&mut self, comm: CommId, setup: &Setup, operands: &Operands) -> Result<()> {
        if self.is_observed()
            && let Some(result) = self.run_if_checked(comm, setup, operands)
        {
            return result;
        }
        self.run(setup, operands)
    }

    #[cold]
    #[inline(never)]
    fn run_if_checked(&mut self, comm: CommId, setup: &Setup, operands: &Operands) -> Option<Result<()>> {
        self.trace_collective(setup);
        let start = |engine: &mut Engine| engine.start_run(comm, setup.clone(), operands.clone(), Form::Blocking, None);
        self.is_checked().then(|| self.run_observed(start)?.into_result().map(drop))
    }

    #[inline(always)]
    pub(crate) fn run(&mut self, setup: &Setup, operands: &Operands) -> Result<()> {
        let run = Run::begin(setup, operands, &mut self.spare_space);
        self.complete_run(run, setup, operands)
    }

    #[inline(never)]
    pub(crate) fn complete_run(&mut self, mut run: Run, setup: &Setup, operands: &Operands) -> Result<()> {
        while let Some(pause) = run.advance(setup, operands, &mut self.endpoint) {
            let is_over = match pause {
                Pause::Transfer(transfer) => self.await_transfer(transfer),
                Pause::Note { .. } | Pause::EarlierRound(_) => self.await_board(pause, setup),
                Pause::Jobs => {
                    while let Some(job) = run.next_job() {
                        run.job_done(self.guard.unlocked(move || job.run()));
                    }
                    true
                }
            };
            if !is_over {
                self.watch_run(&mut run, pause, setup, operands);
            }
        }
        let error = run.end(&mut self.spare_space);
        // It has polled, or soon must. Emptying the rings besides would only move later messages to the shelf.
        if setup.plan.receives {
            self.unpolled_calls = 0;
        }
        self.keep_progress();
        error.map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn await_board(&mut self, pause: Pause, setup: &Setup) -> bool {
        if self.may_spin() {
            for _ in 0..NOTE_SPINS {
                if pause.is_over(setup, &mut self.endpoint) {
                    return true;
                }
                std::hint::spin_loop();
            }
        }
        self.endpoint.link().flush();
        self.wait_briefly(|_| None, |engine| pause.is_over(setup, &mut engine.endpoint).then_some(())).is_some()
    }

    #[cold]
    #[inline(never)]
    fn watch_run(&mut self, run: &mut Run, pause: Pause, setup: &Setup, operands: &Operands) {
        let mut is_over =
            |it: &mut Engine| pause.is_over(setup, &mut it.endpoint) || pause.is_futile(setup, &it.endpoint);
        self.wait_watched(&|engine| engine.explain_run(run, setup, operands), &mut is_over);
        if !pause.is_over(setup, &mut self.endpoint) {
            run.give_up(pause, setup, &self.endpoint);
        }
    }
}
