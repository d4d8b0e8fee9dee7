//! What the kernel tells a handler of the thread that it has interrupted.

use core::ffi::c_int;

use super::{Fault, Interruption};

/// Whether an instruction has caused the signal, which then comes again when the handler returns.
pub(super) fn is_fault(signal: c_int, info: &libc::siginfo_t) -> bool {
    info.si_code > 0 && [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL].contains(&signal)
}

/// After a call of a bad address, this changes `context` to be the caller's, so that unwinding can start.
///
/// # Safety
/// The arguments are the kernel's, and the handler will not return.
pub(super) unsafe fn interruption(
    signal: c_int,
    thread: u32,
    info: &libc::siginfo_t,
    context: &mut libc::ucontext_t,
) -> Interruption {
    let has_address =
        is_fault(signal, info) && [libc::SIGSEGV, libc::SIGBUS].contains(&signal) && info.si_code != libc::SI_KERNEL;
    // SAFETY: such a signal comes with an address.
    let address = has_address.then(|| unsafe { info.si_addr() }.addr());
    // SAFETY: passed on to the caller.
    let (instruction, fault) = unsafe { read(&mut context.uc_mcontext, address) };
    Interruption { signal, thread, instruction, access: address.map(|address| (fault, address)) }
}

#[cfg(target_arch = "x86_64")]
unsafe fn read(context: &mut libc::mcontext_t, address: Option<usize>) -> (usize, Fault) {
    /// In the error code of a page fault.
    const WRITE: i64 = 2;
    let ([instruction, stack], registers) = ([libc::REG_RIP, libc::REG_RSP].map(|it| it as usize), &mut context.gregs);
    let mut fault = if registers[libc::REG_ERR as usize] & WRITE == 0 { Fault::Read } else { Fault::Write };
    if address == Some(registers[instruction] as usize) {
        // SAFETY: the call has just pushed its return address.
        let back = unsafe { core::ptr::with_exposed_provenance::<i64>(registers[stack] as usize).read() };
        (registers[instruction], registers[stack], fault) = (back - 1, registers[stack] + 8, Fault::Call);
    }
    (registers[instruction] as usize, fault)
}

#[cfg(target_arch = "aarch64")]
unsafe fn read(context: &mut libc::mcontext_t, address: Option<usize>) -> (usize, Fault) {
    let mut fault = Fault::Unknown;
    if address == Some(context.pc as usize) {
        (context.pc, fault) = (context.regs[30].wrapping_sub(4), Fault::Call);
    }
    (context.pc as usize, fault)
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
unsafe fn read(_: &mut libc::mcontext_t, _: Option<usize>) -> (usize, Fault) {
    (0, Fault::Unknown)
}
