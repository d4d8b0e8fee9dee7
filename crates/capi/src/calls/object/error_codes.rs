//! Error classes, codes and their strings.

use super::predefined_attributes::refresh;
use crate::abi::*;
use crate::argument::write_string;
use crate::failure::{Result, fail};
use rankwire_objects::{objects, raising};

pub(crate) fn error_class(code: c_int, class: &Cell<c_int>) -> Result {
    objects().codes.class_of(code).map(|found| class.set(found))
}

pub(crate) fn error_string(code: c_int, string: &[Cell<c_char>], length: &Cell<c_int>) -> Result {
    raising::error_string(code).map(|text| length.set(write_string(string, text)))
}

pub(crate) fn add_error_class(class: &Cell<c_int>) -> Result {
    class.set(objects().codes.add(None)?);
    refresh(LASTUSEDCODE).map(drop)
}

pub(crate) fn add_error_code(class: c_int, code: &Cell<c_int>) -> Result {
    objects().codes.add(Some(class)).map(|added| code.set(added))
}

pub(crate) fn add_error_string(code: c_int, string: &CStr) -> Result {
    if string.count_bytes() > MAX_ERROR_STRING as usize {
        fail!(ERR_ARG, "a string of {} characters is longer than MPI_MAX_ERROR_STRING", string.count_bytes());
    }
    objects().codes.set_text(code, string.to_bytes())
}

pub(crate) fn remove_error_string(code: c_int) -> Result {
    objects().codes.remove_text(code)
}

pub(crate) fn remove_error_class(class: c_int) -> Result {
    objects().codes.remove(class, true)?;
    refresh(LASTUSEDCODE).map(drop)
}

pub(crate) fn remove_error_code(code: c_int) -> Result {
    objects().codes.remove(code, false)
}
