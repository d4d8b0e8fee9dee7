//! What `--check` is told of a window. Ranks are numbered as in the window.

use std::ops::Range;

use rankwire_diagnose::Site;
use rankwire_diagnose::check::races::{Clock, Contents, Effect, Pieces};

use super::{Buffer, RequestId, Tag};

/// A window's memory, as this process sees it.
pub(crate) struct WindowLayout {
    /// This rank's part. It is empty if that is dynamic or on a GPU.
    pub memory: Buffer,
    /// The addresses at which other ranks may write.
    pub reach: Range<usize>,
    /// They may do so with stores.
    pub is_shared: bool,
    /// Where this rank must keep its clock, as an array.
    pub own_clock: Buffer,
    /// The clocks of those whose writes this rank can see with a load.
    pub visible_clocks: Vec<Buffer>,
}

/// An epoch that a call must close.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum EpochKind {
    Lock(u32),
    LockAll,
    Start,
    Post,
}

/// A put, get or accumulate.
pub(crate) struct AccessCall<'a> {
    pub rank: u32,
    pub effect: Effect,
    pub pieces: Pieces,
    pub is_passive: bool,
    /// The origin's buffers.
    pub reads: &'a [Buffer],
    pub writes: Option<&'a Buffer>,
}

/// What the tool wants back once an access has been made.
pub(crate) struct BegunAccess {
    pub site: &'static Site,
    pub clock: Clock,
    /// The access must be over by then, and a write must come with the target's contents.
    pub is_sampled: bool,
}

pub(crate) enum WindowEvent<'a> {
    Created(WindowLayout),
    /// An access is about to be made. The tool leaves `None` if it wants to hear no more of it.
    Accessing(&'a AccessCall<'a>, &'a mut Option<BegunAccess>),
    /// It has been.
    Accessed {
        call: AccessCall<'a>,
        begun: BegunAccess,
        serial: u64,
        contents: Option<Contents>,
    },
    /// This request frees the buffers of the thread's last access.
    Requested(RequestId),
    /// The accesses to a rank or to all, up to a serial number, are complete here or `at_target`.
    Completed {
        rank: Option<u32>,
        at_target: bool,
        last: u64,
    },
    Opened(EpochKind),
    Closed(EpochKind),
    /// This rank comes after all that a clock knows.
    Learned(&'a Clock),
    /// A post or completion is about to be sent to a rank.
    Signalling(u32, Tag),
    /// One has come from a rank.
    Signalled(u32, Tag),
    /// The program has called `MPI_Win_sync`.
    Synced,
    /// The program has been given the address of a rank's part.
    Exposed(u32),
    /// The tool says whether the targets have heard of all this rank's accesses, and finds out if it does not know.
    Confirming(&'a mut bool),
    /// All ranks are waiting, no access is pending, and this one has heard of all accesses to it.
    Settled,
    /// The program is freeing the window.
    Closing,
    /// Its memory is about to go.
    Released,
}
