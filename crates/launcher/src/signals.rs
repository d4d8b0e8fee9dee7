//! Signals as events to read, and their names.

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1, SIGUSR2, c_int};
use rustix::process::Signal;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};

/// What a signal asks of the launcher.
pub enum Notice {
    ChildEnded,
    /// End the job. A signal from the terminal has reached the ranks already.
    Stop {
        signal: Signal,
        from_terminal: bool,
    },
    /// Give the ranks this signal, which batch systems send to ask for a checkpoint.
    Forward(Signal),
    /// The terminal suspends the job, as Ctrl-Z does.
    Suspend,
    Continue,
}

/// The signals that the launcher handles. They are blocked, in this process and those it forks, until read.
pub struct Signals(File);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        Self::catch_with(&[])
    }

    /// For a process that must go on beating while the rest of its group is suspended.
    pub fn catch_suspension_too() -> io::Result<Self> {
        Self::catch_with(&[SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT])
    }

    fn catch_with(more: &[c_int]) -> io::Result<Self> {
        // SAFETY: the set is initialised before use, no handler is installed, and the new descriptor has no other owner.
        unsafe {
            // An inherited SIG_IGN would discard the ranks' exit statuses.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            let mut set = empty_set();
            for &signal in [SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2].iter().chain(more) {
                libc::sigaddset(&mut set, signal);
            }
            // Under nohup, a hangup must stay ignored.
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(SIGHUP, std::ptr::null(), &mut action);
            if action.sa_sigaction != libc::SIG_IGN {
                libc::sigaddset(&mut set, SIGHUP);
            }
            libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(Self(File::from_raw_fd(descriptor))),
            }
        }
    }

    /// Waits for the next signal to the calling process.
    pub fn next(&self) -> io::Result<Notice> {
        let mut bytes = [0; size_of::<libc::signalfd_siginfo>()];
        (&self.0).read_exact(&mut bytes)?;
        // SAFETY: the structure is made of integers, so any bytes are a value of it.
        let info: libc::signalfd_siginfo = unsafe { std::mem::transmute(bytes) };
        let signal = Signal::from_named_raw(info.ssi_signo as c_int).ok_or(io::ErrorKind::InvalidData)?;
        Ok(match signal.as_raw() {
            SIGCHLD => Notice::ChildEnded,
            SIGUSR1 | SIGUSR2 => Notice::Forward(signal),
            SIGTSTP | SIGTTIN | SIGTTOU => Notice::Suspend,
            SIGCONT => Notice::Continue,
            _ => Notice::Stop { signal, from_terminal: info.ssi_code == libc::SI_KERNEL },
        })
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn empty_set() -> libc::sigset_t {
    // SAFETY: on Linux a signal set is a bitmap, and all zeros is the empty one.
    unsafe { std::mem::zeroed() }
}

/// Undoes [`Signals::catch`]. May be called between `fork` and `exec`.
pub fn unblock_all() {
    // SAFETY: the set is valid, and the old one is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &empty_set(), std::ptr::null_mut()) };
}

/// Ends this process by SIGINT, which is how a shell learns that it should stop its script too.
pub fn die_of_interrupt() {
    unblock_all();
    // SAFETY: restoring the default action installs no handler.
    unsafe {
        libc::signal(SIGINT, libc::SIG_DFL);
        libc::raise(SIGINT);
    }
}

/// A signal as users know it, such as `SIGSEGV (segmentation fault)`.
pub fn describe(signal: c_int) -> String {
    let known = match signal {
        SIGHUP => "SIGHUP (hangup)",
        SIGINT => "SIGINT (interrupt)",
        SIGQUIT => "SIGQUIT (quit)",
        libc::SIGILL => "SIGILL (illegal instruction)",
        libc::SIGTRAP => "SIGTRAP (breakpoint)",
        libc::SIGABRT => "SIGABRT (aborted)",
        libc::SIGBUS => "SIGBUS (bus error)",
        libc::SIGFPE => "SIGFPE (arithmetic error)",
        libc::SIGKILL => "SIGKILL (sent by someone, or by the system when out of memory)",
        SIGUSR1 => "SIGUSR1",
        libc::SIGSEGV => "SIGSEGV (segmentation fault)",
        SIGUSR2 => "SIGUSR2",
        libc::SIGPIPE => "SIGPIPE (broken pipe)",
        libc::SIGALRM => "SIGALRM (alarm)",
        SIGTERM => "SIGTERM (terminated)",
        libc::SIGXCPU => "SIGXCPU (processor time limit exceeded)",
        libc::SIGXFSZ => "SIGXFSZ (file size limit exceeded)",
        libc::SIGSYS => "SIGSYS (bad system call)",
        _ => return format!("signal {signal}"),
    };
    known.to_owned()
}
