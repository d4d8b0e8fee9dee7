//! The processor's watchpoints, through `perf_event_open`. Each sees the accesses to one word, by the thread that set it
//! and by those that it starts later. The program goes on as if there were none: a handler only notes the instruction.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicI32, AtomicUsize};
use core::{mem, ptr};
use std::fs::read_to_string;
use std::sync::OnceLock;
use std::vec::Vec;

use perf_event_open_sys::{bindings, ioctls, perf_event_open};

use crate::module_at;

/// A watchpoint turns itself off after this many of the program's accesses, each of which takes some microseconds.
const MOST_HITS: usize = 16;
/// Or after this many, counting those of threads that are ignored.
const MOST_TRAPS: usize = 512;
/// The descriptor of a slot that is not in use.
const FREE: c_int = -1;

struct Slot {
    descriptor: AtomicI32,
    traps: AtomicUsize,
    count: AtomicUsize,
    hits: [AtomicUsize; MOST_HITS],
}

/// As many as an x86 processor has.
static SLOTS: [Slot; 4] = [const {
    Slot {
        descriptor: AtomicI32::new(FREE),
        traps: AtomicUsize::new(0),
        count: AtomicUsize::new(0),
        hits: [const { AtomicUsize::new(0) }; MOST_HITS],
    }
}; 4];

/// The action for `SIGTRAP` that ours has replaced, unless watchpoints cannot be used.
static EARLIER_ACTION: OnceLock<Option<libc::sigaction>> = OnceLock::new();

std::thread_local! {
    static IS_IGNORED: Cell<bool> = const { Cell::new(false) };
}

/// Says whether this thread's accesses are the library's own from now on.
pub fn ignore_this_thread(is_ignored: bool) {
    IS_IGNORED.set(is_ignored);
}

/// Linux's `siginfo_t` for `TRAP_PERF`.
#[repr(C)]
struct Trap {
    head: [c_int; 3],
    address: usize,
    data: usize,
    kind: u32,
    /// Not 0 if the signal was blocked when it came.
    flags: u32,
}

#[cfg(target_arch = "x86_64")]
fn next_instruction(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
}

#[cfg(not(target_arch = "x86_64"))]
fn next_instruction(_: &libc::ucontext_t) -> usize {
    unreachable!("no watchpoint is set on this processor")
}

extern "C" fn on_trap(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the arguments and the earlier action are the kernel's. The calls are allowed in a handler.
    unsafe {
        let (errno, trap) = (*libc::__errno_location(), &*info.cast::<Trap>());
        let slot =
            SLOTS.iter().find(|&slot| (*info).si_code == libc::TRAP_PERF && trap.data == ptr::from_ref(slot).addr());
        if let Some(slot) = slot {
            if trap.flags == 0 && !IS_IGNORED.get() {
                let hit = slot.hits.get(slot.count.fetch_add(1, SeqCst));
                hit.inspect(|hit| hit.store(next_instruction(&*context.cast()), SeqCst));
            }
            slot.traps.fetch_add(1, SeqCst);
            if slot.is_spent() {
                ioctls::DISABLE(slot.descriptor.load(SeqCst), 0);
            }
        } else if let Some(Some(earlier)) = EARLIER_ACTION.get() {
            libc::sigaction(signal, earlier, ptr::null_mut());
            libc::raise(signal);
        }
        *libc::__errno_location() = errno;
    }
}

fn current_action() -> libc::sigaction {
    // SAFETY: all zeros are a valid action, and the call only fills it.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(libc::SIGTRAP, ptr::null(), &mut action);
        action
    }
}

/// Takes `SIGTRAP` unless the program or a debugger wants it.
fn install() -> Option<libc::sigaction> {
    // Some earlier kernels kill a thread that has the signal blocked. Arm traps before the instruction, again and again.
    let version: u32 = read_to_string("/proc/sys/kernel/osrelease").ok()?.split('.').next()?.parse().ok()?;
    let is_possible = cfg!(target_arch = "x86_64") && version >= 6 && !*super::IS_UNDER_VALGRIND;
    let is_debugged = !read_to_string("/proc/self/status").ok()?.contains("TracerPid:\t0\n");
    let earlier = current_action();
    let is_free = earlier.sa_sigaction == libc::SIG_DFL || module_at(earlier.sa_sigaction).starts_with("libgfortran");
    let mut ours = earlier;
    ours.sa_sigaction = on_trap as *const () as usize;
    ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
    // SAFETY: the handler has the type that the flags say.
    let take = || unsafe { libc::sigaction(libc::SIGTRAP, &ours, ptr::null_mut()) } == 0;
    (is_possible && !is_debugged && is_free && take()).then_some(earlier)
}

