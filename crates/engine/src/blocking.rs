//! The calls that return when their operation is complete.

use rankwire_protocol::TransferId;
use rankwire_transport::Transport;

use crate::request::{Kind, stale};
use crate::{
    Access, Buffer, BufferSize, Collective, CommId, Completion, Operands, Party, RequestId, RequestState, Result,
    SendMode, Status, Tag,
};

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
        }
        Ok(())
    }

    #[inline(never)]
    fn await_transfer(&mut self, id: TransferId) {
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

    /// Runs a collective.
    #[inline]
    pub fn collective(&mut self, comm: CommId, collective: &Collective, operands: Operands) -> Result<()> {
        let request = self.start_collective(comm, collective, operands)?;
        self.wait(request)?.into_result().map(drop)
    }

    /// Waits until the messages in a buffer have left, and detaches it. `None` if none was attached.
    pub fn detach_buffer(&mut self, owner: Option<CommId>) -> Result<Option<BufferSize>> {
        let flush = self.start_flush(owner)?;
        let flushed = self.wait(flush)?;
        let size = self.remove_buffer(owner);
        flushed.into_result().map(|_| size)
    }
}
