//! Gets the trace and the profile out of a rank that may end at any moment.
//!
//! A thread sends them at intervals. An exit, or one of the usual fatal signals, waits for its next rounds.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{io, mem, ptr, thread};

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGPIPE, SIGQUIT, SIGSEGV, SIGTERM};
use rankwire_diagnose::fatal;

/// The time between the rounds of a trace, which `SIGKILL` loses, and between those of a process that is ending.
pub(super) const SEND_EVERY: Duration = Duration::from_millis(20);
/// Two rounds send all of this rank's. After a third, the other ranks have sent theirs too.
const LAST_ROUNDS: u32 = 3;
/// A process that is ending waits no longer, as the sender may need a lock that a crashed thread holds.
const LONGEST_LINGER: Duration = Duration::from_millis(250);
const NAP: Duration = Duration::from_millis(5);
const SIGNALS: [c_int; 10] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE];
/// These come again by themselves when a handler returns, unless a process sent them.
const FAULTS: [c_int; 4] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL];
/// A program that handles one of these usually goes on, so its handler is left alone.
const SURVIVABLE: [c_int; 3] = [SIGHUP, SIGQUIT, SIGPIPE];

/// The process whose thread sends, or 0.
static SENDER: AtomicU32 = AtomicU32::new(0);
static ROUNDS: AtomicU32 = AtomicU32::new(0);
static SENDING_THREAD: OnceLock<thread::Thread> = OnceLock::new();
/// How many threads wait for the last rounds.
static LINGERING: AtomicU32 = AtomicU32::new(0);
static EARLIER_ACTIONS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

/// Waits until what has been recorded has left, if anything is. A signal handler may call it.
pub(crate) extern "C" fn linger() {
    LINGERING.fetch_add(1, Ordering::AcqRel);
    let first = ROUNDS.load(Ordering::Acquire);
    wake();
    for _ in 0..LONGEST_LINGER.as_millis() / NAP.as_millis() {
        let is_done = ROUNDS.load(Ordering::Acquire).wrapping_sub(first) >= LAST_ROUNDS;
        if is_done || SENDER.load(Ordering::Acquire) != std::process::id() {
            break;
        }
        thread::sleep(NAP);
    }
    LINGERING.fetch_sub(1, Ordering::AcqRel);
}

/// Starts the next round now. On Linux that is an atomic exchange and a futex, so a signal handler may call it.
pub(super) fn wake() {
    SENDING_THREAD.get().inspect(|thread| thread.unpark());
}

fn earlier_action(signal: c_int) -> Option<&'static libc::sigaction> {
    EARLIER_ACTIONS.get()?.get(SIGNALS.iter().position(|&it| it == signal)?)
}

/// Lingers, and leaves the signal to the action that it had before.
extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    linger();
    // SAFETY: the action is one that the kernel gave, and `info` is the kernel's.
    unsafe {
        libc::sigaction(signal, earlier_action(signal).unwrap_or(&mem::zeroed()), ptr::null_mut());
        if (*info).si_code <= 0 || !FAULTS.contains(&signal) {
            libc::raise(signal);
        }
    }
}

/// The address of the handler that is installed here.
fn signal_handler() -> usize {
    on_signal as *const () as usize
}

/// The handler that is `installed` for `signal`, or if that is one of Rankwire's, the one that it passes the signal on to.
pub(crate) fn programs_handler(signal: c_int, installed: usize) -> usize {
    let earlier = earlier_action(signal).filter(|_| installed == signal_handler());
    fatal::programs_handler(signal, earlier.map_or(installed, |action| action.sa_sigaction))
}

/// `send` is told whether the process is ending, and says how long to wait, if there is more to come.
pub(super) fn ensure(send: fn(bool) -> Option<Duration>) -> io::Result<()> {
    SENDER.store(std::process::id(), Ordering::Release);
    let spawned = rankwire_transport::spawn_background("rankwire-trace", move || {
        SENDING_THREAD.get_or_init(thread::current);
        let is_ending = || LINGERING.load(Ordering::Acquire) > 0;
        while let Some(wait) = send(is_ending()) {
            ROUNDS.fetch_add(1, Ordering::Release);
            if is_ending() { thread::sleep(SEND_EVERY) } else { thread::park_timeout(wait) }
        }
        SENDER.store(0, Ordering::Release);
    });
    spawned.inspect_err(|_| SENDER.store(0, Ordering::Release))?;
    fatal::ensure_signal_stack();
    // SAFETY: all zeros are a valid action, and both handlers have the types that their flags say.
    unsafe {
        let mut ours: libc::sigaction = mem::zeroed();
        ours.sa_sigaction = signal_handler();
        let earlier = SIGNALS.map(|signal| {
            let mut earlier = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut earlier);
            earlier
        });
        for (signal, earlier) in SIGNALS.into_iter().zip(EARLIER_ACTIONS.get_or_init(|| earlier)) {
            let handler = earlier.sa_sigaction;
            if handler == libc::SIG_DFL || handler != libc::SIG_IGN && !SURVIVABLE.contains(&signal) {
                ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | earlier.sa_flags & libc::SA_RESTART;
                libc::sigaction(signal, &ours, ptr::null_mut());
            }
        }
        libc::atexit(linger);
    }
    Ok(())
}
