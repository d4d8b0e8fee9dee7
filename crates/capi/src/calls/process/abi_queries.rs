//! The `MPI_Abi_` calls: what the ABI is, and what a Fortran binding layered on it says of its compiler.
#![allow(unsafe_code)]

use crate::abi::*;
use crate::argument;
use crate::calls::object::info;
use crate::failure::{Result, fail};
use crate::handles::lock;
use rankwire_datatype::Primitive;
use rankwire_objects::info::Info;
use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

/// The types whose sizes a compiler's flags can change. Ours are fixed.
const DEFAULT_KINDS: [Primitive; 4] =
    [Primitive::Logical, Primitive::Integer, Primitive::Real, Primitive::DoublePrecision];

/// The types that a compiler may lack.
const OPTIONAL_TYPES: &[Primitive] = {
    use Primitive::*;
    &[
        Logical1,
        Logical2,
        Logical4,
        Logical8,
        Logical16,
        Integer1,
        Integer2,
        Integer4,
        Integer8,
        Integer16,
        Real2,
        Real4,
        Real8,
        Real16,
        Complex4,
        Complex8,
        Complex16,
        Complex32,
        DoubleComplex,
    ]
};

static FORTRAN_INFO: OnceLock<Info> = OnceLock::new();

/// The bytes of `.TRUE.` and `.FALSE.`, by the size of the `LOGICAL`.
static FORTRAN_BOOLEANS: Mutex<BTreeMap<usize, [Vec<u8>; 2]>> = Mutex::new(BTreeMap::new());

pub(crate) fn abi_get_version(major: &Cell<c_int>, minor: &Cell<c_int>) -> Result {
    major.set(ABI_VERSION);
    minor.set(ABI_SUBVERSION);
    Ok(())
}

pub(crate) fn abi_get_info(sizes: &Cell<InfoHandle>) -> Result {
    let keys = ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"];
    sizes.set(info::create(Info::from_iter(keys.map(|key| (key, size_of::<i64>().to_string())))));
    Ok(())
}

/// Every key of the standard, with our value for those that are not given.
///
/// No refusal has the class `MPI_ERR_ABI`, which bindings take to mean that another has described the compiler.
fn complete_description(given: &Info) -> Result<Info> {
    let mut complete = Info::default();
    let entry = |primitive: Primitive, property| {
        let key = format!("{}_{property}", primitive.name().to_lowercase());
        (given.get(&key).map(|value| value.trim_ascii().escape_ascii().to_string()), key)
    };
    for primitive in DEFAULT_KINDS {
        let ((value, key), size) = (entry(primitive, "size"), primitive.size());
        if let Some(value) = value.filter(|value| value.parse() != Ok(size)) {
            let name = primitive.name();
            fail!(ERR_INFO_VALUE, "{key} is \"{value}\", but {name} has {size} bytes: compile with the default kinds");
        }
        complete.set(key, size.to_string());
    }
    for &primitive in OPTIONAL_TYPES {
        let (value, key) = entry(primitive, "supported");
        match value.as_deref().unwrap_or("true") {
            value @ ("true" | "false") => complete.set(key, value),
            value => fail!(ERR_INFO_VALUE, "{key} is \"{value}\", which is neither true nor false"),
        }
    }
    Ok(complete)
}

pub(crate) fn abi_set_fortran_info(given: InfoHandle) -> Result {
    let given = info::read(given)?;
    if FORTRAN_INFO.get().is_some() || FORTRAN_INFO.set(complete_description(&given)?).is_err() {
        fail!(ERR_ABI, "the Fortran compiler has been described already");
    }
    Ok(())
}

pub(crate) fn abi_get_fortran_info(known: &Cell<InfoHandle>) -> Result {
    known.set(FORTRAN_INFO.get().cloned().map_or(INFO_NULL, info::create));
    Ok(())
}

/// # Safety
/// Both pointers are valid for `size` bytes.
unsafe fn logicals<'a>(size: c_int, truth: *mut c_void, falsehood: *mut c_void) -> Result<[&'a [Cell<u8>]; 2]> {
    if !matches!(size, 1 | 2 | 4 | 8 | 16) {
        fail!(ERR_ARG, "logical_size is {size}, not 1, 2, 4, 8 or 16");
    }
    // SAFETY: the caller's promise.
    let bytes = |pointer: *mut c_void, name| unsafe { argument::slice(pointer.cast(), size as usize, name) };
    Ok([bytes(truth, "logical_true")?, bytes(falsehood, "logical_false")?])
}

/// # Safety
/// Both pointers are valid for `size` bytes.
pub(crate) unsafe fn abi_set_fortran_booleans(size: c_int, truth: *mut c_void, falsehood: *mut c_void) -> Result {
    // SAFETY: the caller's promise.
    let values: [Vec<u8>; 2] =
        unsafe { logicals(size, truth, falsehood) }?.map(|bytes| bytes.iter().map(Cell::get).collect());
    let mut known = lock(&FORTRAN_BOOLEANS);
    if known.contains_key(&(size as usize)) {
        fail!(ERR_ABI, "the values of a LOGICAL of {size} bytes have been set already");
    }
    // Reductions take `.TRUE.` from their operands, so any value will do.
    if values.each_ref().map(|bytes| bytes.iter().all(|&byte| byte == 0)) != [false, true] {
        fail!(ERR_ARG, "logical_false must be 0, and logical_true must not be");
    }
    known.insert(size as usize, values);
    Ok(())
}

/// # Safety
/// Both pointers are valid for `size` bytes.
pub(crate) unsafe fn abi_get_fortran_booleans(
    size: c_int,
    truth: *mut c_void,
    falsehood: *mut c_void,
    is_set: &Cell<c_int>,
) -> Result {
    // SAFETY: the caller's promise.
    let places = unsafe { logicals(size, truth, falsehood) }?;
    let values = lock(&FORTRAN_BOOLEANS).get(&(size as usize)).cloned();
    is_set.set(values.is_some().into());
    for (place, byte) in places.into_iter().flatten().zip(values.into_iter().flatten().flatten()) {
        place.set(byte);
    }
    Ok(())
}
