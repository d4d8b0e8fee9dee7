//! A prefix with an awkward name, and the library that its ranks are given.

use crate::run;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

pub struct Prefix(TempDir);

impl Prefix {
    pub fn new() -> Self {
        Self::named("my $mpi's \"")
    }

    fn named(start: &str) -> Self {
        let folder = tempfile::Builder::new().prefix(start).tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let prefix = Self(folder);
        ["bin", "include"].into_iter().for_each(|name| fs::create_dir(prefix.path(name)).unwrap());
        fs::write(prefix.path("include/mpi.h"), "").unwrap();
        // Copied by another process: a file that this one has open for writing may be busy when it is run.
        let copy = Command::new("cp").arg(env!("CARGO_BIN_EXE_rankwire")).arg(prefix.path("bin")).status();
        assert!(copy.unwrap().success());
        for name in ["bin/mpicc", "bin/mpicxx", "bin/mpiexec"] {
            std::os::unix::fs::symlink("rankwire", prefix.path(name)).unwrap();
        }
        prefix
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn with_library(self) -> Self {
        fs::create_dir_all(self.path("lib/rankwire")).unwrap();
        fs::write(self.path("lib/rankwire/libmpi_abi.so.1"), "").unwrap();
        self
    }

    /// The `LD_LIBRARY_PATH` of a rank, when that of `mpiexec` is `inherited`.
    fn search_path(&self, inherited: &str, flags: &[&str]) -> String {
        let mut job = Command::new(self.path("bin/mpiexec"));
        job.args(flags).args(["-n", "1", "printenv", "LD_LIBRARY_PATH"]).env("LD_LIBRARY_PATH", inherited);
        run(&mut job).stdout.trim_end().to_owned()
    }
}

#[test]
fn the_library_comes_first_on_the_search_path_and_the_rest_is_kept() {
    let prefix = Prefix::new().with_library();
    let ours = prefix.path("lib/rankwire").display().to_string();
    assert_eq!(prefix.search_path("", &[]), ours);
    assert_eq!(prefix.search_path("/a:/b", &[]), format!("{ours}:/a:/b"));
    assert_eq!(prefix.search_path("/a", &["-x", "LD_LIBRARY_PATH=/c"]), format!("{ours}:/c"));
}

#[test]
fn each_host_gives_the_library_of_its_own_prefix() {
    let (here, there) = (Prefix::new().with_library(), Prefix::new().with_library());
    let agent = there.path("bin/rankwire").display().to_string();
    let shell = shell_words::join(["sh", "-c", "exec \"$0\" --rankwire-agent", &agent]);
    let path = here.search_path("/a", &["--host", "a", "--launcher-exec", &shell]);
    assert_eq!(path, format!("{}:/a", there.path("lib/rankwire").display()));
}

#[test]
fn the_search_path_is_left_alone_if_there_is_no_library_or_the_loader_would_split_its_folder() {
    for prefix in [Prefix::new(), Prefix::named("a:b").with_library(), Prefix::named("a;b").with_library()] {
        assert_eq!(prefix.search_path("/a", &[]), "/a");
    }
}
