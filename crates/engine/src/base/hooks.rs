//! What tools are told of the program's operations.
//!
//! The engine does the same work with and without a tool. It only reports each step, at the cost of one test.

use std::any::Any;
use std::time::Instant;

use rankwire_diagnose::{Need, Site};
use rankwire_matching::{Envelope, Pattern};
use rankwire_protocol::{Outgoing, TransferId};
use rankwire_transport::PeerId;

use super::chooser::Chooser;
use super::window_events::WindowEvent;
use super::{Awaited, Buffer, Collective, CommId, Error, Form, MessageId, Operands, RequestId, Root, SendMode, Tag};

/// Implemented by `--check` and `--trace`. `Core` and `Route` are the engine's types of those names.
pub(crate) trait Hooks<Core, Route>: Any {
    /// Whether it compares the members' calls of each collective.
    fn checks(&self) -> bool;

    /// Under `--record`, `--replay` and `--explore`.
    fn chooser(&mut self) -> Option<&mut dyn Chooser<Core>>;

    /// Something has happened.
    fn observe(&mut self, core: &mut Core, event: Event<'_>);

    /// A message with the types of `like` is about to leave. The tool may make it synchronous.
    fn label(&mut self, core: &mut Core, comm: CommId, to: &mut Outgoing, mode: SendMode, like: &Buffer) -> Label;

    /// A collective is about to take its first step. Says whether it must wait for [`Hooks::may_step`].
    fn begin_collective(&mut self, core: &mut Core, call: CollectiveCall<'_, Route>) -> bool;

    /// Says, once, that the collective with this tag may take its first step.
    fn may_step(&mut self, route: &Route, tag: Tag) -> bool;

    /// Whom that waits for.
    fn step_need(&self, route: &Route, tag: Tag) -> Need;

    /// The tool's turn in progress. Says whether anything moved.
    fn progress(&mut self, core: &mut Core) -> bool;

    /// Adds what the tool knows of a request to its explanation.
    fn annotate(&self, request: RequestId, awaited: &mut Awaited);
}

/// What `--profile` is told. Unlike a tool, it adds nothing to messages and takes no shortcut away.
pub(crate) type Count = fn(Counted);

#[derive(Clone, Copy)]
pub(crate) enum Counted {
    Send {
        to: PeerId,
        bytes: usize,
    },
    /// With the size of the buffer. It may be told twice.
    Receive {
        from: Option<PeerId>,
        bytes: usize,
    },
    /// A blocking one has its number of members.
    Collective {
        members: Option<u32>,
        bytes: usize,
    },
    /// After a round of progress, the awaited receive still has no message from this peer, or from any.
    Unmatched(Option<PeerId>),
    /// After one, the awaited transfer needs no message to be sent.
    Matched,
    /// There has been one for no particular transfer.
    Polled {
        moved: bool,
        has_posted_receives: bool,
    },
}

/// What a tool attaches to a message.
pub(crate) struct Label {
    /// These travel with the message.
    pub bytes: Vec<u8>,
    pub sent: Sent,
}

/// What a tool wants back when the send has become a request.
#[derive(Clone, Copy)]
pub(crate) struct Sent {
    pub site: &'static Site,
    /// The send waits for its receive only because of the tool.
    pub is_held: bool,
}

pub(crate) enum Event<'a> {
    /// A receive is about to be posted.
    Receiving { comm: CommId, pattern: Pattern, bytes: usize },
    /// The current call has made a request. That of a blocking call is never seen by the program.
    Began { request: RequestId, form: Form, sent: Option<Sent> },
    /// A request reads this buffer until it completes.
    Reads(RequestId, &'a Buffer),
    /// A request writes this buffer until it completes.
    Writes(RequestId, &'a Buffer),
    /// The message that `receive` matches must have the types of `like`.
    Expects { request: RequestId, comm: CommId, receive: TransferId, like: &'a Buffer },
    /// A probe has found a message.
    Probed(Envelope),
    /// A matched probe has taken this message.
    Claimed(MessageId),
    /// What begins from now until `None` belongs to this persistent request.
    Restarting(Option<RequestId>),
    /// The program has asked to cancel a request.
    Cancelled(RequestId),
    /// A request that is about to be reported complete has been cancelled in time.
    Withdrawn(RequestId),
    /// What begins from `true` until `false` is the library's own, and not the program's.
    Internal(bool),
    /// A request will rightly never be waited for.
    Excused(RequestId),
    /// The program has let go of a receive, and so of its data.
    Dropped(RequestId),
    /// The program is told that a request is complete. The tool may add to the error.
    Completed(RequestId, &'a mut Option<Error>),
    /// A request's id no longer names it.
    Released(RequestId),
    /// The program has been polling without success.
    Polling(Instant),
    /// The program has made a window.
    MadeWindow,
    /// The program has begun to end MPI.
    Finalizing,
    /// About the window that has this communicator.
    Window(CommId, WindowEvent<'a>),
}

/// One member's call of a collective.
pub(crate) struct CollectiveCall<'a, Route> {
    pub route: &'a Route,
    pub tag: Tag,
    pub shape: &'a Collective,
    pub operands: &'a Operands,
    pub form: Form,
    /// Unless it is blocking.
    pub request: Option<RequestId>,
    /// What reports call it.
    pub name: String,
    /// It makes a communicator, and so works on the engine's own memory.
    pub constructs: bool,
    pub root: Option<Root>,
    /// Of the vector or of one block, unless the blocks vary.
    pub bytes: Option<usize>,
    /// It could end here before some member has begun it.
    pub may_end_early: bool,
}
