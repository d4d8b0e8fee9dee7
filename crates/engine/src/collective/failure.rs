//! How a rank that has failed in a collective tells the others, in place of each message and note that it owes them.

use rankwire_transport::Slots;

use crate::base::{Error, ErrorClass};

/// A note as long as a slot holds a failure. Schedules' notes are shorter by this much, a cache line.
pub(super) const RESERVED_BYTES: usize = 64;

/// The causes that keep their class on the way, by their numbers there.
const CAUSES: [(ErrorClass, &str); 5] = [
    (ErrorClass::Other, "it has failed"),
    (ErrorClass::ProcAborted, "a rank has been lost"),
    (ErrorClass::Truncate, "the counts differ"),
    (ErrorClass::Count, "the counts differ"),
    (ErrorClass::NoMem, "a rank is out of memory"),
];

/// Why a rank has no data to give.
#[derive(Clone, Copy)]
pub(super) struct Failure(pub u8);

impl Failure {
    pub fn of(error: &Error) -> Self {
        Self(CAUSES.iter().position(|cause| cause.0 == error.class()).unwrap_or(0) as u8)
    }

    /// The failure that a note holds, if it does.
    #[inline(always)]
    pub fn in_note(note: &[u8], slots: &dyn Slots) -> Option<Self> {
        (note.len() == slots.bytes()).then(|| Self(note[0]))
    }

    pub fn note(self, slots: &dyn Slots) -> Vec<u8> {
        vec![self.0; slots.bytes()]
    }

    /// For a rank that has heard of it from the rank `sender` of its job.
    #[cold]
    pub fn error(self, sender: u32) -> Error {
        let (class, cause) = CAUSES.get(usize::from(self.0)).unwrap_or(&CAUSES[0]);
        Error::new(*class, format_args!("rank {sender} of the job could not do its part in the collective: {cause}"))
    }
}
