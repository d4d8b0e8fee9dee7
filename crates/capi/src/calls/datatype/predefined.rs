//! The predefined datatypes, in tables indexed by handle.

use crate::abi::*;
use rankwire_datatype::{Datatype, Marker, Primitive};
use std::num::NonZeroU8;
use std::sync::OnceLock;

/// The ABI's predefined datatypes are the handles from `MPI_DATATYPE_NULL` up to this many more.
const RANGE: usize = 256;

const PRIMITIVES: [Option<Primitive>; RANGE] = {
    let mut table = [None; RANGE];
    let mut row = 0;
    while row < DatatypeHandle::PREDEFINED.len() {
        let (handle, name) = DatatypeHandle::PREDEFINED[row];
        table[index(handle)] = primitive_named(name);
        row += 1;
    }
    table
};

/// Pairs are left out, as some have padding.
const GAPLESS: [Option<(NonZeroU8, Primitive)>; RANGE] = {
    let mut table = [None; RANGE];
    let mut index = 0;
    while index < RANGE {
        if let Some(primitive) = PRIMITIVES[index]
            && primitive.pair().is_none()
            && let Some(size) = NonZeroU8::new(primitive.size() as u8)
        {
            table[index] = Some((size, primitive));
        }
        index += 1;
    }
    table
};

static DATATYPES: [OnceLock<Datatype>; RANGE] = [const { OnceLock::new() }; RANGE];

const fn primitive_named(name: &str) -> Option<Primitive> {
    let mut candidates = Primitive::ALL;
    while let [candidate, rest @ ..] = candidates {
        if candidate.name().eq_ignore_ascii_case(name) {
            return Some(*candidate);
        }
        candidates = rest;
    }
    None
}

#[inline(always)]
const fn index(handle: DatatypeHandle) -> usize {
    handle.0.wrapping_sub(DATATYPE_NULL.0) as usize
}

#[inline(always)]
pub(crate) fn primitive(handle: DatatypeHandle) -> Option<Primitive> {
    *PRIMITIVES.get(index(handle))?
}

/// A predefined type whose arrays are plain runs of bytes, after its size.
#[inline(always)]
pub(crate) fn gapless(handle: DatatypeHandle) -> Option<(NonZeroU8, Primitive)> {
    *GAPLESS.get(index(handle))?
}

#[inline(always)]
pub(super) fn datatype(handle: DatatypeHandle) -> Option<&'static Datatype> {
    let built = DATATYPES.get(index(handle))?;
    built.get().or_else(|| build(handle).map(|datatype| built.get_or_init(|| datatype)))
}

#[cold]
fn build(handle: DatatypeHandle) -> Option<Datatype> {
    match handle {
        LB => Some(Datatype::marker(Marker::LowerBound)),
        UB => Some(Datatype::marker(Marker::UpperBound)),
        _ => primitive(handle).map(Datatype::primitive),
    }
}

/// The handle of the first predefined type that satisfies `wanted`.
pub(crate) fn find(wanted: impl Fn(Primitive) -> bool) -> Option<DatatypeHandle> {
    DatatypeHandle::PREDEFINED.iter().map(|(handle, _)| *handle).find(|handle| primitive(*handle).is_some_and(&wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_predefined_handle_has_the_type_of_its_name() {
        for &(handle, name) in DatatypeHandle::PREDEFINED {
            let found = datatype(handle).map(|datatype| format!("{datatype:?}"));
            assert_eq!(found.as_deref(), (handle != DATATYPE_NULL).then_some(name));
        }
    }
}
