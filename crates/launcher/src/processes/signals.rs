//! Signals as events to read, and their names.

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1, SIGUSR2, c_int};
use rustix::process::{self, Pid, Signal};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};

/// What a signal asks of the launcher.
pub enum Notice {
    ChildEnded,
    /// End the job.
    Stop {
        signal: Signal,
        sender: Sender,
    },
    /// Give the ranks this signal, which batch systems send to ask for a checkpoint.
    Forward(Signal),
    /// The terminal suspends the job, as Ctrl-Z does.
    Suspend,
    Continue,
}

/// Where a signal to stop came from.
#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    /// The ranks on this host have had it too.
    Terminal,
    /// The guard has passed on one that it got.
    Guard,
    /// The guard has been killed.
    DeadGuard,
    Other,
}

/// The signals that the launcher handles. They are blocked, in this process and those it forks, until read.
pub struct Signals {
    file: File,
    /// The process that caught them first.
    guard: Pid,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self { file: Self::open(&[])?, guard: process::getpid() })
    }

    /// For a process that must go on beating while the rest of its group is suspended.
    pub fn catch_suspension_too(&self) -> io::Result<Self> {
        Ok(Self { file: Self::open(&[SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT])?, guard: self.guard })
    }

    fn open(more: &[c_int]) -> io::Result<File> {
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
                descriptor => Ok(File::from_raw_fd(descriptor)),
            }
        }
    }

    /// Waits for the next signal to the calling process.
    pub fn next(&self) -> io::Result<Notice> {
        let mut bytes = [0; size_of::<libc::signalfd_siginfo>()];
        (&self.file).read_exact(&mut bytes)?;
        // SAFETY: the structure is made of integers, so any bytes are a value of it.
        let info: libc::signalfd_siginfo = unsafe { std::mem::transmute(bytes) };
        let signal = Signal::from_named_raw(info.ssi_signo as c_int).ok_or(io::ErrorKind::InvalidData)?;
        Ok(match signal.as_raw() {
            SIGCHLD => Notice::ChildEnded,
            SIGUSR1 | SIGUSR2 => Notice::Forward(signal),
            SIGTSTP | SIGTTIN | SIGTTOU => Notice::Suspend,
            SIGCONT => Notice::Continue,
            _ => Notice::Stop { signal, sender: self.sender(&info) },
        })
    }

    /// Meaningful in the guard's child.
    fn sender(&self, info: &libc::signalfd_siginfo) -> Sender {
        if process::getppid() != Some(self.guard) {
            Sender::DeadGuard
        } else if info.ssi_code == libc::SI_KERNEL {
            Sender::Terminal
        } else if info.ssi_pid == self.guard.as_raw_pid() as u32 {
            Sender::Guard
        } else {
            Sender::Other
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

fn empty_set() -> libc::sigset_t {
    // SAFETY: on Linux a signal set is a bitmap, and all zeros is the empty one.
    unsafe { std::mem::zeroed() }
}

/// Undoes [`Signals::catch`], but for `blocked`. May be called between `fork` and `exec`.
pub fn block_only(blocked: &[Signal]) {
    let mut set = empty_set();
    // SAFETY: the set is valid, and the old one is not asked for.
    unsafe {
        for signal in blocked {
            libc::sigaddset(&mut set, signal.as_raw());
        }
        libc::sigprocmask(libc::SIG_SETMASK, &set, std::ptr::null_mut());
    }
}

/// Ends this process by SIGINT, which is how a shell learns that it should stop its script too.
pub fn die_of_interrupt() {
    block_only(&[]);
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
