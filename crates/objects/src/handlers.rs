//! Error handlers, and how long a program's own live.

use rankwire_slab::Table;

use crate::failure::{Action, BoundHandler, Callback, Result, refuse};
use crate::object::{Id, Kind, Object};

/// What an error handler's handle names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handler {
    /// `MPI_ERRORS_ARE_FATAL`.
    Fatal,
    /// `MPI_ERRORS_ABORT`, which ends the whole job too.
    Abort,
    /// `MPI_ERRORS_RETURN`.
    Return,
    /// One that the program made, unless that has been freed.
    Made(Id),
}

struct Made {
    callback: Callback,
    kind: Kind,
    /// How many objects use it, and how many handles to it the program has yet to free.
    references: usize,
}

/// The handlers that the program has made.
#[derive(Default)]
pub struct Handlers(Table<Id, Made>);

impl Handlers {
    /// Makes a handler for objects of `kind`, which the program will free.
    pub fn create(&mut self, kind: Kind, callback: Callback) -> Handler {
        Handler::Made(self.0.insert(Made { callback, kind, references: 1 }))
    }

    fn made(&mut self, id: Id) -> Result<&mut Made> {
        let Some(made) = self.0.get_mut(id) else {
            refuse!(Errhandler, "{:#x} is not an error handler, or has been freed", id.0)
        };
        Ok(made)
    }

    /// `handler` as it would be called for `object`, whose kind it must suit.
    pub fn bind(&mut self, handler: Handler, object: Object) -> Result<BoundHandler> {
        let action = match handler {
            Handler::Fatal | Handler::Abort => Action::Abort,
            Handler::Return => Action::Return,
            Handler::Made(id) => match self.made(id)? {
                made if made.kind == object.kind => Action::Call(made.callback),
                _ => refuse!(Errhandler, "the error handler was made for another kind of object"),
            },
        };
        Ok(BoundHandler { action, object })
    }

    /// Counts one more use.
    pub fn retain(&mut self, handler: Handler) -> Result {
        let Handler::Made(id) = handler else { return Ok(()) };
        self.made(id).map(|made| made.references += 1)
    }

    /// Ends one use. The last frees the handler.
    pub fn release(&mut self, handler: Handler) -> Result {
        let Handler::Made(id) = handler else { return Ok(()) };
        let made = self.made(id)?;
        made.references -= 1;
        if made.references == 0 {
            self.0.remove(id);
        }
        Ok(())
    }
}
