//! What tools can read of the engine. Each figure is counted when it is asked for, so messages pay nothing for it.

use super::process::Access;

/// A quantity that rises and falls as the process communicates.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Counter {
    /// Its name as a performance variable.
    pub name: &'static str,
    /// What it counts.
    pub meaning: &'static str,
    count: fn(&Access) -> usize,
}

/// Every counter. The first two have the names by which tools know MPICH's.
pub const COUNTERS: &[Counter] = &[
    Counter {
        name: "posted_recvq_length",
        meaning: "receives that no message has matched yet",
        count: |engine| engine.endpoint.posted_receives(),
    },
    Counter {
        name: "unexpected_recvq_length",
        meaning: "messages that have arrived or been announced, and that no receive has matched yet",
        count: |engine| engine.endpoint.unexpected().count(),
    },
    Counter {
        name: "unexpected_recvq_bytes",
        meaning: "bytes of unexpected messages that this process holds",
        count: |engine| engine.endpoint.unexpected().filter(|it| !it.1.is_rendezvous).map(|it| it.1.length).sum(),
    },
    Counter {
        name: "pending_transfers",
        meaning: "sends and receives that have begun and not ended",
        count: |engine| engine.endpoint.pending().count(),
    },
    Counter {
        name: "communicators",
        meaning: "communicators, with the two predefined ones and those inside windows and files",
        count: |engine| engine.comms.count(),
    },
];

impl Counter {
    /// Its value now, at any time: 0 before the process has connected to its job.
    ///
    /// # Safety
    /// As for [`Access::acquire`].
    #[allow(unsafe_code)]
    pub unsafe fn read(&self) -> u64 {
        // SAFETY: passed on to the caller.
        unsafe { Access::even_at_rest() }.map_or(0, |engine| (self.count)(&engine) as u64)
    }
}
