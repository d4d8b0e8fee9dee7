//! A thread's mode of floating-point arithmetic: how it rounds, and whether it flushes tiny numbers to zero.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use std::arch::asm;

/// The calling thread's, but that no exception traps.
#[inline]
pub(super) fn get() -> u64 {
    // SAFETY: these only read control registers.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        const MASKS: (u32, u16) = (0x1f80, 0x3f);
        let (mut vector, mut x87) = (0_u32, 0_u16);
        asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut vector, in(reg) &raw mut x87, options(nostack));
        u64::from(x87 | MASKS.1) << 32 | u64::from(vector | MASKS.0)
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        const TRAPS: u64 = 0x9f00;
        let control: u64;
        asm!("mrs {}, fpcr", out(reg) control, options(nostack));
        control & !TRAPS
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    0
}

/// Gives the calling thread a mode from [`get`].
pub(super) fn set(_mode: u64) {
    // SAFETY: the library runs under this mode in the program's thread too.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        let (vector, x87) = (_mode as u32, (_mode >> 32) as u16);
        asm!("ldmxcsr [{}]", "fldcw [{}]", in(reg) &raw const vector, in(reg) &raw const x87, options(nostack));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!("msr fpcr, {}", in(reg) _mode, options(nostack));
    }
}
