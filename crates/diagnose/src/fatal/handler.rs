//! The handler, and its place among the program's.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering};
use core::time::Duration;
use core::{mem, ptr};
use std::sync::OnceLock;
use std::vec::Vec;

use super::context::{interruption, is_fault};
use super::{CRASHES, Reporting, copy};
use crate::{module_at, on_large_stack, threads};

/// How long a death may be put off, in seconds. A large program's debug information takes one or two to read.
const PATIENCE: u32 = 4;
/// Many times what the kernel's frame and the handler need, as a handler of the program's may run there too.
const SIGNAL_STACK_BYTES: usize = 256 << 10;

struct Installed {
    reporting: Reporting,
    /// A forked child inherits the handler, but is no rank.
    process: u32,
    earlier_actions: Vec<(c_int, libc::sigaction)>,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

fn our_handler() -> usize {
    on_signal as *const () as usize
}

fn current_action(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros are a valid action, and the call only fills it.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

/// The handler that is `installed` for `signal`, or if that is this module's, the one that it has replaced.
pub fn programs_handler(signal: c_int, installed: usize) -> usize {
    earlier_action(signal).filter(|_| installed == our_handler()).map_or(installed, |action| action.sa_sigaction)
}

fn earlier_action(signal: c_int) -> Option<&'static libc::sigaction> {
    INSTALLED.get()?.earlier_actions.iter().find(|it| it.0 == signal).map(|it| &it.1)
}

/// Gives this thread a stack for handlers, if it has none, so that one can run when its own has overflowed.
pub fn ensure_signal_stack() {
    // SAFETY: all zeros are a valid description, and the memory is never unmapped or used otherwise.
    unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        if libc::sigaltstack(ptr::null(), &mut stack) == 0 && stack.ss_flags & libc::SS_DISABLE != 0 {
            let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            let memory = libc::mmap(ptr::null_mut(), SIGNAL_STACK_BYTES, access, kind, -1, 0);
            if memory != libc::MAP_FAILED {
                (stack.ss_sp, stack.ss_size, stack.ss_flags) = (memory, SIGNAL_STACK_BYTES, 0);
                libc::sigaltstack(&stack, ptr::null_mut());
            }
        }
    }
}

/// Rust's library is linked into the same executable as this code.
fn is_rusts_or_gfortrans(handler: usize) -> bool {
    let module = module_at(handler);
    module.starts_with("libgfortran") || module == module_at(our_handler())
}

/// Reports this process's fatal signals from now on. Only the first call counts.
pub fn install(reporting: Reporting) {
    let signals = CRASHES.into_iter().chain(reporting.on_termination.then_some(libc::SIGTERM));
    let is_free = |(signal, action): &(c_int, libc::sigaction)| match action.sa_sigaction {
        libc::SIG_DFL => true,
        libc::SIG_IGN => false,
        handler => {
            CRASHES.contains(signal) && action.sa_flags & libc::SA_RESETHAND == 0 && is_rusts_or_gfortrans(handler)
        }
    };
    let earlier_actions =
        Vec::from_iter(signals.clone().map(|signal| (signal, current_action(signal))).filter(is_free));
    if INSTALLED
        .set(Installed { reporting, process: std::process::id(), earlier_actions: earlier_actions.clone() })
        .is_err()
    {
        return;
    }
    ensure_signal_stack();
    for (signal, mut action) in earlier_actions {
        action.sa_sigaction = our_handler();
        action.sa_flags |= libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        // SAFETY: the action is the kernel's, with a handler of the type that the flags say.
        unsafe {
            libc::sigaddset(&mut action.sa_mask, libc::SIGTERM);
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

extern "C-unwind" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: `info` and `context` are the kernel's, and an earlier handler has the type that its flags say.
    unsafe {
        let errno = *libc::__errno_location();
        let current = current_action(signal);
        if current.sa_sigaction == our_handler() && current.sa_flags & libc::SA_SIGINFO == 0 {
            // The program has put the handler back with `signal`, so it gets no details until its flags are back too.
            reinstall(signal);
            libc::raise(signal);
        } else if let Some(earlier) = earlier_action(signal).filter(|action| action.sa_sigaction != libc::SIG_DFL) {
            match earlier.sa_flags & libc::SA_SIGINFO {
                0 => mem::transmute::<usize, extern "C-unwind" fn(c_int)>(earlier.sa_sigaction)(signal),
                _ => mem::transmute::<usize, extern "C-unwind" fn(c_int, *mut libc::siginfo_t, *mut c_void)>(
                    earlier.sa_sigaction,
                )(signal, info, context),
            }
            if current_action(signal).sa_sigaction == libc::SIG_DFL {
                report(signal, info, context);
            }
        } else if current.sa_sigaction == our_handler() {
            report(signal, info, context);
            libc::signal(signal, libc::SIG_DFL);
            if !is_fault(signal, &*info) {
                libc::raise(signal);
            }
        } else if [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL].contains(&signal) {
            // A later handler passes on what it cannot deal with, perhaps with only the number. The fault comes again.
            reinstall(signal);
        }
        *libc::__errno_location() = errno;
    }
}

/// # Safety
/// The signal is one that has had the handler before.
unsafe fn reinstall(signal: c_int) {
    // SAFETY: all zeros are a valid action, and the handler has the type that the flags say.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (our_handler(), libc::SA_SIGINFO | libc::SA_ONSTACK);
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}

/// Only the first thread to come reports. The others wait for it, or they would end the process.
///
/// # Safety
/// The arguments are the kernel's.
unsafe fn report(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    const NAP: Duration = Duration::from_millis(10);

    let Some(Installed { reporting, .. }) = INSTALLED.get().filter(|it| it.process == std::process::id()) else {
        return;
    };
    if HAS_BEGUN.swap(true, Ordering::AcqRel) {
        let naps = 0..Duration::from_secs(PATIENCE.into()).as_millis() / NAP.as_millis();
        return naps.take_while(|_| !IS_OVER.load(Ordering::Acquire)).for_each(|_| std::thread::sleep(NAP));
    }
    let thread = threads::current();
    let described = copy::run(PATIENCE, &|publish| {
        on_large_stack(|| {
            // SAFETY: passed on to the caller, and the copy never returns. It has nothing to tell of its own failures.
            let interruption = unsafe {
                libc::close(libc::STDERR_FILENO);
                interruption(signal, thread, &*info, &mut *context.cast())
            };
            (reporting.describe)(&interruption, publish);
        });
    });
    match described {
        Some(words) => (reporting.deliver)(words),
        None if signal != libc::SIGTERM => _ = copy::run(1, &|_| on_large_stack(write_addresses)),
        None => {}
    }
    IS_OVER.store(true, Ordering::Release);
}

/// For when the heap is unusable, as it is if the allocator has aborted.
fn write_addresses() {
    #[cfg(target_env = "gnu")]
    {
        const TITLE: &str =
            "rankwire: a rank has crashed, and its source lines cannot be read; addr2line takes these:\n";
        let (mut addresses, mut count) = ([ptr::null_mut(); 48], 0);
        // SAFETY: the copy has one thread, and the last call reads `count` addresses.
        unsafe {
            libc::write(libc::STDERR_FILENO, TITLE.as_ptr().cast(), TITLE.len());
            backtrace::trace_unsynchronized(|frame| {
                (addresses[count], count) = (frame.ip(), count + 1);
                count < addresses.len()
            });
            libc::backtrace_symbols_fd(addresses.as_ptr(), count as c_int, libc::STDERR_FILENO);
        }
    }
}
