//! What a communicator remembers for its users: a name, and one value of each attribute type.

use std::any::{Any, TypeId};
use std::sync::{Arc, PoisonError};

use rankwire_objects::Object;
use rankwire_objects::attributes::{Attributes, Key, KeyId};

use crate::Comm;

/// A type of which a communicator can keep one value. The type is the key, and `Drop` is the delete callback.
pub trait Attribute: Any + Send + Sync + Sized {
    /// What a duplicate of the communicator gets: by default, nothing.
    fn duplicate(&self) -> Option<Self> {
        None
    }
}

// The key of a type has no callback that can fail.
impl Comm<'_> {
    /// Its name in this process, which is empty until one is set.
    pub fn name(&self) -> String {
        self.name.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Names it in this process.
    pub fn set_name(&self, name: &str) {
        *self.name.lock().unwrap_or_else(PoisonError::into_inner) = name.into();
        // It fails only after finalizing, when nothing is reported.
        let _ = self.engine().map(|mut engine| engine.set_name(self.id, name));
    }

    /// Its attribute of the type `A`.
    pub fn attribute<A: Attribute>(&self) -> Option<Arc<A>> {
        self.attributes.get(KeyId::Type(TypeId::of::<A>()))
    }

    /// Keeps `value`, and returns the one that it replaces.
    pub fn set_attribute<A: Attribute>(&self, value: A) -> Option<Arc<A>> {
        self.attributes.set(Object::comm(self.id), Key::of_type(A::duplicate), Arc::new(value)).ok()??.downcast().ok()
    }

    /// Takes out its attribute of the type `A`.
    pub fn remove_attribute<A: Attribute>(&self) -> Option<Arc<A>> {
        self.attributes.delete(Object::comm(self.id), KeyId::Type(TypeId::of::<A>())).ok()??.downcast().ok()
    }

    pub(crate) fn attributes_of_duplicate(&self) -> Attributes {
        let copies = Attributes::default();
        let _ = self.attributes.copy_to(Object::comm(self.id), &copies);
        copies
    }
}
