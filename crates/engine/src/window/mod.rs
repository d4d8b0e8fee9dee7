//! Windows: memory that the ranks of a communicator read, write and update without its owner's help.
//!
//! An origin checks each access against what it knows of the target, and then takes one of four [`Way`]s. Locks and
//! updates of all ways meet in the target's [`Control`], which far origins reach through the target's own engine.

mod access;
mod attached;
mod carried;
mod control;
mod creation;
mod epochs;
mod errands;
mod explain;
mod helper;
mod locks;
mod memory;
mod place;
mod service;
mod spares;
mod update;
mod wire;

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use rankwire_protocol::TransferId;
use rankwire_shared_memory::Mapping;
use rankwire_transport::{PeerId, Region, Transport};

use crate::error::refuse;
use crate::{Access, CommId, Engine, Error, ErrorClass, Rank, RequestId, Result};
use attached::Attached;
use carried::Carried;
use control::Control;
pub use control::Lock;
pub use creation::WindowMemory;
use errands::Errand;
use memory::Reach;
pub use place::{Items, Target};
use service::Service;
use spares::Spares;
pub use update::Update;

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

/// How this process gets at a member's memory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    /// By loads and stores.
    Direct,
    /// By the kernel's copies from and to another process.
    Foreign { pid: u32, base: u64 },
    /// By a GPU's copies, where it lies on one. Only its owner has this way, and to all others it is far.
    Gpu,
    /// By messages, or by remote direct memory access.
    Far,
}

/// What lets this process access one member, outside a fence's epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    Nothing,
    /// A thread waits for the lock.
    Asked,
    Started,
    /// The program has promised that it needs no lock.
    Unchecked,
    Locked(Lock),
}

/// The kind of access epoch that is open.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Epoch {
    Closed,
    Fence,
    Started,
    /// So many members are locked one by one.
    Locks(u32),
    LockAll,
}

/// What this process knows of one rank of a window.
struct Member {
    /// Null unless the memory is mapped here.
    base: *mut u8,
    /// The size if the way is direct, or else 0: one comparison admits an access to the short path.
    direct: usize,
    unit: usize,
    /// Unless the way is far. It lives as long as the window.
    control: Option<&'static Control>,
    hold: Hold,
    way: Way,
    /// No origin updates its memory through the kernel, which has no atomics.
    allows_atomics: bool,
    size: usize,
    peer: PeerId,
    /// Its own name for the window.
    window: u64,
    /// Its memory as the transport names it; the key is 0 if it is not exposed.
    region: Region,
    /// In a dynamic window.
    attached: Attached,
    far: Account,
}

/// What is under way between this process and a far member.
#[derive(Default)]
struct Account {
    errands: VecDeque<Errand>,
    /// The sum of the weights of all errands so far. An errand is known by this sum just after it.
    issued: u64,
    /// Writes have been sent that no answer has covered yet.
    unconfirmed: bool,
    contacted: bool,
    /// If its transport's atomics may be used: the offsets at which its processor uses atomics too.
    words: Option<Range<usize>>,
    /// The errand of the last such atomic.
    last_atomic: u64,
}

struct Window {
    id: WindowId,
    members: Box<[Member]>,
    epoch: Epoch,
    carried: Carried,
    me: u32,
    is_dynamic: bool,
    /// Some rank of the window is far from another.
    is_served: bool,
    /// During an exposure epoch, its origins and the receives that their completions end.
    exposure: Option<Vec<(u32, TransferId)>>,
    /// A peer through whose transport memory is exposed.
    lender: Option<PeerId>,
    /// The far origins that have been told what is attached.
    informed: BTreeSet<u32>,
    /// The far origins with a write that was refused, and that they have yet to hear of.
    refused: BTreeSet<u32>,
    /// What went wrong after its call had returned.
    failure: Option<Error>,
    /// What the members' bases and controls point into.
    _mappings: Vec<Mapping>,
}

/// All of an engine's windows.
#[derive(Default)]
pub(crate) struct Windows {
    /// By the index of their communicators.
    table: Vec<Option<Window>>,
    /// The members that have errands.
    busy: Vec<(WindowId, u32)>,
    /// Windows that go once their barrier is over, and what owns their memory until then.
    abandoned: Vec<(WindowId, RequestId, Box<dyn Send>)>,
    service: Service,
    spares: Spares,
    tickets: u32,
    calls: u32,
}

#[cold]
#[inline(never)]
fn no_window() -> Error {
    Error::new(ErrorClass::Win, "the window has been freed, or never was one")
}

impl Windows {
    #[inline(always)]
    fn find(&self, id: WindowId) -> Option<&Window> {
        self.table.get(id.0.index())?.as_ref().filter(|window| window.id == id)
    }

    #[inline(always)]
    fn find_mut(&mut self, id: WindowId) -> Option<&mut Window> {
        self.table.get_mut(id.0.index())?.as_mut().filter(|window| window.id == id)
    }

    #[inline(always)]
    fn get(&mut self, id: WindowId) -> Result<&mut Window> {
        self.find_mut(id).ok_or_else(no_window)
    }

    #[inline(always)]
    fn member(&mut self, id: WindowId, rank: u32) -> Result<&mut Member> {
        self.get(id)?.member(rank)
    }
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

    fn own(&mut self) -> &mut Member {
        &mut self.members[self.me as usize]
    }

    fn own_control(&self) -> &'static Control {
        self.members[self.me as usize].control.expect("a rank is never far from itself")
    }

    #[inline(always)]
    fn admits(&self, member: &Member) -> bool {
        !matches!(member.hold, Hold::Nothing | Hold::Asked) || self.epoch == Epoch::Fence
    }
}

impl Member {
    /// Unless the way is far.
    fn reach(&self) -> Option<Reach> {
        match self.way {
            Way::Direct => Some(Reach::Direct(self.base)),
            Way::Foreign { pid, base } => Some(Reach::Foreign { pid, base }),
            Way::Gpu => Some(Reach::Gpu(self.base)),
            Way::Far => None,
        }
    }
}

impl<T: Transport> Engine<T> {
    /// Fails unless `id` names a window.
    pub fn check_window(&self, id: WindowId) -> Result<()> {
        self.windows.find(id).map(drop).ok_or_else(no_window)
    }
}

impl Access {
    /// The part of a window that `rank` gave.
    pub fn window_part(&mut self, id: WindowId, rank: Rank) -> Result<WindowPart> {
        let window = self.windows.get(id)?;
        let Member { base, size, unit, way, .. } = *window.member(rank.0)?;
        if rank.0 != window.me && !base.is_null() {
            window.carried.is_in_view = true;
            if !window.carried.is_calm() {
                self.calm(id)?;
            }
        }
        Ok(WindowPart { base: (way == Way::Direct || !base.is_null()).then_some(base), size, unit })
    }
}
