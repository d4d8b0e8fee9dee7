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
    row.record("as rsmpi builds", moved.a_program_that_is_built_as_by_rsmpi_runs());
    if row.has_tools(&["man", "mandoc"]) {
        row.record("manual pages", moved.each_command_has_a_page_with_its_options());
    }
    for (tool, suffix) in [("modulecmd", ""), ("lmod", ".lua")] {
        if row.has_tools(&[tool]) {
            row.record(tool, moved.the_module_loads_and_unloads(tool, suffix));
        }
    }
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
        let folders = ["bin", "include", "lib", "share"].map(|folder| installed.join(folder));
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

    fn a_program_that_is_built_as_by_rsmpi_runs(&self) -> Result<()> {
        let (program, mut bash) = (self.work.path().join("by-rsmpi"), Command::new("bash"));
        bash.args(["-c", include_str!("rsmpi.bash"), "bash"]).args([&self.prefix, &sources().join("pi.c"), &program]);
        printed(&mut bash)?;
        computes_pi(&mut self.command("mpiexec"), &program)
    }

    fn each_command_has_a_page_with_its_options(&self) -> Result<()> {
        let (pages, mut mandoc) = (self.prefix.join("share/man"), Command::new("mandoc"));
        mandoc.args(["-Tlint", "-Wwarning"]);
        for entry in fs::read_dir(self.prefix.join("bin"))? {
            let name = PathBuf::from(entry?.file_name());
            // That one is a part of `rankwire`.
            if name != Path::new("rankwire-inspect") {
                mandoc.arg(pages.join("man1").join(name.with_extension("1")));
            }
        }
        printed(&mut mandoc)?;
        for (name, flag) in [("mpiexec", "--help"), ("rankwire", "--help"), ("tnmpi", "-h"), ("mpicc", "-showme:help")]
        {
            let page = printed(Command::new("man").arg(name).env("MANPATH", &pages).env("MANWIDTH", "1000"))?;
            let help = printed(self.command(name).arg(flag))?;
            let mut words = help.split_whitespace().filter(|word| !word.ends_with(':'));
            let missing = words.find(|word| !page.to_lowercase().contains(&word.to_lowercase()));
            ensure!(missing.is_none(), "the page of {name} lacks {missing:?}");
        }
        Ok(())
    }

    /// `tool` prints what the shell must do. A site links the file into a tree of its own.
    fn the_module_loads_and_unloads(&self, tool: &str, suffix: &str) -> Result<()> {
        let (ours, site) = (self.prefix.join("share/modulefiles"), self.work.path().join(format!("site-{tool}")));
        fs::create_dir_all(site.join("rankwire"))?;
        let file = format!("rankwire/{}{suffix}", env!("CARGO_PKG_VERSION"));
        std::os::unix::fs::symlink(ours.join(&file), site.join(&file))?;
        let script = r#"set -e; eval "$("$0" bash load rankwire)"
            command -v mpiexec; man -w mpiexec; echo "$MPI_HOME"; pkg-config --exists rankwire; manpath | grep -q /usr/share/man
            prefix=$MPI_HOME; eval "$("$0" bash unload rankwire)"; [[ $PATH != *"$prefix"* ]]"#;
        for folder in [ours, site] {
            let mut bash = Command::new("bash");
            // As each tool's start-up script leaves it.
            bash.env_remove("MANPATH").envs((tool == "lmod").then_some(("MANPATH", ":")));
            let said =
                printed(bash.args(["-c", script, tool]).env("MODULEPATH", folder).env("HOME", self.work.path()))?;
            let expected = format!("{0}/bin/mpiexec\n{0}/share/man/man1/mpiexec.1\n{0}\n", self.prefix.display());
            ensure!(said == expected, "it leads elsewhere\n{said}");
        }
        Ok(())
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

#[test]
fn the_recipes_name_the_versions_of_the_workspace() -> Result<()> {
    let (ours, rust) = (env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_RUST_VERSION"));
    for (file, text) in [
        ("conda/recipe.yaml", format!("version: {ours}\n")),
        ("conda/variants.yaml", format!("rust_compiler_version: [\"{rust}\"]")),
        ("spack/spack_repo/rankwire/packages/rankwire/package.py", format!("\"rust@{rust}:\"")),
    ] {
        ensure!(fs::read_to_string(cargo::root().join("packaging").join(file))?.contains(&text), "{file} lacks {text}");
    }
    Ok(())
}
