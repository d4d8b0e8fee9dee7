//! One description of an operation, and the engine's calls that run, start or prepare it.

use std::fmt;

use rankwire_engine::{self as engine, MessageId, Operands, Reduction, RequestId, SendMode, Tag};

use crate::collective::pattern::Collective;
use crate::data::buffer::Raw;
use crate::data::staging::Staging;
use crate::error::refuse;
use crate::message::address::destination;
use crate::{Blocks, BlocksMut, Comm, Input, Output, Result, Source, Split, Status, TagFilter};

/// An operation and its buffers `B`, described by a function of [`op`](crate::op) and not yet begun.
#[must_use = "an operation does nothing until a communicator runs, starts or prepares it"]
pub struct Operation<B> {
    pub(crate) buffers: B,
    pub(crate) sides: Sides<B>,
    pub(crate) form: Form,
}

impl<B> fmt::Debug for Operation<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Operation").finish_non_exhaustive()
    }
}

/// Finds the memory of an operation's buffers. Its contract is that of [`Output::raw_mut`].
pub(crate) type Sides<B> = unsafe fn(&mut B, &mut Staging) -> Operands;

/// The part that buffers play on one side of an operation.
pub(crate) trait Role<B> {
    /// # Safety
    /// As for [`Output::raw_mut`], and only a role that says so may be written.
    unsafe fn memory(buffers: &mut B, staging: &mut Staging) -> engine::Blocks;
}

macro_rules! roles {
    ($($name:ident<$bound:ident>($buffers:ident: $type:ty, $staging:ident) $memory:expr;)*) => {$(
        pub(crate) struct $name;

        impl<B: $bound> Role<$type> for $name {
            #[inline(always)]
            unsafe fn memory($buffers: &mut $type, $staging: &mut Staging) -> engine::Blocks {
                use engine::Blocks::*;
                // SAFETY: passed on to the caller.
                unsafe { $memory }
            }
        }
    )*};
}

roles! {
    Read<Input>(buffer: B, staging) One(buffer.raw(staging));
    Written<Output>(buffer: B, staging) One(buffer.raw_mut(staging));
    ReadBlocks<Blocks>(blocks: B, staging) Many(blocks.raw_blocks(staging));
    WrittenBlocks<BlocksMut>(blocks: B, staging) Many(blocks.raw_blocks_mut(staging));
    ReadWhole<Input>(split: Split<B>, staging) One(split.buffer.raw(staging));
    WrittenWhole<Output>(split: Split<B>, staging) One(split.buffer.raw_mut(staging));
}

impl Operation<()> {
    pub(crate) fn without_buffers(form: Form) -> Self {
        Self { buffers: (), sides: |(), _| Operands::default(), form }
    }
}

impl<B> Operation<B> {
    #[inline(always)]
    pub(crate) fn sending<S: Role<B>>(buffers: B, form: Form) -> Self {
        let sides = |buffers: &mut B, staging: &mut Staging| Operands {
            // SAFETY: the closure is kept as an unsafe function of the same contract.
            send: unsafe { S::memory(buffers, staging) },
            ..Operands::default()
        };
        Self { buffers, sides, form }
    }

    /// `R` must be a role that is written.
    #[inline(always)]
    pub(crate) fn receiving<R: Role<B>>(buffers: B, form: Form) -> Self {
        let sides = |buffers: &mut B, staging: &mut Staging| Operands {
            // SAFETY: the closure is kept as an unsafe function of the same contract.
            receive: unsafe { R::memory(buffers, staging) },
            ..Operands::default()
        };
        Self { buffers, sides, form }
    }
}

impl<A, B> Operation<(A, B)> {
    /// `R` must be a role that is written.
    #[inline(always)]
    pub(crate) fn both<S: Role<A>, R: Role<B>>(send: A, receive: B, form: Form) -> Self {
        // SAFETY: the closure is kept as an unsafe function of the same contract.
        let sides = |(send, receive): &mut (A, B), staging: &mut Staging| unsafe {
            Operands { send: S::memory(send, staging), receive: R::memory(receive, staging), reduction: None }
        };
        Self { buffers: (send, receive), sides, form }
    }
}

/// All of an operation but its buffers.
pub(crate) enum Form {
    Send { to: Option<usize>, tag: Tag, mode: SendMode },
    Receive { from: Source, tag: TagFilter },
    ReceiveClaimed(Option<MessageId>),
    Exchange { to: Option<usize>, send_tag: Tag, from: Source, receive_tag: TagFilter, in_place: bool },
    Collective(Collective),
}

