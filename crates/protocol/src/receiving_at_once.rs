//! A shortcut for a receive whose caller waits for it: an eager message that is here whole needs no transfer.
//!
//! Such a receive is the latest, so the message is its own unless a posted one accepts it too.

use core::ops::RangeInclusive;

use rankwire_matching::{ContextId, Envelope, Pattern, Rank, Tag};
use rankwire_transport::{PeerId, Transport};
use zerocopy::TryFromBytes;

use crate::Endpoint;
use crate::endpoint::Tables;
use crate::frame::{Eager, Kind, Tracked};
use crate::message::{Body, Message, MessageId, Metadata};
use crate::sending::as_received;

impl<T: Transport> Endpoint<T> {
    /// Gives `take` the data of the message that a receive of `pattern` from `peer` would match, if all of it is here and
    /// its length is one of `lengths`. The result is its envelope and length. After `None`, nothing has changed.
    ///
    /// With `watches` it first waits for the peer as [`Endpoint::watch`] does. An observer is told nothing.
    #[inline(always)]
    pub fn receive_at_once(
        &mut self,
        pattern: &Pattern,
        peer: PeerId,
        watches: bool,
        lengths: RangeInclusive<usize>,
        take: impl Fn(&[u8]),
    ) -> Option<(Envelope, usize)> {
        let (tables, lengths) = (&mut self.tables, lengths.into_inner());
        let mut taken = None;
        if tables.matcher.has_messages()
            && let Some(unexpected) = tables.claim_whole(pattern.context, pattern.source, pattern.tag, lengths)
        {
            take(tables.messages[unexpected?].data.bytes());
            taken = Some(tables.forget_message(unexpected?));
        } else if peer != tables.me {
            if watches && tables.backlog.is_empty() {
                self.link.watch(peer);
            }
            self.link.take_next(
                peer,
                #[inline(always)]
                |header, data| {
                    let Some(envelope) = tables.claim_frame(peer, pattern, header, data.len(), lengths) else {
                        return false;
                    };
                    take(data);
                    taken = Some((envelope, data.len()));
                    true
                },
            );
        }
        self.send_backlog();
        taken
    }
}

impl Tables {
    /// Settles the credit for a frame and answers its sender, if it is the wanted message.
    #[inline(always)]
    fn claim_frame(
        &mut self,
        peer: PeerId,
        pattern: &Pattern,
        header: &[u8],
        length: usize,
        (least, most): (usize, usize),
    ) -> Option<Envelope> {
        let (header, sender) = match Eager::parse(header) {
            Some(eager) => (eager, None),
            None => {
                let tracked =
                    Tracked::try_ref_from_bytes(header).ok().filter(|it| it.eager.kind == Kind::Synchronous)?;
                (&tracked.eager, Some(tracked.sender.get()))
            }
        };
        let envelope = as_received(header.envelope(), peer);
        let is_wanted = header.annotated == 0 && least <= length && length <= most && pattern.matches(&envelope);
        if !is_wanted || self.matcher.has_receive(&envelope) {
            return None;
        }
        self.peers.record(peer).credit.regain(header.credit.get().into());
        self.return_credit(&Metadata { peer, envelope, length, body: Body::Eager });
        if let Some(sender) = sender {
            self.peers.record(peer).frames_received += 1;
            self.acknowledge(peer, sender);
        }
        Some(envelope)
    }

    /// Takes an unexpected message out of matching, if it suits. The outer `None` means that none matches.
    /// It takes the fields of a [`Pattern`], so that the caller can keep them in registers.
    #[inline(never)]
    fn claim_whole(
        &mut self,
        context: ContextId,
        source: Option<Rank>,
        tag: Option<Tag>,
        (least, most): (usize, usize),
    ) -> Option<Option<MessageId>> {
        self.matcher.take_message_if(&Pattern { context, source, tag }, |&id| {
            let Message { metadata: Metadata { length, body, .. }, data } = &self.messages[id];
            matches!(body, Body::Eager) && data.bytes().len() == *length && (least..=most).contains(length)
        })
    }

    #[inline(never)]
    fn forget_message(&mut self, id: MessageId) -> (Envelope, usize) {
        let Message { metadata, data } = &mut self.messages[id];
        let metadata = *metadata;
        data.clear(&mut self.spares);
        self.messages.vacate(id);
        self.return_credit(&metadata);
        (metadata.envelope, metadata.length)
    }
}
