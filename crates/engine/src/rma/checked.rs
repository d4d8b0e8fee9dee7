//! A window under `--check`. It tells the tool of each access and epoch, and passes the ranks' clocks on wherever a lock or
//! the window's memory may order two ranks.
//!
//! The target of a lock makes no call, so the clocks lie in a second window, the *clock window*, which is always open.

use std::collections::{BTreeMap, BTreeSet};

use rankwire_datatype::{Operation, Primitive};
use rankwire_diagnose::Need;
use rankwire_diagnose::check::races::{Clock, Contents, Effect, Pieces};

use super::local::Direction;
use super::place::Place;
use super::sync::{CarriedPuts, Epoch, Permission};
use super::{Items, Lock, Target, Update, WindowId, WindowMemory, Windows, access, remote};
use crate::base::hooks::Event;
use crate::base::window_events::{AccessCall, EpochKind, WindowEvent, WindowLayout};
use crate::base::{Awaited, Buffer, Collective, Operands, Owned, Rank, RequestId, Result, Status};
use crate::collective::Collectives;
use crate::wait::{Caller, Holds};

/// The target's contents are fetched for at most this many bytes of a write.
const MOST_FETCHED: usize = 16 << 10;
/// Judging the owners' loads and stores takes two more barriers. It is done at this many fences, and then at every so many.
const FIRST_JUDGED_FENCES: u64 = 16;
const FENCES_PER_JUDGEMENT: u64 = 64;

/// The clocks in each rank's part of a clock window. All but the first are merged into by any rank.
#[derive(Clone, Copy)]
enum Slot {
    /// The rank's own, which its tool keeps up to date.
    Own,
    /// Of those that have written to the rank under a lock. Whoever sees such a write comes after what came before it.
    Writers,
    /// Of those that have released an exclusive lock on it.
    Exclusive,
    Shared,
}

const SLOTS: usize = Slot::Shared as usize + 1;

pub struct Checks {
    pub clocks: WindowId,
    /// This rank's [`Slot::Own`].
    own: Buffer,
    fences: u64,
    accesses: u64,
    /// The targets of reads under a lock that may not be complete, each with the serial number of its last.
    read_from: BTreeMap<u32, u64>,
    /// The ranks that an epoch on all has accessed.
    entered: BTreeSet<u32>,
    /// The clock that was last merged into each rank's [`Slot::Writers`].
    written: BTreeMap<u32, Vec<u8>>,
}

fn with_checks<H: Holds<Windows>, R>(
    caller: &mut Caller<H>,
    id: WindowId,
    work: impl FnOnce(&mut Checks) -> R,
) -> Option<R> {
    caller.window(id).ok()?.checks.as_deref_mut().map(work)
}

/// Tells the tool, which ignores a window that it does not check.
pub fn report<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, event: WindowEvent<'_>) {
    caller.report(Event::Window(id.comm(), event));
}

/// The memory of the clock window for a window with this `memory`.
pub fn clock_memory(memory: WindowMemory, ranks: usize) -> WindowMemory {
    let (size, alignment) = (SLOTS * Clock::array_bytes(ranks), align_of::<u64>());
    match memory {
        WindowMemory::Shared { .. } => WindowMemory::Shared { size, alignment },
        _ => WindowMemory::Allocated { size, alignment },
    }
}

/// Begins to check a new window, and keeps it from every shortcut.
pub fn begin<H: Holds<Windows> + Holds<Collectives>>(
    caller: &mut Caller<H>,
    id: WindowId,
    clocks: WindowId,
    is_shared: bool,
) -> Result<()> {
    let mut window = caller.window(clocks)?;
    window.epoch = Epoch::LockAll;
    let (me, bytes) = (window.me as usize, window.own().size / SLOTS);
    // SAFETY: it lies in a part that is mapped here, until the tool is told that the window is gone. A clock that another
    // rank is writing is read as an earlier one.
    let slot =
        |rank: usize, slot| unsafe { Buffer::bytes(window.members[rank].base.add(slot as usize * bytes), bytes) };
    let neighbors = (0..window.members.len()).filter(|_| is_shared).map(|rank| slot(rank, Slot::Own));
    let (own, visible) = (slot(me, Slot::Own), neighbors.chain([slot(me, Slot::Writers)]).collect());
    drop(window);

    let mut window = caller.window(id)?;
    let span =
        |rank: usize| window.members[rank].base.addr()..window.members[rank].base.addr() + window.members[rank].size;
    let reach = match () {
        () if window.is_dynamic => 0..usize::MAX,
        () if is_shared => span(0).start..span(window.members.len() - 1).end,
        () => span(me),
    };
    let part = &window.members[me];
    // SAFETY: the tool reads it only after finding that it still can, and expects it to change meanwhile.
    let memory = unsafe { Buffer::bytes(part.base, part.mapped_size) };
    let layout = WindowLayout { memory, reach, is_shared, own_clock: own.clone(), visible_clocks: visible };
    window.members.iter_mut().for_each(|member| member.mapped_size = 0);
    (window.carried, window.takes_shortcuts) = (CarriedPuts::default(), false);
    let (read_from, entered, written) = Default::default();
    window.checks = Some(Box::new(Checks { clocks, own, fences: 0, accesses: 0, read_from, entered, written }));
    drop(window);
    report(caller, id, WindowEvent::Created(layout));
    barrier(caller, id)
}

