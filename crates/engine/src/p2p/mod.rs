//! Point-to-point communication: sends, receives and probes, in all their forms.

/// Compiles `$call` twice: inline for an engine with no tool or profile, and out of line for one with. The tool's branches would
/// otherwise make every call build its arguments in memory.
macro_rules! inline_unless_observed {
    ($caller:ident, $call:expr) => {
        if $caller.is_watched() { $crate::base::cold(move || $call) } else { $call }
    };
}

mod any_length;
mod buffered;
mod exchange;
mod partitioned;
mod persistent;
mod probe;
mod receive;
mod send;

pub use buffered::{BufferOwner, BufferSize, SendBuffers};
pub use probe::Find;
