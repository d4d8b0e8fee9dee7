//! The wheel in a new virtual environment that is never activated, with PyPI's wheel of mpi4py.

use super::computes_pi;
use super::table::Row;
use crate::cargo::{self, Profile, printed};
use crate::wheel;
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use walkdir::WalkDir;

const MPI4PY: &str = "mpi4py==4.1.2";

struct Environment {
    folder: PathBuf,
    work: TempDir,
    /// What it held before our wheel.
    earlier_paths: BTreeSet<PathBuf>,
}

pub fn run(row: &mut Row, prefix: &Path) {
    let Some(environment) = row.record("pip install", Environment::with_wheel_of(prefix)) else { return };
    row.record("mpi4py", environment.python_runs_alone_and_under_mpiexec());
    row.record("mpi4py.futures", environment.pools_have_their_workers());
    row.record("mpicc", environment.a_c_program_shares_the_engine());
    if row.has_tools(&["gfortran"]) {
        row.record("mpifort", environment.a_fortran_program_computes_pi());
    }
    row.record("pip uninstall", environment.uninstalling_leaves_nothing());
}

fn example(path: &str) -> PathBuf {
    cargo::root().join("examples").join(path)
}

fn prints(command: &mut Command, expected: &str) -> Result<()> {
    let said = printed(command)?;
    ensure!(said.trim_end() == expected, "{command:?} should print '{expected}'\n{said}");
    Ok(())
}

impl Environment {
    fn with_wheel_of(prefix: &Path) -> Result<Self> {
        let work = tempfile::tempdir()?;
        let folder = work.path().canonicalize()?.join("virtual environment");
        printed(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
        let mut environment = Self { folder, work, earlier_paths: BTreeSet::new() };
        printed(environment.command("pip").args(["install", "--only-binary=:all:", MPI4PY]))?;
        environment.earlier_paths = environment.paths()?;
        let wheel = wheel::pack(prefix, Profile::Dev, environment.work.path())?;
        printed(environment.command("pip").args(["install", "--no-index"]).arg(wheel))?;
        Ok(environment)
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(self.folder.join("bin").join(name));
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }

    fn launched_python(&self) -> Command {
        let mut mpiexec = self.command("mpiexec");
        mpiexec.args(["-n", "4"]).arg(self.folder.join("bin/python"));
        mpiexec
    }

    /// Its files. `pip` leaves some folders, which packages share.
    fn paths(&self) -> Result<BTreeSet<PathBuf>> {
        let entries = WalkDir::new(&self.folder).into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(entries.into_iter().filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()).collect())
    }

    fn python_runs_alone_and_under_mpiexec(&self) -> Result<()> {
        // As where another MPI's module is loaded. The loader would refuse these files.
        for name in ["libmpi.so.12", "libmpi_abi.so.1"] {
            std::fs::write(self.work.path().join(name), "")?;
        }
        for (mut python, ranks) in [(self.command("python"), 1), (self.launched_python(), 4)] {
            python.env("LD_LIBRARY_PATH", self.work.path());
            let expected = format!("pi = 3.1415926536; ranks: {ranks}; library: Rankwire");
            prints(python.arg(example("python/pi.py")).arg("100000"), &expected)?;
        }
        Ok(())
    }

    fn pools_have_their_workers(&self) -> Result<()> {
        let pool = example("python/pool.py");
        prints(self.command("python").arg(&pool), "sum = 285; workers: 2")?;
        prints(self.launched_python().args(["-m", "mpi4py.futures"]).arg(&pool), "sum = 285; workers: 3")
    }

    /// mpi4py starts MPI through MPICH's ABI, and a library of the standard ABI must then find it started.
    fn a_c_program_shares_the_engine(&self) -> Result<()> {
        let [program, library] = ["pi", "pi.so"].map(|name| self.work.path().join(name));
        printed(self.command("mpicc").arg(example("c/pi.c")).arg("-o").arg(&program))?;
        computes_pi(&mut self.command("mpiexec"), &program)?;
        printed(self.command("mpicc").args(["-shared", "-fPIC"]).arg(example("c/pi.c")).arg("-o").arg(&library))?;
        let script = "import ctypes, sys, mpi4py.MPI; flag = ctypes.c_int(); \
                      ctypes.CDLL(sys.argv[1]).MPI_Initialized(ctypes.byref(flag)); assert flag.value";
        for mut python in [self.command("python"), self.launched_python()] {
            printed(python.args(["-c", script]).arg(&library))?;
        }
        Ok(())
    }

    fn a_fortran_program_computes_pi(&self) -> Result<()> {
        let program = self.work.path().join("fortran");
        printed(self.command("mpifort").arg(example("fortran/pi.f90")).arg("-o").arg(&program))?;
        computes_pi(&mut self.command("mpiexec"), &program)
    }

    fn uninstalling_leaves_nothing(&self) -> Result<()> {
        printed(self.command("pip").args(["uninstall", "--yes", "rankwire"]))?;
        let paths = self.paths()?;
        let changed = Vec::from_iter(paths.symmetric_difference(&self.earlier_paths));
        ensure!(changed.is_empty(), "it left or removed {changed:?}");
        Ok(())
    }
}