fn barrier<H: Holds<Collectives>>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    caller.collective(id.comm(), &Collective::Barrier, Operands::default())
}

fn slots_of(clocks: WindowId, rank: u32, first: Slot, bytes: usize, count: usize) -> Target<'static> {
    let (displacement, items) = ((first as usize * bytes) as i64, Items::Bytes(count * bytes));
    Target { window: clocks, rank: Rank(rank), displacement, items }
}

/// Merges this rank's clock into a slot of `rank`, ahead of whatever it next does to that rank.
fn release<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32, slot: Slot) -> Result<()> {
    let Some((clocks, own)) = with_checks(caller, id, |it| (it.clocks, Owned::copy_of(&it.own))) else { return Ok(()) };
    let (own, merge) = (own?, Update::new(Operation::Max, Primitive::UInt64)?);
    caller.update(merge, own.buffer(), None, slots_of(clocks, rank, slot, own.len(), 1))?;
    let is_in_order =
        caller.window(id).map(|it| it.rdma_peer.is_none() && it.members[rank as usize].local.is_none())?;
    if is_in_order { Ok(()) } else { caller.complete_accesses(clocks, Some(rank), true) }
}

/// Has the tool merge `count` slots of `rank`.
fn acquire<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    id: WindowId,
    rank: u32,
    first: Slot,
    count: usize,
) -> Result<()> {
    let Some((clocks, bytes)) = with_checks(caller, id, |it| (it.clocks, it.own.len())) else { return Ok(()) };
    let (arrays, mut clock) = (fetch(caller, slots_of(clocks, rank, first, bytes, count))?, Clock::default());
    arrays.chunks(bytes).for_each(|array| clock.merge_array(array));
    report(caller, id, WindowEvent::Learned(&clock));
    Ok(())
}

/// Gets bytes at once, and tells the tool nothing.
fn fetch<H: Holds<Windows>>(caller: &mut Caller<H>, target: Target) -> Result<Vec<u8>> {
    let bytes = Owned::new(target.bytes()?)?;
    access::move_bytes(caller, Direction::Get, bytes.buffer(), &target, target.displacement as usize)?;
    remote::complete(caller, target.window, Some(target.rank.0), false).map(|()| bytes.to_vec())
}

/// Makes an access with `make`. Until it is complete, the program must leave alone what it `reads` and `writes` here.
#[cold]
#[inline(never)]
pub fn access<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    (target, place, effect): (&Target, &Place, Effect),
    (reads, writes): (&[Buffer], Option<&Buffer>),
    make: impl FnOnce(&mut Caller<H>) -> Result<()>,
) -> Result<()> {
    let (id, Rank(rank)) = (target.window, target.rank);
    let (epoch, is_dynamic) = caller.window(id).map(|window| (window.epoch, window.is_dynamic))?;
    let is_passive = matches!(epoch, Epoch::Locks(_) | Epoch::LockAll);
    if epoch == Epoch::LockAll {
        enter(caller, id, rank)?;
    }
    let pieces = Pieces::new(place.runs().map(|(offset, length)| offset..offset + length), place.span.clone());
    let (call, mut begun) = (AccessCall { rank, effect, pieces, is_passive, reads, writes }, None);
    report(caller, id, WindowEvent::Accessing(&call, &mut begun));
    let is_news = |it: &mut Checks| it.written.insert(rank, it.own.to_vec()) != Some(it.own.to_vec());
    if is_passive && effect.writes && with_checks(caller, id, is_news) == Some(true) {
        release(caller, id, rank, Slot::Writers)?;
    }

    let is_sampled = begun.as_ref().is_some_and(|begun| begun.is_sampled);
    let (start, items) = (place.span.start, Items::Bytes(place.span.len().min(MOST_FETCHED)));
    let sample = Target { displacement: start as i64, items, ..*target };
    let before = (is_sampled && effect.writes && !is_dynamic).then(|| fetch(caller, sample)).transpose()?;
    make(caller)?;
    if is_sampled {
        remote::complete(caller, id, Some(rank), true)?;
    }
    let contents =
        before.map(|before| fetch(caller, sample).map(|after| Contents { start, before, after })).transpose()?;
    let serial = with_checks(caller, id, |checks| {
        checks.accesses += 1;
        checks.read_from.extend((is_passive && writes.is_some()).then_some((rank, checks.accesses)));
        checks.accesses
    });
    if let Some((begun, serial)) = begun.zip(serial) {
        report(caller, id, WindowEvent::Accessed { call, begun, serial, contents });
    }
    Ok(())
}

