//! A prefix with an awkward name.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

pub struct Prefix(TempDir);

impl Prefix {
    pub fn new() -> Self {
        Self::named("my $mpi's \"")
    }

    pub fn named(start: &str) -> Self {
        let folder = tempfile::Builder::new().prefix(start).tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let prefix = Self(folder);
        ["bin", "include"].into_iter().for_each(|name| fs::create_dir(prefix.path(name)).unwrap());
        fs::write(prefix.path("include/mpi.h"), "").unwrap();
        // Copied by another process: a file that this one has open for writing may be busy when it is run.
        let copy = Command::new("cp").arg(env!("CARGO_BIN_EXE_rankwire")).arg(prefix.path("bin")).status();
        assert!(copy.unwrap().success());
        for name in ["bin/mpicc", "bin/mpicxx", "bin/mpifort", "bin/mpiexec"] {
            std::os::unix::fs::symlink("rankwire", prefix.path(name)).unwrap();
        }
        prefix
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }
}
