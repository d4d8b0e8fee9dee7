//! `test-matrix`: every test of the project, ending in one table.

mod arm;
mod crates;
mod fortran;
#[cfg(test)]
mod imports;
mod nfs;
mod ofi;
mod other_abis;
mod prefix;
mod profiles;
mod replay;
mod reports;
mod table;
mod verbs;
mod wheel;

use crate::cargo::{self, Build, Profile, Target, Workspace, succeed};
use crate::install::install_everything;
use crate::program::{self, Header, Program};
use crate::{bench, codegen, guest, manual};
use anyhow::{Context, Result, bail, ensure};
use lexopt::Parser;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use table::{Row, Table};

const NO_STD_CRATES: [&str; 9] =
    ["slab", "abi", "matching", "datatype", "transport", "protocol", "collective", "transport-roce", "diagnose"];
/// The transports that need no adapter. Each is also a Cargo feature.
const PORTABLE: [&str; 3] = ["shm", "tcp", "roce"];
/// Alone, a pair, odd, a power of two, and more than most test hosts have cores.
const RANK_COUNTS: [u32; 5] = [1, 2, 3, 4, 7];
/// Where a slow program runs if it names no count.
const SLOW_RANKS: u32 = 2;

pub fn run(parser: &mut Parser) -> Result<()> {
    let part = parser.raw_args()?.next();
    crate::no_more(parser)?;
    let (mut table, workspace) = (Table::new(), Workspace::read()?);
    let prefix = workspace.scratch.join("matrix");
    // An earlier commit may have installed files that this one does not.
    if prefix.exists() {
        std::fs::remove_dir_all(&prefix).with_context(|| format!("cannot empty {}", prefix.display()))?;
    }
    let installed = || {
        let build = Build::debug_with_only(&PORTABLE);
        install_everything(&prefix, &build).map(|()| build)
    };
    match part {
        None => std::thread::scope(|threads| {
            threads.spawn(|| arm::build_ahead(&workspace));
            run_everything(&mut table, &workspace, &prefix)
        })?,
        Some(part) if part == "crates" => run_crates(&mut table, &workspace),
        Some(part) if part == "prefix" => run_prefix(&mut table, &prefix, &installed()?),
        Some(part) if part == "fortran" => installed().map(|_| fortran::run(&mut table, &prefix))?,
        Some(part) if part == "profiles" => installed().map(|_| profiles::run(&mut table, &prefix))?,
        Some(part) if part == "reports" => installed().map(|_| reports::run(&mut table, &prefix))?,
        Some(part) if part == "replay" => installed().map(|_| replay::run(&mut table, &prefix))?,
        Some(part) if part == "abis" => installed().and_then(|_| other_abis::run(&mut table, &prefix))?,
        Some(part) if part == "manual" => installed().map(|_| run_manual(&mut table, &workspace, &prefix))?,
        Some(part) if part == "wheel" => run_wheel(&mut table, &prefix, &installed()?),
        Some(part) if part == "nfs" => installed().map(|_| nfs::run_in_guest(&mut table, &prefix))?,
        Some(part) if part == "arm" => installed().map(|_| arm::run(&mut table, &workspace, &prefix))?,
        Some(part) => bail!("test-matrix has no part '{}'; see cargo xtask help", part.display()),
    }
    table.finish()
}

fn run_everything(table: &mut Table, workspace: &Workspace, prefix: &Path) -> Result<()> {
    let mut tests = cargo::command("test");
    tests.args(["--workspace", "--features=tnslice/mpi,rankwire/testing,rankwire/cuda", "--no-fail-fast"]);
    tests.args(["bytemuck", "half", "ndarray", "num-complex", "serde"].map(|it| format!("--features=rankwire/{it}")));
    table.row("workspace tests").record("tests and doctests", succeed(&mut tests));
    table.row("generated files").record("codegen --check", codegen::run(&cargo::root(), true));
    let row = table.row("no_std crates, alone");
    for name in NO_STD_CRATES {
        let package = format!("rankwire-{name}");
        row.record(name, succeed(cargo::command("check").args(["--package", &package, "--no-default-features"])));
    }
    if let Some(installed) = run_all_features(table, prefix)? {
        for transport in PORTABLE {
            let build = Build::debug_with_only(&[transport]);
            let selftest = selftest(table.row(format!("{transport:4} build")), &build);
            run_cells(table, prefix, (transport, transport), &Vec::from_iter(&selftest), &[]);
        }
        nfs::run_in_guest(table, prefix);
        arm::run(table, workspace, prefix);
        fortran::run(table, prefix);
        reports::run(table, prefix);
        profiles::run(table, prefix);
        replay::run(table, prefix);
        other_abis::run(table, prefix)?;
        run_manual(table, workspace, prefix);
        run_prefix(table, prefix, &installed);
        run_wheel(table, prefix, &installed);
    }
    run_crates(table, workspace);
    Ok(())
}

fn run_prefix(table: &mut Table, prefix: &Path, build: &Build) {
    let row = table.row("an installed prefix");
    if row.has_tools(&["cc", "c++", "pkg-config", "cmake", "make"]) {
        prefix::run(row, prefix);
        row.record("the benchmark", bench::benchmark_runs_one_tiny_round(prefix, build));
    }
}

fn run_wheel(table: &mut Table, prefix: &Path, build: &Build) {
    let row = table.row("the wheel");
    if row.has_tools(&["cc", "python3"]) {
        wheel::run(row, prefix, build);
    }
}

