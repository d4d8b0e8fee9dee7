//! What compiled Rust expects of `std` and of the C library. The accesses are volatile, or the compiler would turn each
//! loop into a call of the function that it is in.

use core::ffi::c_int;
use rustix::process::{self, Signal};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    crate::audit::complain([b"rankwire: librankwire_loader.so has failed; this is a bug\n"]);
    loop {
        let _ = process::kill_process(process::getpid(), Signal::KILL);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    // SAFETY: the caller gives `length` bytes of each.
    (0..length).for_each(|index| unsafe { to.add(index).write_volatile(from.add(index).read()) });
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: c_int, length: usize) -> *mut u8 {
    // SAFETY: the caller gives `length` bytes.
    (0..length).for_each(|index| unsafe { to.add(index).write_volatile(byte as u8) });
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, length: usize) -> c_int {
    // SAFETY: the caller gives `length` bytes of each.
    let byte = |start: *const u8, index| c_int::from(unsafe { start.add(index).read_volatile() });
    (0..length).map(|index| byte(left, index) - byte(right, index)).find(|&difference| difference != 0).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(left: *const u8, right: *const u8, length: usize) -> c_int {
    // SAFETY: it has the same contract.
    unsafe { memcmp(left, right, length) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(text: *const u8) -> usize {
    // SAFETY: the caller gives a C string.
    (0..).take_while(|&index| unsafe { text.add(index).read_volatile() } != 0).count()
}
