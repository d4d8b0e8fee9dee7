//! The C library's streams, which belong to the user's program.

use std::io::Write;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

/// Ample for writing out buffers, yet an abort still ends the job within a second.
const FLUSH_PATIENCE: Duration = Duration::from_millis(500);

unsafe extern "C" {
    static stdin: *mut libc::FILE;
    static stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
    fn ftrylockfile(stream: *mut libc::FILE) -> libc::c_int;
    fn funlockfile(stream: *mut libc::FILE);
}

/// Makes the standard streams behave as at a terminal, though output is a pipe to the launcher: lines appear when
/// printed, are not lost when the job is killed, and a prompt is flushed by reading input.
pub(crate) fn buffer_by_line() {
    const SIZE: usize = libc::BUFSIZ as usize;
    // On the heap, to outlast an unloading of this library. Under valgrind glibc forgets it at exit, and without this
    // pointer it would be reported as a leak.
    static BUFFER: LazyLock<AtomicPtr<libc::c_char>> = LazyLock::new(|| vec![0; SIZE].leak().as_mut_ptr().into());
    // SAFETY: the standard streams always exist, and the new buffer is never freed. Both glibc and musl allow the mode
    // of a flushed output stream to change; for input only a flag changes, since no buffer is given.
    unsafe {
        // A buffer of one byte means that the program has turned buffering off.
        if __fbufsize(stdout) != 1 {
            libc::fflush(stdout);
            libc::setvbuf(stdout, BUFFER.load(Ordering::Relaxed), libc::_IOLBF, SIZE);
        }
        // A thread that is waiting for input holds the lock.
        if ftrylockfile(stdin) == 0 {
            if __fbufsize(stdin) != 1 {
                libc::setvbuf(stdin, std::ptr::null_mut(), libc::_IOLBF, 0);
            }
            funlockfile(stdin);
        }
    }
}

/// Writes out what C and Rust have buffered. Another thread does it, because a stream may be locked or full for ever.
pub(crate) fn flush() {
    fn flush_all() {
        // SAFETY: `stdout` always exists, and a null stream means all of them.
        unsafe {
            libc::fflush(stdout);
            libc::fflush(std::ptr::null_mut());
        }
        let _ = std::io::stdout().flush();
    }
    let (done, flushed) = mpsc::channel();
    let flusher = std::thread::Builder::new().spawn(move || {
        flush_all();
        done.send(())
    });
    match flusher {
        Ok(_) => drop(flushed.recv_timeout(FLUSH_PATIENCE)),
        Err(_) => flush_all(),
    }
}

/// Exits without running `atexit` handlers, which may call MPI.
pub(crate) fn exit_at_once(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}