fn run_crates(table: &mut Table, workspace: &Workspace) {
    let row = table.row("the crates from outside");
    if row.has_tools(&["cc", "git", "tar"]) {
        crates::run(row, workspace);
    }
}

fn run_manual(table: &mut Table, workspace: &Workspace, prefix: &Path) {
    let row = table.row("the manual");
    if row.has_tools(&["cc", "gfortran", "pkg-config", "cmake", "make"]) {
        let outcome = manual::run(workspace, prefix, &mut |what, outcome| _ = row.record(what, outcome));
        row.record("reading and building", outcome);
    }
}

/// Runs `program` on four ranks. If each were a world of its own, there would be four answers.
fn computes_pi(mpiexec: &mut Command, program: &Path) -> Result<()> {
    let said = cargo::printed(mpiexec.args(["-n", "4"]).arg(program).arg("100000"))?;
    ensure!(said.starts_with("pi = 3.14159265") && said.lines().count() == 1, "that is not one π\n{said}");
    Ok(())
}

fn selftest(row: &mut Row, build: &Build) -> Option<Program> {
    let executable = row.record("selftest", build.make(&Target::new(cargo::EXAMPLES, "bin", "selftest")))?;
    Some(Program { name: "selftest".into(), header: Header::default(), executable })
}

/// Installs a build with every feature and runs every program on each transport. Returns it, if it was installed.
fn run_all_features(table: &mut Table, prefix: &Path) -> Result<Option<Build>> {
    let row = table.row("all  build");
    let has_verbs = crate::install::verbs::missing_library().inspect(|missing| row.lack(1, missing)).is_none();
    // As the manual has it: shm and tcp are not named, and must still be there.
    let mut build = Build { profile: Profile::Dev, ..Build::default() };
    build.add_features(if has_verbs { "roce,ofi,verbs" } else { "roce,ofi" });
    if row.record("install", install_everything(prefix, &build)).is_none() {
        return Ok(None);
    }
    row.record("rankwire perf", check_perf(prefix));
    let (selftest, c_programs) = (selftest(row, &build), CPrograms::compile(prefix, row)?);
    let programs: Vec<&Program> = c_programs.compiled.iter().chain(&selftest).collect();
    let has_adapter = has_verbs && guest::has_active_port();
    for transport in PORTABLE.into_iter().chain(has_adapter.then_some("verbs")) {
        run_cells(table, prefix, ("all", transport), &programs, &c_programs.no_compiler);
    }
    ofi::run_on_providers(table, prefix, &programs);
    if has_adapter {
        let tests = verbs::device_tests().and_then(|mut tests| succeed(tests.arg("--skip=guest::")));
        table.row("verbs on the adapter").record("the device's tests", tests);
    }
    if has_verbs {
        verbs::run_in_guest(table, prefix, if has_adapter { &[] } else { &programs });
    }
    Ok(Some(build))
}

fn check_perf(prefix: &Path) -> Result<()> {
    let mut perf = Command::new(prefix.join("bin/mpiexec"));
    let output = perf.args(["-n", "2"]).arg(prefix.join("bin/rankwire")).args(["perf", "--quick"]).output()?;
    let table = String::from_utf8_lossy(&output.stdout);
    let is_whole = |name| table.lines().any(|line| line.split_whitespace().take(3).eq([name, "ready", "10485760"]));
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success() && PORTABLE.into_iter().all(is_whole), "its table is not whole\n{table}{said}");
    Ok(())
}

#[derive(Default)]
struct CPrograms {
    compiled: Vec<Program>,
    /// The headers of those that could not be compiled for want of a compiler.
    no_compiler: Vec<Header>,
}

impl CPrograms {
    fn compile(prefix: &Path, row: &mut Row) -> Result<Self> {
        let folder = cargo::root().join("crates/capi/tests/programs");
        let entries = std::fs::read_dir(&folder).with_context(|| format!("cannot list {}", folder.display()))?;
        let paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<BTreeSet<PathBuf>>>()?;
        let has_compiler = Command::new(prefix.join("bin/mpicc")).arg("--version").output()?.status.success();
        if !has_compiler {
            row.lack(1, "no C compiler");
        }
        let mut programs = Self::default();
        for source in paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "c")) {
            let name = source.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let header = Header::parse(&std::fs::read_to_string(source)?).with_context(|| format!("in {name}.c"))?;
            let executable = prefix.join(format!("{name}.out"));
            if !has_compiler {
                programs.no_compiler.push(header);
            } else if row.record(&name, program::compile(prefix, source, &executable)).is_some() {
                programs.compiled.push(Program { name, header, executable });
            }
        }
        Ok(programs)
    }
}

/// Runs the programs of one feature set over one transport, on each rank count.
fn run_cells(
    table: &mut Table,
    prefix: &Path,
    (set, transport): (&str, &str),
    programs: &[&Program],
    unbuilt: &[Header],
) {
    let named_counts = programs.iter().filter_map(|program| program.header.ranks);
    for ranks in RANK_COUNTS.into_iter().chain(named_counts).collect::<BTreeSet<u32>>() {
        let row = table.row(format!("{set:4} over {transport:5} -n {ranks}"));
        let belongs = |header: &Header| header.ranks.or(header.slow.then_some(SLOW_RANKS)).unwrap_or(ranks) == ranks;
        row.skip(unbuilt.iter().filter(|header| belongs(header)).count(), "no C compiler");
        for program in programs.iter().filter(|program| belongs(&program.header)) {
            row.record(&program.name, program.run(prefix, transport, ranks));
        }
    }
}
