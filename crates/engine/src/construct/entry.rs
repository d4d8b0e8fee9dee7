//! What each member tells the others when a communicator is made, and the route that follows from it.

use rankwire_transport::PeerId;
use zerocopy::little_endian::{I32, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::base::{CommId, Result, refuse};
use crate::comm::{Contexts, Group, Route, Slot};
use crate::peers::Name;
use crate::request::{Core, Link};

/// In place of a color or a slot.
pub(super) const NONE: u32 = u32::MAX;

/// Who a member is, and how it will be reached on the new communicator.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Entry {
    job: U64,
    rank: U32,
    pub context: U32,
    stamp: U64,
    slot: U32,
    pub color: U32,
    pub key: I32,
}

impl Entry {
    /// This process's. With no color it offers no shared slot.
    pub fn new<T: Link>(core: &mut Core<T>, color: u32, key: i32) -> Self {
        let slot = core.comms.take_slot(core.endpoint.link().slots().filter(|_| color != NONE));
        let (Slot { index, stamp }, Name { job, rank }) =
            (slot.unwrap_or(Slot { index: NONE, stamp: 0 }), core.peers.name());
        let (job, rank, context) = (job.into(), rank.into(), core.comms.new_context().into());
        Self { job, rank, context, stamp: stamp.into(), slot: index.into(), color: color.into(), key: key.into() }
    }

    pub fn name(&self) -> Name {
        Name { job: self.job.get(), rank: self.rank.get() }
    }

    pub fn slot(&self) -> Option<Slot> {
        (self.slot != NONE).then(|| Slot { index: self.slot.get(), stamp: self.stamp.get() })
    }
}

/// `entries` holds this process's own. Those before `boundary` are one group of an intercommunicator. The processes of
/// other jobs are reached as the members of `among` are.
pub(super) fn route_of<T: Link>(
    core: &mut Core<T>,
    entries: &[Entry],
    boundary: Option<u32>,
    among: &Group,
) -> Result<Route> {
    let (job, others) = (core.peers.name().job, &core.peers.others);
    let peer = |name: Name| match name.job == job {
        true => Some(PeerId(name.rank)).filter(|&peer| !others.is_foreign(peer)),
        false => Some(among.peer(among.rank_of(others.lasting_number(name)?)?.0)),
    };
    let peers: Option<Vec<PeerId>> = entries.iter().map(Entry::name).map(peer).collect();
    let contexts = Contexts::of(entries.iter().map(|entry| entry.context.get()).collect());
    let Some(mut route) =
        peers.and_then(|peers| Route::across_jobs(peers, contexts, (core.peers.me, others), boundary))
    else {
        refuse!(Comm, "the ranks did not all make the same communicator");
    };
    let memory = core.endpoint.link().slots();
    core.comms.share_slots(&mut route, entries.iter().map(Entry::slot), memory.as_deref());
    Ok(route)
}

/// Adds the communicator of [`route_of`].
pub(super) fn communicator_of<T: Link>(
    core: &mut Core<T>,
    entries: &[Entry],
    boundary: Option<usize>,
    among: &Group,
) -> Result<CommId> {
    let route = route_of(core, entries, boundary.map(|boundary| boundary as u32), among)?;
    Ok(core.comms.add(route))
}
