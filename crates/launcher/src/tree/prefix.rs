//! The prefix that this command is installed in, and how programs come by its libraries.

use crate::tree::child;
use anyhow::{Result, ensure};
use std::ffi::{CStr, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Built from the crate `loader`.
const LOADER: &str = "lib/rankwire/librankwire_loader.so";
const AUDITORS: &str = "LD_AUDIT";
const BIND_NOW: &str = "LD_BIND_NOW";
const VALGRIND: &str = "VALGRIND_OPTS";
/// glibc silently ignores an entry of `LD_AUDIT` that is longer.
const LONGEST_AUDITOR: usize = 254;
/// What glibc does not take literally there.
const SPECIAL: [&str; 7] = [":", "$LIB", "${LIB}", "$ORIGIN", "${ORIGIN}", "$PLATFORM", "${PLATFORM}"];

pub fn find() -> io::Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).unwrap_or(Path::new("/")).to_owned())
}

/// The library that puts ours in place of other MPIs, unless only the commands are installed.
pub fn loader() -> Result<Option<PathBuf>> {
    let Some(loader) = find().ok().map(|prefix| prefix.join(LOADER)).filter(|it| it.is_file()) else { return Ok(None) };
    let path = loader.to_string_lossy();
    let refusal = |reason| {
        format!(
            "cannot replace other MPIs, because {AUDITORS} cannot hold {path}: {reason}. Install Rankwire elsewhere"
        )
    };
    for special in SPECIAL {
        ensure!(!path.contains(special), refusal(format!("it contains '{special}'")));
    }
    ensure!(loader.as_os_str().len() <= LONGEST_AUDITOR, refusal(format!("it has over {LONGEST_AUDITOR} bytes")));
    Ok(Some(loader))
}

/// Has `program`, and all that it starts, load our libraries in place of another MPI's.
pub fn substitute_libraries(program: &mut Command, loader: &Path) {
    // The user's auditors follow, and see our paths. Another prefix's loader is dropped, so that there is one engine.
    let inherited = child::variable(program, AUDITORS).unwrap_or_default();
    let entries = inherited.as_bytes().split(|&byte| byte == b':').map(OsStr::from_bytes);
    let others = entries.filter(|entry| !entry.is_empty() && !Path::new(entry).ends_with(LOADER));
    program.env(AUDITORS, [loader.as_os_str()].into_iter().chain(others).collect::<Vec<_>>().join(OsStr::new(":")));

    if auditing_slows_lazy_calls() && child::variable(program, BIND_NOW).is_none() {
        program.env(BIND_NOW, "1");
    }

    // valgrind splits its variable at white space, and refuses a file that is missing.
    let suppressions = loader.with_file_name("valgrind.supp");
    if suppressions.is_file() && !suppressions.as_os_str().as_bytes().iter().any(u8::is_ascii_whitespace) {
        let mut options = OsString::from("--suppressions=");
        options.push(suppressions);
        options.extend(child::variable(program, VALGRIND).into_iter().flat_map(|given| [" ".into(), given]));
        program.env(VALGRIND, options);
    }
}

/// Before 2.35, glibc never completes a lazy binding while there is an auditor: each call from one library to another
/// goes through the loader and saves all vector registers (its bug 15533). Red Hat's 2.28 and 2.34 have the fix, and so
/// also a symbol that came with it.
fn auditing_slows_lazy_calls() -> bool {
    // SAFETY: the names are C strings, and the addresses are not used.
    let has = |symbol: &CStr| unsafe { !libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()).is_null() };
    // The second is private, and may go away. The first is public since 2.35.
    !has(c"_dl_find_object") && !has(c"_dl_audit_preinit")
}
