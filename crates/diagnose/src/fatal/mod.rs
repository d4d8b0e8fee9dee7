//! Lets a process say where it was when a crash or `SIGTERM` ended it.
//!
//! A signal that already has a handler is left alone, since runtimes and sanitizers go on after faults, or explain them
//! better. The exceptions are the handlers that Rust and gfortran give every program. They run first, and what they give
//! up on is reported.

#[allow(unsafe_code)]
mod context;
#[allow(unsafe_code)]
mod copy;
#[allow(unsafe_code)]
mod handler;
mod words;

use core::ffi::c_int;

pub use copy::Publish;
pub use handler::{ensure_signal_stack, install, programs_handler};
pub use words::describe_crash;

const CRASHES: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];

/// What an instruction tried to do with a bad address.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
enum Fault {
    Read,
    Write,
    Call,
    /// A read or a write.
    #[cfg_attr(target_arch = "x86_64", allow(dead_code))]
    Unknown,
}

/// A fatal signal, and what it has interrupted.
pub struct Interruption {
    signal: c_int,
    thread: u32,
    instruction: usize,
    access: Option<(Fault, usize)>,
}

impl Interruption {
    /// Whether it is a crash, and not `SIGTERM`.
    pub fn is_crash(&self) -> bool {
        self.signal != libc::SIGTERM
    }

    /// The name of the signal.
    pub fn name(&self) -> &'static str {
        match self.signal {
            libc::SIGSEGV => "SIGSEGV (segmentation fault)",
            libc::SIGBUS => "SIGBUS (bus error)",
            libc::SIGFPE => "SIGFPE (arithmetic error)",
            libc::SIGILL => "SIGILL (illegal instruction)",
            libc::SIGABRT => "SIGABRT (aborted)",
            _ => "SIGTERM (terminated)",
        }
    }

    /// The kernel's number for the interrupted thread, in the process and not in its copy.
    pub fn thread(&self) -> u32 {
        self.thread
    }

    /// The interrupted thread's.
    pub fn stack(&self) -> crate::Stack {
        crate::Stack::interrupted_at(self.instruction)
    }
}

/// What a process does about a fatal signal.
#[derive(Clone, Copy)]
pub struct Reporting {
    /// Runs in a copy of the process that has only the interrupted thread, and may hang or crash. So it should publish
    /// what it has before each step that is less sure.
    pub describe: fn(&Interruption, Publish<'_>),
    /// Gets what was published last, in the handler. It must not allocate, or wait for a lock.
    pub deliver: fn(&[u8]),
    /// Whether `SIGTERM` is reported too.
    pub on_termination: bool,
}
