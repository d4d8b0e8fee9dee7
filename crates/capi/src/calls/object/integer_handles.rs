//! Handles as integers: the `_toint`, `_fromint`, `_c2f` and `_f2c` calls, which take no lock.
//!
//! An integer has the handle's slot, which no two live objects of a type share, and a few bits of its generation, by
//! which most stale integers are known. The whole handle is remembered under its slot for the way back.

use crate::abi::*;
use rankwire_objects::raising;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SLOT_BITS: u32 = 24;
const SLOTS: usize = 1 << SLOT_BITS;
const PAGE: usize = 4096;

/// By the type of handle and the slot. A page takes memory only once it is used.
static HANDLES: [[OnceLock<Box<[AtomicU64; PAGE]>>; SLOTS / PAGE]; HANDLE_TYPES] =
    [const { [const { OnceLock::new() }; SLOTS / PAGE] }; HANDLE_TYPES];

/// Requests are in two tables, which the highest bit of the low half tells apart. The next marks generalized ones.
#[inline(always)]
fn slot_of(bits: u64) -> usize {
    ((bits as u32).rotate_left(1) & u32::MAX >> 1) as usize
}

#[inline(always)]
fn integer_of(bits: u64) -> c_int {
    // Live generations are odd, so the lowest bit tells nothing.
    let generation = (bits >> 33) as c_int & 0xf;
    FIRST_INTEGER_HANDLE | generation << SLOT_BITS | (slot_of(bits) % SLOTS) as c_int
}

#[inline(always)]
pub(crate) fn handle_toint<H: Handle>(handle: H) -> c_int {
    let bits = handle.to_bits();
    // With no generation, it is predefined or invalid.
    if bits >> 32 == 0 {
        return bits as c_int;
    }
    let slot = slot_of(bits);
    let Some(page) = HANDLES[H::TYPE_INDEX].get(slot / PAGE) else { too_many(H::TYPE) };
    page.get_or_init(new_page)[slot % PAGE].store(bits, Relaxed);
    integer_of(bits)
}

#[cold]
fn new_page() -> Box<[AtomicU64; PAGE]> {
    // Made on the heap, since the stack may be small.
    let page: Box<[AtomicU64]> = (0..PAGE).map(|_| AtomicU64::new(0)).collect();
    page.try_into().expect("it has that length")
}

#[cold]
fn too_many(name: &str) -> ! {
    let cause = format!("this is not an {name}, or more than {} of them exist at once", SLOTS / 2);
    raising::abort("converting a handle to an integer", ERR_OTHER, &cause)
}

#[inline(always)]
pub(crate) fn handle_fromint<H: Handle>(integer: c_int) -> H {
    if u64::from(integer.cast_unsigned()) < PREDEFINED_HANDLES {
        return H::from_bits(integer as u64);
    }
    let slot = integer.cast_unsigned() as usize % SLOTS;
    let remembered = HANDLES[H::TYPE_INDEX][slot / PAGE].get().map(|page| page[slot % PAGE].load(Relaxed));
    remembered.filter(|&bits| bits != 0 && integer_of(bits) == integer).map_or(H::invalid(integer), H::from_bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_leads_back_to_its_handle_until_the_slot_is_used_again() {
        let [first, second] = [1, 3].map(|generation| MessageHandle(generation << 32 | 70_000));
        let stale = handle_toint(first);
        assert_eq!(handle_fromint::<MessageHandle>(stale), first);
        let fresh = handle_toint(second);
        assert_eq!(handle_fromint::<MessageHandle>(fresh), second);
        assert_eq!(handle_fromint::<MessageHandle>(stale), MessageHandle::invalid(stale));
        assert_eq!(handle_fromint::<OpHandle>(fresh), OpHandle::invalid(fresh));
    }

    #[test]
    fn requests_of_both_tables_keep_their_own_integers() {
        let requests = [5, 5 | 1 << 31, 6 | 3 << 30].map(|low| RequestHandle(1 << 32 | low));
        assert_eq!(requests.map(handle_toint).map(handle_fromint::<RequestHandle>), requests);
    }
}
