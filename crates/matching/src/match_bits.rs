//! One form for envelopes and patterns, in which matching is equality.

use crate::{ContextId, Envelope, Pattern, Rank, Tag};

/// Which wildcards a pattern has, as bits; below [`CLASSES`].
pub(crate) type Class = u32;

pub(crate) const EXACT: Class = 0;
const ANY_SOURCE: Class = 1;
const ANY_TAG: Class = 2;
pub(crate) const CLASSES: usize = 4;

/// For each class, the bits of source and tag that count.
const SIGNIFICANT: [u64; CLASSES] = [u64::MAX, 0xffff_ffff, 0xffff_ffff << 32, 0];

/// A pattern whose wild fields are zero. An envelope has match bits of class [`EXACT`].
///
/// It is two words, not four fields, so that it travels in registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct MatchBits {
    source_and_tag: u64,
    class_and_context: u64,
}

#[inline]
fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

impl MatchBits {
    #[inline(always)]
    pub(crate) fn of_envelope(envelope: &Envelope) -> Self {
        Self {
            source_and_tag: join(envelope.source.0, envelope.tag.0),
            class_and_context: join(EXACT, envelope.context.0),
        }
    }

    #[inline(always)]
    pub(crate) fn of_pattern(pattern: &Pattern) -> Self {
        let class =
            (Class::from(pattern.source.is_none()) * ANY_SOURCE) | (Class::from(pattern.tag.is_none()) * ANY_TAG);
        Self {
            source_and_tag: join(pattern.source.unwrap_or_default().0, pattern.tag.unwrap_or_default().0),
            class_and_context: join(class, pattern.context.0),
        }
    }

    #[inline(always)]
    pub(crate) fn class(self) -> Class {
        (self.class_and_context >> 32) as Class % CLASSES as Class
    }

    #[inline(always)]
    pub(crate) fn envelope(self) -> Envelope {
        Envelope {
            context: ContextId(self.class_and_context as u32),
            source: Rank((self.source_and_tag >> 32) as u32),
            tag: Tag(self.source_and_tag as u32),
        }
    }

    pub(crate) fn pattern(self) -> Pattern {
        let Envelope { context, source, tag } = self.envelope();
        Pattern {
            context,
            source: (self.class() & ANY_SOURCE == 0).then_some(source),
            tag: (self.class() & ANY_TAG == 0).then_some(tag),
        }
    }

    /// These bits with the wildcards of `class` added: for an envelope, the one pattern of that class that accepts it.
    #[inline(always)]
    pub(crate) fn widened(self, class: Class) -> Self {
        Self {
            source_and_tag: self.source_and_tag & SIGNIFICANT[class as usize % CLASSES],
            class_and_context: self.class_and_context | join(class, 0),
        }
    }

    #[inline(always)]
    pub(crate) fn accepts(self, envelope: Self) -> bool {
        self == envelope.widened(self.class())
    }

    /// A number below `buckets`. Each half of a multiplier serves one field. They are the fractions of the golden
    /// ratio and of the roots of 2, 3 and 7, which spread consecutive numbers more evenly than chance would.
    #[inline(always)]
    pub(crate) fn bucket(self, buckets: usize) -> usize {
        let hash = (self.source_and_tag.wrapping_mul(0x9e37_79b9_6a09_e667))
            .wrapping_add(self.class_and_context.wrapping_mul(0xbb67_ae85_a54f_f53b));
        ((u128::from(hash) * buckets as u128) >> 64) as usize
    }
}
