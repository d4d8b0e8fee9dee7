//! 64-bit Arm under `qemu-user`: the crates that know most of the processor, and C programs on the library.
//!
//! The launcher is this host's. So is the order of memory accesses under the emulator: only `loom` tests a weaker one.

use super::table::{Row, Table};
use crate::cargo::{self, Workspace, succeed};
use crate::program::{Header, Program};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::process::Command;

const TARGET: &str = "aarch64-unknown-linux-gnu";
const COMPILER: &str = "aarch64-linux-gnu-gcc";
/// With the place of Debian's C library for Arm.
const EMULATOR: &str = "qemu-aarch64 -L /usr/aarch64-linux-gnu";
/// The folder of a Rust toolchain that has the standard library for [`TARGET`].
const TOOLCHAIN: &str = "RANKWIRE_ARM_TOOLCHAIN";
const CRATES: [&str; 3] = ["rankwire-datatype", "rankwire-shared-memory", "rankwire-transport-shm"];
/// Their files of tests, but for two that are slow under the emulator: `random_types` and `model`.
const TESTS: [&str; 5] = ["edges", "external32", "reductions", "sharing", "link"];
/// Programs of `crates/capi/tests/programs`, with their transports and rank counts.
const RUNS: [(&str, &str, u32); 7] = [
    ("messages", "shm", 2),
    ("messages", "tcp", 2),
    ("collective_reductions", "shm", 3),
    ("fortran_reductions", "shm", 2),
    ("datatype_packing", "shm", 2),
    ("window_arguments", "shm", 2),
    ("file_views", "shm", 2),
];

/// Builds what [`run`] will need, with the processors' time that other tests leave. Failures show there.
pub fn build_ahead(workspace: &Workspace) {
    let Some(cross) = Cross::new(workspace) else { return };
    let mut tests = cross.tests();
    tests.arg("--no-run");
    for build in [tests, cross.library()] {
        let mut idle = Command::new("chrt");
        idle.args(["--idle", "0"]).arg(build.get_program()).args(build.get_args());
        _ = idle.envs(build.get_envs().filter_map(|(key, value)| Some((key, value?)))).output();
    }
}

pub fn run(table: &mut Table, workspace: &Workspace, prefix: &Path) {
    let row = table.row("64-bit Arm, emulated");
    let Some(cross) = Cross::new(workspace) else { return row.lack(1, &format!("no {TOOLCHAIN}")) };
    if !row.has_tools(&[COMPILER, "qemu-aarch64"]) {
        return;
    }
    row.record("the crates' tests", succeed(&mut cross.tests()));
    cross.run_programs(row, prefix);
}

struct Cross {
    rustc: PathBuf,
    /// Cargo's target folder.
    folder: PathBuf,
}

impl Cross {
    fn new(workspace: &Workspace) -> Option<Self> {
        let rustc = Path::new(&std::env::var_os(TOOLCHAIN)?).join("bin/rustc");
        Some(Self { rustc, folder: workspace.scratch.join("arm") })
    }

    fn tests(&self) -> Command {
        let mut tests = self.cargo("test");
        tests.args(["--lib", "--no-fail-fast"]).args(CRATES.map(|name| format!("--package={name}")));
        tests.args(TESTS.map(|name| format!("--test={name}")));
        tests
    }

    fn library(&self) -> Command {
        let mut build = self.cargo("build");
        build.args(["--package=rankwire-capi", "--lib"]);
        build
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = cargo::command(subcommand);
        cargo.args(["--target", TARGET, "--ignore-rust-version"]).env("RUSTC", &self.rustc);
        cargo.env("CARGO_TARGET_DIR", &self.folder).env("CARGO_PROFILE_DEV_DEBUG", "false");
        // conda-forge's Rust is 1.94, in which these features are not yet stable.
        cargo.env("RUSTC_BOOTSTRAP", "1");
        let flags = "-Zcrate-attr=feature(if_let_guard,cfg_select,cold_path) -Awarnings";
        for (key, value) in [("RUSTFLAGS", flags), ("LINKER", COMPILER), ("RUNNER", EMULATOR)] {
            cargo.env(format!("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_{key}"), value);
        }
        cargo
    }

    fn run_programs(&self, row: &mut Row, prefix: &Path) {
        let Some(library) = row.record("the library", self.build_library()) else { return };
        for (name, transport, ranks) in RUNS {
            let outcome = self.compile(name, &library).and_then(|program| program.run(prefix, transport, ranks));
            row.record(&format!("{name} over {transport}"), outcome);
        }
    }

    /// Gives it under the name by which programs load it.
    fn build_library(&self) -> Result<PathBuf> {
        succeed(&mut self.library())?;
        let (built, library) = (self.folder.join(TARGET).join("debug"), self.folder.join("libmpi_abi.so.1"));
        std::fs::copy(built.join("libmpi_abi.so"), &library).context("cannot copy the library")?;
        Ok(library)
    }

    fn compile(&self, name: &str, library: &Path) -> Result<Program> {
        let (capi, executable) = (cargo::root().join("crates/capi"), self.folder.join(name));
        let mut compiler = Command::new(COMPILER);
        compiler.arg(capi.join(format!("tests/programs/{name}.c"))).arg(library).arg("-I").arg(capi.join("include"));
        compiler.args(["-O1", "-pthread", "-lm", "-Wl,-rpath,$ORIGIN", "-o"]).arg(&executable);
        succeed(&mut compiler)?;
        // These words come last before the program's name.
        let header = Header { flags: vec![EMULATOR.into()], ..Header::default() };
        Ok(Program { name: name.into(), header, executable })
    }
}
