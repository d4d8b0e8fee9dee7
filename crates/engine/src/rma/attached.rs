//! The memory of dynamic windows. An origin keeps a copy of each target's regions, to refuse what is outside them.
//!
//! It reads what is new in the target's journal when an access misses. On one host a count of detachments says that a
//! copy is void; a remote origin is told so before the detaching call returns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rankwire_transport::{Region, Rights, Transport};
use zerocopy::{FromBytes, IntoBytes};

use super::local::{Direction, LocalMemory, kernel_copy, unreachable_memory};
use super::place::Place;
use super::regions::{Attachment, Copied, Extent, Journal};
use super::remote::{self, Kind};
use super::{Member, Window, WindowId, Windows};
use crate::base::{Owned, Platform, Result, device, refuse};
use crate::wait::{Caller, Holds};

/// The most entries of a journal in one answer, which is then still short enough to go eagerly.
const ENTRIES_PER_ANSWER: usize = 256;

#[derive(Default)]
pub(super) struct Attached {
    pub own: Journal,
    /// How often no bytes have been attached at each address. Only detaching needs to know.
    empty: BTreeMap<usize, usize>,
    /// Of the targets that this rank has accessed.
    pub copies: BTreeMap<u32, Copied>,
    /// The remote origins that have been told what is attached.
    informed: BTreeSet<u32>,
}

impl Attached {
    fn copy_of(&mut self, rank: u32) -> &mut Copied {
        self.copies.entry(rank).or_default()
    }

    /// The answer to a remote origin that has `seen` so much of the journal.
    pub fn inform(&mut self, origin: u32, seen: &[u8]) -> Option<Owned> {
        let extent = self.own.extent();
        let news = &self.own.entries[extent.news(u64::read_from_bytes(seen).ok()?)];
        self.informed.insert(origin);
        Owned::of_bytes(&[extent.as_bytes(), news[..news.len().min(ENTRIES_PER_ANSWER)].as_bytes()].concat()).ok()
    }

    /// A remote target has detached memory.
    pub fn invalidate(&mut self, rank: u32) {
        let copy = self.copy_of(rank);
        (copy.is_valid, copy.detachments) = (false, copy.detachments + 1);
    }
}

impl Window {
    /// Changes this rank's journal where those on its host can see it.
    fn record<P: Platform>(&mut self, change: Attachment) {
        let (control, journal) = (self.own_control(), &mut self.attached.own);
        let _guarded = control.guard::<P>();
        journal.record(change);
        control.journal.store(journal.entries.as_ptr().expose_provenance() as u64, Relaxed);
        control.journal_first.store(journal.extent().first, Relaxed);
        control.journal_length.store(journal.extent().length, Relaxed);
    }

    fn if_dynamic(&mut self) -> Result<&mut Self> {
        if !self.is_dynamic {
            refuse!(RmaFlavor, "only a dynamic window has memory attached and detached");
        }
        Ok(self)
    }
}

impl<H: Holds<Windows>> Caller<H> {
    /// Adds `size` bytes at `base` to this rank's part of a dynamic window.
    ///
    /// # Safety
    /// Other ranks may read and write them until they are detached or the window is freed.
    pub unsafe fn attach(&mut self, id: WindowId, base: *mut u8, size: usize) -> Result<()> {
        let (mut state, core) = self.windows();
        let window = state.table.get(id)?.if_dynamic()?;
        if size > 0 && !matches!(window.own().local, Some(LocalMemory::Gpu(_))) && device::holds(base) {
            refuse!(RmaAttach, "a GPU's memory cannot be attached: make the window after the first call of CUDA");
        }
        let start = base.expose_provenance();
        let Some(end) = start.checked_add(size).filter(|&end| end <= isize::MAX as usize && (start > 0 || size == 0))
        else {
            refuse!(RmaAttach, "{size} bytes at {base:p} are not memory that can be attached");
        };
        if let Some(&Attachment { start: other, end: other_end, .. }) =
            window.attached.own.regions.overlapping(start..end)
        {
            refuse!(RmaAttach, "{size} bytes at {base:p} overlap {other:#x} to {other_end:#x}, which are attached");
        }
        if size == 0 {
            *window.attached.empty.entry(start).or_default() += 1;
            return Ok(());
        }
        let memory = window.rdma_peer.and_then(|peer| core.endpoint.link().remote_memory(peer));
        // SAFETY: the caller's promise; detaching and freeing withdraw it.
        let Region { address, key } =
            memory.and_then(|it| unsafe { it.expose(base, size, Rights::All) }).unwrap_or_default();
        window.record::<H::Platform>(Attachment { start, end, address, key });
        Ok(())
    }

