//! Keeps the buffers of requests that were dropped while pending, so that a drop never has to wait.

use std::mem::{MaybeUninit, take};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rankwire_engine::{RequestId, RequestState};

use crate::request::extras::Extras;
use crate::runtime::lifecycle::Permit;

/// Buffers of a type that has been forgotten, lifetimes and all.
struct Erased {
    buffers: *mut (),
    release: unsafe fn(*mut ()),
}

// SAFETY: `keep` asks for buffers that any thread which calls the engine may drop.
unsafe impl Send for Erased {}

impl Drop for Erased {
    fn drop(&mut self) {
        // SAFETY: `keep` made the two for each other.
        unsafe { (self.release)(self.buffers) }
    }
}

unsafe fn release<B>(buffers: *mut ()) {
    // SAFETY: `keep` boxed initialized buffers of this type.
    unsafe { Box::from_raw(buffers.cast::<MaybeUninit<B>>()).assume_init_drop() }
}

struct Abandoned {
    request: RequestId,
    /// A scope will finish the request, and report its error.
    scoped: bool,
    _buffers: Erased,
    _extras: Option<Extras>,
}

static ABANDONED: Mutex<Vec<Abandoned>> = Mutex::new(Vec::new());

/// Nothing is dropped under this lock, as a destructor may abandon another request.
fn list() -> MutexGuard<'static, Vec<Abandoned>> {
    ABANDONED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Drops `buffers` at some time after `request` has ended.
///
/// # Safety
/// They are initialized, and can be dropped by any thread that may call the engine, after any borrow in them has
/// ended.
#[cold]
pub(super) unsafe fn keep<B>(
    permit: Permit<'_>,
    request: RequestId,
    scoped: bool,
    buffers: MaybeUninit<B>,
    extras: Option<Extras>,
) {
    let buffers = Erased { buffers: Box::into_raw(Box::new(buffers)).cast(), release: release::<B> };
    let mut list = list();
    list.push(Abandoned { request, scoped, _buffers: buffers, _extras: extras });
    // Sweeping only at these lengths keeps a long list from being walked at every drop.
    if list.len().is_power_of_two() {
        let all = take(&mut *list);
        drop(list);
        sweep(permit, all);
    }
}

fn sweep(permit: Permit<'_>, all: Vec<Abandoned>) {
    // It fails only after finalizing, when nothing is in use.
    let Ok(mut engine) = permit.engine() else { return };
    let (pending, ended): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|one| engine.state(one.request).is_ok_and(|state| one.scoped || state == RequestState::Pending));
    for one in &ended {
        let _ = engine.free_request(one.request);
    }
    drop(engine);
    list().extend(pending);
}

/// For when the world is finalized. A session's requests go on, and cannot be told from the rest.
pub(crate) fn release_all() {
    let all = take(&mut *list());
    if rankwire_engine::has_had_sessions() {
        list().extend(all);
    }
}
