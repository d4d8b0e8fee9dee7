//! One form for envelopes and patterns, in which matching is equality.

use crate::{ContextId, Envelope, Pattern, Rank, Tag};

/// Which wildcards a pattern has, as bits; below [`CLASSES`].
pub(crate) type Class = u32;

pub(crate) const EXACT: Class = 0;
const ANY_SOURCE: Class = 1;
const ANY_TAG: Class = 2;
pub(crate) const CLASSES: usize = 4;

/// A pattern whose wild fields are zero. An envelope is a label of class [`EXACT`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Label {
    context: u32,
    source: u32,
    tag: u32,
    pub(crate) class: Class,
}

impl Label {
    #[inline]
    pub(crate) fn of_envelope(envelope: &Envelope) -> Self {
        Self { context: envelope.context.0, source: envelope.source.0, tag: envelope.tag.0, class: EXACT }
    }

    #[inline]
    pub(crate) fn of_pattern(pattern: &Pattern) -> Self {
        Self {
            context: pattern.context.0,
            source: pattern.source.unwrap_or_default().0,
            tag: pattern.tag.unwrap_or_default().0,
            class: (Class::from(pattern.source.is_none()) * ANY_SOURCE)
                | (Class::from(pattern.tag.is_none()) * ANY_TAG),
        }
    }

    #[inline]
    pub(crate) fn envelope(self) -> Envelope {
        Envelope { context: ContextId(self.context), source: Rank(self.source), tag: Tag(self.tag) }
    }

    #[inline]
    pub(crate) fn pattern(self) -> Pattern {
        Pattern {
            context: ContextId(self.context),
            source: (self.class & ANY_SOURCE == 0).then_some(Rank(self.source)),
            tag: (self.class & ANY_TAG == 0).then_some(Tag(self.tag)),
        }
    }

    /// This label with the wildcards of `class` added: for an envelope, the one pattern of that class that accepts it.
    #[inline]
    pub(crate) fn widened(self, class: Class) -> Self {
        Self {
            context: self.context,
            source: if class & ANY_SOURCE == 0 { self.source } else { 0 },
            tag: if class & ANY_TAG == 0 { self.tag } else { 0 },
            class: self.class | class,
        }
    }

    #[inline]
    pub(crate) fn accepts(self, envelope: Self) -> bool {
        self.pattern().matches(&envelope.envelope())
    }

    /// A number below `buckets`. The multipliers are the fractions of the golden ratio and of the roots of 2, 3 and
    /// 7, which spread consecutive numbers more evenly than chance would.
    #[inline]
    pub(crate) fn bucket(self, buckets: usize) -> usize {
        let hash = u64::from(self.tag)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .wrapping_add(u64::from(self.source).wrapping_mul(0x6a09_e667_f3bc_c909))
            .wrapping_add(u64::from(self.context).wrapping_mul(0xbb67_ae85_84ca_a73b))
            .wrapping_add(u64::from(self.class).wrapping_mul(0xa54f_f53a_5f1d_36f1));
        ((u128::from(hash) * buckets as u128) >> 64) as usize
    }
}
