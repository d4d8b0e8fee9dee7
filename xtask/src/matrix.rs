//! `test-matrix`: every test of the project, ending in one table.

use crate::cargo::{self, Build, Target, Workspace, succeed};
use crate::install::install;
use crate::program::{self, Header, Program};
use crate::{TRANSPORTS, codegen};
use anyhow::{Context, Result, anyhow, ensure};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

const NO_STD_CRATES: [&str; 6] = ["matching", "datatype", "transport", "protocol", "collective", "transport-roce"];
const FEATURE_SETS: [&[&str]; 3] = [&["shm"], &["tcp"], &TRANSPORTS];
/// Alone, a pair, odd, a power of two, and more than most test hosts have cores.
const RANK_COUNTS: [u32; 5] = [1, 2, 3, 4, 7];
/// Where a slow program runs if it names no count.
const SLOW_RANKS: u32 = 2;

#[derive(Default)]
struct Row {
    name: String,
    passed: usize,
    failed: usize,
    skipped: usize,
    reasons: BTreeSet<String>,
}

impl Row {
    fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    fn record<T>(&mut self, what: &str, outcome: Result<T>) -> Option<T> {
        match &outcome {
            Ok(_) => self.passed += 1,
            Err(error) => {
                let report = format!("{what}: {error:#}");
                eprintln!("rankwire: FAILED in {}: {report}", self.name);
                self.failed += 1;
                self.reasons.extend(report.lines().next().map(str::to_owned));
            }
        }
        outcome.ok()
    }

    fn skip(&mut self, count: usize, reason: &str) {
        self.skipped += count;
        self.reasons.extend((count > 0).then(|| reason.to_owned()));
    }
}

pub fn run() -> Result<()> {
    let start = Instant::now();
    let mut rows = vec![Row::new("workspace tests"), Row::new("generated files"), Row::new("no_std crates, alone")];
    rows[0].record("tests and doctests", succeed(cargo::command("test").args(["--workspace", "--no-fail-fast"])));
    rows[1].record("codegen --check", codegen::run(&cargo::root(), true));
    for name in NO_STD_CRATES {
        let package = format!("rankwire-{name}");
        rows[2].record(name, succeed(cargo::command("build").args(["--package", &package, "--no-default-features"])));
    }

    // One prefix serves every feature set in turn, so that each C program is compiled once.
    let prefix = Workspace::read()?.scratch.join("matrix");
    let mut c_programs = None;
    for features in FEATURE_SETS {
        let build = Build { debug: true, features: Some(features.join(",")) };
        let mut row = Row::new(format!("{:7}  build", features.join("+")));
        let installed = row.record("install", install(&prefix, &build));
        let selftest = row.record("selftest", build.make(&Target::new("rankwire", "example", "selftest")));
        let selftest =
            selftest.map(|executable| Program { name: "selftest".into(), header: Header::default(), executable });
        if installed.is_some() && c_programs.is_none() {
            c_programs = Some(CPrograms::compile(&prefix, &mut row)?);
        }
        rows.push(row);
        if let Some(c_programs) = installed.and(c_programs.as_ref()) {
            rows.extend(run_cells(&prefix, features, c_programs, selftest.as_ref()));
        }
    }

    println!("\n{:26} passed failed skipped  why", "");
    for Row { name, passed, failed, skipped, reasons } in &rows {
        let reasons = reasons.iter().map(String::as_str).collect::<Vec<_>>().join("; ");
        println!("{}", format!("{name:26} {passed:6} {failed:6} {skipped:7}  {reasons}").trim_end());
    }
    let [passed, failed, skipped] = [|row: &Row| row.passed, |row: &Row| row.failed, |row: &Row| row.skipped]
        .map(|count| rows.iter().map(count).sum::<usize>());
    println!("{:26} {passed:6} {failed:6} {skipped:7}  in {} s", "total", start.elapsed().as_secs());
    ensure!(failed == 0, "{failed} failed");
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
        if !has_compiler && std::env::var_os("CI").is_some() {
            row.record::<()>("C programs", Err(anyhow!("no C compiler, and CI is set")));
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

/// Runs the programs on each transport and rank count of one feature set.
fn run_cells(prefix: &Path, features: &[&str], c_programs: &CPrograms, selftest: Option<&Program>) -> Vec<Row> {
    let programs: Vec<&Program> = c_programs.compiled.iter().chain(selftest).collect();
    let named_counts = programs.iter().filter_map(|program| program.header.ranks);
    let counts: BTreeSet<u32> = RANK_COUNTS.into_iter().chain(named_counts).collect();
    let mut rows = Vec::new();
    for transport in TRANSPORTS {
        let name = format!("{:7}  over {transport}", features.join("+"));
        if !features.contains(&transport) {
            let mut row = Row::new(name);
            row.skip(programs.len(), "this transport is not in the feature set");
            rows.push(row);
            continue;
        }
        for &ranks in &counts {
            let mut row = Row::new(format!("{name}  -n {ranks}"));
            eprintln!("rankwire: running {}", row.name);
            let belongs =
                |header: &Header| header.ranks.or(header.slow.then_some(SLOW_RANKS)).unwrap_or(ranks) == ranks;
            row.skip(c_programs.no_compiler.iter().filter(|header| belongs(header)).count(), "no C compiler");
            for program in programs.iter().filter(|program| belongs(&program.header)) {
                if program.header.slow && features != TRANSPORTS {
                    row.skip(1, "slow programs run only with all features");
                } else {
                    row.record(&program.name, program.run(prefix, transport, ranks));
                }
            }
            rows.push(row);
        }
    }
    rows
}
