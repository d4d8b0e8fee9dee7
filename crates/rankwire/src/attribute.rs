//! What a communicator remembers for its users: a name, and one value of each attribute type.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::{Arc, MutexGuard, PoisonError};

use crate::Comm;

/// A type of which a communicator can keep one value. The type is the key, and `Drop` is the delete callback.
pub trait Attribute: Any + Send + Sync + Sized {
    /// What a duplicate of the communicator gets: by default, nothing.
    fn duplicate(&self) -> Option<Self> {
        None
    }
}

type Value = Arc<dyn Any + Send + Sync>;

#[derive(Clone)]
struct Entry {
    value: Value,
    duplicate: fn(&Value) -> Option<Value>,
}

#[derive(Default)]
pub(crate) struct Notes {
    name: String,
    attributes: BTreeMap<TypeId, Entry>,
}

impl Comm<'_> {
    /// No code of the user's runs under this lock.
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its name in this process, which is empty until one is set.
    pub fn name(&self) -> String {
        self.notes().name.clone()
    }

    /// Names it in this process.
    pub fn set_name(&self, name: &str) {
        name.clone_into(&mut self.notes().name);
        // It fails only after finalizing, when nothing is reported.
        let _ = self.engine().map(|mut engine| engine.set_name(self.id, name));
    }

    /// Its attribute of the type `A`.
    pub fn attribute<A: Attribute>(&self) -> Option<Arc<A>> {
        Arc::clone(&self.notes().attributes.get(&TypeId::of::<A>())?.value).downcast().ok()
    }

    /// Keeps `value`, and returns the one that it replaces.
    pub fn set_attribute<A: Attribute>(&self, value: A) -> Option<Arc<A>> {
        let duplicate = |value: &Value| Some(Arc::new(value.downcast_ref::<A>()?.duplicate()?) as Value);
        let entry = Entry { value: Arc::new(value), duplicate };
        self.notes().attributes.insert(TypeId::of::<A>(), entry)?.value.downcast().ok()
    }

    /// Takes out its attribute of the type `A`.
    pub fn remove_attribute<A: Attribute>(&self) -> Option<Arc<A>> {
        self.notes().attributes.remove(&TypeId::of::<A>())?.value.downcast().ok()
    }

    /// The notes of a duplicate.
    pub(crate) fn inherited_notes(&self) -> Notes {
        let attributes = self.notes().attributes.clone();
        let copy =
            |(key, entry): (TypeId, Entry)| Some((key, Entry { value: (entry.duplicate)(&entry.value)?, ..entry }));
        Notes { name: String::new(), attributes: attributes.into_iter().filter_map(copy).collect() }
    }
}
