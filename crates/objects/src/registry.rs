//! The objects of this process.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use rankwire_engine::{Group, SessionId, ThreadLevel};
use rankwire_slab::Table;

use crate::attributes::{Attributes, Key, KeyId, Keys};
use crate::codes::Codes;
use crate::failure::{Action, BoundHandler, Result};
use crate::handlers::{Handler, Handlers};
use crate::hints::Hints;
use crate::info::Info;
use crate::object::{Id, Kind, Object};

/// What an object has beside the engine's own state. A window, file or session has a record for as long as it exists;
/// a communicator or datatype gets one when it first needs it.
#[derive(Default)]
pub struct Record {
    /// `None` until one is chosen or inherited.
    handler: Option<Handler>,
    /// `None` until the program gives one.
    pub name: Option<Vec<u8>>,
    /// For a communicator or a window.
    pub hints: Hints,
    /// Shared, so that callbacks can run with the lock released.
    pub attributes: Arc<Attributes>,
    /// The address of the attached buffer, to be given back. The engine takes only its size.
    pub buffer: usize,
}

/// All that programs know by handle and the engine does not.
#[derive(Default)]
pub struct Objects {
    records: BTreeMap<Object, Record>,
    /// The program's error handlers.
    pub handlers: Handlers,
    /// Its attribute keys.
    pub keys: Keys,
    /// Its error codes.
    pub codes: Codes,
    /// Its info objects.
    pub infos: Table<Id, Info>,
    /// Its groups, each with the session that it derives from.
    pub groups: Table<Id, (Group, Option<SessionId>)>,
    /// Its sessions, each with the level that it was given.
    pub sessions: Table<Id, (SessionId, ThreadLevel)>,
    /// Like [`Record::buffer`], for the buffer of the process.
    pub buffer: usize,
}

/// Locks the process's objects. Poison means nothing here: a panic ends the job.
pub fn objects() -> MutexGuard<'static, Objects> {
    static OBJECTS: LazyLock<Mutex<Objects>> = LazyLock::new(Mutex::default);
    OBJECTS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Objects {
    /// The record of `object`, which is made if need be. The caller has checked that the object exists.
    pub fn record(&mut self, object: Object) -> &mut Record {
        self.records.entry(object).or_default()
    }

    /// Whether `object` has a record.
    pub fn has(&self, object: Object) -> bool {
        self.records.contains_key(&object)
    }

    /// Drops the record of `object`, and calls no delete callback.
    pub fn forget(&mut self, object: Object) {
        let handler = self.records.remove(&object).and_then(|record| record.handler);
        self.stop_using(handler);
    }

    fn stop_using(&mut self, handler: Option<Handler>) {
        // This fails only if the program freed the handler too often, and then nothing is left to release.
        let _ = handler.map(|handler| self.handlers.release(handler));
    }

    pub(crate) fn chosen_handler(&self, object: Object) -> Option<Handler> {
        self.records.get(&object)?.handler
    }

    /// The error handler of `object`. By default only the errors of files return.
    pub fn handler(&self, object: Object) -> Handler {
        self.chosen_handler(object).unwrap_or(if object.kind == Kind::File { Handler::Return } else { Handler::Fatal })
    }

    /// The same, ready to be called. One that the program has freed too often ends the job.
    pub fn bound_handler(&mut self, object: Object) -> BoundHandler {
        self.handlers.bind(self.handler(object), object).unwrap_or(BoundHandler { action: Action::Abort, object })
    }

    /// Gives `object` an error handler, which must suit its kind.
    pub fn set_handler(&mut self, object: Object, handler: Handler) -> Result {
        self.handlers.bind(handler, object).and_then(|_| self.handlers.retain(handler))?;
        let old = self.record(object).handler.replace(handler);
        self.stop_using(old);
        Ok(())
    }

    /// Gives `new` the handler that was chosen for `parent`, if any was.
    pub fn inherit_handler(&mut self, parent: Object, new: Object) -> Result {
        self.chosen_handler(parent).map_or(Ok(()), |handler| self.set_handler(new, handler))
    }

    /// The attributes of `object`, and the key of `number`: a live one, or a freed one that the object still uses.
    pub fn attributes_and_key(&mut self, object: Object, number: i32) -> Result<(Arc<Attributes>, Arc<Key>)> {
        let attributes = self.record(object).attributes.clone();
        match attributes.key(KeyId::Number(number)).map_or_else(|| self.keys.get(object.kind, number), Ok) {
            Ok(key) => Ok((attributes, key)),
            // Programs written on MPICH expect their communicator's handler until they choose one for the window.
            Err(failure) if object.kind == Kind::Window && self.chosen_handler(object).is_none() => {
                Err(failure.on(Object::null(Kind::Communicator)))
            }
            Err(failure) => Err(failure),
        }
    }
}

fn attributes_of(object: Object) -> Option<Arc<Attributes>> {
    Some(objects().records.get(&object)?.attributes.clone())
}

/// Runs the copy callbacks of `original` for `duplicate`. If one fails, that loses its record, and must be freed.
pub fn copy_attributes(original: Object, duplicate: Object) -> Result {
    let Some(attributes) = attributes_of(original) else { return Ok(()) };
    let copies = objects().record(duplicate).attributes.clone();
    attributes.copy_to(original, &copies).inspect_err(|_| {
        // The failure to report is the first, so one in cleaning up only ends the cleaning.
        let _ = copies.delete_all(duplicate);
        objects().forget(duplicate);
    })
}

/// Runs the delete callbacks of an object that is being freed, and drops its record unless one of them refuses.
pub fn release(object: Object) -> Result {
    let Some(attributes) = attributes_of(object) else { return Ok(()) };
    attributes.delete_all(object).map(|()| objects().forget(object))
}