/// Completes accesses to a window that takes no shortcuts.
#[inline(never)]
pub fn complete<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    id: WindowId,
    rank: Option<u32>,
    at_target: bool,
) -> Result<()> {
    let Some(last) = with_checks(caller, id, |checks| checks.accesses) else {
        return remote::complete(caller, id, rank, at_target);
    };
    let completed = remote::complete(caller, id, rank, at_target);
    report(caller, id, WindowEvent::Completed { rank, at_target, last });
    completed.and_then(|()| learn_from_reads(caller, id, rank, last))
}

/// A read may have seen a flag that its target has stored, or that a third rank has written.
fn learn_from_reads<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    id: WindowId,
    rank: Option<u32>,
    last: u64,
) -> Result<()> {
    let targets = with_checks(caller, id, |it| it.read_from.clone()).unwrap_or_default();
    for target in targets.into_keys().filter(|&target| rank.is_none_or(|rank| rank == target)) {
        acquire(caller, id, target, Slot::Own, 2)?;
        with_checks(caller, id, |it| it.read_from.extract_if(target..=target, |_, read| *read <= last).count());
    }
    Ok(())
}

/// The request of this thread's last access. It is complete already, so that no later call has to learn from its target.
#[cold]
pub fn request<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32) -> Result<RequestId> {
    let last = with_checks(caller, id, |checks| checks.accesses).unwrap_or(0);
    let completed =
        remote::complete(caller, id, Some(rank), false).and_then(|()| learn_from_reads(caller, id, Some(rank), last));
    let request = caller.requests.add_ended(id.comm(), (Status::EMPTY, completed.err()));
    report(caller, id, WindowEvent::Requested(request));
    Ok(request)
}

/// This rank has got the lock of `rank`, or needs none.
#[cold]
#[inline(never)]
pub fn locked<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32, lock: Option<Lock>) -> Result<()> {
    report(caller, id, WindowEvent::Opened(EpochKind::Lock(rank)));
    lock.map_or(Ok(()), |lock| acquire(caller, id, rank, Slot::Exclusive, if lock == Lock::Shared { 1 } else { 2 }))
}

/// This rank has completed its accesses to `rank`, and is about to release its lock.
pub fn unlocking<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32) -> Result<()> {
    if caller.window(id)?.checks.is_none() {
        return Ok(());
    }
    report(caller, id, WindowEvent::Closed(EpochKind::Lock(rank)));
    let permission = caller.member(id, rank)?.permission;
    let Permission::Locked(lock) = permission else { return Ok(()) };
    release(caller, id, rank, if lock == Lock::Shared { Slot::Shared } else { Slot::Exclusive })
}

/// An epoch on all ranks follows the exclusive locks of only those that it accesses. It cannot tell of the others.
fn enter<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32) -> Result<()> {
    let is_new = with_checks(caller, id, |checks| checks.entered.insert(rank)) == Some(true);
    if is_new { acquire(caller, id, rank, Slot::Exclusive, 1) } else { Ok(()) }
}

pub fn locked_all<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    report(caller, id, WindowEvent::Opened(EpochKind::LockAll));
    let me = caller.window(id)?.me;
    enter(caller, id, me)
}

pub fn unlocking_all<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    report(caller, id, WindowEvent::Closed(EpochKind::LockAll));
    let entered = with_checks(caller, id, |checks| std::mem::take(&mut checks.entered));
    entered.into_iter().flatten().try_for_each(|rank| release(caller, id, rank, Slot::Shared))
}

/// All ranks have come to a fence.
pub fn fenced<H: Holds<Windows> + Holds<Collectives>>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    let is_due = with_checks(caller, id, |checks| {
        checks.fences += 1;
        checks.fences <= FIRST_JUDGED_FENCES || checks.fences.is_multiple_of(FENCES_PER_JUDGEMENT)
    });
    // No rank may write again until each has taken a copy of its part.
    if is_due == Some(true) { settle(caller, id).and_then(|()| barrier(caller, id)) } else { Ok(()) }
}

/// With all ranks here and no access pending, waits until each has heard of all accesses to it, and tells the tool.
pub fn settle<H: Holds<Windows> + Holds<Collectives>>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    let is_confirmed = |caller: &mut Caller<H>| {
        let mut is_confirmed = true;
        report(caller, id, WindowEvent::Confirming(&mut is_confirmed));
        is_confirmed.then_some(())
    };
    caller.wait_until(|_| Awaited::new(Need::Nothing, "the check of a window's accesses".into()), is_confirmed);
    barrier(caller, id).map(|()| report(caller, id, WindowEvent::Settled))
}
