//! What each member tells the others when a communicator is made, and the route that follows from it.

use rankwire_transport::PeerId;
use zerocopy::little_endian::{I32, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::base::{CommId, Result, refuse};
use crate::comm::{Contexts, Route, Slot};
use crate::request::{Core, Link};

/// In place of a color or a slot.
pub(super) const NONE: u32 = u32::MAX;

/// How a member will be reached on the new communicator. That is all that a duplicate needs to know.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Address {
    pub context: U32,
    slot: U32,
    stamp: U64,
}

impl Address {
    /// This process's.
    pub fn new<T: Link>(core: &mut Core<T>, offers_slot: bool) -> Self {
        let slot = core.comms.take_slot(core.endpoint.link().slots().filter(|_| offers_slot));
        let Slot { index, stamp } = slot.unwrap_or(Slot { index: NONE, stamp: 0 });
        Self { context: core.comms.new_context().into(), slot: index.into(), stamp: stamp.into() }
    }

    pub fn slot(&self) -> Option<Slot> {
        (self.slot != NONE).then(|| Slot { index: self.slot.get(), stamp: self.stamp.get() })
    }
}

/// What a member tells the others in a split.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Entry {
    pub address: Address,
    pub color: U32,
    pub key: I32,
}

/// `members` includes this process. Those before `boundary` are one group of an intercommunicator.
pub(super) fn communicator_of<T: Link>(
    core: &mut Core<T>,
    members: &[(PeerId, Address)],
    boundary: Option<usize>,
) -> Result<CommId> {
    let contexts = Contexts::of(members.iter().map(|(_, address)| address.context.get()));
    let (peers, boundary) = (members.iter().map(|&(peer, _)| peer).collect(), boundary.map(|it| it as u32));
    let Some(mut route) = Route::across_jobs(peers, contexts, (core.peers.me, &core.peers.others), boundary) else {
        refuse!(Comm, "the ranks did not all make the same communicator");
    };
    share_slots(core, &mut route, |member| members[member as usize].1);
    Ok(core.comms.add(route))
}

/// `address_of` is asked only about the members on this host.
pub(super) fn share_slots<T: Link>(core: &mut Core<T>, route: &mut Route, address_of: impl Fn(u32) -> Address) {
    let memory = core.endpoint.link().slots();
    core.comms.share_slots(route, &core.peers, |member| address_of(member).slot(), memory.as_deref());
}
