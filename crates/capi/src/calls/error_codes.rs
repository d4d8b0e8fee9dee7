//! Error classes, codes and their strings.
//!
//! The library's own calls return bare classes, because programs compare a result with `MPI_ERR_TRUNCATE` and the like.
//! The details of a thread's latest failure are kept aside, and `MPI_Error_string` adds them to that class's text.

use crate::abi::*;
use crate::argument::write_string;
use crate::failure::{Failure, Result, fail};
use crate::table::lock;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

/// A class or code that the program added. A class is its own class.
struct Added {
    class: c_int,
    text: Option<Vec<u8>>,
}

static ADDED: Mutex<BTreeMap<c_int, Added>> = Mutex::new(BTreeMap::new());

/// The value of the attribute `MPI_LASTUSEDCODE`: the highest class.
pub(super) static LAST_CLASS: AtomicI32 = AtomicI32::new(ERR_LASTCODE);

thread_local! {
    static LATEST_FAILURE: RefCell<Option<(c_int, String)>> = const { RefCell::new(None) };
}

pub(super) fn remember(code: c_int, details: String) {
    // A call from an exit handler finds the thread's storage gone, and then has only the class's text.
    let _ = LATEST_FAILURE.try_with(|latest| latest.replace(Some((code, details))));
}

fn predefined_text(code: c_int) -> Option<&'static str> {
    ERROR_TEXTS.iter().find(|(class, _)| *class == code).map(|(_, text)| *text)
}

fn unknown(code: c_int) -> Failure {
    Failure::new(ERR_ARG, format_args!("{code} is not an error code"))
}

fn not_added(code: c_int) -> Failure {
    Failure::new(ERR_ARG, format_args!("{code} is not an error class or code that the program added"))
}

fn class_of(code: c_int) -> Result<c_int> {
    let class = predefined_text(code).map(|_| code).or_else(|| Some(lock(&ADDED).get(&code)?.class));
    class.ok_or_else(|| unknown(code))
}

/// The string of a code, without the details of any failure.
pub(super) fn text_of(code: c_int) -> Result<Vec<u8>> {
    let added = || Some(lock(&ADDED).get(&code)?.text.clone().unwrap_or_default());
    predefined_text(code).map(Vec::from).or_else(added).ok_or_else(|| unknown(code))
}

pub(crate) fn error_class(code: c_int, class: &Cell<c_int>) -> Result {
    class.set(class_of(code)?);
    Ok(())
}

pub(crate) fn error_string(code: c_int, string: &[Cell<c_char>], length: &Cell<c_int>) -> Result {
    let mut text = text_of(code)?;
    if let Ok(Some((latest, details))) = LATEST_FAILURE.try_with(|latest| latest.borrow().clone())
        && latest == code
        && code < ERR_LASTCODE
    {
        text.extend(format!(": {details}").bytes());
    }
    length.set(write_string(string, text));
    Ok(())
}

/// Changes the added codes, keeping `LAST_CLASS` true.
fn change<T>(action: impl FnOnce(&mut BTreeMap<c_int, Added>) -> T) -> T {
    let mut added = lock(&ADDED);
    let result = action(&mut added);
    let last_class = added.iter().rfind(|(code, entry)| **code == entry.class);
    LAST_CLASS.store(last_class.map_or(ERR_LASTCODE, |(code, _)| *code), Ordering::Relaxed);
    result
}

fn add(class: Option<c_int>) -> c_int {
    change(|added| {
        let code = added.last_key_value().map_or(ERR_LASTCODE, |(last, _)| *last) + 1;
        added.insert(code, Added { class: class.unwrap_or(code), text: None });
        code
    })
}

pub(crate) fn add_error_class(class: &Cell<c_int>) -> Result {
    class.set(add(None));
    Ok(())
}

pub(crate) fn add_error_code(class: c_int, code: &Cell<c_int>) -> Result {
    if class_of(class)? != class {
        fail!(ERR_ARG, "{class} is an error code, not a class");
    }
    code.set(add(Some(class)));
    Ok(())
}

pub(crate) fn add_error_string(code: c_int, string: &CStr) -> Result {
    if string.count_bytes() > MAX_ERROR_STRING as usize {
        fail!(ERR_ARG, "a string of {} characters is longer than MPI_MAX_ERROR_STRING", string.count_bytes());
    }
    lock(&ADDED).get_mut(&code).ok_or_else(|| not_added(code))?.text = Some(string.to_bytes().into());
    Ok(())
}

pub(crate) fn remove_error_string(code: c_int) -> Result {
    match lock(&ADDED).get_mut(&code).ok_or_else(|| not_added(code))?.text.take() {
        Some(_) => Ok(()),
        None => fail!(ERR_ARG, "error code {code} has no string"),
    }
}

fn remove(code: c_int, as_class: bool) -> Result {
    change(|added| {
        let entry = added.get(&code).ok_or_else(|| not_added(code))?;
        if (entry.class == code) != as_class {
            fail!(ERR_ARG, "{code} is an error {}", if as_class { "code, not a class" } else { "class, not a code" });
        }
        if entry.text.is_some() {
            fail!(ERR_ARG, "{code} still has a string: call MPI_Remove_error_string first");
        }
        if let Some((member, _)) = added.iter().find(|(other, entry)| **other != code && entry.class == code) {
            fail!(ERR_ARG, "class {code} still has the code {member}: call MPI_Remove_error_code first");
        }
        added.remove(&code);
        Ok(())
    })
}

pub(crate) fn remove_error_class(class: c_int) -> Result {
    remove(class, true)
}

pub(crate) fn remove_error_code(code: c_int) -> Result {
    remove(code, false)
}
