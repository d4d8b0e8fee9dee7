//! Epochs between groups: post, start, complete and wait. A post and a completion are each an empty message.

use rankwire_protocol::TransferId;
use rankwire_replay::{Call, CallKind};

use super::{Epoch, Permission};
use crate::base::hooks::Event;
use crate::base::window_events::{EpochKind, WindowEvent};
use crate::base::{Buffer, Rank, Result, Tag, refuse};
use crate::comm::{Group, Lane};
use crate::request::{Core, Link};
use crate::rma::{Window, WindowId, Windows, await_transfer};
use crate::wait::{Caller, Holds};

const POSTED: Tag = Tag(0);
const COMPLETED: Tag = Tag(1);

/// A rank, and the receive of its message.
type Expected = (u32, TransferId);

impl Window {
    fn exposure(&mut self) -> Result<&mut Vec<Expected>> {
        match &mut self.exposure {
            Some(expected) => Ok(expected),
            None => refuse!(RmaSync, "there is no epoch to wait for: the window has not been posted"),
        }
    }
}

fn ranks_of<T: Link>(core: &Core<T>, id: WindowId, group: &Group) -> Result<Vec<u32>> {
    let members = core.route(id.comm())?.members();
    match group.peers().map(|peer| members.rank_of(peer).map(|rank| rank.0)).collect() {
        Some(ranks) => Ok(ranks),
        None => refuse!(Group, "the group has a member that is not in the window"),
    }
}

#[inline(always)]
fn report<T: Link>(core: &mut Core<T>, id: WindowId, event: WindowEvent<'_>) {
    if core.is_observed() {
        core.report(Event::Window(id.comm(), event));
    }
}

fn signal<T: Link>(core: &mut Core<T>, id: WindowId, rank: u32, tag: Tag) -> Result<()> {
    report(core, id, WindowEvent::Signalling(rank, tag));
    let outgoing = core.route(id.comm())?.to(rank, Lane::Construction, tag);
    core.endpoint.send(outgoing, Buffer::default()).into_iter().for_each(|transfer| core.endpoint.detach(transfer));
    Ok(())
}

fn expect<T: Link>(core: &mut Core<T>, id: WindowId, rank: u32, tag: Tag) -> Result<Expected> {
    let (pattern, peer) = core.route(id.comm())?.from(rank, Lane::Construction, tag);
    Ok((rank, core.endpoint.receive(pattern, Some(peer), Buffer::default())))
}

fn await_signal<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, signal: Expected, tag: Tag) -> Result<()> {
    let ((rank, transfer), call) = (signal, if tag == POSTED { "MPI_Win_post" } else { "MPI_Win_complete" });
    let explain = |it: &mut Caller<H>| it.explain_ranks(id.comm(), [Rank(rank)], &format!("{call} by rank {rank}"));
    await_transfer(caller, transfer, explain).map(|_| report(caller, id, WindowEvent::Signalled(rank, tag)))
}

impl<H: Holds<Windows>> Caller<H> {
    /// Opens this rank's part to `origins`, until [`Self::await_origins`].
    pub fn post(&mut self, id: WindowId, origins: &Group) -> Result<()> {
        let (mut state, core) = self.windows();
        let (window, ranks) = (state.table.get(id)?, ranks_of(core, id, origins)?);
        if window.exposure.is_some() {
            refuse!(RmaSync, "the window is posted again before the last post has been waited for");
        }
        if window.epoch == Epoch::Fence {
            window.epoch = Epoch::Closed;
        }
        window.exposure = Some(ranks.iter().map(|&rank| expect(core, id, rank, COMPLETED)).collect::<Result<_>>()?);
        report(core, id, WindowEvent::Opened(EpochKind::Post));
        ranks.into_iter().try_for_each(|rank| signal(core, id, rank, POSTED))
    }

    /// Opens an epoch on `targets`, once each has posted to this rank.
    pub fn start_access(&mut self, id: WindowId, targets: &Group) -> Result<()> {
        let epoch = self.window(id)?.epoch;
        let ranks = ranks_of(self, id, targets)?;
        if !matches!(epoch, Epoch::Closed | Epoch::Fence) {
            refuse!(RmaSync, "an epoch is started on the window while this rank has another open");
        }
        self.window(id)?.epoch = Epoch::Started;
        report(self, id, WindowEvent::Opened(EpochKind::Start));
        let start = |rank| {
            expect(self, id, rank, POSTED).and_then(|posted| await_signal(self, id, posted, POSTED))?;
            let mut window = self.window(id)?;
            window.started.push(rank);
            window.member(rank).map(|member| member.permission = Permission::Started)
        };
        // Even after one target has failed, the others wait to hear of the completion.
        ranks.into_iter().map(start).fold(Ok(()), Result::and)
    }

    /// Completes the accesses since [`Self::start_access`], and tells their targets.
    pub fn complete_access(&mut self, id: WindowId) -> Result<()> {
        let Epoch::Started = self.window(id)?.epoch else {
            refuse!(RmaSync, "there is no epoch to complete: none has been started on the window");
        };
        let completed = self.complete_accesses(id, None, true);
        let (mut state, core) = self.windows();
        let window = state.table.get(id)?;
        for rank in window.started.drain(..) {
            window.members[rank as usize].permission = Permission::Nothing;
            signal(core, id, rank, COMPLETED)?;
        }
        window.epoch = Epoch::Closed;
        report(core, id, WindowEvent::Closed(EpochKind::Start));
        completed
    }

    /// Waits until the origins of [`Self::post`] have completed.
    pub fn await_origins(&mut self, id: WindowId) -> Result<()> {
        let expected = std::mem::take(self.window(id)?.exposure()?);
        // Each is waited for, even after one has failed.
        let mut outcome = Ok(());
        for signal in expected {
            outcome = outcome.and(await_signal(self, id, signal, COMPLETED));
        }
        self.window(id)?.exposure = None;
        report(self, id, WindowEvent::Closed(EpochKind::Post));
        outcome
    }

    /// Does as [`Self::await_origins`] if that would not wait, and says whether it did.
    pub fn test_origins(&mut self, id: WindowId) -> Result<bool> {
        let pending = |it: &mut Self| -> Result<Vec<Expected>> {
            let mut expected = it.window(id)?.exposure()?.clone();
            expected.retain(|&(_, transfer)| it.endpoint.is_done(transfer) == Some(false));
            Ok(expected)
        };
        let explain = |it: &mut Self| {
            let origins = pending(it).unwrap_or_default().into_iter().map(|(rank, _)| Rank(rank));
            it.explain_ranks(id.comm(), origins, "MPI_Win_complete by each origin")
        };
        let call = Call { kind: CallKind::WinTest, argument: None };
        let are_done = self.poll_whether(call, |it| Ok(pending(it)?.is_empty()), explain)?;
        if are_done { self.await_origins(id).map(|()| true) } else { Ok(false) }
    }
}
