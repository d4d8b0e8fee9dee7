//! The calls that return when their operation is complete.

use rankwire_protocol::TransferId;
use rankwire_transport::{Slots, Transport};

use crate::board::Board;
use crate::collective::Scope;
use crate::request::{Kind, stale};
use crate::run::{Pause, Run, Setup};
use crate::{
    Access, Buffer, BufferSize, Collective, CommId, Completion, Engine, Operands, Party, RequestId, RequestState,
    Result, SendMode, Status, Tag,
};

/// How often a note is looked for before anything else is: about a microsecond, longer than it takes to cross cores.
const NOTE_SPINS: u32 = 64;

impl Access {
    /// Makes progress until a request is no longer pending, and leaves it as it is.
    #[inline(always)]
    pub fn settle(&mut self, request: RequestId) -> Result<()> {
        self.endpoint.link().flush();
        if self.state(request)? == RequestState::Pending {
            match request.kind() {
                Kind::Transfer(transfer) => self.await_transfer(transfer),
                Kind::Task(_) => self.await_task(request),
            }
        } else if let Kind::Task(_) = request.kind() {
            self.keep_progress();
        }
        Ok(())
    }

    /// A shortcut for a plain send or receive: waits for it, and if it succeeds finishes it. After `None`,
    /// [`Access::wait`] has the answer.
    #[inline(always)]
    pub fn wait_if_plain(&mut self, request: RequestId) -> Option<Status> {
        let Kind::Transfer(transfer) = request.kind() else { return None };
        self.endpoint.link().flush();
        if !self.endpoint.is_done(transfer)? {
            self.await_transfer(transfer);
        }
        let outcome = self.endpoint.finish_if_delivered(transfer)?;
        Some(outcome.received.map_or(Status::EMPTY, |envelope| Status::of(envelope, outcome.length)))
    }

    #[inline(never)]
    pub(crate) fn await_transfer(&mut self, id: TransferId) {
        self.wait_with(|_| Some(id), |engine| (engine.endpoint.is_done(id) != Some(false)).then_some(()));
    }

    #[inline(never)]
    fn await_task(&mut self, request: RequestId) {
        let pending = Ok(RequestState::Pending);
        self.wait_with(|engine| engine.awaited(request), |engine| (engine.state(request) != pending).then_some(()));
    }

    /// Waits for a request and [finishes](crate::Engine::finish) it.
    #[inline(always)]
    pub fn wait(&mut self, request: RequestId) -> Result<Completion> {
        self.settle(request)?;
        self.finish(request)
    }

    #[inline(always)]
    fn wait_for_transfer(&mut self, comm: CommId, transfer: TransferId) -> Result<Completion> {
        self.await_transfer(transfer);
        let outcome = self.endpoint.finish(transfer).ok_or_else(stale)?;
        Ok(Completion { comm, ..Completion::of(outcome, &self.endpoint) })
    }

    /// The completion of the receive, or of the send if only that failed.
    pub(crate) fn wait_for_both(&mut self, send: Option<TransferId>, receive: RequestId) -> Result<Completion> {
        let mut received = self.wait(receive)?;
        if let Some(send) = send {
            received.error = received.error.or(self.wait_for_transfer(received.comm, send)?.error);
        }
        Ok(received)
    }

    /// Sends, and returns when the buffer can be reused.
    #[inline(always)]
    pub fn send(&mut self, comm: CommId, to: Party, tag: Tag, mode: SendMode, buffer: Buffer) -> Result<()> {
        let outgoing = self.outgoing(comm, to, tag, mode)?;
        match self.launch_send(comm, outgoing, mode, buffer)? {
            None => Ok(()),
            Some(transfer) => self.wait_for_transfer(comm, transfer)?.into_result().map(drop),
        }
    }

    /// Receives. A message that does not fit is an error inside the completion, beside its status.
    #[inline(always)]
    pub fn receive(&mut self, comm: CommId, from: Party, tag: Option<Tag>, buffer: Buffer) -> Result<Completion> {
        let Some((pattern, peer)) = self.incoming(comm, from, tag)? else {
            return Ok(Completion::new(comm, Status::NOBODY));
        };
        if self.may_spin()
            && let Some((envelope, bytes)) = self.endpoint.receive_at_once(pattern, peer, &buffer)
        {
            return Ok(Completion::new(comm, Status::of(envelope, bytes)));
        }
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
        let ((to, send_tag, Some(sent)), (from, receive_tag, _)) = (&send, &receive) else {
            let request = self.start_exchange(comm, send, receive)?;
            return self.wait(request);
        };
        let outgoing = self.outgoing(comm, *to, *send_tag, SendMode::Standard)?;
        let incoming = self.incoming(comm, *from, *receive_tag)?;
        let send = self.launch_send(comm, outgoing, SendMode::Standard, sent.clone())?;
        let receive = self.request_receive(comm, incoming, receive.2);
        self.wait_for_both(send, receive)
    }

    /// Runs a collective. The run stays on the stack, and is no request.
    #[inline(never)]
    pub fn collective(&mut self, comm: CommId, collective: &Collective, operands: Operands) -> Result<()> {
        let setup = self.set_up(comm, Scope::Usual, collective)?;
        self.run(&setup, &operands)
    }

    #[inline(always)]
    pub(crate) fn run(&mut self, setup: &Setup, operands: &Operands) -> Result<()> {
        let mut run = Run::begin(setup, &mut self.spare_space)?;
        while let Some(pause) = run.advance(setup, operands, &mut self.endpoint) {
            match pause {
                Pause::Transfer(transfer) => self.await_transfer(transfer),
                Pause::Note { member, round } => {
                    self.await_board(|board, slots| board.read(slots, member, round).is_some(), setup)
                }
                Pause::EarlierRound(round) => self.await_board(|board, _| board.finished.get() >= round, setup),
                Pause::Jobs => {
                    while let Some(job) = run.next_job() {
                        run.job_done(self.guard.unlocked(move || job.run()));
                    }
                }
            }
        }
        let error = run.end(&mut self.spare_space);
        self.keep_progress();
        error.map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn await_board(&mut self, is_ready: impl Fn(&Board, &dyn Slots) -> bool, setup: &Setup) {
        let Some(board) = &setup.route.board else { return };
        let is_ready = |engine: &mut Engine| engine.endpoint.link().slots().is_none_or(|slots| is_ready(board, slots));
        if self.may_spin() {
            for _ in 0..NOTE_SPINS {
                if is_ready(self) {
                    return;
                }
                std::hint::spin_loop();
            }
        }
        self.wait_until(|engine| is_ready(engine).then_some(()));
    }

    /// Waits until the messages in a buffer have left, and detaches it. `None` if none was attached.
    pub fn detach_buffer(&mut self, owner: Option<CommId>) -> Result<Option<BufferSize>> {
        let flush = self.start_flush(owner)?;
        let flushed = self.wait(flush)?;
        let size = self.remove_buffer(owner);
        flushed.into_result().map(|_| size)
    }
}
