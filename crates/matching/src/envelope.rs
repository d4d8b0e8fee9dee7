//! What a message says about itself, and what a receive asks for.

use core::fmt;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

number! {
    /// A space of messages, such as a communicator's. No wildcard reaches outside it.
    ContextId
}
number! {
    /// A process's place in a communicator.
    Rank
}
number! {
    /// The number by which a sender tells its messages apart.
    Tag
}

/// All that matching knows of a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Envelope {
    /// Where it was sent.
    pub context: ContextId,
    /// Who sent it.
    pub source: Rank,
    /// The sender's tag.
    pub tag: Tag,
}

/// The messages that a receive or a probe accepts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// Where they must have been sent.
    pub context: ContextId,
    /// Their sender, or `None` for any.
    pub source: Option<Rank>,
    /// Their tag, or `None` for any.
    pub tag: Option<Tag>,
}

impl Pattern {
    /// Whether a message with this envelope is accepted.
    #[inline]
    pub fn matches(&self, envelope: &Envelope) -> bool {
        self.context == envelope.context
            && self.source.is_none_or(|source| source == envelope.source)
            && self.tag.is_none_or(|tag| tag == envelope.tag)
    }
}
