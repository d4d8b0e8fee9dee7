//! Receives into a vector that is made for its message.

use std::any::type_name;
use std::sync::{Arc, Mutex, PoisonError};

use crate::data::buffer::Raw;
use crate::data::staging::Staging;
use crate::data::types::blanks;
use crate::message::blocking::not_of_type;
use crate::request::nonblocking::OnDrop;
use crate::{Comm, Message, Receivable, Request, Result, Source, Status, TagFilter, op, packed_size};

fn room_for<T: Receivable>(bytes: usize) -> Result<Vec<T>> {
    blanks(bytes.div_ceil(packed_size::<T>()))
}

fn check_whole<T: Receivable>(status: Status) -> Result<()> {
    match status.count::<T>() {
        Some(_) => Ok(()),
        None => not_of_type(status, &format!("a whole number of {}", type_name::<T>())),
    }
}

impl<'m> Comm<'m> {
    /// Receives a message of any number of `T`.
    pub fn receive_vec<T: Receivable>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> Result<(Vec<T>, Status)> {
        self.receive_claimed_vec(self.claim(from, tag)?)
    }

    #[inline]
    pub(crate) fn receive_claimed_vec<T: Receivable>(&self, message: Message) -> Result<(Vec<T>, Status)> {
        let mut items = room_for::<T>(message.status().0.bytes);
        // With no memory the message is still received, into nothing, to release its sender.
        let received = self.run(op::receive_claimed(items.as_deref_mut().unwrap_or_default(), message));
        let (items, status) = (items?, received?);
        check_whole::<T>(status).map(|()| (items, status))
    }

    /// The nonblocking form of [`receive_vec`](Self::receive_vec). If it is cancelled, its vector is empty.
    ///
    /// Such receives match in the order of their starts. But they look for their messages as a probe does, so another
    /// kind of receive may take a message that arrives later. The communicator must be kept until it has matched.
    pub fn start_receive_vec<T: Receivable>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> Result<Request<'m, Vec<T>>> {
        self.start_receive_and(from.into(), tag.into(), |items, _| Ok(items))
    }

    /// The request gives back what `finish` makes of the vector.
    pub(crate) fn start_receive_and<T: Receivable, R>(
        &self,
        from: Source,
        tag: TagFilter,
        finish: impl FnOnce(Vec<T>, Status) -> Result<R> + Send + 'static,
    ) -> Result<Request<'m, R>> {
        let room = Arc::new(Mutex::new((Ok(Vec::new()), Staging::default())));
        let shared = Arc::clone(&room);
        let make_buffer = move |bytes| {
            let (items, staging) = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
            *items = room_for::<T>(bytes);
            // SAFETY: the request keeps both until the engine is done.
            items.as_mut().map_or(Raw::default(), |items| unsafe { staging.target_slice(items) })
        };
        let (from, mut engine) = (from.party()?, self.engine()?);
        let id = engine.start_receive_of_any_length((self.id, from, tag.0), make_buffer)?;
        // A message that is here already must not go to a later receive.
        if matches!(engine.probe(self.id, from, tag.0), Ok(Some(_))) {
            engine.progress();
        }
        drop(engine);
        Ok(Request::making(self.permit, id, OnDrop::Cancelled, move |status| {
            let (items, staging) = &mut *room.lock().unwrap_or_else(PoisonError::into_inner);
            // SAFETY: the request is over, and the vector has not been used.
            unsafe { std::mem::take(staging).deliver() }?;
            check_whole::<T>(status)?;
            finish(std::mem::replace(items, Ok(Vec::new()))?, status)
        }))
    }
}
