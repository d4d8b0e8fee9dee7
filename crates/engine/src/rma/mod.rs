//! Windows: memory that the ranks of a communicator read, write and update without its owner's help.
//!
//! An origin checks each access against what it knows of the target. It makes the access itself if the target's memory
//! is [`local`], and otherwise sends it to the [`remote`] target. All locks and updates of one rank's part meet in its
//! [`Control`], which remote origins reach through that rank's own engine. [`sync`] opens and closes epochs.

#[allow(unsafe_code)]
mod access;
#[allow(unsafe_code)]
mod attached;
#[allow(unsafe_code)]
mod checked;
#[allow(unsafe_code)]
mod creation;
mod freeing;
mod local;
mod place;
mod regions;
mod remote;
mod sync;

use std::cell::{RefCell, RefMut};
use std::collections::BTreeSet;
use std::rc::Rc;

use rankwire_protocol::{Ending, TransferId};
use rankwire_shared_memory::Mapping;
use rankwire_transport::{PeerId, Region};

pub use access::Lent;
use attached::Attached;
use checked::Checks;
pub use creation::WindowMemory;
use local::{Control, LocalMemory};
pub use local::{Lock, Update};
pub use place::{Items, Target};
use remote::{Backlog, Outbox, Service};
use sync::{CarriedPuts, Epoch, Permission, WholeLock};

use crate::base::window_events::WindowEvent;
use crate::base::{Awaited, CommId, Error, ErrorClass, Rank, RequestId, Result, refuse};
use crate::peers::lost;
use crate::request::Core;
use crate::wait::{Caller, Holder, Holds};

/// Names a window until it is freed; after that it names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowId(CommId);

impl WindowId {
    /// The window that was given `comm`. Any communicator is safe.
    #[inline]
    pub const fn of(comm: CommId) -> Self {
        Self(comm)
    }

    /// The window's own communicator, which tells its ranks. It must not be used for anything else.
    #[inline]
    pub const fn comm(self) -> CommId {
        self.0
    }
}

/// One rank's part of a window.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct WindowPart {
    /// Where this process can load and store it, if it can.
    pub base: Option<*mut u8>,
    /// Its size in bytes.
    pub size: usize,
    /// The bytes in one step of a displacement.
    pub unit: usize,
}

/// What this process knows of one rank of a window.
struct Member {
    /// Null unless the memory is mapped here.
    base: *mut u8,
    /// The size if it is reached by loads and stores, or else 0: one comparison admits an access to the shortcut.
    mapped_size: usize,
    unit: usize,
    /// Unless it is remote. It lives as long as the window.
    control: Option<&'static Control>,
    permission: Permission,
    /// Unless it is remote.
    local: Option<LocalMemory>,
    /// No origin updates its memory through the kernel, which has no atomics.
    allows_atomics: bool,
    size: usize,
    peer: PeerId,
    /// Its own name for the window.
    window: u64,
    /// Its memory as the transport names it; the key is 0 if it is not exposed.
    region: Region,
    /// The transport's atomics may be used on it.
    takes_remote_atomics: bool,
    /// From the first RMA request or operation of the transport's.
    backlog: Option<Box<Backlog>>,
}

struct Window {
    id: WindowId,
    members: Box<[Member]>,
    epoch: Epoch,
    carried: CarriedPuts,
    me: u32,
    is_dynamic: bool,
    /// Some rank of the window is remote to another.
    is_served: bool,
    /// It is neither served nor checked, so an access is complete when its call returns.
    takes_shortcuts: bool,
    /// Under `--check`.
    checks: Option<Box<Checks>>,
    /// During an exposure epoch, its origins and the receives that their completions end.
    exposure: Option<Vec<(u32, TransferId)>>,
    /// A peer through whose transport memory is exposed.
    rdma_peer: Option<PeerId>,
    /// In a dynamic window.
    attached: Attached,
    whole_lock: WholeLock,
    /// The targets of the epoch that a start has opened.
    started: Vec<u32>,
    /// The remote targets with accesses that may not be complete.
    unflushed: Vec<u32>,
    /// The remote origins with a write that was refused, and that they have yet to hear of.
    refused: BTreeSet<u32>,
    /// What went wrong after its call had returned.
    failure: Option<Error>,
    /// What the members' bases and controls point into.
    _mappings: Vec<Mapping>,
}

impl Window {
    #[inline(always)]
    fn member(&mut self, rank: u32) -> Result<&mut Member> {
        let last = self.members.len() - 1;
        match self.members.get_mut(rank as usize) {
            Some(member) => Ok(member),
            None => refuse!(Rank, "there is no rank {}: the window's ranks are 0 to {last}", rank as i32),
        }
    }

