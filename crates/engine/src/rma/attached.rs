//! The memory of dynamic windows. An origin keeps a copy of each target's list, to refuse what is outside it.
//!
//! It fetches the list again when an access misses. On one host a count of detachments says that a copy is void; a
//! remote origin is told so before the detaching call returns.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rankwire_transport::{Region, Rights, Transport};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::local::{Direction, LocalMemory, kernel_copy, unreachable_memory};
use super::place::Place;
use super::remote::{self, Kind};
use super::{Window, WindowId, Windows};
use crate::base::{Owned, Platform, Result, device, refuse};
use crate::wait::{Caller, Holds};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Attachment {
    start: usize,
    end: usize,
    /// As the transport names it.
    address: u64,
    key: u64,
}

impl Attachment {
    pub fn region(&self) -> Region {
        Region { address: self.address, key: self.key }
    }
}

#[derive(Default)]
pub(super) struct Attached {
    /// In the order of their addresses. No two overlap.
    pub list: Vec<Attachment>,
    /// How many of the owner's detachments a copy allows for.
    detachments: u64,
}

impl Attached {
    /// The attachments from the one that holds `address`, or from the next.
    fn from(&self, address: usize) -> &[Attachment] {
        &self.list[self.list.partition_point(|attachment| attachment.end <= address)..]
    }

    fn spans(&self, span: Range<usize>) -> bool {
        let mut reached = span.start;
        for attachment in self.from(span.start) {
            if reached >= span.end || attachment.start > reached {
                break;
            }
            reached = attachment.end;
        }
        reached >= span.end
    }

    pub fn covers(&self, place: &Place) -> bool {
        self.spans(place.span.clone()) || place.runs().all(|(start, length)| self.spans(start..start + length))
    }

    /// The start and the region of the one attachment that holds all of `span`.
    pub fn region(&self, span: &Range<usize>) -> Option<(usize, Region)> {
        let found = self.from(span.start).first().filter(|found| found.start <= span.start && span.end <= found.end)?;
        Some((found.start, found.region()))
    }

    pub fn forget(&mut self) {
        self.list.clear();
        self.detachments += 1;
    }
}

impl Window {
    /// Changes this rank's list where those on its host can see it.
    fn edit_attached<P: Platform, R>(&mut self, edit: impl FnOnce(&mut Vec<Attachment>) -> R) -> R {
        let (control, list) = (self.own_control(), &mut self.own().attached.list);
        let _guarded = control.guard::<P>();
        let result = edit(list);
        control.attachments.store(list.as_ptr().expose_provenance() as u64, Relaxed);
        control.attachment_count.store(list.len(), Relaxed);
        result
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
        let (start, list) = (base.expose_provenance(), &window.own().attached.list);
        let Some(end) = start.checked_add(size).filter(|&end| end <= isize::MAX as usize && (start > 0 || size == 0))
        else {
            refuse!(RmaAttach, "{size} bytes at {base:p} are not memory that can be attached");
        };
        let index = list.partition_point(|earlier| earlier.end <= start);
        if let Some(&Attachment { start: other, end: other_end, .. }) = list.get(index).filter(|next| next.start < end)
        {
            refuse!(RmaAttach, "{size} bytes at {base:p} overlap {other:#x} to {other_end:#x}, which are attached");
        }
        let memory = window.rdma_peer.filter(|_| size > 0).and_then(|peer| core.endpoint.link().remote_memory(peer));
        // SAFETY: the caller's promise; detaching and freeing withdraw it.
        let Region { address, key } =
            memory.and_then(|it| unsafe { it.expose(base, size, Rights::All) }).unwrap_or_default();
        window.edit_attached::<H::Platform, _>(|list| list.insert(index, Attachment { start, end, address, key }));
        Ok(())
    }

    /// Takes the memory that was attached at `base` out of the window.
    pub fn detach(&mut self, id: WindowId, base: *const u8) -> Result<()> {
        let mut window = self.window(id)?;
        let Ok(index) = window.if_dynamic()?.own().attached.list.binary_search_by_key(&base.addr(), |it| it.start)
        else {
            refuse!(RmaAttach, "no memory is attached to the window at {base:p}");
        };
        let (gone, rdma_peer) = (window.edit_attached::<H::Platform, _>(|list| list.remove(index)), window.rdma_peer);
        window.own_control().detachments.fetch_add(1, Release);
        let (informed, answer) = (std::mem::take(&mut window.informed), Owned::new(1)?);
        drop(window);
        let told =
            informed.into_iter().try_for_each(|rank| remote::ask(self, id, rank, Kind::Forget, &answer).map(drop));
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
    let mut member = caller.member(id, rank)?;
    let (local, control, attached) = (member.local, member.control, &mut member.attached);
    match (local, control) {
        (Some(LocalMemory::OtherProcess { pid, .. }), Some(control))
            if attached.detachments != control.detachments.load(Acquire) || !attached.covers(place) =>
        {
            let _guarded = control.guard::<H::Platform>();
            attached.detachments = control.detachments.load(Acquire);
            attached.list = vec![Attachment::new_zeroed(); control.attachment_count.load(Relaxed)];
            kernel_copy(Direction::Get, pid, control.attachments.load(Relaxed), attached.list.as_mut_bytes())
                .map_err(|cause| unreachable_memory(pid, cause))?;
        }
        (None, _) if !attached.covers(place) => {
            drop(member);
            fetch_list(caller, id, rank)?;
            return Ok(caller.member(id, rank)?.attached.covers(place));
        }
        _ => {}
    }
    Ok(attached.covers(place))
}

fn fetch_list<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32) -> Result<()> {
    let mut bytes = size_of_val(&caller.member(id, rank)?.attached.list[..]);
    loop {
        let before = caller.member(id, rank)?.attached.detachments;
        let answer = Owned::new(2 * bytes + 16 * size_of::<Attachment>())?;
        bytes = remote::ask(caller, id, rank, Kind::List, &answer)?;
        let attached = &mut caller.member(id, rank)?.attached;
        if bytes <= answer.len() && attached.detachments == before {
            attached.list = vec![Attachment::new_zeroed(); bytes / size_of::<Attachment>()];
            answer.buffer().read(0, attached.list.as_mut_bytes());
            return Ok(());
        }
    }
}
