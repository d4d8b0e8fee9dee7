//! Requests that are set up once and started many times.

use rankwire_protocol::Outgoing;
use rankwire_transport::Transport;

use crate::collective::Form;
use crate::error::refuse;
use crate::messaging::Incoming;
use crate::request::{Kind, TaskKey, Work};
use crate::run::Setup;
use crate::{Blocks, Buffer, CommId, Engine, Operands, Party, RequestId, RequestState, Result, SendMode, Tag, device};

/// What each start does. It needs nothing of the communicator, which may be freed meanwhile.
#[derive(Clone)]
pub(crate) enum Standing {
    Send(Option<Outgoing>, SendMode, Buffer),
    Receive(Option<Incoming>, Buffer),
    Collective(Setup, Operands),
}

impl<T: Transport> Engine<T> {
    pub(crate) fn add_standing(&mut self, comm: CommId, standing: Standing) -> RequestId {
        self.add_inactive(comm, Work::Persistent { standing: Box::new(standing), active: None }).into()
    }

    pub(crate) fn add_inactive(&mut self, comm: CommId, work: Work) -> TaskKey {
        let key = self.add_task(comm, work);
        if self.is_observed() {
            self.audit(key, Form::Persistent);
        }
        key
    }

    /// An inactive request for a send.
    pub fn prepare_send(
        &mut self,
        comm: CommId,
        to: Party,
        tag: Tag,
        mode: SendMode,
        buffer: Buffer,
    ) -> Result<RequestId> {
        let outgoing = self.outgoing(comm, to, tag, mode)?;
        Ok(self.add_standing(comm, Standing::Send(outgoing, mode, buffer)))
    }

    /// An inactive request for a receive.
    pub fn prepare_receive(
        &mut self,
        comm: CommId,
        from: Party,
        tag: Option<Tag>,
        buffer: Buffer,
    ) -> Result<RequestId> {
        let incoming = self.incoming(comm, from, tag)?;
        Ok(self.add_standing(comm, Standing::Receive(incoming, buffer)))
    }

    /// Gives an inactive request other buffers for its next starts. Those of a collective must have the lengths
    /// that it was prepared with; a send or a receive takes the one buffer of its side.
    pub fn rebind(&mut self, request: RequestId, operands: Operands) -> Result<()> {
        let Some((_, Work::Persistent { standing, active: None })) = self.work(request)? else {
            refuse!(Request, "only a persistent request that is inactive can be given other buffers");
        };
        match (&mut **standing, operands) {
            (Standing::Collective(_, bound), operands) => *bound = operands,
            (Standing::Send(.., buffer), Operands { send: Blocks::One(new), .. })
            | (Standing::Receive(_, buffer), Operands { receive: Blocks::One(new), .. }) => *buffer = new,
            _ => refuse!(Buffer, "a send or a receive has one buffer, not a list"),
        }
        Ok(())
    }

    /// Starts an inactive request.
    #[inline]
    pub fn start(&mut self, request: RequestId) -> Result<()> {
        if self.is_observed() { self.start_observed(request) } else { self.activate(request) }
    }

    pub(crate) fn activate(&mut self, request: RequestId) -> Result<()> {
        let inactive = self.state(request)? == RequestState::Inactive;
        let (key, standing) = match self.work(request)? {
            Some((key, Work::Persistent { standing, .. })) if inactive => (key, Standing::clone(standing)),
            Some((key, Work::Partitioned(partitioned))) if inactive => {
                let room = partitioned.activate();
                device::await_copies(&room);
                if self.is_observed() {
                    self.audit(key, Form::Nonblocking);
                    self.audit_write(key, &room);
                }
                self.launch(key);
                return Ok(());
            }
            Some((_, Work::Persistent { .. } | Work::Partitioned(_))) => {
                refuse!(Request, "the request is still active: wait for it before starting it again")
            }
            _ => refuse!(Request, "only a persistent request can be started"),
        };
        match &standing {
            Standing::Send(.., buffer) | Standing::Receive(_, buffer) => device::await_copies(buffer),
            Standing::Collective(_, sides) => {
                sides.send.iter().chain(sides.receive.iter()).for_each(device::await_copies)
            }
        }
        let comm = self.tasks[key].comm;
        let started = match standing {
            Standing::Send(outgoing, mode, buffer) => self.request_send(comm, outgoing, mode, buffer)?,
            Standing::Receive(incoming, buffer) => self.request_receive(comm, incoming, buffer),
            Standing::Collective(setup, operands) => self.start_run(comm, setup, operands, Form::Persistent, None)?,
        };
        if let Work::Persistent { active, .. } = &mut self.tasks[key].work {
            *active = Some(started);
        }
        Ok(())
    }

    /// The communicator of a request that is not a plain send or receive.
    pub fn communicator_of(&self, request: RequestId) -> Option<CommId> {
        match request.kind() {
            Kind::Task(key) => self.task(key).ok().map(|task| task.comm),
            Kind::Transfer(_) => None,
        }
    }
}
