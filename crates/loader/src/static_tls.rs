//! Room for the thread-local data of the libraries that a program starts with.
//!
//! glibc normally sizes a thread's static block to hold them all. With an auditor it must do so before it has loaded
//! any, and they get only the spare room that is meant for `dlopen`. jemalloc and ThreadSanitizer then fail with "cannot
//! allocate memory in static TLS block". The spare room is a tunable, so such a program is started again with more.
//! None of its code has run by then. We cannot give all programs ample room, since it comes out of each thread's stack.

use crate::library_file;
use crate::startup::{self, Startup};
use core::ffi::CStr;
use core::fmt::Write;

const TUNABLES: &[u8] = b"GLIBC_TUNABLES";
/// Known to glibc 2.32 and later.
const SPARE_ROOM: &str = "glibc.rtld.optional_static_tls=";
const DEFAULT_SPARE_ROOM: usize = 512;
/// What libraries may take beyond the tunable. glibc's fixed reserve is 1,440 bytes, and `dlopen` should keep some.
const FROM_RESERVE: usize = 512;

pub struct StaticTls {
    startup: Startup,
    spare_room: usize,
    needed: usize,
}

impl StaticTls {
    pub fn new(startup: Startup) -> Self {
        let tunables = startup.variable(TUNABLES).unwrap_or_default();
        let given = tunables.rsplit(|&byte| byte == b':').find_map(|it| it.strip_prefix(SPARE_ROOM.as_bytes()));
        let spare_room = given.and_then(number).unwrap_or(DEFAULT_SPARE_ROOM);
        Self { startup, spare_room, needed: 0 }
    }

    /// Counts `library`, and does not return if it needs more room.
    pub fn add(&mut self, library: &CStr) {
        self.needed += library_file::thread_local_bytes(library).unwrap_or(0);
        if self.needed > self.spare_room.saturating_add(FROM_RESERVE) && self.can_restart() {
            // glibc takes the last value of a tunable.
            let mut setting = heapless::Vec::<u8, 64>::new();
            let _ = write!(setting, "{SPARE_ROOM}{}", self.needed.saturating_add(self.spare_room));
            self.startup.restart_with_appended(TUNABLES, &setting);
        }
    }

    fn can_restart(&self) -> bool {
        // valgrind would let the new program run natively.
        let preloaded = self.startup.variable(b"LD_PRELOAD").unwrap_or_default();
        let is_under_valgrind = preloaded.split(|&byte| byte == b'/').any(|name| name.starts_with(b"vgpreload_"));
        !is_under_valgrind && !startup::is_loader_itself()
    }
}

fn number(text: &[u8]) -> Option<usize> {
    let text = str::from_utf8(text).ok()?;
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| usize::from_str_radix(digits, 16)).ok()
}