impl Slot {
    fn is_spent(&self) -> bool {
        self.count.load(SeqCst) >= MOST_HITS || self.traps.load(SeqCst) >= MOST_TRAPS
    }
}

/// Which accesses a watchpoint sees.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Trigger {
    Stores,
    LoadsAndStores,
}

/// It watches until it is dropped or spent. Only one thread at a time may set them. An instruction that trips two
/// counts for only one, since their signals merge.
pub struct Watchpoint {
    slot: &'static Slot,
    /// The addresses that it watches.
    pub bytes: Range<usize>,
    taken: usize,
}

impl Watchpoint {
    /// Watches up to 4 bytes at the start of `range`, if the system allows that and a watchpoint is free.
    pub fn set(range: &Range<usize>, trigger: Trigger) -> Option<Self> {
        let length = [4, 2, 1].into_iter().find(|&it| it <= range.len() && range.start.is_multiple_of(it))?;
        let slot = SLOTS.iter().find(|slot| slot.descriptor.load(SeqCst) == FREE)?;
        EARLIER_ACTION
            .get_or_init(install)
            .filter(|_| current_action().sa_sigaction == on_trap as *const () as usize)?;
        slot.hits.iter().chain([&slot.count, &slot.traps]).for_each(|it| it.store(0, SeqCst));

        let mut event = bindings::perf_event_attr::default();
        (event.type_, event.size) = (bindings::PERF_TYPE_BREAKPOINT, bindings::PERF_ATTR_SIZE_VER7);
        event.bp_type = match trigger {
            Trigger::Stores => bindings::HW_BREAKPOINT_W,
            Trigger::LoadsAndStores => bindings::HW_BREAKPOINT_RW,
        };
        (event.__bindgen_anon_3.bp_addr, event.__bindgen_anon_4.bp_len) = (range.start as u64, length as u64);
        (event.__bindgen_anon_1.sample_period, event.sig_data) = (1, ptr::from_ref(slot).addr() as u64);
        event.set_exclude_kernel(1);
        event.set_exclude_hv(1);
        event.set_inherit(1);
        event.set_inherit_thread(1);
        event.set_remove_on_exec(1);
        event.set_sigtrap(1);
        // SAFETY: the description is valid, and the signal has its handler.
        let descriptor = unsafe { perf_event_open(&mut event, 0, -1, -1, bindings::PERF_FLAG_FD_CLOEXEC.into()) };
        (descriptor >= 0).then(|| {
            slot.descriptor.store(descriptor, SeqCst);
            Self { slot, bytes: range.start..range.start + length, taken: 0 }
        })
    }

    /// For each access since the last call, an address inside its instruction.
    pub fn take_hits(&mut self) -> Vec<usize> {
        let new = self.slot.hits[self.taken..].iter().map_while(|hit| hit.load(SeqCst).checked_sub(1));
        let hits = Vec::from_iter(new);
        self.taken += hits.len();
        hits
    }

    /// Whether [`Watchpoint::take_hits`] would give any.
    pub fn has_hits(&self) -> bool {
        self.slot.hits.get(self.taken).is_some_and(|hit| hit.load(SeqCst) != 0)
    }

    /// Whether it has turned itself off.
    pub fn is_spent(&self) -> bool {
        self.slot.is_spent()
    }
}

impl Drop for Watchpoint {
    fn drop(&mut self) {
        let descriptor = self.slot.descriptor.swap(FREE, SeqCst);
        // SAFETY: the descriptor is this one's own. A forked child may have a copy, so closing it would not be enough.
        unsafe {
            ioctls::DISABLE(descriptor, 0);
            libc::close(descriptor);
        }
    }
}
