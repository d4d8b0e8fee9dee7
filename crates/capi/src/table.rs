//! Objects that C knows by handle.

use crate::abi::*;
use crate::failure::{Failure, Result};
use std::marker::PhantomData;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Values of type `T`, each under a handle of type `H` that stops working when the value is removed.
pub(crate) struct Table<H, T> {
    slots: Vec<Slot<T>>,
    vacant: Vec<u32>,
    /// The error class for a handle that is not in the table.
    class: c_int,
    reuses_handles: bool,
    handle: PhantomData<H>,
}

struct Slot<T> {
    /// Never 0, which keeps handles apart from the predefined ones.
    generation: u32,
    value: Option<T>,
}

impl<H: Handle, T> Table<H, T> {
    pub(crate) const fn new(class: c_int) -> Self {
        Self { slots: Vec::new(), vacant: Vec::new(), class, reuses_handles: false, handle: PhantomData }
    }

    /// A table that gives the handle freed last to the next value. A stale handle is refused only until then.
    pub(crate) const fn reusing_handles(class: c_int) -> Self {
        let mut table = Self::new(class);
        table.reuses_handles = true;
        table
    }

    pub(crate) fn stop_reusing_handles(&mut self) {
        self.reuses_handles = false;
    }

    pub(crate) fn insert(&mut self, value: T) -> H {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(Slot { generation: 1, value: None });
            (self.slots.len() - 1) as u32
        });
        let slot = &mut self.slots[index as usize];
        slot.value = Some(value);
        H::from_bits(u64::from(slot.generation) << 32 | u64::from(index))
    }

    #[inline]
    pub(crate) fn get(&self, handle: H) -> Result<&T> {
        let (index, generation) = split(handle);
        let slot = self.slots.get(index as usize).filter(|slot| slot.generation == generation);
        slot.and_then(|slot| slot.value.as_ref()).ok_or_else(|| Failure::bad_handle(self.class, handle))
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, handle: H) -> Result<&mut T> {
        let (index, generation) = split(handle);
        let slot = self.slots.get_mut(index as usize).filter(|slot| slot.generation == generation);
        slot.and_then(|slot| slot.value.as_mut()).ok_or_else(|| Failure::bad_handle(self.class, handle))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().filter_map(|slot| slot.value.as_ref())
    }

    /// Removes the values that are not `wanted`.
    pub(crate) fn retain(&mut self, wanted: impl Fn(&T) -> bool) {
        for index in 0..self.slots.len() {
            let Slot { generation, value } = &self.slots[index];
            if value.as_ref().is_some_and(|value| !wanted(value)) {
                drop(self.remove(H::from_bits(u64::from(*generation) << 32 | index as u64)));
            }
        }
    }

    pub(crate) fn remove(&mut self, handle: H) -> Result<T> {
        let (index, generation) = split(handle);
        let slot = self.slots.get_mut(index as usize).filter(|slot| slot.generation == generation);
        let value = slot.and_then(|slot| slot.value.take()).ok_or_else(|| Failure::bad_handle(self.class, handle))?;
        if !self.reuses_handles {
            self.slots[index as usize].generation = generation.checked_add(1).unwrap_or(1);
        }
        self.vacant.push(index);
        Ok(value)
    }
}

#[inline]
fn split(handle: impl Handle) -> (u32, u32) {
    let bits = handle.to_bits();
    (bits as u32, (bits >> 32) as u32)
}

/// Locks state that is off the path of a message. Poison means nothing here: a panic ends the job.
pub(crate) fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_handle_does_not_reach_the_next_value_in_its_slot() {
        let mut table = Table::<InfoHandle, _>::new(ERR_INFO);
        let stale = table.insert("first");
        assert_eq!(table.remove(stale).unwrap(), "first");
        let fresh = table.insert("second");
        assert_eq!(table.get(stale).unwrap_err().code(), ERR_INFO);
        assert!(table.remove(stale).is_err());
        assert_eq!(table.get(fresh).unwrap(), &"second");
    }

    #[test]
    fn a_reusing_table_refuses_a_stale_handle_until_it_gives_it_out_again() {
        let mut table = Table::<DatatypeHandle, _>::reusing_handles(ERR_TYPE);
        let handle = table.insert("first");
        table.remove(handle).unwrap();
        assert!(table.get(handle).is_err());
        assert_eq!(table.insert("second"), handle);
    }

    #[test]
    fn invented_handles_are_refused() {
        let mut table = Table::new(ERR_INFO);
        table.insert(());
        for handle in [InfoHandle(0), INFO_NULL, InfoHandle(u64::MAX), InfoHandle(1 << 32 | 1)] {
            assert!(table.get(handle).is_err(), "{handle:?}");
        }
    }
}
