//! Whether the threads that are outside MPI could still act, and how much they do, as Linux tells it.

use core::time::Duration;
use std::format;
use std::fs::{read_dir, read_to_string};
use std::vec::Vec;

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGSYS, SIGTRAP, SIGXFSZ};

/// These come of what a running thread does. A handler for any other can wake a thread that nothing else would.
const FAULTS: [i32; 9] = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGSYS, SIGTRAP, SIGXFSZ];

/// Gives the program's handler for a signal from the one that is installed, which may be Rankwire's in front of it.
pub type ProgramsHandler = fn(i32, libc::sighandler_t) -> libc::sighandler_t;

fn has_waking_handler(programs_handler: ProgramsHandler) -> bool {
    (1..=libc::SIGRTMAX()).filter(|signal| !FAULTS.contains(signal)).any(|signal| {
        // SAFETY: all zeros are a valid action, and the call only fills it.
        let action = unsafe {
            let mut action: libc::sigaction = core::mem::zeroed();
            libc::sigaction(signal, core::ptr::null(), &mut action);
            action
        };
        ![libc::SIG_DFL, libc::SIG_IGN].contains(&programs_handler(signal, action.sa_sigaction))
    })
}

/// The kernel's number for this thread.
pub fn current() -> u32 {
    // SAFETY: the call takes no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// If every thread of the program but those in `waiting` sleeps until another wakes it, a number that changes whenever
/// one of them has run. Any doubt gives `None`: a thread that sleeps for a time, or reads, or is stopped, may go on.
pub fn all_asleep_but(waiting: &[u32], programs_handler: ProgramsHandler) -> Option<u64> {
    let has_handler = has_waking_handler(programs_handler);
    let (threads, mut switches) = (all()?, 0);
    for thread in threads.iter().filter(|thread| !waiting.contains(thread)) {
        let read = |name| read_to_string(format!("/proc/self/task/{thread}/{name}")).ok();
        let status = read("status")?;
        let field = |name| field(&status, name);
        // A main thread that has called `pthread_exit` stays as a zombie.
        if field("State:")?.starts_with('Z') || is_helper(field("Name:")?, *thread) {
            continue;
        }
        if !field("State:")?.starts_with('S') || !sleeps_for_good(&read("syscall")?, &threads, has_handler)? {
            return None;
        }
        switches += u64::from(*thread) + field("voluntary_ctxt_switches:")?.parse::<u64>().ok()?;
    }
    Some(switches)
}

fn all() -> Option<Vec<u32>> {
    read_dir("/proc/self/task").ok()?.map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}

/// What some of the program's threads have used so far.
#[derive(Debug, Default)]
pub struct Usage {
    /// Which they are.
    pub threads: Vec<u32>,
    /// Their time outside the kernel.
    pub user_time: Duration,
    /// How often they have gone to sleep.
    pub sleeps: u64,
    /// What the whole process has read from and written to disks.
    pub disk_blocks: u64,
}

impl Usage {
    /// That of the program's threads but those in `waiting`.
    pub fn of_all_but(waiting: &[u32]) -> Option<Self> {
        // SAFETY: all zeros are a valid structure, and the calls only fill it or read a constant.
        let (process, ticks_per_second) = unsafe {
            let mut process: libc::rusage = core::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut process);
            (process, libc::sysconf(libc::_SC_CLK_TCK) as u32)
        };
        let mut usage = Self { disk_blocks: (process.ru_inblock + process.ru_oublock) as u64, ..Self::default() };
        for thread in all()?.into_iter().filter(|thread| !waiting.contains(thread)) {
            let read = |name| read_to_string(format!("/proc/self/task/{thread}/{name}")).ok();
            let (status, stat) = (read("status")?, read("stat")?);
            if !is_helper(field(&status, "Name:")?, thread) {
                // It is the 14th field. The second is the thread's name, in parentheses.
                let ticks = stat.rsplit(") ").next()?.split(' ').nth(11)?.parse().ok()?;
                usage.threads.push(thread);
                usage.user_time += Duration::from_secs(ticks).checked_div(ticks_per_second)?;
                usage.sleeps += field(&status, "voluntary_ctxt_switches:")?.parse::<u64>().ok()?;
            }
        }
        Some(usage)
    }
}

/// The program's own threads are named after it, and its name may begin like those of Rankwire's.
fn is_helper(name: &str, thread: u32) -> bool {
    let is_inherited = read_to_string("/proc/self/comm").map_or(true, |main| main.trim() == name);
    name.starts_with("rankwire-") && !is_inherited && thread != std::process::id()
}

/// Judges a line of `/proc/PID/syscall`: a futex wait with no time limit, that only this process can end.
fn sleeps_for_good(line: &str, threads: &[u32], has_handler: bool) -> Option<bool> {
    let mut words = line.split_whitespace();
    let call: libc::c_long = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (_, operation, value, limit) = (argument()?, argument()? as i32, argument()? as u32, argument()?);
    let waits = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&(operation & libc::FUTEX_CMD_MASK));
    // Joining is the one shared wait that is known to be for a thread: its word holds that thread's number.
    let is_local = if operation & libc::FUTEX_PRIVATE_FLAG == 0 { threads.contains(&value) } else { !has_handler };
    Some(call == libc::SYS_futex && waits && limit == 0 && is_local)
}
