//! Sends and receives.

use rankwire_engine::{SendMode, Tag};

use crate::request::operation::{Form, Read, Written};
use crate::{Input, Message, Operation, Output, Source, TagFilter};

#[inline(always)]
fn send_in<B: Input>(mode: SendMode, data: B, to: Option<usize>, tag: u32) -> Operation<B> {
    Operation::sending::<Read>(data, Form::Send { to, tag: Tag(tag), mode })
}

/// A send that completes when `data` can be changed, which may be only once the receive has been posted.
#[inline(always)]
pub fn send<B: Input>(data: B, to: impl Into<Option<usize>>, tag: u32) -> Operation<B> {
    send_in(SendMode::Standard, data, to.into(), tag)
}

/// A send that completes once a receive has matched it.
#[inline(always)]
pub fn send_synchronous<B: Input>(data: B, to: impl Into<Option<usize>>, tag: u32) -> Operation<B> {
    send_in(SendMode::Synchronous, data, to.into(), tag)
}

/// A send that completes at once, by a copy into an [attached buffer](crate::Comm::attach_buffer).
#[inline(always)]
pub fn send_buffered<B: Input>(data: B, to: impl Into<Option<usize>>, tag: u32) -> Operation<B> {
    send_in(SendMode::Buffered, data, to.into(), tag)
}

/// A send whose receive is known to have been posted. If it has not, this is a plain [`send`].
#[inline(always)]
pub fn send_ready<B: Input>(data: B, to: impl Into<Option<usize>>, tag: u32) -> Operation<B> {
    send_in(SendMode::Ready, data, to.into(), tag)
}

/// A receive into the start of `buffer`. A longer message is an error.
#[inline(always)]
pub fn receive<B: Output>(buffer: B, from: impl Into<Source>, tag: impl Into<TagFilter>) -> Operation<B> {
    Operation::receiving::<Written>(buffer, Form::Receive { from: from.into(), tag: tag.into() })
}

/// The receive of a [claimed](crate::Comm::claim) message. It cannot be persistent.
#[inline]
pub fn receive_claimed<B: Output>(buffer: B, message: Message) -> Operation<B> {
    Operation::receiving::<Written>(buffer, Form::ReceiveClaimed(message.id))
}

/// A send and a receive at once. It cannot be persistent.
#[inline(always)]
pub fn send_receive<S: Input, R: Output>(
    data: S,
    to: impl Into<Option<usize>>,
    send_tag: u32,
    buffer: R,
    from: impl Into<Source>,
    receive_tag: impl Into<TagFilter>,
) -> Operation<(S, R)> {
    let (to, send_tag, from, receive_tag) = (to.into(), Tag(send_tag), from.into(), receive_tag.into());
    Operation::both::<Read, Written>(data, buffer, Form::Exchange { to, send_tag, from, receive_tag, in_place: false })
}

/// A [`send_receive`] that replaces what it sends.
#[inline]
pub fn send_receive_in_place<B: Output>(
    buffer: B,
    to: impl Into<Option<usize>>,
    send_tag: u32,
    from: impl Into<Source>,
    receive_tag: impl Into<TagFilter>,
) -> Operation<B> {
    let (to, send_tag, from, receive_tag) = (to.into(), Tag(send_tag), from.into(), receive_tag.into());
    Operation::receiving::<Written>(buffer, Form::Exchange { to, send_tag, from, receive_tag, in_place: true })
}
