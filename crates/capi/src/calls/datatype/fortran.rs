//! Finding a predefined type by size, by Fortran's precision and range, or by its value and index.

use super::predefined;
use super::registry::{Origin, any, register};
use crate::abi::*;
use crate::failure::{Result, fail};
use crate::handles::lock;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Mutex;

/// gfortran's kinds: decimal digits of precision, decimal exponent range, and the real and complex types.
const REAL_KINDS: [(c_int, c_int, DatatypeHandle, DatatypeHandle); 4] = [
    (6, 37, REAL4, COMPLEX8),
    (15, 307, REAL8, COMPLEX16),
    (18, 4931, LONG_DOUBLE, C_LONG_DOUBLE_COMPLEX),
    (33, 4931, REAL16, COMPLEX32),
];
const INTEGER_KINDS: [(c_int, DatatypeHandle); 5] =
    [(2, INTEGER1), (4, INTEGER2), (9, INTEGER4), (18, INTEGER8), (38, INTEGER16)];

/// A combiner, a precision and a range.
type Parameters = (c_int, Option<c_int>, c_int);

/// The types can never be freed, so the same arguments must give the same one.
static MADE: Mutex<BTreeMap<Parameters, DatatypeHandle>> = Mutex::new(BTreeMap::new());

fn make(parameters @ (combiner, precision, range): Parameters, kind: DatatypeHandle) -> Result<DatatypeHandle> {
    let origin = Origin::Fortran { handle: DATATYPE_NULL, combiner, precision, range };
    Ok(match lock(&MADE).entry(parameters) {
        Entry::Occupied(made) => *made.get(),
        Entry::Vacant(place) => *place.insert(register(any(kind)?, origin, true)),
    })
}

/// The real and the complex type that hold such numbers. `MPI_UNDEFINED` is negative, and so asks for nothing.
fn real_kind(precision: c_int, range: c_int) -> Result<(DatatypeHandle, DatatypeHandle)> {
    match REAL_KINDS.into_iter().find(|kind| precision <= kind.0 && range <= kind.1) {
        _ if precision == UNDEFINED && range == UNDEFINED => fail!(ERR_ARG, "both p and r are MPI_UNDEFINED"),
        Some((_, _, real, complex)) => Ok((real, complex)),
        None => fail!(ERR_ARG, "no real type has a precision of {precision} and a range of {range}"),
    }
}

pub(crate) fn type_create_f90_real(precision: c_int, range: c_int, new: &Cell<DatatypeHandle>) -> Result {
    new.set(make((COMBINER_F90_REAL, Some(precision), range), real_kind(precision, range)?.0)?);
    Ok(())
}

pub(crate) fn type_create_f90_complex(precision: c_int, range: c_int, new: &Cell<DatatypeHandle>) -> Result {
    new.set(make((COMBINER_F90_COMPLEX, Some(precision), range), real_kind(precision, range)?.1)?);
    Ok(())
}

pub(crate) fn type_create_f90_integer(range: c_int, new: &Cell<DatatypeHandle>) -> Result {
    let Some((_, kind)) = INTEGER_KINDS.into_iter().find(|(most, _)| range <= *most) else {
        fail!(ERR_ARG, "no integer type has a range of {range}")
    };
    new.set(make((COMBINER_F90_INTEGER, None, range), kind)?);
    Ok(())
}

pub(crate) fn type_match_size(class: c_int, size: c_int, found: &Cell<DatatypeHandle>) -> Result {
    let candidates: &[_] = match class {
        TYPECLASS_INTEGER => &[INTEGER1, INTEGER2, INTEGER4, INTEGER8, INTEGER16],
        TYPECLASS_REAL => &[REAL2, REAL4, REAL8, REAL16],
        TYPECLASS_COMPLEX => &[COMPLEX4, COMPLEX8, COMPLEX16, COMPLEX32],
        _ => fail!(ERR_ARG, "{class} is none of the MPI_TYPECLASS_ constants"),
    };
    let fits = |handle: &&_| predefined::primitive(**handle).is_some_and(|primitive| primitive.size() == size as usize);
    let Some(&handle) = candidates.iter().find(fits) else { fail!(ERR_ARG, "no type of that class has {size} bytes") };
    found.set(handle);
    Ok(())
}

/// Only the named pairs exist. For any other, the standard's answer is `MPI_DATATYPE_NULL`.
pub(crate) fn type_get_value_index(
    value: DatatypeHandle,
    index: DatatypeHandle,
    pair: &Cell<DatatypeHandle>,
) -> Result {
    any(value).and(any(index))?;
    let wanted = predefined::primitive(value).zip(predefined::primitive(index));
    pair.set(predefined::find(|candidate| wanted.is_some() && candidate.pair() == wanted).unwrap_or(DATATYPE_NULL));
    Ok(())
}
