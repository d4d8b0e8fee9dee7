//! The prefix that this command is installed in, and how ranks come by its C library.

use crate::tree::child;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const SEARCH_PATH: &str = "LD_LIBRARY_PATH";

/// A folder with nothing but a link to the library. In a shared prefix, `lib` itself would shadow other libraries.
static LIBRARY_FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folder = find().ok()?.join("lib/rankwire");
    // The loader would split the name at these, and search folders that are not ours.
    let is_one_entry = !folder.as_os_str().as_bytes().iter().any(|byte| b":;".contains(byte));
    (is_one_entry && folder.join("libmpi_abi.so.1").is_file()).then_some(folder)
});

pub fn find() -> io::Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).unwrap_or(Path::new("/")).to_owned())
}

/// Has `rank` load our library, even if it was built with another MPI of the standard ABI.
pub fn offer_library(rank: &mut Command) {
    let Some(folder) = &*LIBRARY_FOLDER else { return };
    let mut path = OsString::from(folder);
    // An empty entry would mean the working folder.
    if let Some(rest) = child::variable(rank, SEARCH_PATH).filter(|rest| !rest.is_empty()) {
        path.extend([":".into(), rest]);
    }
    rank.env(SEARCH_PATH, path);
}