#[inline(always)]
fn whole(side: engine::Blocks) -> Raw {
    match side {
        engine::Blocks::One(buffer) => buffer,
        engine::Blocks::Many(_) => unreachable!("only collectives have blocks"),
    }
}

impl Form {
    /// A hold on the user's closure. Whoever keeps it until the engine is done ensures that the closure is not
    /// dropped inside the engine, where its destructor must not run.
    #[inline(always)]
    pub fn closure(&self) -> Option<Reduction> {
        if let Self::Collective(collective) = self { collective.closure() } else { None }
    }

    #[inline(always)]
    pub fn is_receive(&self) -> bool {
        matches!(self, Self::Receive { .. })
    }

    #[inline(always)]
    fn run(&self, comm: &Comm<'_>, mut sides: Operands) -> Result<Status> {
        let completion = match *self {
            Self::Send { to, tag, mode } => {
                comm.engine()?.send(comm.id, destination(to)?, tag, mode, whole(sides.send))?;
                return Ok(Status(engine::Status::EMPTY));
            }
            Self::Receive { from, tag } => {
                comm.engine()?.receive(comm.id, from.party()?, tag.0, whole(sides.receive))?
            }
            Self::Exchange { to, send_tag, from, receive_tag, in_place } => {
                let send = (destination(to)?, send_tag, (!in_place).then_some(whole(sides.send)));
                comm.engine()?.exchange(comm.id, send, (from.party()?, receive_tag.0, whole(sides.receive)))?
            }
            Self::Collective(ref collective) => {
                let mut engine = comm.engine()?;
                let shape = collective.fit_or_fail(comm, &mut sides, &mut engine, true)?;
                engine.collective(comm.id, &shape, sides)?;
                return Ok(Status(engine::Status::EMPTY));
            }
            Self::ReceiveClaimed(_) => {
                let request = self.start(comm, sides)?;
                comm.engine()?.wait(request)?
            }
        };
        Ok(Status(completion.into_result()?))
    }

    #[inline(always)]
    pub fn start(&self, comm: &Comm<'_>, mut sides: Operands) -> Result<RequestId> {
        let mut engine = comm.engine()?;
        Ok(match *self {
            Self::Send { to, tag, mode } => engine.start_send(comm.id, destination(to)?, tag, mode, whole(sides.send)),
            Self::Receive { from, tag } => engine.start_receive(comm.id, from.party()?, tag.0, whole(sides.receive)),
            Self::ReceiveClaimed(message) => engine.start_claimed_receive(message, whole(sides.receive)),
            Self::Exchange { to, send_tag, from, receive_tag, in_place } => {
                let send = (destination(to)?, send_tag, (!in_place).then_some(whole(sides.send)));
                engine.start_exchange(comm.id, send, (from.party()?, receive_tag.0, whole(sides.receive)))
            }
            Self::Collective(ref collective) => {
                let shape = collective.fit_or_fail(comm, &mut sides, &mut engine, false)?;
                engine.start_collective(comm.id, &shape, sides)
            }
        }?)
    }

    /// The request, and the shape that its buffers must keep if it is a collective.
    pub fn prepare(&self, comm: &Comm<'_>, mut sides: Operands) -> Result<(RequestId, Option<engine::Collective>)> {
        let shape = self.fit(comm, &mut sides)?;
        let mut engine = comm.engine()?;
        let request = match (self, &shape) {
            (_, Some(shape)) => engine.prepare_collective(comm.id, shape, sides),
            (&Self::Send { to, tag, mode }, _) => {
                engine.prepare_send(comm.id, destination(to)?, tag, mode, whole(sides.send))
            }
            (&Self::Receive { from, tag }, _) => {
                engine.prepare_receive(comm.id, from.party()?, tag.0, whole(sides.receive))
            }
            _ => refuse!(Request, "a send-receive or the receive of a claimed message cannot be persistent"),
        };
        Ok((request?, shape))
    }

    pub fn fit(&self, comm: &Comm<'_>, sides: &mut Operands) -> Result<Option<engine::Collective>> {
        if let Self::Collective(collective) = self { collective.fit(comm, sides).map(Some) } else { Ok(None) }
    }
}

impl Comm<'_> {
    /// Runs an operation to its end.
    #[inline(always)]
    pub fn run<B>(&self, mut operation: Operation<B>) -> Result<Status> {
        let mut staging = Staging::default();
        // SAFETY: the buffers and the staging stay here until the operation is over.
        let sides = unsafe { (operation.sides)(&mut operation.buffers, &mut staging) };
        let status = operation.form.run(self, sides)?;
        // SAFETY: it is.
        unsafe { staging.deliver() }.map(|()| status)
    }
}