    /// Takes the memory that was attached at `base` out of the window.
    pub fn detach(&mut self, id: WindowId, base: *const u8) -> Result<()> {
        let mut window = self.window(id)?;
        let (start, Attached { own, empty, .. }) = (base.addr(), &mut window.if_dynamic()?.attached);
        if let Some(count) = empty.remove(&start) {
            empty.extend((count > 1).then_some((start, count - 1)));
            return Ok(());
        }
        let Some(gone) = own.regions.starting_at(start) else {
            refuse!(RmaAttach, "no memory is attached to the window at {base:p}");
        };
        window.record::<H::Platform>(Attachment { start, ..Attachment::default() });
        window.own_control().detachments.fetch_add(1, Release);
        let (informed, rdma_peer) = (std::mem::take(&mut window.attached.informed), window.rdma_peer);
        drop(window);
        let told = informed.into_iter().try_for_each(|rank| remote::ask(self, id, rank, Kind::Forget).map(drop));
        remote::withdraw(self.endpoint.link(), rdma_peer, gone.region());
        told
    }
}

/// Whether `place` lies in what `rank` has attached.
pub(super) fn covers<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    id: WindowId,
    rank: u32,
    place: &Place,
) -> Result<bool> {
    let mut window = caller.window(id)?;
    if rank == window.me {
        return Ok(window.attached.own.regions.covers(place));
    }
    let Member { local, control, .. } = *window.member(rank)?;
    let copy = window.attached.copy_of(rank);
    let is_covered = |copy: &Copied| copy.regions().is_some_and(|regions| regions.covers(place));
    if is_covered(copy) && control.is_none_or(|control| control.detachments.load(Acquire) == copy.detachments) {
        return Ok(true);
    }
    let (Some(LocalMemory::OtherProcess { pid, .. }), Some(control)) = (local, control) else {
        drop(window);
        fetch_news(caller, id, rank)?;
        return Ok(is_covered(caller.window(id)?.attached.copy_of(rank)));
    };
    let _guarded = control.guard::<H::Platform>();
    let extent = Extent { first: control.journal_first.load(Relaxed), length: control.journal_length.load(Relaxed) };
    let (news, detachments) = (extent.news(copy.seen), control.detachments.load(Acquire));
    let mut entries = vec![Attachment::default(); news.len()];
    let address = control.journal.load(Relaxed) + (news.start * size_of::<Attachment>()) as u64;
    kernel_copy(Direction::Get, pid, address, entries.as_mut_bytes())
        .map_err(|cause| unreachable_memory(pid, cause))?;
    copy.update(extent, &entries);
    copy.detachments = detachments;
    Ok(is_covered(copy))
}

/// Brings the copy of a remote target's regions up to date.
fn fetch_news<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32) -> Result<()> {
    let answer = Owned::new(size_of::<Extent>() + ENTRIES_PER_ANSWER * size_of::<Attachment>())?;
    let state = |copy: &Copied| (copy.seen, copy.detachments);
    loop {
        let before = state(caller.window(id)?.attached.copy_of(rank));
        let (seen, explain) =
            (Owned::of_bytes(before.0.as_bytes())?, |it: &mut Caller<H>| remote::explain_answer(it, id, rank));
        let bytes = remote::exchange(caller, (id, rank), (Kind::List, &seen.buffer()), &answer, explain)?;
        let bytes = bytes.checked_sub(size_of::<Extent>()).ok_or_else(|| remote::refusal(rank))?;
        let (mut extent, mut entries) =
            (Extent::default(), vec![Attachment::default(); bytes / size_of::<Attachment>()]);
        answer.buffer().read(0, extent.as_mut_bytes());
        answer.buffer().read(size_of::<Extent>(), entries.as_mut_bytes());
        let mut window = caller.window(id)?;
        let copy = window.attached.copy_of(rank);
        // Meanwhile the target may have detached more, or another thread may have had an answer.
        if state(copy) == before {
            copy.update(extent, &entries);
            if copy.is_valid {
                return Ok(());
            }
        }
    }
}
