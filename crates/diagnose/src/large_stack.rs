//! Stacks for work that needs more than the caller may have: a user-level thread's can be as small as 16 KiB.

use std::sync::Mutex;
use std::vec::Vec;

use corosensei::stack::DefaultStack;

/// About a Rust thread's, but too little for the kernel to back with a huge page.
const BYTES: usize = 1920 << 10;

/// Never waited for, since a signal handler or a forked child may abort while it is locked.
static SPARES: Mutex<Vec<DefaultStack>> = Mutex::new(Vec::new());

/// Runs `work` in this thread on a large stack, or on the caller's if there is no memory for one. Backtraces and panics
/// go on into the caller.
#[inline(never)]
pub fn on_large_stack<R>(work: impl FnOnce() -> R) -> R {
    let spare = SPARES.try_lock().ok().and_then(|mut spares| spares.pop());
    let Some(mut stack) = spare.or_else(|| DefaultStack::new(BYTES).ok()) else { return in_own_frame(work) };
    let result = corosensei::on_stack(&mut stack, work);
    if let Ok(mut spares) = SPARES.try_lock() {
        spares.push(stack);
    }
    result
}

/// Inlined, `work` would have its frame on the small stack whichever way it is run.
#[inline(never)]
fn in_own_frame<R>(work: impl FnOnce() -> R) -> R {
    work()
}
