//! The wheels in a new virtual environment that is never activated, with PyPI's wheels of mpi4py and quimb.

use super::computes_pi;
use super::table::Row;
use crate::cargo::{self, Build, Profile, printed};
use crate::wheel;
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use walkdir::WalkDir;

const MPI4PY: &str = "mpi4py==4.1.2";
const TENSOR_PACKAGES: [&str; 3] = ["quimb==1.16.0", "cotengra==0.8.3", "opt_einsum==3.4.0"];

struct Environment {
    folder: PathBuf,
    work: TempDir,
    /// What it held before our wheel.
    earlier_paths: BTreeSet<PathBuf>,
}

pub fn run(row: &mut Row, prefix: &Path, build: &Build) {
    let Some(environment) = row.record("pip install", Environment::with_wheel_of(prefix, build)) else { return };
    row.record("mpi4py", environment.python_runs_alone_and_under_mpiexec());
    row.record("mpi4py.futures", environment.pools_have_their_workers());
    row.record("tnslice.einsum", printed(environment.command("python").arg(tnslice_test("alone.py"))));
    row.record("tnslice.Optimizer", environment.quimb_takes_the_optimizer());
    row.record("tnslice under mpiexec", environment.ranks_share_a_contraction());
    row.record("mpicc", environment.a_c_program_shares_the_engine());
    if row.has_tools(&["gfortran"]) {
        row.record("mpifort", environment.a_fortran_program_computes_pi());
    }
    row.record("pip uninstall", environment.uninstalling_leaves_nothing());
}

fn example(path: &str) -> PathBuf {
    cargo::root().join("examples").join(path)
}

fn tnslice_test(name: &str) -> PathBuf {
    cargo::root().join("crates/tnslice-python/tests").join(name)
}

fn prints(command: &mut Command, expected: &str) -> Result<()> {
    let said = printed(command)?;
    ensure!(said.trim_end() == expected, "{command:?} should print '{expected}'\n{said}");
    Ok(())
}

impl Environment {
    fn with_wheel_of(prefix: &Path, build: &Build) -> Result<Self> {
        let work = tempfile::tempdir()?;
        let folder = work.path().canonicalize()?.join("virtual environment");
        let mut environment = Self { folder, work, earlier_paths: BTreeSet::new() };
        let tnslice = std::thread::scope(|scope| {
            let packing = scope.spawn(|| wheel::tnslice::pack(build, environment.work.path()));
            printed(Command::new("python3").args(["-m", "venv"]).arg(&environment.folder))?;
            let mut pip = environment.command("pip");
            printed(pip.args(["install", "--only-binary=:all:", "--no-compile", MPI4PY]).args(TENSOR_PACKAGES))?;
            packing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        printed(environment.command("pip").args(["install", "--no-index"]).arg(tnslice))?;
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

    fn quimb_takes_the_optimizer(&self) -> Result<()> {
        // Compiling quimb's own functions would take longer than all the rest.
        printed(self.command("python").env("NUMBA_DISABLE_JIT", "1").arg(tnslice_test("optimizer.py"))).map(drop)
    }

    fn ranks_share_a_contraction(&self) -> Result<()> {
        for when_mpi4py_is_imported in ["first", "later", "never"] {
            let mut mpiexec = self.command("mpiexec");
            mpiexec.args(["-n", "3"]).arg(self.folder.join("bin/python"));
            printed(mpiexec.arg(tnslice_test("ranks.py")).arg(when_mpi4py_is_imported))?;
        }
        Ok(())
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
