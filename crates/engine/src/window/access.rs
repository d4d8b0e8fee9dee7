//! Puts, gets and updates. On this host they are over when they return; for a far target they become errands.

use rankwire_transport::copy;

use super::memory::{Direction, Packed, Reach};
use super::update::{Method, NO_RESULT};
use super::{Items, Member, Target, Update, Windows};
use crate::error::refuse;
use crate::{Access, Buffer, Result};

impl Windows {
    /// The member and the offset, if the target is just `bytes` that this process may load and store now.
    #[inline(always)]
    fn direct(&self, target: &Target, bytes: usize) -> Option<(&Member, usize)> {
        let window = self.find(target.window)?;
        let member = window.members.get(target.rank.0 as usize)?;
        let offset = (target.displacement as usize).checked_mul(member.unit)?;
        let fits =
            matches!(target.items, Items::Bytes(all) if all == bytes) && offset.checked_add(bytes)? <= member.direct;
        (fits && window.admits(member) && window.carried.is_calm()).then_some((member, offset))
    }
}

impl Access {
    /// Writes `origin`, which is in use until the epoch ends or is flushed, to the start of `target`.
    #[inline(always)]
    pub fn put(&mut self, origin: Buffer, target: Target) -> Result<()> {
        if let (Some(from), Some(window)) = (origin.start(), self.windows.find_mut(target.window))
            // SAFETY: the buffer is valid.
            && unsafe { window.carry(from, origin.len(), &target) }
        {
            return Ok(());
        }
        if let (Some(from), Some((member, offset))) = (origin.start(), self.windows.direct(&target, origin.len())) {
            // SAFETY: the buffer is valid, and the other range lies in the window.
            unsafe { copy(from, member.base.wrapping_add(offset), origin.len()) };
            return Ok(());
        }
        // Built anew, here and below, so that the short path need not put the original in memory.
        self.transfer(Direction::Put, origin, Target { ..target })
    }

    /// Reads `target` into the start of `origin`, which is in use until the epoch ends or is flushed.
    #[inline(always)]
    pub fn get(&mut self, origin: Buffer, target: Target) -> Result<()> {
        if let (Some(to), Some((member, offset))) = (origin.start(), self.windows.direct(&target, origin.len())) {
            // SAFETY: the buffer is valid, and the other range lies in the window.
            unsafe { copy(member.base.wrapping_add(offset), to, origin.len()) };
            return Ok(());
        }
        self.transfer(Direction::Get, origin, Target { ..target })
    }

    #[inline(never)]
    fn transfer(&mut self, direction: Direction, origin: Buffer, target: Target) -> Result<()> {
        let (here, there) = (origin.len(), target.bytes()?);
        let bytes = match direction {
            Direction::Put => fitting(here, "origin", there, "target")?,
            Direction::Get => fitting(there, "target", here, "origin")?,
        };
        let Some(offset) = self.admit(&target, bytes)? else { return Ok(()) };
        let origin = if bytes < here { origin.part(0, bytes) } else { origin };
        match self.windows.member(target.window, target.rank.0)?.reach() {
            None => self.transfer_far(direction, origin, &target, &target.place(offset, bytes)),
            Some(Reach::Direct(base)) => {
                let at = base.wrapping_add(offset);
                // SAFETY: the items have been admitted, and the buffer is gone when this returns.
                let items = unsafe {
                    match target.items {
                        Items::Bytes(length) => Buffer::bytes(at, length),
                        Items::Typed(count, datatype) => Buffer::typed(at, count, datatype),
                    }
                };
                direction.copy(&origin, &items);
                Ok(())
            }
            Some(Reach::Gpu(base)) => {
                // SAFETY: as above.
                direction.copy(&origin, &unsafe { target.place(offset, bytes).locate(base) }?);
                Ok(())
            }
            Some(reach) => {
                let is_put = direction == Direction::Put;
                let packed = if is_put { Packed::of(&origin) } else { Packed::room_for(&origin) }?;
                // SAFETY: the place has been admitted, and is as long as the origin.
                unsafe { reach.copy(direction, &target.place(offset, bytes), packed.start) }?;
                if !is_put {
                    packed.unpack(&origin);
                }
                Ok(())
            }
        }
    }

    /// Updates `target` with `operand`, which is free again at once. What it held goes to `result`, which is in use
    /// until the epoch ends or is flushed. One origin's updates of an element take effect in their order.
    #[inline(always)]
    pub fn update(&mut self, update: Update, operand: Buffer, result: Option<Buffer>, target: Target) -> Result<()> {
        let size = update.primitive.size();
        let old = result.as_ref().map_or(Some(NO_RESULT), |result| result.start().filter(|_| result.len() == size));
        if let (Some(given), Some(old)) = (operand.start(), old)
            && operand.len() == update.operand_bytes(size)
            && let Some((Member { base, control: Some(control), .. }, offset)) = self.windows.direct(&target, size)
            && let words = control.words()
            && (words.start <= offset && offset + size <= words.end)
            // SAFETY: all three have been found to have the size of one element.
            && unsafe { update.atomically(size, base.wrapping_add(offset), given, old) }
        {
            return Ok(());
        }
        self.update_in_general(Update { ..update }, operand, result, Target { ..target })
    }

    #[inline(never)]
    fn update_in_general(
        &mut self,
        update: Update,
        operand: Buffer,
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
        let Some(offset) = self.admit(&target, bytes)? else { return Ok(()) };
        let (place, window) = (target.place(offset, bytes), self.windows.get(target.window)?);
        let member = &window.members[target.rank.0 as usize];
        let (Some(reach), Some(control)) = (member.reach(), member.control) else {
            return self.update_far(update, operand, result, &target, &place);
        };
        let (given, old) = (Packed::of(&operand)?, result.as_ref().map(Packed::room_for).transpose()?);
        let into = old.as_ref().map_or(NO_RESULT, |old| old.start);
        // SAFETY: the place has been admitted, and the sizes checked.
        unsafe { update.apply((reach, control, member.allows_atomics), &place, given.start, into) }?;
        old.zip(result).into_iter().for_each(|(old, result)| old.unpack(&result));
        Ok(())
    }
}

fn fitting(bytes: usize, from: &str, room: usize, to: &str) -> Result<usize> {
    if bytes > room {
        refuse!(Truncate, "the {from} has {bytes} bytes, which do not fit the {room} of the {to}");
    }
    Ok(bytes)
}
