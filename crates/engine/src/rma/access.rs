//! Puts, gets and updates. On this host they are over when they return; to a remote target they are sent.

use rankwire_diagnose::check::races::Effect;
use rankwire_transport::{Transport, copy};

use super::local::{Direction, Helper, LocalMemory, Method, NO_RESULT, Packed, copy_between, locate};
use super::place::{Place, admit};
use super::{Items, Member, State, Target, Update, Windows, checked, remote};
use crate::base::{Buffer, Result, device, refuse};
use crate::wait::{Caller, Holds};

/// What a program must leave alone until an update is complete. Only `--check` cares, as the engine is done with it at once.
#[derive(Clone, Copy)]
pub enum Lent {
    /// The operand is the binding's own.
    Nothing,
    /// The operand.
    Operand,
    /// The operand is a copy of these two elements.
    Elements(*const u8, *const u8),
}

impl State {
    /// The member and the offset, if the target is just `bytes` that this process may load and store now.
    #[inline(always)]
    fn direct(&self, target: &Target, bytes: usize) -> Option<(&Member, usize)> {
        let window = self.table.find(target.window)?;
        let member = window.members.get(target.rank.0 as usize)?;
        let offset = (target.displacement as usize).checked_mul(member.unit)?;
        let fits = matches!(target.items, Items::Bytes(all) if all == bytes)
            && offset.checked_add(bytes)? <= member.mapped_size;
        (fits && window.admits(member) && window.carried.are_stored()).then_some((member, offset))
    }

    /// The address of the same.
    #[inline(always)]
    fn address(&self, target: &Target, bytes: usize) -> Option<*mut u8> {
        self.direct(target, bytes).map(|(member, offset)| member.base.wrapping_add(offset))
    }

    /// The same for one element of `size`, if it may be updated with no guard.
    #[inline(always)]
    fn atomic_address(&self, target: &Target, size: usize) -> Option<*mut u8> {
        let (member, offset) = self.direct(target, size)?;
        let range = member.control?.atomic_range();
        (range.start <= offset && offset + size <= range.end).then(|| member.base.wrapping_add(offset))
    }
}

// The shortcuts end their borrow of the state before they touch the target, so that the compiler can leave it out.
impl<H: Holds<Windows>> Caller<H> {
    /// Writes `origin`, which is in use until the epoch ends or is flushed, to the start of `target`.
    #[inline(always)]
    pub fn put(&mut self, origin: Buffer, target: Target) -> Result<()> {
        if let (Some(from), Some(window)) = (origin.start(), self.windows().0.table.find_mut(target.window))
            // SAFETY: the buffer is valid.
            && unsafe { window.carry(from, origin.len(), &target) }
        {
            return Ok(());
        }
        let to = self.windows().0.address(&target, origin.len());
        if let (Some(from), Some(to)) = (origin.start(), to) {
            // SAFETY: the buffer is valid, and the other range lies in the window.
            unsafe { copy(from, to, origin.len()) };
            return Ok(());
        }
        // Built anew, here and below, so that the short path need not put the original in memory.
        transfer(self, Direction::Put, origin, Target { ..target })
    }

    /// Reads `target` into the start of `origin`, which is in use until the epoch ends or is flushed.
    #[inline(always)]
    pub fn get(&mut self, origin: Buffer, target: Target) -> Result<()> {
        let from = self.windows().0.address(&target, origin.len());
        if let (Some(from), Some(to)) = (from, origin.start()) {
            // SAFETY: the buffer is valid, and the other range lies in the window.
            unsafe { copy(from, to, origin.len()) };
            return Ok(());
        }
        transfer(self, Direction::Get, origin, Target { ..target })
    }

    /// Updates `target` with `operand`, which is free again at once. What it held goes to `result`, which is in use
    /// until the epoch ends or is flushed. One origin's updates of an element take effect in their order.
    #[inline(always)]
    pub fn update(&mut self, update: Update, operand: Buffer, result: Option<Buffer>, target: Target) -> Result<()> {
        // SAFETY: nothing is lent.
        unsafe { self.update_lending(update, (operand, Lent::Nothing), result, target) }
    }

