//! Runs code in a copy of a process that a signal has interrupted.
//!
//! That process may hold any lock, and its heap may be damaged, so it can neither allocate nor read debug information.
//! The copy tries. If it hangs or crashes, the process still dies of its own signal, and leaves the core that it would
//! have left.

use core::ffi::c_int;
use core::{mem, ptr, slice};

/// The longest result.
const ROOM: usize = 256 << 10;

#[repr(C)]
struct Shared {
    length: usize,
    bytes: [u8; ROOM],
}

/// Takes a result, in place of any earlier one.
pub type Publish<'a> = &'a mut dyn FnMut(&[u8]);

extern "C" fn give_up(_: c_int) {
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(1) }
}

/// Has the copy end in silence at a fault, or after `seconds`.
fn limit(seconds: u32) {
    // SAFETY: all zeros are a valid action and an empty set, and the handler has the type that the flags say.
    unsafe {
        let (mut action, mut signals): (libc::sigaction, libc::sigset_t) = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (give_up as *const () as usize, libc::SA_ONSTACK);
        for signal in super::CRASHES.into_iter().chain([libc::SIGALRM]) {
            libc::sigaction(signal, &action, ptr::null_mut());
            libc::sigaddset(&mut signals, signal);
        }
        libc::sigprocmask(libc::SIG_UNBLOCK, &signals, ptr::null_mut());
        libc::alarm(seconds);
    }
}

/// Gives the last result that `work` has published within `seconds`. It only makes system calls in this process.
pub(super) fn run(seconds: u32, work: &dyn Fn(Publish<'_>)) -> Option<&'static [u8]> {
    // SAFETY: the new memory is zeros, is never unmapped, and is read only once the copy has ended. Unlike `fork`, the
    // system call takes none of the C library's locks, and runs none of the program's handlers.
    unsafe {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        let memory = libc::mmap(ptr::null_mut(), size_of::<Shared>(), access, kind, -1, 0);
        let shared = (memory != libc::MAP_FAILED).then_some(memory.cast::<Shared>())?;
        match libc::syscall(libc::SYS_clone, libc::SIGCHLD as usize, 0usize, 0usize, 0usize, 0usize) as libc::pid_t {
            ..0 => return None,
            0 => {
                limit(seconds);
                work(&mut |result| {
                    if result.len() <= ROOM {
                        (&raw mut (*shared).bytes).cast::<u8>().copy_from(result.as_ptr(), result.len());
                        (*shared).length = result.len();
                    }
                });
                libc::_exit(0)
            }
            copy => while libc::waitpid(copy, ptr::null_mut(), 0) < 0 && *libc::__errno_location() == libc::EINTR {},
        }
        Some(slice::from_raw_parts((&raw const (*shared).bytes).cast(), (*shared).length)).filter(|it| !it.is_empty())
    }
}
