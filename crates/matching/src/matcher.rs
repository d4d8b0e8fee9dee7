//! The two queues, in MPI's terms.

use crate::list::{Handle, NONE};
use crate::match_bits::MatchBits;
use crate::queue::{Messages, Receives};
use crate::{Envelope, Fixed, Pattern, Storage};

/// Names a posted receive. Once that has gone it names nothing, unless it is kept for 2^32 further posts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReceiveKey(Handle);

/// Names an unexpected message. Once that has gone it names nothing, unless it is kept for 2^32 further messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MessageKey(Handle);

/// A matcher of receives `R` and messages `M` that grows as needed.
#[cfg(feature = "alloc")]
pub type Matcher<R, M> = MatcherIn<R, M, crate::Growing>;

/// A matcher of up to `N` receives `R` and `N` messages `M` that never allocates.
pub type FixedMatcher<R, M, const N: usize> = MatcherIn<R, M, Fixed<N>>;

/// Posted receives `R` and unexpected messages `M`, kept in storage `S`.
///
/// The caller searches one queue before adding to the other: adding does not search.
pub struct MatcherIn<R, M, S: Storage> {
    receives: Receives<R, S>,
    messages: Messages<M, S>,
}

impl<R, M, S: Storage> MatcherIn<R, M, S> {
    /// An empty matcher.
    pub fn new() -> Self {
        Self { receives: Receives::new(), messages: Messages::new() }
    }

    /// Whether neither a receive nor a message is waiting.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.receives.list.oldest == NONE && self.messages.list.oldest == NONE
    }

    /// How many messages have ever been made to wait.
    #[inline(always)]
    pub fn messages_pushed(&self) -> u64 {
        self.messages.list.pushed
    }

    /// Whether any message is waiting.
    #[inline(always)]
    pub fn has_messages(&self) -> bool {
        self.messages.list.oldest != NONE
    }

    /// Takes the earliest posted receive that accepts an arriving message.
    #[inline(always)]
    pub fn take_receive(&mut self, envelope: &Envelope) -> Option<R> {
        let slot = self.receives.accepting(MatchBits::of_envelope(envelope));
        self.receives.take(slot)
    }

    /// Whether [`Self::take_receive`] would find one.
    #[inline(always)]
    pub fn has_receive(&mut self, envelope: &Envelope) -> bool {
        self.receives.accepting(MatchBits::of_envelope(envelope)) != NONE
    }

    /// Shows `take` the earliest message that the pattern accepts, and takes it if that says so. `None` if there is none.
    #[inline(always)]
    pub fn take_message_if(&mut self, pattern: &Pattern, take: impl FnOnce(&M) -> bool) -> Option<Option<M>> {
        let slot = self.messages.accepted_by(MatchBits::of_pattern(pattern));
        let is_taken = take(self.messages.list.get(slot)?.item.as_ref()?);
        Some(if is_taken { self.messages.take(slot) } else { None })
    }

    /// Takes the earliest message that the pattern accepts, for a receive or a matched probe.
    #[inline(always)]
    pub fn take_message(&mut self, pattern: &Pattern) -> Option<(Envelope, M)> {
        let slot = self.messages.accepted_by(MatchBits::of_pattern(pattern));
        let envelope = self.messages.list.get(slot)?.bits.envelope();
        Some((envelope, self.messages.take(slot)?))
    }

    /// Shows the message that [`Self::take_message`] would take, for a probe.
    #[inline(always)]
    pub fn peek_message(&mut self, pattern: &Pattern) -> Option<(Envelope, &M)> {
        let slot = self.messages.accepted_by(MatchBits::of_pattern(pattern));
        let entry = self.messages.list.get(slot)?;
        Some((entry.bits.envelope(), entry.item.as_ref()?))
    }

    /// Queues a receive that no message matched, or gives it back if the queue is full.
    #[inline(always)]
    pub fn try_post(&mut self, pattern: Pattern, receive: R) -> Result<ReceiveKey, R> {
        self.receives.list.push(MatchBits::of_pattern(&pattern), receive).map(ReceiveKey)
    }

    /// Queues a message that no receive matched, or gives it back if the queue is full.
    #[inline(always)]
    pub fn try_push_message(&mut self, envelope: Envelope, message: M) -> Result<MessageKey, M> {
        self.messages.list.push(MatchBits::of_envelope(&envelope), message).map(MessageKey)
    }

    /// Withdraws a receive, if it is still waiting.
    pub fn cancel_receive(&mut self, key: ReceiveKey) -> Option<R> {
        self.receives.remove(key.0)
    }

    /// Withdraws a message, if it is still waiting.
    pub fn remove_message(&mut self, key: MessageKey) -> Option<M> {
        self.messages.remove(key.0)
    }

    /// What a receive accepts, if it is still waiting.
    pub fn pattern(&self, key: ReceiveKey) -> Option<Pattern> {
        Some(self.receives.list.get(self.receives.list.locate(key.0)?)?.bits.pattern())
    }

    /// The waiting receives, earliest first.
    pub fn receives(&self) -> impl Iterator<Item = (Pattern, &R)> {
        self.receives.list.iter().map(|(_, bits, receive)| (bits.pattern(), receive))
    }

    /// The waiting messages, earliest first.
    pub fn messages(&self) -> impl Iterator<Item = (MessageKey, Envelope, &M)> {
        self.messages.list.iter().map(|(handle, bits, message)| (MessageKey(handle), bits.envelope(), message))
    }
}

#[cfg(feature = "alloc")]
impl<R, M> Matcher<R, M> {
    /// Queues a receive that no message matched.
    ///
    /// # Panics
    /// If 2^32 - 1 are waiting already, which takes over 100 GiB.
    #[inline(always)]
    pub fn post(&mut self, pattern: Pattern, receive: R) -> ReceiveKey {
        self.try_post(pattern, receive).ok().expect("2^32 - 1 receives are waiting already")
    }

    /// Queues a message that no receive matched.
    ///
    /// # Panics
    /// If 2^32 - 1 are waiting already, which takes over 100 GiB.
    #[inline(always)]
    pub fn push_message(&mut self, envelope: Envelope, message: M) -> MessageKey {
        self.try_push_message(envelope, message).ok().expect("2^32 - 1 messages are waiting already")
    }
}

impl<R, M, S: Storage> Default for MatcherIn<R, M, S> {
    fn default() -> Self {
        Self::new()
    }
}