    /// The same, for a program that has `lent` memory.
    ///
    /// # Safety
    /// That stays valid until the epoch ends or is flushed.
    #[inline(always)]
    pub unsafe fn update_lending(
        &mut self,
        update: Update,
        (operand, lent): (Buffer, Lent),
        result: Option<Buffer>,
        target: Target,
    ) -> Result<()> {
        let size = update.primitive.size();
        let old = result.as_ref().map_or(Some(NO_RESULT), |result| result.start().filter(|_| result.len() == size));
        if let (Some(given), Some(old)) = (operand.start(), old)
            && operand.len() == update.operand_bytes(size)
            && let Some(at) = { self.windows().0.atomic_address(&target, size) }
            // SAFETY: all three have been found to have the size of one element.
            && unsafe { update.atomically(size, at, given, old) }
        {
            return Ok(());
        }
        update_in_general(self, Update { ..update }, (operand, lent), result, Target { ..target })
    }
}

#[inline(never)]
fn transfer<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    direction: Direction,
    origin: Buffer,
    target: Target,
) -> Result<()> {
    let (here, there) = (origin.len(), target.bytes()?);
    let bytes = match direction {
        Direction::Put => fitting(here, "origin", there, "target")?,
        Direction::Get => fitting(there, "target", here, "origin")?,
    };
    let Some(offset) = admit(caller, &target, bytes)? else { return Ok(()) };
    let origin = if bytes < here { origin.part(0, bytes) } else { origin };
    if !caller.is_observed() || caller.window(target.window)?.checks.is_none() {
        return move_bytes(caller, direction, origin, &target, offset);
    }
    let (effect, buffers) = match direction {
        Direction::Put => (Effect::WRITE, (std::slice::from_ref(&origin), None)),
        Direction::Get => (Effect::READ, (&[][..], Some(&origin))),
    };
    let make = |caller: &mut Caller<H>| move_bytes(caller, direction, origin.clone(), &target, offset);
    checked::access(caller, (&target, &target.place(offset, bytes), effect), buffers, make)
}

/// Makes a put or a get that has been admitted at `offset`.
#[inline(always)]
pub(super) fn move_bytes<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    direction: Direction,
    origin: Buffer,
    target: &Target,
    offset: usize,
) -> Result<()> {
    let bytes = origin.len();
    let Some(memory) = caller.member(target.window, target.rank.0)?.local else {
        return remote::transfer(caller, direction, origin, target, &target.place(offset, bytes));
    };
    // SAFETY: the items have been admitted, and are as long as the origin. Their buffer is gone when this returns.
    unsafe {
        let items = match (memory, target.items) {
            (LocalMemory::Mapped(base), Items::Bytes(length)) => Buffer::bytes(base.wrapping_add(offset), length),
            (LocalMemory::Mapped(base), Items::Typed(count, of)) => Buffer::typed(base.wrapping_add(offset), count, of),
            (LocalMemory::Gpu(base), _) => locate(&target.place(offset, bytes), base)?,
            (LocalMemory::OtherProcess { .. }, _) => {
                let is_put = direction == Direction::Put;
                let packed = if is_put { Packed::of(&origin) } else { Packed::room_for(&origin) }?;
                let place = target.place(offset, bytes);
                with_helper(caller, target, |mut helper| {
                    memory.copy_with(&mut helper, direction, &place, packed.start)
                })?;
                if !is_put {
                    packed.unpack(&origin);
                }
                return Ok(());
            }
        };
        copy_between(direction, &origin, &items);
    }
    Ok(())
}

