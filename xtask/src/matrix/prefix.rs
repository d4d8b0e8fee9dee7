//! An installed prefix as C programs and their build systems meet it, once it has been moved.

use super::computes_pi;
use super::table::Row;
use crate::cargo::{self, printed};
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::fs;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

struct Moved {
    prefix: PathBuf,
    work: TempDir,
}

pub fn run(row: &mut Row, installed: &Path) {
    let Some(moved) = row.record("moving", Moved::from(installed)) else { return };
    row.record("mpicc", moved.moved_prefix_computes_pi());
    row.record("pkg-config", moved.pkg_config_finds_the_prefix());
    // CMake uses one core, and each hint has a build folder of its own.
    std::thread::scope(|threads| {
        let (hints, moved) = (["PATH", "MPI_HOME", "CMAKE_PREFIX_PATH"], &moved);
        for (hint, check) in hints.map(|hint| (hint, threads.spawn(move || moved.cmake_finds_the_prefix(hint)))) {
            row.record(&format!("CMake by {hint}"), check.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
    });
    let header = std::env::var_os("RANKWIRE_REFERENCE_HEADER").map(PathBuf::from);
    match header.as_ref().and_then(|header| header.ancestors().nth(2)) {
        Some(mpich) => _ = row.record("mpicc_abi", moved.mpich_programs_run_unchanged(mpich)),
        None => row.lack(1, "RANKWIRE_REFERENCE_HEADER does not name the mpi_abi.h of MPICH 5"),
    }
}

fn sources() -> PathBuf {
    cargo::root().join("examples/c")
}

impl Moved {
    /// A copy, so it must also be seen that nothing in it leads back to the original.
    fn from(installed: &Path) -> Result<Self> {
        let work = tempfile::tempdir()?;
        let prefix = work.path().canonicalize()?.join("moved here");
        fs::create_dir(&prefix)?;
        let folders = ["bin", "include", "lib"].map(|folder| installed.join(folder));
        printed(Command::new("cp").arg("-a").args(folders).arg(&prefix))?;
        Ok(Self { prefix, work })
    }

    fn command(&self, name: &str) -> Command {
        Command::new(self.prefix.join("bin").join(name))
    }

    fn check(&self, program: &Path) -> Result<()> {
        let libraries = printed(Command::new("ldd").arg(program))?;
        ensure!(libraries.contains(&*self.prefix.to_string_lossy()), "it has another library\n{libraries}");
        computes_pi(&mut self.command("mpiexec"), program)
    }

    fn moved_prefix_computes_pi(&self) -> Result<()> {
        let program = self.work.path().join("by-mpicc");
        printed(self.command("mpicc").arg(sources().join("pi.c")).arg("-o").arg(&program))?;
        self.check(&program)
    }

    fn pkg_config_finds_the_prefix(&self) -> Result<()> {
        let program = self.work.path().join("by-pkg-config");
        // As `make` would, the shell reads the flags again, for the space in the prefix.
        let script = r#"eval "cc \"\$1\" -o \"\$2\" $(pkg-config --cflags --libs mpi)""#;
        let mut shell = Command::new("sh");
        shell.args(["-c", script, "sh"]).arg(sources().join("pi.c")).arg(&program);
        printed(shell.env("PKG_CONFIG_PATH", self.prefix.join("lib/pkgconfig")))?;
        self.check(&program)
    }

    fn cmake_finds_the_prefix(&self, hint: &str) -> Result<()> {
        let (build, mut value) = (self.work.path().join(hint), OsString::from(&self.prefix));
        if hint == "PATH" {
            value.extend(["/bin:".into(), std::env::var_os("PATH").unwrap_or_default()]);
        }
        printed(Command::new("cmake").arg("-S").arg(sources()).arg("-B").arg(&build).env(hint, value))?;
        let mpiexec = format!("MPIEXEC_EXECUTABLE:FILEPATH={}/bin/mpiexec", self.prefix.display());
        ensure!(fs::read_to_string(build.join("CMakeCache.txt"))?.contains(&mpiexec), "it found another mpiexec");
        printed(Command::new("cmake").arg("--build").arg(&build))?;
        printed(Command::new("ctest").args(["--output-on-failure", "--no-tests=error"]).current_dir(&build))?;
        self.check(&build.join("pi"))
    }

    /// A program names its library's folder not at all, in RUNPATH, or in RPATH, which outranks `LD_LIBRARY_PATH`.
    fn mpich_programs_run_unchanged(&self, mpich: &Path) -> Result<()> {
        let (program, theirs) = (self.work.path().join("by-mpich"), mpich.join("lib"));
        for tags in [None, Some("--enable-new-dtags"), Some("--disable-new-dtags")] {
            let mut compiler = Command::new(mpich.join("bin/mpicc_abi"));
            compiler.env("MPICH_CC", "cc").arg(sources().join("pi.c")).arg("-o").arg(&program);
            printed(compiler.args(tags.map(|tags| format!("-Wl,{tags},-rpath,{}", theirs.display()))))?;
            let mut mpiexec = self.command("mpiexec");
            // As where MPICH's module is still loaded.
            mpiexec.envs(tags.map(|_| ("LD_LIBRARY_PATH", &theirs)));
            computes_pi(&mut mpiexec, &program).with_context(|| format!("linked with {tags:?}"))?;
        }
        // Now it keeps MPICH's library.
        let failure = printed(self.command("mpiexec").args(["-n", "2", "env", "-u", "LD_AUDIT"]).arg(&program));
        let failure = failure.err().context("it ran as two worlds of one")?;
        ensure!(failure.to_string().contains("by-mpich has started an MPI that Rankwire cannot replace"), failure);
        Ok(())
    }
}
