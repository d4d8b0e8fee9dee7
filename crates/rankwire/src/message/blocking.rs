//! The blocking sends and receives, and probes.

use std::any::type_name;
use std::slice;

use rankwire_engine::{self as engine, Access, MessageId, Party, SendMode, Tag};

use crate::data::staging::Staging;
use crate::data::types::blank;
use crate::error::refuse;
use crate::message::address::destination;
use crate::{Comm, Input, Output, Receivable, Result, Source, Status, TagFilter, op, packed_size};

/// A message that has been [claimed](Comm::claim), and that only [`op::receive_claimed`] can receive.
#[derive(Debug)]
#[must_use = "no other receive can take a claimed message"]
pub struct Message {
    pub(crate) id: Option<MessageId>,
    status: Status,
}

impl Message {
    pub(crate) fn new((id, status): (Option<MessageId>, engine::Status)) -> Self {
        Self { id, status: Status(status) }
    }

    /// Its source, tag and length.
    pub fn status(&self) -> Status {
        self.status
    }
}

pub(super) fn not_of_type<T>(status: Status, expected: &str) -> Result<T> {
    let (Some(source), Some(tag), bytes) = (status.source(), status.tag(), status.0.bytes) else {
        refuse!(Type, "the null rank sends nothing, so not {expected}");
    };
    refuse!(Type, "the message of {bytes} bytes from rank {source}, tag {tag}, is not {expected}")
}

impl Comm<'_> {
    /// Sends `data`, and returns when it can be changed. That may be only once the receive has been posted.
    #[inline]
    pub fn send<'a, B: ?Sized>(&self, data: &'a B, to: impl Into<Option<usize>>, tag: u32) -> Result<()>
    where
        &'a B: Input,
    {
        let mut staging = Staging::default();
        // SAFETY: the borrow and the staging outlast the send.
        let (to, data) = (destination(to.into())?, unsafe { Input::raw(&data, &mut staging) });
        Ok(self.engine()?.send(self.id, to, Tag(tag), SendMode::Standard, data)?)
    }

    /// Receives into the start of `buffer`. A longer message is an error.
    #[inline]
    pub fn receive<'a, B: ?Sized>(
        &self,
        mut buffer: &'a mut B,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> Result<Status>
    where
        &'a mut B: Output,
    {
        let mut staging = Staging::default();
        // SAFETY: the borrow and the staging outlast the receive.
        let (from, tag, buffer) =
            (from.into().party()?, tag.into().0, unsafe { Output::raw_mut(&mut buffer, &mut staging) });
        let status = Status(self.engine()?.receive(self.id, from, tag, buffer)?.into_result()?);
        // SAFETY: the receive is over.
        unsafe { staging.deliver() }.map(|()| status)
    }

    /// Receives a message of exactly one `T`.
    #[inline]
    pub fn receive_value<T: Receivable>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> Result<(T, Status)> {
        let mut value = blank::<T>();
        let status = self.receive(slice::from_mut(&mut value), from, tag)?;
        if status.0.bytes != packed_size::<T>() {
            return not_of_type(status, &format!("one {}", type_name::<T>()));
        }
        Ok((value, status))
    }

    /// Receives text of any length, which must be UTF-8.
    pub fn receive_string(&self, from: impl Into<Source>, tag: impl Into<TagFilter>) -> Result<(String, Status)> {
        let (bytes, status) = self.receive_vec(from, tag)?;
        String::from_utf8(bytes).map(|text| (text, status)).or_else(|_| not_of_type(status, "UTF-8"))
    }

    /// Sends and receives at once under one tag, so that a ring or a halo cannot deadlock.
    #[inline]
    pub fn send_receive<'a, S: ?Sized, R: ?Sized>(
        &self,
        data: &'a S,
        to: impl Into<Option<usize>>,
        buffer: &'a mut R,
        from: impl Into<Source>,
        tag: u32,
    ) -> Result<Status>
    where
        &'a S: Input,
        &'a mut R: Output,
    {
        self.run(op::send_receive(data, to, tag, buffer, from, tag))
    }

    /// Waits for a message, and leaves it to be received.
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<TagFilter>) -> Result<Status> {
        self.await_message(from.into(), tag.into(), Access::probe).map(Status)
    }

    /// Like [`probe`](Self::probe), but does not wait.
    pub fn try_probe(&self, from: impl Into<Source>, tag: impl Into<TagFilter>) -> Result<Option<Status>> {
        Ok(self.look_for_message(from.into(), tag.into(), Access::probe)?.map(Status))
    }

    /// Waits for a message, and keeps it from all other receives: a matched probe.
    pub fn claim(&self, from: impl Into<Source>, tag: impl Into<TagFilter>) -> Result<Message> {
        self.await_message(from.into(), tag.into(), Access::claim).map(Message::new)
    }

    /// Like [`claim`](Self::claim), but does not wait.
    pub fn try_claim(&self, from: impl Into<Source>, tag: impl Into<TagFilter>) -> Result<Option<Message>> {
        Ok(self.look_for_message(from.into(), tag.into(), Access::claim)?.map(Message::new))
    }

    fn await_message<R>(&self, from: Source, tag: TagFilter, find: Find<R>) -> Result<R> {
        Ok(self.engine()?.await_message((self.id, from.party()?, tag.0), find)?)
    }

    fn look_for_message<R>(&self, from: Source, tag: TagFilter, find: Find<R>) -> Result<Option<R>> {
        Ok(self.engine()?.look_for_message((self.id, from.party()?, tag.0), find)?)
    }
}

type Find<R> = fn(&mut Access, engine::CommId, Party, Option<Tag>) -> engine::Result<Option<R>>;