    #[inline(always)]
    fn size(&self) -> u32 {
        self.members.len() as u32
    }

    fn own(&mut self) -> &mut Member {
        &mut self.members[self.me as usize]
    }

    fn own_control(&self) -> &'static Control {
        self.members[self.me as usize].control.expect("a rank is never remote to itself")
    }
}

/// Windows by the index of their communicators.
#[derive(Default)]
struct Table(Vec<Option<Window>>);

#[cold]
#[inline(never)]
fn no_window() -> Error {
    Error::new(ErrorClass::Win, "the window has been freed, or never was one")
}

impl Table {
    #[inline(always)]
    fn find(&self, id: WindowId) -> Option<&Window> {
        self.0.get(id.0.index())?.as_ref().filter(|window| window.id == id)
    }

    #[inline(always)]
    fn find_mut(&mut self, id: WindowId) -> Option<&mut Window> {
        self.0.get_mut(id.0.index())?.as_mut().filter(|window| window.id == id)
    }

    #[inline(always)]
    fn get(&mut self, id: WindowId) -> Result<&mut Window> {
        self.find_mut(id).ok_or_else(no_window)
    }

    fn entry(&mut self, id: WindowId) -> &mut Option<Window> {
        self.0.resize_with(self.0.len().max(id.0.index() + 1), || None);
        &mut self.0[id.0.index()]
    }
}

/// All of an engine's windows, which it shares with the task that serves them.
///
/// An engine must drop its core first, so that their memory outlives the transport that it is exposed to.
#[derive(Clone, Default)]
pub struct Windows(Rc<RefCell<State>>);

#[derive(Default)]
struct State {
    table: Table,
    outbox: Outbox,
    service: Service,
    /// Windows that go once their barrier is over, and what owns their memory until then.
    abandoned: Vec<(WindowId, RequestId, Box<dyn Send>)>,
    /// How many calls have found nothing to wait for.
    calls: u32,
}

// What these give borrows the caller, so it cannot be held during a wait, when the serving task borrows the state.
impl<H: Holds<Windows>> Caller<H> {
    pub(crate) fn has_windows(&mut self) -> bool {
        self.windows().0.table.0.iter().any(Option::is_some)
    }

    #[inline(always)]
    fn windows(&mut self) -> (RefMut<'_, State>, &mut Core<H::Link>) {
        let (windows, core) = self.part::<Windows>();
        (windows.0.borrow_mut(), core)
    }

    #[inline(always)]
    fn window(&mut self, id: WindowId) -> Result<RefMut<'_, Window>> {
        RefMut::filter_map(self.windows().0, |state| state.table.find_mut(id)).map_err(|_| no_window())
    }

    #[inline(always)]
    fn member(&mut self, id: WindowId, rank: u32) -> Result<RefMut<'_, Member>> {
        let mut window = self.window(id)?;
        window.member(rank)?;
        Ok(RefMut::map(window, |window| &mut window.members[rank as usize]))
    }

    /// Fails unless `id` names a window.
    pub fn check_window(&mut self, id: WindowId) -> Result<()> {
        self.window(id).map(drop)
    }

    /// The part of a window that `rank` gave.
    pub fn window_part(&mut self, id: WindowId, rank: Rank) -> Result<WindowPart> {
        let Member { base, size, unit, local, .. } = *self.member(id, rank.0)?;
        if rank.0 != self.window(id)?.me && !base.is_null() {
            self.window(id)?.carried.is_loaded_directly = true;
            sync::store_carried_puts(self, id)?;
            checked::report(self, id, WindowEvent::Exposed(rank.0));
        }
        let is_mapped = matches!(local, Some(LocalMemory::Mapped(_))) || !base.is_null();
        Ok(WindowPart { base: is_mapped.then_some(base), size, unit })
    }
}

/// Waits for a transfer that is no request of the program's, finishes it, and gives its length.
fn await_transfer<H: Holder>(
    caller: &mut Caller<H>,
    transfer: TransferId,
    explain: impl Fn(&mut Caller<H>) -> Awaited,
) -> Result<usize> {
    let finish = |caller: &mut Caller<H>| caller.endpoint.finish(transfer);
    let outcome = caller.wait_on(|_| Some(transfer), explain, finish);
    match outcome.ending {
        Ending::Lost(peer) => Err(lost(peer, &caller.endpoint)),
        _ => Ok(outcome.length),
    }
}
