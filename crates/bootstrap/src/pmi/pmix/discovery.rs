//! Finds the server's process, and a PMIx library with which to talk to it.

use super::library::Functions;
use crate::environment::variable;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub const SETTING: &str = "RANKWIRE_PMIX_LIBRARY";
/// The name of versions 2 to 6.
const SONAME: &str = "libpmix.so.2";

fn parent_of(process: &str) -> Option<String> {
    let status = std::fs::read(format!("/proc/{process}/status")).ok()?;
    Some(String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
}

/// The nearest ancestor that is no wrapper of this rank, as `/proc` numbers it. Wrappers have the job's namespace.
fn server_in_proc() -> Option<String> {
    let entry = format!("PMIX_NAMESPACE={}", variable("PMIX_NAMESPACE")?);
    let is_wrapper = |process: &String| {
        let environment = std::fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|its| its == entry.as_bytes())
    };
    std::iter::successors(parent_of("self"), |process| parent_of(process)).find(|process| !is_wrapper(process))
}

/// The server's id in this process's PID namespace, if it has one there.
pub fn server_pid() -> Option<u32> {
    let numbers_agree = std::fs::read_link("/proc/self").ok()? == Path::new(&std::process::id().to_string());
    server_in_proc()?.parse().ok().filter(|&pid| numbers_agree && pid != 0)
}

/// PMIx's library among a process's mappings. Open MPI up to version 4 may have it inside a plug-in.
fn library_among(maps: &[u8]) -> Option<PathBuf> {
    let mut paths = maps
        .split(|&byte| byte == b'\n')
        .filter_map(|line| Some(Path::new(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]))));
    let is_library =
        |name: &OsStr| [SONAME, "mca_pmix_pmix"].iter().any(|it| name.as_bytes().starts_with(it.as_bytes()));
    paths.find(|path| path.file_name().is_some_and(is_library)).map(Path::to_owned)
}

/// The library that the user names, or else the loader's, or else the server's own; and its name.
pub fn load() -> Result<(Functions, PathBuf), String> {
    let load = |file: PathBuf| Ok((Functions::load(&file)?, file));
    if let Some(named) = std::env::var_os(SETTING).filter(|named| !named.is_empty()) {
        return load(named.into()).map_err(|cause: String| format!("{SETTING} names no PMIx library: {cause}"));
    }
    let servers = || library_among(&std::fs::read(format!("/proc/{}/maps", server_in_proc()?)).ok()?);
    load(SONAME.into()).or_else(|cause| servers().map_or(Err(cause), load)).map_err(|cause| {
        format!(
            "{cause}; set {SETTING} to the path of the launcher's {SONAME}, or start the job with Rankwire's mpiexec"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_is_told_from_plug_ins_and_folders_that_are_named_after_it() {
        let maps = |files: &[&str]| -> String {
            files.iter().map(|file| format!("7f10-7f20 r--p 00000000 fe:00 105     {file}\n")).collect()
        };
        let others =
            ["", "[heap]", "/libpmix.so.2/mpirun", "/lib/pmix_mca_pcompress_zlib.so", "/lib/mca_pmix_ext3x.so"];
        assert_eq!(library_among(maps(&others).as_bytes()), None);
        for library in ["/my tools/lib/libpmix.so.2.13.8", "/opt/lib/openmpi/mca_pmix_pmix3x.so"] {
            assert_eq!(library_among((maps(&others) + &maps(&[library])).as_bytes()), Some(library.into()));
        }
    }
}