#[inline(never)]
fn update_in_general<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    update: Update,
    (operand, lent): (Buffer, Lent),
    result: Option<Buffer>,
    target: Target,
) -> Result<()> {
    let bytes = match update.method {
        Method::Load | Method::CompareSwap => target.bytes()?,
        _ => fitting(operand.len(), "origin", target.bytes()?, "target")?,
    };
    if !update.fits(bytes) || operand.len() != update.operand_bytes(bytes) {
        let (given, name) = (operand.len(), update.primitive.name());
        refuse!(Type, "an operand of {given} bytes cannot update {bytes} bytes of {name}");
    }
    let cut = |result: Buffer| fitting(bytes, "target", result.len(), "result").map(|_| result.part(0, bytes));
    let result = result.map(cut).transpose()?;
    let Some(offset) = admit(caller, &target, bytes)? else { return Ok(()) };
    let place = target.place(offset, bytes);
    if !caller.is_observed() || caller.window(target.window)?.checks.is_none() {
        return apply(caller, update, operand, result, &target, &place);
    }
    // SAFETY: the promise to `update_lending`.
    let element = |at| unsafe { Buffer::array(at, bytes, update.primitive) };
    let reads = match lent {
        Lent::Nothing => Vec::new(),
        Lent::Operand => vec![operand.clone()],
        Lent::Elements(one, other) => [one, other].into_iter().filter(|&at| !device::holds(at)).map(element).collect(),
    };
    let effect = Effect::atomic(!matches!(update.method, Method::Load), update.primitive);
    let make = |caller: &mut Caller<H>| apply(caller, update, operand, result.clone(), &target, &place);
    checked::access(caller, (&target, &place, effect), (&reads, result.as_ref()), make)
}

/// Makes an update that has been admitted.
#[inline(always)]
fn apply<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    update: Update,
    operand: Buffer,
    result: Option<Buffer>,
    target: &Target,
    place: &Place,
) -> Result<()> {
    let Member { local: Some(memory), control: Some(control), allows_atomics, .. } =
        *caller.member(target.window, target.rank.0)?
    else {
        return remote::update(caller, update, operand, result, target, place);
    };
    let (given, old) = (Packed::of(&operand)?, result.as_ref().map(Packed::room_for).transpose()?);
    let into = old.as_ref().map_or(NO_RESULT, |old| old.start);
    let apply = |helper: Option<Helper>| {
        // SAFETY: the place has been admitted, and the sizes checked.
        unsafe {
            update.apply((memory, control.guard::<H::Platform>(), allows_atomics), helper, place, given.start, into)
        }
    };
    // SAFETY: `apply` copies only within that place and its own buffers.
    unsafe { with_helper(caller, target, apply) }?;
    old.zip(result).into_iter().for_each(|(old, result)| old.unpack(&result));
    Ok(())
}

/// Gives `access` the target's process as a helper, unless waiting for that would hold others up. The memory of a dynamic
/// window may be gone, which only the kernel can find out safely. `--check` would take the target's copy for its program's.
///
/// # Safety
/// `access` asks only for copies between places that have been admitted and memory that is valid for them.
unsafe fn with_helper<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    target: &Target,
    access: impl FnOnce(Option<Helper>) -> Result<()>,
) -> Result<()> {
    let (peer, is_dynamic) =
        { caller.window(target.window).map(|it| (it.members[target.rank.0 as usize].peer, it.is_dynamic))? };
    let (asks, link) = (!is_dynamic && !caller.shares_core() && !caller.is_checked(), caller.endpoint.link());
    // SAFETY: the caller's promise.
    let mut helper =
        |direction, runs: &[[u64; 2]], packed| unsafe { link.copy_with_help(peer, direction, runs, packed) };
    access(if asks { Some(&mut helper) } else { None })
}

fn fitting(bytes: usize, from: &str, room: usize, to: &str) -> Result<usize> {
    if bytes > room {
        refuse!(Truncate, "the {from} has {bytes} bytes, which do not fit the {room} of the {to}");
    }
    Ok(bytes)
}
