//! A thread of the library's own, beside the program's.

use core::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle, Thread};
use std::{io, mem, process};

/// Starts a thread that takes no signals but faults, so that the program's handlers run where it expects them to.
pub fn spawn_background(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: both sets are writable, and `all` is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        // A fault in the program's buffer would end the process even if it were blocked, but with no report.
        libc::sigdelset(all.as_mut_ptr(), libc::SIGSEGV);
        libc::sigdelset(all.as_mut_ptr(), libc::SIGBUS);
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let thread = Builder::new().name(name.into()).spawn(work);
    // SAFETY: the call above, which cannot fail with these arguments, filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), core::ptr::null_mut()) };
    thread
}

/// A thread of [`spawn_background`] that is waited for when this is dropped. Its owner must have told it to end.
#[derive(Debug)]
pub struct BackgroundThread {
    thread: Option<JoinHandle<()>>,
    process: u32,
}

impl BackgroundThread {
    /// Starts it.
    pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        Ok(Self { thread: Some(spawn_background(name, work)?), process: process::id() })
    }

    /// Its handle, to unpark it with.
    pub fn thread(&self) -> Option<&Thread> {
        self.thread.as_ref().map(JoinHandle::thread)
    }

    /// Whether this process is a forked child, which does not have the thread.
    pub fn is_inherited(&self) -> bool {
        self.process != process::id()
    }
}

impl Drop for BackgroundThread {
    fn drop(&mut self) {
        match self.thread.take() {
            Some(thread) if !self.is_inherited() => _ = thread.join(),
            absent => mem::forget(absent),
        }
    }
}
