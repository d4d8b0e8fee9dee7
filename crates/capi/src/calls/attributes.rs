//! Attributes and their keys, for any kind of object. No lock is held while a callback runs, since it may call MPI.
#![allow(unsafe_code)]

use crate::abi::*;
use crate::failure::{Failure, Result, fail};
use crate::table::lock;
use std::collections::BTreeMap;
use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, Weak};

type CopyCallback<H> = unsafe extern "C" fn(H, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;
type DeleteCallback<H> = unsafe extern "C" fn(H, c_int, *mut c_void, *mut c_void) -> c_int;

/// Shared by all kinds of object, so that a key of one kind is never valid for another. It starts above the values that
/// the ABI keeps for predefined keys.
static NEXT_KEY: AtomicI32 = AtomicI32::new(0x2000);

struct Key<H> {
    number: c_int,
    copy: Option<CopyCallback<H>>,
    delete: Option<DeleteCallback<H>>,
    extra_state: usize,
}

/// An attribute carries its key's callbacks, so it outlives the freeing of the key.
#[derive(Clone)]
struct Attribute<H> {
    key: Arc<Key<H>>,
    value: usize,
}

impl<H: Handle> Attribute<H> {
    /// The attribute that a duplicate of `object` gets, if any.
    fn copy(self, object: H) -> Result<Option<Self>> {
        let Some(callback) = self.key.copy else { return Ok(None) };
        if callback as usize == COMM_DUP_FN {
            return Ok(Some(self));
        }
        let (mut value, mut flag) = (0_usize, 0);
        let (key, out) = (self.key, (&raw mut value).cast());
        // SAFETY: the program gave this function for just this call.
        match unsafe { callback(object, key.number, pointer(key.extra_state), pointer(self.value), out, &mut flag) } {
            SUCCESS => Ok((flag != 0).then_some(Self { key, value })),
            code => fail!(code, "the copy callback of attribute key {} returned {code}", key.number),
        }
    }

    fn delete(&self, object: H) -> Result {
        let Some(callback) = self.key.delete else { return Ok(()) };
        // SAFETY: the program gave this function for just this call.
        match unsafe { callback(object, self.key.number, pointer(self.value), pointer(self.key.extra_state)) } {
            SUCCESS => Ok(()),
            code => fail!(code, "the delete callback of attribute key {} returned {code}", self.key.number),
        }
    }
}

/// The keys and attributes of all objects whose handles have type `H`. The caller checks that an object exists.
pub(crate) struct Attributes<H> {
    keys: Mutex<BTreeMap<c_int, Arc<Key<H>>>>,
    /// Freed keys that attributes still use. Delete callbacks commonly free their own key, once for each attribute.
    lingering: Mutex<Vec<Weak<Key<H>>>>,
    /// Each object's attributes, oldest first.
    objects: Mutex<BTreeMap<H, Vec<Attribute<H>>>>,
}

impl<H: Handle + Ord> Attributes<H> {
    pub(crate) const fn new() -> Self {
        Self {
            keys: Mutex::new(BTreeMap::new()),
            lingering: Mutex::new(Vec::new()),
            objects: Mutex::new(BTreeMap::new()),
        }
    }

    pub(crate) fn create_key(
        &self,
        copy: Option<CopyCallback<H>>,
        delete: Option<DeleteCallback<H>>,
        key: &Cell<c_int>,
        extra_state: *mut c_void,
    ) -> Result {
        let Ok(number) = NEXT_KEY.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |next| next.checked_add(1)) else {
            fail!(ERR_OTHER, "all attribute keys have been used")
        };
        lock(&self.keys)
            .insert(number, Arc::new(Key { number, copy, delete, extra_state: extra_state.expose_provenance() }));
        key.set(number);
        Ok(())
    }

    pub(crate) fn free_key(&self, key: &Cell<c_int>) -> Result {
        let mut lingering = lock(&self.lingering);
        lingering.retain(|freed| freed.strong_count() > 0);
        match lock(&self.keys).remove(&key.get()) {
            Some(freed) => lingering.push(Arc::downgrade(&freed)),
            None if lingering.iter().filter_map(Weak::upgrade).any(|freed| freed.number == key.get()) => {}
            None => return Err(Self::bad_key(key.get())),
        }
        key.set(KEYVAL_INVALID);
        Ok(())
    }

    fn bad_key(key: c_int) -> Failure {
        Failure::new(
            ERR_KEYVAL,
            format_args!("{key} is not a key that the program made for an {}, or has been freed", H::TYPE),
        )
    }

    fn key(&self, number: c_int) -> Result<Arc<Key<H>>> {
        lock(&self.keys).get(&number).cloned().ok_or_else(|| Self::bad_key(number))
    }

    /// The attribute that `object` has under a key, which must be valid if there is none.
    fn find(&self, object: H, key: c_int) -> Result<Option<Attribute<H>>> {
        let found = lock(&self.objects).get(&object).and_then(|all| all.iter().find(|a| a.key.number == key).cloned());
        if found.is_none() {
            self.key(key)?;
        }
        Ok(found)
    }

    fn push(&self, object: H, attribute: Attribute<H>) {
        lock(&self.objects).entry(object).or_default().push(attribute);
    }

    /// Takes the attribute off while its callback runs, and puts it back if the callback refuses.
    fn remove(&self, object: H, attribute: Attribute<H>) -> Result {
        if let Some(all) = lock(&self.objects).get_mut(&object) {
            all.retain(|other| other.key.number != attribute.key.number);
        }
        attribute.delete(object).inspect_err(|_| self.push(object, attribute))
    }

    pub(crate) fn get(&self, object: H, key: c_int, value: &Cell<*mut c_void>, flag: &Cell<c_int>) -> Result {
        let found = self.find(object, key)?;
        flag.set(found.is_some().into());
        if let Some(attribute) = found {
            value.set(pointer(attribute.value));
        }
        Ok(())
    }

    pub(crate) fn set(&self, object: H, key: c_int, value: *mut c_void) -> Result {
        let old = self.find(object, key)?;
        let key = old.as_ref().map_or_else(|| self.key(key), |old| Ok(old.key.clone()))?;
        old.map_or(Ok(()), |old| self.remove(object, old))?;
        self.push(object, Attribute { key, value: value.expose_provenance() });
        Ok(())
    }

    pub(crate) fn delete(&self, object: H, key: c_int) -> Result {
        self.find(object, key)?.map_or(Ok(()), |attribute| self.remove(object, attribute))
    }

    /// Gives `duplicate` what the copy callbacks make of the attributes of `object`. If one fails, it gets nothing.
    pub(crate) fn copy_all(&self, object: H, duplicate: H) -> Result {
        let originals = lock(&self.objects).get(&object).cloned().unwrap_or_default();
        let copied = originals.into_iter().try_for_each(|original| {
            original.copy(object).map(|copy| copy.into_iter().for_each(|copy| self.push(duplicate, copy)))
        });
        // The failure to report is the first, so one in cleaning up only ends the cleaning.
        if copied.is_err() && self.delete_all(duplicate).is_err() {
            lock(&self.objects).remove(&duplicate);
        }
        copied
    }

    /// Deletes the attributes of `object`, newest first, until a callback refuses.
    pub(crate) fn delete_all(&self, object: H) -> Result {
        let newest = || lock(&self.objects).get(&object)?.last().cloned();
        while let Some(attribute) = newest() {
            self.remove(object, attribute)?;
        }
        lock(&self.objects).remove(&object);
        Ok(())
    }
}
