//! The kernel's count of a thread's context switches.

/// How often the calling thread has left its core, willingly or not.
pub(super) fn of_this_thread() -> Option<u64> {
    // SAFETY: it consists of integers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the kernel writes only `usage`.
    let is_known = unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut usage) } == 0;
    // A sandbox that does not count them says 0.
    Some((usage.ru_nvcsw + usage.ru_nivcsw) as u64).filter(|&switches| is_known && switches > 0)
}
