//! Attributes and their keys. No lock is held while a callback or a value's destructor runs, since it may call MPI.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::failure::{Result, refuse};
use crate::object::{Kind, Object};

/// Above the numbers that any ABI keeps for predefined keys.
const FIRST_KEY: i32 = 0x2000;

/// An attribute's value, whose type only its binding knows.
pub type Value = Arc<dyn Any + Send + Sync>;
/// Given an object and its value, says what value a duplicate gets.
pub type CopyCallback = Box<dyn Fn(Object, &Value) -> Result<Option<Value>> + Send + Sync>;
/// Hears that an object loses a value, and may refuse.
pub type DeleteCallback = Box<dyn Fn(Object, &Value) -> Result + Send + Sync>;

/// What tells an object's attributes apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyId {
    /// A key that the program made.
    Number(i32),
    /// The type of the value.
    Type(TypeId),
}

/// A key with its callbacks.
pub struct Key {
    id: KeyId,
    copy: CopyCallback,
    delete: Option<DeleteCallback>,
}

impl Key {
    /// The key of values of the type `T`, which are deleted by being dropped.
    pub fn of_type<T: Any + Send + Sync>(duplicate: fn(&T) -> Option<T>) -> Arc<Self> {
        let copy = move |_, value: &Value| Ok(value.downcast_ref().and_then(duplicate).map(|it| Arc::new(it) as Value));
        Arc::new(Self { id: KeyId::Type(TypeId::of::<T>()), copy: Box::new(copy), delete: None })
    }
}

struct NumberedKey {
    kind: Kind,
    /// Until the program frees the key.
    live: Option<Arc<Key>>,
    /// Alive while any attribute uses the key.
    used: Weak<Key>,
}

/// The keys that the program has made. No number is given twice, so a key of one kind is never valid for another.
#[derive(Default)]
pub struct Keys {
    made: i32,
    by_number: BTreeMap<i32, NumberedKey>,
    /// How many keys there may be before those that are freed and unused are looked for again.
    sweep_at: usize,
}

fn bad_key<T>(kind: Kind, number: i32) -> Result<T> {
    let kind = format!("{kind:?}").to_lowercase();
    refuse!(Keyval, "{number} is not a key that the program made for a {kind}, or has been freed")
}

impl Keys {
    /// Makes a key for objects of `kind`. `callbacks` is told its number.
    pub fn create(
        &mut self,
        kind: Kind,
        callbacks: impl FnOnce(i32) -> (CopyCallback, Option<DeleteCallback>),
    ) -> Result<i32> {
        let Some(number) = FIRST_KEY.checked_add(self.made) else {
            refuse!(Other, "all attribute keys have been used")
        };
        self.made += 1;
        let (copy, delete) = callbacks(number);
        let key = Arc::new(Key { id: KeyId::Number(number), copy, delete });
        self.by_number.insert(number, NumberedKey { kind, used: Arc::downgrade(&key), live: Some(key) });
        Ok(number)
    }

    /// A key can be freed again while attributes use it: delete callbacks commonly free their own, once for each.
    pub fn free(&mut self, kind: Kind, number: i32) -> Result {
        if self.by_number.len() >= self.sweep_at {
            self.by_number.retain(|_, key| key.used.strong_count() > 0);
            self.sweep_at = 2 * self.by_number.len();
        }
        let Some(key) = self.by_number.get_mut(&number).filter(|key| key.kind == kind && key.used.strong_count() > 0)
        else {
            return bad_key(kind, number);
        };
        key.live = None;
        Ok(())
    }

    pub(crate) fn get(&self, kind: Kind, number: i32) -> Result<Arc<Key>> {
        let live = self.by_number.get(&number).filter(|key| key.kind == kind).and_then(|key| key.live.clone());
        live.map_or_else(|| bad_key(kind, number), Ok)
    }
}

/// An attribute holds its key, and so outlives the freeing of that.
#[derive(Clone)]
struct Attribute {
    key: Arc<Key>,
    value: Value,
}

#[derive(Default)]
struct List {
    /// Each with its key in `by_age`.
    by_key: BTreeMap<KeyId, (u64, Attribute)>,
    by_age: BTreeMap<u64, KeyId>,
}

impl List {
    fn take(&mut self, key: KeyId) -> Option<Attribute> {
        let (serial, attribute) = self.by_key.remove(&key)?;
        self.by_age.remove(&serial);
        Some(attribute)
    }

    fn oldest_first(&self) -> Vec<Attribute> {
        self.by_age.values().map(|key| self.by_key[key].1.clone()).collect()
    }
}

/// The attributes of one object. The `owner` that the methods take is that object, for the callbacks.
#[derive(Default)]
pub struct Attributes(Mutex<List>);

impl Attributes {
    fn list(&self) -> MutexGuard<'_, List> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn replace(&self, new: Attribute) -> Option<Value> {
        let mut list = self.list();
        let old = list.take(new.key.id);
        let serial = list.by_age.last_key_value().map_or(0, |(newest, _)| newest + 1);
        list.by_age.insert(serial, new.key.id);
        list.by_key.insert(new.key.id, (serial, new));
        old.map(|old| old.value)
    }

    pub(crate) fn key(&self, id: KeyId) -> Option<Arc<Key>> {
        self.list().by_key.get(&id).map(|(_, attribute)| attribute.key.clone())
    }

    /// The value under `key`, if it is a `T`.
    pub fn get<T: Any + Send + Sync>(&self, key: KeyId) -> Option<Arc<T>> {
        self.list().by_key.get(&key)?.1.value.clone().downcast().ok()
    }

    /// Keeps `value`, and returns the one that it replaces.
    pub fn set(&self, owner: Object, key: Arc<Key>, value: Value) -> Result<Option<Value>> {
        let deleted = if key.delete.is_some() { self.delete(owner, key.id)? } else { None };
        Ok(self.replace(Attribute { key, value }).or(deleted))
    }

    /// Takes a value off while its callback runs, and puts it back if the callback refuses.
    pub fn delete(&self, owner: Object, key: KeyId) -> Result<Option<Value>> {
        let Some(attribute) = self.list().take(key) else { return Ok(None) };
        if let Some(Err(refusal)) = attribute.key.delete.as_ref().map(|delete| delete(owner, &attribute.value)) {
            self.replace(attribute);
            return Err(refusal);
        }
        Ok(Some(attribute.value))
    }

    /// Deletes the values, newest first, until a callback refuses.
    pub fn delete_all(&self, owner: Object) -> Result {
        let newest = || self.list().by_age.last_key_value().map(|(_, &key)| key);
        while let Some(key) = newest() {
            self.delete(owner, key)?;
        }
        Ok(())
    }

    /// Gives `copies` what the copy callbacks make of the values, until one fails.
    pub fn copy_to(&self, owner: Object, copies: &Self) -> Result {
        let originals = self.list().oldest_first();
        for Attribute { key, value } in originals {
            if let Some(value) = (key.copy)(owner, &value)? {
                copies.replace(Attribute { key, value });
            }
        }
        Ok(())
    }
}
