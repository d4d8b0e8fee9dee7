//! Room for buffered sends.

use rankwire_engine::BufferOwner;

use crate::runtime::lifecycle::Permit;
use crate::{Comm, Mpi, Request, Result, Session};

/// The room for [buffered sends](crate::op::send_buffered), in packed bytes with no overhead for a message. The library
/// provides the memory.
#[doc(inline)]
pub use rankwire_engine::BufferSize;

fn attach(permit: Permit<'_>, owner: BufferOwner, size: BufferSize) -> Result<()> {
    Ok(permit.engine()?.attach_buffer(owner, size)?)
}

fn detach(permit: Permit<'_>, owner: BufferOwner) -> Result<()> {
    permit.engine()?.detach_buffer(owner)?;
    Ok(())
}

fn start_flush(permit: Permit<'_>, owner: BufferOwner) -> Result<Request<'_, ()>> {
    let id = permit.engine()?.start_flush(owner)?;
    Ok(Request::holding(permit, id, ()))
}

impl Mpi {
    /// Allows buffered sends on every communicator that has no buffer of its own.
    pub fn attach_buffer(&self, size: BufferSize) -> Result<()> {
        attach(self.world().permit, BufferOwner::Process, size)
    }

    /// Waits until the messages in the process's buffer have left, and detaches it.
    pub fn detach_buffer(&self) -> Result<()> {
        detach(self.world().permit, BufferOwner::Process)
    }

    /// A request that completes when the messages now in the process's buffer have left.
    pub fn start_flush(&self) -> Result<Request<'_, ()>> {
        start_flush(self.world().permit, BufferOwner::Process)
    }
}

impl Session {
    /// Allows buffered sends on those of the session's communicators that have no buffer of their own.
    pub fn attach_buffer(&self, size: BufferSize) -> Result<()> {
        attach(Permit::of(self), BufferOwner::Session(self.id), size)
    }

    /// Waits until the messages in the session's buffer have left, and detaches it.
    pub fn detach_buffer(&self) -> Result<()> {
        detach(Permit::of(self), BufferOwner::Session(self.id))
    }

    /// A request that completes when the messages now in the session's buffer have left.
    pub fn start_flush(&self) -> Result<Request<'_, ()>> {
        start_flush(Permit::of(self), BufferOwner::Session(self.id))
    }
}

impl<'m> Comm<'m> {
    /// Allows buffered sends on this communicator.
    pub fn attach_buffer(&self, size: BufferSize) -> Result<()> {
        attach(self.permit, BufferOwner::Comm(self.id), size)
    }

    /// Waits until the messages in this communicator's buffer have left, and detaches it.
    pub fn detach_buffer(&self) -> Result<()> {
        detach(self.permit, BufferOwner::Comm(self.id))
    }

    /// A request that completes when the messages now in this communicator's buffer have left.
    pub fn start_flush(&self) -> Result<Request<'m, ()>> {
        start_flush(self.permit, BufferOwner::Comm(self.id))
    }
}
