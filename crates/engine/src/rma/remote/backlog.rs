//! The operations on a remote target that are still outstanding. They are retired in their order.

use std::collections::VecDeque;
use std::ops::Range;

use rankwire_protocol::TransferId;

use super::{MOST_OUTSTANDING, Origin, Outbox, refusal};
use crate::base::{Awaited, Owned, Rank, RequestId, Result, Status, TaskKey};
use crate::peers::completion;
use crate::request::{Core, Link};
use crate::rma::{Table, Window, WindowId, Windows, checked};
use crate::wait::{Caller, Holds};

/// An operation counts as at least this many bytes, so at most 1,024 are outstanding.
const LEAST_BYTES: u64 = MOST_OUTSTANDING >> 10;
/// What reports call a wait for outstanding operations.
pub const ACCESSES: &str = "accesses to a window";

#[derive(Default)]
pub struct Outstanding {
    pub transfer: Option<TransferId>,
    /// The length of the answer that the transfer receives.
    pub due: Option<usize>,
    /// Memory that this operation or an earlier one uses.
    pub held: Owned,
    /// It only hears that earlier writes have been made, and so holds no buffer of the program's.
    pub confirms: bool,
    /// It is complete once this is retired.
    pub request: Option<TaskKey>,
}

/// What is under way between this process and one remote member.
#[derive(Default)]
pub struct Backlog {
    /// Each with its serial number, which is `issued` just after it.
    pub(super) operations: VecDeque<(u64, Outstanding)>,
    /// The bytes of all operations so far.
    pub(super) issued: u64,
    /// The serial number of the last operation that may hold a buffer of the program's.
    pub(super) last_with_buffer: u64,
    /// Writes have been sent that no answer has covered yet.
    pub unconfirmed: bool,
    pub contacted: bool,
    /// The member is in [`Window::unflushed`].
    is_listed: bool,
    /// If its transport's atomics may be used: the offsets at which its processor uses atomics too.
    pub atomic_range: Option<Range<usize>>,
    /// The serial number of the last such atomic.
    pub(super) last_atomic: u64,
}

impl Backlog {
    fn holds_buffers(&self) -> bool {
        self.operations.front().is_some_and(|&(serial, _)| serial <= self.last_with_buffer)
    }
}

impl Window {
    /// For one who may add to it.
    pub fn backlog(&mut self, rank: u32) -> &mut Backlog {
        let member = &mut self.members[rank as usize];
        let atomic_range = member.takes_remote_atomics.then_some(0..0);
        let backlog = member.backlog.get_or_insert_with(|| Box::new(Backlog { atomic_range, ..Backlog::default() }));
        if !std::mem::replace(&mut backlog.is_listed, true) {
            self.unflushed.push(rank);
        }
        backlog
    }

    pub(super) fn forget_flushed(&mut self) {
        self.unflushed.retain(|&rank| {
            self.members[rank as usize].backlog.as_mut().is_some_and(|backlog| {
                backlog.is_listed = backlog.unconfirmed || !backlog.operations.is_empty();
                backlog.is_listed
            })
        });
    }
}

impl<T: Link> Origin<'_, T> {
    /// Adds to the target's backlog, and gives the serial number.
    pub(super) fn push(&mut self, operation: Outstanding) -> u64 {
        if self.backlog().operations.is_empty() {
            self.outbox.busy.push((self.window.id, self.rank));
        }
        let backlog = self.backlog();
        backlog.issued += LEAST_BYTES.max(operation.held.len() as u64);
        if operation.transfer.is_some() && !operation.confirms {
            backlog.last_with_buffer = backlog.issued;
        }
        backlog.operations.push_back((backlog.issued, operation));
        backlog.issued
    }
}

impl Outbox {
    /// Retires the operations that are over, and says whether there were any.
    pub(super) fn retire<T: Link>(&mut self, table: &mut Table, core: &mut Core<T>) -> bool {
        let mut moved = false;
        self.busy.retain(|&(id, rank)| {
            let Some(window) = table.find_mut(id) else { return false };
            let Some(Backlog { operations, .. }) = window.members[rank as usize].backlog.as_deref_mut() else {
                return false;
            };
            while let Some(&(_, Outstanding { transfer, due, request, .. })) = operations.front() {
                if let Some(transfer) = transfer {
                    let Some(outcome) = core.endpoint.finish(transfer) else { return true };
                    let refused = || due.filter(|&due| due != outcome.length).map(|_| refusal(rank));
                    let error = completion(outcome, &core.endpoint).error.or_else(refused);
                    window.failure = window.failure.take().or(error);
                }
                if let Some(key) = request.filter(|&key| core.is_live(key.into())) {
                    core.requests.end(key, (Status::EMPTY, window.failure.take()));
                }
                operations.pop_front().into_iter().for_each(|(_, over)| self.pool.give(over.held));
                moved = true;
            }
            false
        });
        self.leaving.retain(|&(transfer, _)| core.endpoint.finish(transfer).is_none());
        moved
    }
}

/// Waits until a member's operations have been retired, up to the serial number that `last` picks.
pub fn await_retired<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    (id, rank): (WindowId, u32),
    last: impl FnOnce(&Backlog) -> u64,
) -> Result<()> {
    let Some(last) = caller.member(id, rank)?.backlog.as_deref().map(last) else { return Ok(()) };
    let windows = caller.part::<Windows>().0.clone();
    let oldest = || {
        let state = windows.0.borrow();
        let (serial, oldest) = state.table.find(id)?.members[rank as usize].backlog.as_ref()?.operations.front()?;
        (*serial <= last).then_some(oldest.transfer)
    };
    let is_over = |_: &mut Caller<H>| oldest().is_none().then_some(());
    caller.wait_on(|_| oldest().flatten(), |caller| explain_answer(caller, id, rank), is_over);
    Ok(())
}

/// For what a target gives whatever its program does.
pub fn explain_answer<T: Link>(core: &Core<T>, id: WindowId, rank: u32) -> Awaited {
    let words = format!("an answer from rank {rank}, on {}", core.name_of(id.comm()));
    Awaited::new(rankwire_diagnose::Need::Nothing, words)
}

impl<H: Holds<Windows>> Caller<H> {
    /// A request that completes once the buffers of all accesses to `rank` so far are free.
    pub fn window_request(&mut self, id: WindowId, rank: Option<Rank>) -> Result<RequestId> {
        match rank {
            Some(Rank(rank)) if self.is_observed() && self.window(id)?.checks.is_some() => {
                checked::request(self, id, rank)
            }
            Some(Rank(rank)) if self.member(id, rank)?.backlog.as_ref().is_some_and(|it| it.holds_buffers()) => {
                let key = self.requests.add_pending(id.comm(), ACCESSES);
                Origin::new(self, id, rank)?.push(Outstanding { request: Some(key), ..Outstanding::default() });
                Ok(key.into())
            }
            _ => Ok(self.requests.add_ended(id.comm(), (Status::EMPTY, None))),
        }
    }
}
