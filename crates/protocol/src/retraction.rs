//! The receiver's side of a cancelled send: it finds the unexpected message, and forgets it.

use alloc::collections::BTreeMap;

use rankwire_matching::MessageKey;
use rankwire_transport::PeerId;

use crate::Event;
use crate::endpoint::Tables;
use crate::frame::Side;
use crate::message::Metadata;

/// The unmatched messages that their senders can still cancel, by the peer and its id for the send. Few programs cancel
/// any, so the index is kept only from the first cancellation on.
#[derive(Default)]
pub(crate) struct Retractable(Option<BTreeMap<(PeerId, u64), MessageKey>>);

impl Retractable {
    #[inline(always)]
    pub fn add(&mut self, message: &Metadata, key: MessageKey) {
        if let (Some(sender), Some(index)) = (message.body.sender(), &mut self.0) {
            index.insert((message.peer, sender), key);
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, message: &Metadata) {
        if let (Some(sender), Some(index)) = (message.body.sender(), &mut self.0) {
            index.remove(&(message.peer, sender));
        }
    }
}

impl Tables {
    /// Forgets the unexpected message of a peer's send, and says whether there was one.
    pub fn retract(&mut self, peer: PeerId, sender: u64) -> bool {
        self.take_description(peer, Side::Sender, sender);
        let index = self.retractable.0.get_or_insert_with(|| {
            let unmatched = self.matcher.messages().map(|(key, _, &id)| (self.messages[id].metadata, key));
            unmatched.filter_map(|(message, key)| Some(((message.peer, message.body.sender()?), key))).collect()
        });
        let Some(id) = index.remove(&(peer, sender)).and_then(|key| self.matcher.remove_message(key)) else {
            return false;
        };
        let metadata = self.messages[id].metadata;
        self.return_credit(&metadata);
        self.report(|| Event::Retracted(id));
        self.messages[id].data.clear(&mut self.spares);
        self.messages.vacate(id);
        true
    }
}
