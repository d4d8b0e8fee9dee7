//! What happens when a call fails.
//!
//! Calls return bare classes, because programs compare a result with `MPI_ERR_TRUNCATE` and the like. The details of a
//! thread's latest failure are kept aside, and [`error_string`] adds them to the text of that class.

use std::cell::RefCell;

use rankwire_engine::{CommId, ErrorClass, Site};

use crate::codes::LAST_PREDEFINED;
use crate::failure::{Action, BoundHandler, Callback, Failure, Result};
use crate::object::{Kind, Object};
use crate::registry::objects;

thread_local! {
    static LATEST_FAILURE: RefCell<Option<(i32, String)>> = const { RefCell::new(None) };
}

/// What is left to do of a call that has failed.
pub struct Handling {
    /// The program's handler, for the binding to call last of all, and the object to call it with.
    pub callback: Option<(Callback, Object)>,
    /// The code to give the handler.
    pub code: i32,
    /// What the call returns. With `None`, that is the code as the handler leaves it.
    pub result: Option<i32>,
}

/// Finds the handler for a failure of `function`, and ends the job if that is a fatal one. `about` is the object that
/// the call was given, a null communicator if it was given none, or `None` if the call only returns its errors.
pub fn raise(function: &str, about: Option<Object>, failure: Failure, exists: impl FnOnce(CommId) -> bool) -> Handling {
    let (code, details) = (failure.code(), &failure.0);
    if !details.is_programs_own {
        // A call from an exit handler finds the thread's storage gone, and then has only the text of the class.
        let _ = LATEST_FAILURE.try_with(|it| it.replace(Some((code, format!("{function}: {}", details.message)))));
    }
    let responsible = || Some(responsible_handler(details.object.or(about)?, details.is_null_pointer, exists));
    let Some(BoundHandler { action, object }) = details.handler.or_else(responsible) else {
        return Handling { callback: None, code, result: Some(code) };
    };
    let callback = match action {
        // An exit status keeps only eight bits, and must not look like success.
        Action::Abort => {
            abort(function, if code as u8 == 0 { ErrorClass::Other as i32 } else { code }, failure.message())
        }
        Action::Return => None,
        Action::Call(callback) => Some((callback, object)),
    };
    // Programs written for ROMIO clear the code in a file's handler to make the call succeed.
    let result = if details.is_programs_own { Some(0) } else { (object.kind != Kind::File).then_some(code) };
    Handling { callback, code, result }
}

/// A failure on no valid file belongs to `MPI_FILE_NULL`, and on no other valid object to `MPI_COMM_SELF`. Before
/// MPI 4 that was `MPI_COMM_WORLD`, which therefore stands in until the program chooses a handler for `MPI_COMM_SELF`.
///
/// The same two hear of a null pointer given with an object that has had no handler set, by call or by descent.
/// Programs written for MPICH expect that, and the standard leaves open what such a call does.
fn responsible_handler(given: Object, is_null_pointer: bool, exists: impl FnOnce(CommId) -> bool) -> BoundHandler {
    let is_running = rankwire_engine::is_running();
    let is_valid = is_running && given.comm_id().is_some_and(exists);
    let is_unowned = !rankwire_engine::is_finalized() && (is_null_pointer || !is_valid);
    let mut objects = objects();
    // A request knows only the communicator of its window or file.
    let owners = [Kind::Window, Kind::File].map(|kind| Object { kind, ..given });
    let object = owners.into_iter().find(|&owner| given.comm_id().is_some() && objects.has(owner)).unwrap_or(given);
    if object.kind == Kind::File {
        let file = if objects.has(object) { object } else { Object::null(Kind::File) };
        return objects.bound_handler(file);
    }
    let stand_ins = [CommId::SELF, CommId::WORLD].map(Object::comm).into_iter().filter(|_| is_unowned);
    match [object].into_iter().chain(stand_ins).find(|&it| is_running && objects.chosen_handler(it).is_some()) {
        Some(chosen) => objects.bound_handler(chosen),
        None => BoundHandler { action: Action::Abort, object },
    }
}

/// Ends the job, naming `function` and the place in the program that called it.
pub fn abort(function: &str, status: i32, cause: &str) -> ! {
    let site = Site::here();
    rankwire_engine::abort(status, &site.with_path_below(format!("{function} at {}: {cause}", site.place)))
}

/// The failure by which the program has the handler of `object` called, as the call returns.
pub fn programs_own(object: Object, code: i32) -> Failure {
    let mut objects = objects();
    let text = objects.codes.text_of(code).unwrap_or_default();
    let mut failure =
        Failure::new(code, format_args!("the program raised error {code} ({})", String::from_utf8_lossy(&text)));
    failure.0.is_programs_own = true;
    failure.handled_by(objects.bound_handler(object))
}

/// `MPI_Error_string`.
pub fn error_string(code: i32) -> Result<Vec<u8>> {
    let mut text = objects().codes.text_of(code)?;
    if let Ok(Some((latest, details))) = LATEST_FAILURE.try_with(|latest| latest.borrow().clone())
        && latest == code
        && code < LAST_PREDEFINED
    {
        text.extend(format!(": {details}").bytes());
    }
    Ok(text)
}
