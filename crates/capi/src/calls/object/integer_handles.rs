//! Handles as integers: the `_toint`, `_fromint`, `_c2f` and `_f2c` calls.
//!
//! The integer is the handle's slot, which no two live objects of a type share, moved past the predefined values. The
//! generation is remembered here for the way back.

use crate::abi::*;
use crate::handles::lock;
use std::collections::BTreeMap;
use std::sync::Mutex;

static HANDLES: Mutex<BTreeMap<(c_int, &str), u64>> = Mutex::new(BTreeMap::new());

pub(crate) fn handle_toint<H: Handle>(handle: H) -> c_int {
    if handle.to_bits() < PREDEFINED_HANDLES {
        return handle.to_bits() as c_int;
    }
    let integer = handle.to_bits().wrapping_add(PREDEFINED_HANDLES + 1) as c_int;
    lock(&HANDLES).insert((integer, H::TYPE), handle.to_bits());
    integer
}

pub(crate) fn handle_fromint<H: Handle>(integer: c_int) -> H {
    let remembered = lock(&HANDLES).get(&(integer, H::TYPE)).copied();
    H::from_bits(remembered.unwrap_or(integer.cast_unsigned().into()))
}
