//! The ends of a process: its exit, and the abort of its job.

use std::sync::{Mutex, OnceLock};

use super::locked;

type Handler = fn(i32);

/// Each with the process that gave it. The C library calls `run_latest` once for each.
static HANDLERS: Mutex<Vec<(u32, Handler)>> = Mutex::new(Vec::new());

static BEFORE_ABORT: OnceLock<fn()> = OnceLock::new();

/// Has [`abort`] call `hook` first. A process has one hook.
pub(crate) fn before_abort(hook: fn()) {
    BEFORE_ABORT.get_or_init(|| hook);
}

/// Ends the whole job with `code`, saying `message` once.
pub fn abort(code: i32, message: &str) -> ! {
    BEFORE_ABORT.get().inspect(|hook| hook());
    rankwire_diagnose::on_large_stack(|| rankwire_bootstrap::abort(code, message))
}

/// Has `handler` called with the status when this process exits, but not when a forked child does. Only glibc tells
/// the status; elsewhere it reads as 0.
pub fn at_exit(handler: Handler) {
    locked(&HANDLERS).push((std::process::id(), handler));
    register();
}

/// If this is the process's first thread, has `handler` called should it leave by `pthread_exit`, but not in a forked
/// child. The destructor of a `thread_local!` would not run then.
pub fn at_main_thread_exit(handler: fn()) {
    unsafe extern "C" fn run(value: *mut libc::c_void) {
        // SAFETY: it is the box below, and a key's destructor runs once.
        let (process, handler) = *unsafe { Box::from_raw(value.cast::<(u32, fn())>()) };
        if process == std::process::id() {
            handler();
        }
    }
    let mut key = 0;
    // SAFETY: the key is writable, and is given the value that its destructor expects.
    unsafe {
        if libc::syscall(libc::SYS_gettid) as u32 == std::process::id()
            && libc::pthread_key_create(&mut key, Some(run)) == 0
        {
            libc::pthread_setspecific(key, Box::into_raw(Box::new((std::process::id(), handler))).cast());
        }
    }
}

fn run_latest(status: i32) {
    let latest = locked(&HANDLERS).pop();
    if let Some((_, handler)) = latest.filter(|&(process, _)| process == std::process::id()) {
        handler(status);
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn register() {
    use std::ffi::{c_int, c_void};

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        run_latest(status);
    }
    // SAFETY: the handler has the declared type, and ignores its argument.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn register() {
    extern "C" fn handler() {
        run_latest(0);
    }
    // SAFETY: the handler has the declared type.
    unsafe { libc::atexit(handler) };
}
