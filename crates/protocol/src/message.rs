//! What is known of a message, and how an unexpected one is stored.

use alloc::vec::Vec;

use rankwire_matching::{ContextId, Envelope, Rank, Tag};
use rankwire_transport::{PeerId, Region};

/// A message this short is kept with no allocation.
const INLINE_BYTES: usize = 16;
/// The most memory that is kept for the next unexpected messages.
const SPARE_BYTES: usize = 1 << 20;

rankwire_slab::key! {
    /// Names a message that a matched probe has claimed, until it is received.
    MessageId
}

pub(crate) const NO_ENVELOPE: Envelope = Envelope { context: ContextId(0), source: Rank(0), tag: Tag(0) };

/// Field by field: copied whole, it would be read back from the stack with a load that stalls on the stores.
#[inline(always)]
pub(crate) fn copy_envelope(Envelope { context, source, tag }: Envelope, to: &mut Envelope) {
    (to.context, to.source, to.tag) = (context, source, tag);
}

/// Where a message's data is, as its receiver sees it. `sender` is the transfer that waits for an answer.
#[derive(Clone, Copy, Default)]
pub(crate) enum Body {
    /// Here, as far as it has arrived.
    #[default]
    Eager,
    /// The same, from a synchronous send.
    Synchronous { sender: u64 },
    /// Still with its sender, but for `head` bytes that come unasked.
    Announced { sender: u64, source: Region, is_mappable: bool, head: u32 },
    /// Still in the buffer of this process's own send.
    Own { sender: u64 },
    /// Nowhere, as its sender has failed.
    Failure { cause: u32 },
}

impl Body {
    #[inline(always)]
    pub fn is_announced(self) -> bool {
        matches!(self, Self::Announced { .. })
    }

    pub fn sender(self) -> Option<u64> {
        match self {
            Self::Eager | Self::Failure { .. } => None,
            Self::Synchronous { sender } | Self::Announced { sender, .. } | Self::Own { sender } => Some(sender),
        }
    }
}

/// All that is known of a message but its data.
#[derive(Clone, Copy, Default)]
pub(crate) struct Metadata {
    /// The other end.
    pub peer: PeerId,
    pub envelope: Envelope,
    pub length: usize,
    pub body: Body,
}

impl Metadata {
    /// How many bytes come unasked, if any of the sender's credit was spent on the message.
    #[inline(always)]
    pub fn credited(&self) -> Option<usize> {
        match self.body {
            Body::Eager | Body::Synchronous { .. } => Some(self.length),
            Body::Announced { head: head @ 1.., .. } => Some(head as usize),
            Body::Announced { .. } | Body::Own { .. } | Body::Failure { .. } => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Message {
    pub metadata: Metadata,
    pub data: Stored,
}

/// The bytes of an unexpected message that have arrived.
#[derive(Default)]
pub(crate) struct Stored {
    inline: [u8; INLINE_BYTES],
    inline_length: u8,
    /// In use if it has any capacity.
    heap: Vec<u8>,
}

impl Stored {
    /// Keeps the first bytes of a message of `length`.
    #[inline(always)]
    pub fn start(&mut self, length: usize, first: &[u8], spares: &mut Spares) {
        if first.len() == length && length <= INLINE_BYTES {
            rankwire_transport::copy_slice(first, &mut self.inline[..length]);
            self.inline_length = length as u8;
        } else {
            self.heap = spares.take(length);
            self.extend(first);
        }
    }

    pub fn extend(&mut self, piece: &[u8]) {
        self.heap.extend_from_slice(piece);
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        if self.heap.capacity() == 0 { &self.inline[..self.inline_length.into()] } else { &self.heap }
    }

    #[inline(always)]
    pub fn clear(&mut self, spares: &mut Spares) {
        self.inline_length = 0;
        if self.heap.capacity() > 0 {
            spares.keep(core::mem::take(&mut self.heap));
        }
    }
}

/// The memory of messages that have been received. Given back to the allocator, it would go back to the kernel, and
/// each round of a collective would fault it in again.
#[derive(Default)]
pub(crate) struct Spares {
    vectors: Vec<Vec<u8>>,
    bytes: usize,
}

impl Spares {
    /// An empty vector with room for `length`, and not much more, so that credit still bounds the memory.
    fn take(&mut self, length: usize) -> Vec<u8> {
        let spare = self.vectors.pop().inspect(|spare| self.bytes -= spare.capacity());
        spare
            .filter(|spare| (length..=2 * length).contains(&spare.capacity()))
            .unwrap_or_else(|| Vec::with_capacity(length))
    }

    fn keep(&mut self, mut spare: Vec<u8>) {
        if self.bytes + spare.capacity() <= SPARE_BYTES {
            spare.clear();
            self.bytes += spare.capacity();
            self.vectors.push(spare);
        }
    }
}
