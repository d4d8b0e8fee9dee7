//! The prefix that this command is installed in, and how programs come by its libraries.

use crate::tree::child;
use anyhow::{Result, ensure};
use std::ffi::{CStr, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Built from the crate `loader`.
const LOADER: &str = "lib/rankwire/librankwire_loader.so";
const AUDITORS: &str = "LD_AUDIT";
const BIND_NOW: &str = "LD_BIND_NOW";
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

    if auditing_slows_lazy_calls(&glibc_version()) && child::variable(program, BIND_NOW).is_none() {
        program.env(BIND_NOW, "1");
    }
}

/// Before 2.35, glibc never completes a lazy binding while there is an auditor: each call from one library to another
/// goes through the loader and saves all vector registers (its bug 15533).
fn auditing_slows_lazy_calls(glibc_version: &str) -> bool {
    let numbers: Vec<u32> = glibc_version.split('.').map_while(|number| number.parse().ok()).collect();
    numbers.len() >= 2 && numbers[..2] < [2, 35][..]
}

fn glibc_version() -> String {
    let mut text = [0; 32];
    // SAFETY: it writes at most the given length.
    unsafe { libc::confstr(libc::_CS_GNU_LIBC_VERSION, text.as_mut_ptr().cast(), text.len()) };
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().replace("glibc ", "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_glibc_before_2_35_needs_eager_binding() {
        assert!(["2.17", "2.9", "2.34.9000"].into_iter().all(auditing_slows_lazy_calls));
        assert!(!["2.35", "2.100", "3.0", ""].into_iter().any(auditing_slows_lazy_calls));
        assert!(glibc_version().starts_with("2."));
    }
}
