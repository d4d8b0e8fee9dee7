//! What a few requests hold besides their buffers. The others pay one test for it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rankwire_engine::Reduction;

use crate::data::staging::Staging;
use crate::{Result, Status};

/// Makes the value that a request gives back, and writes it to memory of that value's type.
pub(crate) type Maker = Box<dyn FnOnce(Status, *mut ()) -> Result<()> + Send>;

#[derive(Default)]
pub(crate) struct Contents {
    /// A hold on the user's closure, whose destructor must not run inside the engine.
    #[expect(dead_code, reason = "it is only held")]
    pub closure: Option<Reduction>,
    pub staging: Staging,
    /// It may own memory that the engine uses.
    pub maker: Option<Maker>,
}

/// A scope shares them, since it must deliver what has arrived even if the request is dropped or forgotten.
#[derive(Clone, Default)]
pub(crate) struct Extras(Arc<Mutex<Contents>>);

impl Extras {
    #[cold]
    pub fn new(contents: Contents) -> Self {
        Self(Arc::new(Mutex::new(contents)))
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take_staging(&self) -> Staging {
        std::mem::take(&mut self.contents().staging)
    }
}
