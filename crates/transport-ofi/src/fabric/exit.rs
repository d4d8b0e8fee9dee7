//! Keeps the transport's threads out of libfabric once the process is exiting, because its destructor frees the providers.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

/// A forked child may count a thread that it does not have, so the wait for them is bounded.
const MOST_MILLISECONDS: u32 = 1000;

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static THREADS_INSIDE: AtomicU32 = AtomicU32::new(0);

/// Exit handlers run before the destructors of libraries.
pub(super) fn watch_for_exit() {
    extern "C" fn handler() {
        IS_EXITING.store(true, SeqCst);
        let waits = (0..MOST_MILLISECONDS).take_while(|_| THREADS_INSIDE.load(SeqCst) > 0);
        waits.for_each(|_| std::thread::sleep(Duration::from_millis(1)));
    }
    // SAFETY: the handler has the declared type.
    unsafe { libc::atexit(handler) };
}

/// Does a background thread's `work`, unless it is too late.
pub(crate) fn unless_exiting(work: impl FnOnce()) {
    THREADS_INSIDE.fetch_add(1, SeqCst);
    if !IS_EXITING.load(SeqCst) {
        work();
    }
    THREADS_INSIDE.fetch_sub(1, SeqCst);
}
