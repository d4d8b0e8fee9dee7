//! The profiles of programs in C, Python and Fortran, and of jobs that are killed.

use super::table::Table;
use crate::cargo::{self, printed, succeed};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

fn source(name: &str) -> PathBuf {
    cargo::root().join("crates/capi/tests/reports").join(name)
}

/// The profile of a program, whose lines have marks.
struct Profile {
    json: Value,
    source: &'static str,
}

impl Profile {
    fn path(prefix: &Path) -> PathBuf {
        prefix.join("profile.json")
    }

    fn read(prefix: &Path, source: &'static str) -> Result<Self> {
        printed(Command::new(prefix.join("bin/rankwire")).arg("report").arg(Self::path(prefix)))?;
        Ok(Self { json: std::fs::read_to_string(Self::path(prefix))?.parse()?, source })
    }

    /// The items of a rank's `list` whose site has the marked line as its place or its first caller.
    fn at(&self, rank: usize, list: &str, mark: &str) -> Result<Vec<&Value>> {
        let text = std::fs::read_to_string(source(self.source))?;
        let line = 1 + text.lines().position(|line| line.contains(mark)).context("no such mark")?;
        let place = format!("{}:{line}", self.source);
        let is_there = |item: &&Value| {
            let site = &self.json["sites"][item["site"].as_u64().unwrap_or(0) as usize];
            let texts = ["place", "callers"].map(|field| site[field].as_str().unwrap_or_default());
            texts.iter().any(|text| text.split([',', ';']).next().is_some_and(|first| first.ends_with(&place)))
        };
        let items = self.json["ranks"][rank].pointer(list).and_then(Value::as_array).context("a rank is missing")?;
        Ok(items.iter().filter(is_there).collect())
    }

    /// The marked line must have one row, with these fields.
    fn has_row(&self, rank: usize, mark: &str, fields: Value) -> Result<()> {
        let agrees = |row: &Value| fields.as_object().into_iter().flatten().all(|(name, value)| row[name] == *value);
        let rows = self.at(rank, "/rows", mark)?;
        ensure!(matches!(rows[..], [row] if agrees(row)), "{mark} has {}, and not {fields}", json!(rows));
        Ok(())
    }

    fn sum(&self, rank: usize, mark: &str, field: &str) -> Result<u64> {
        Ok(self.at(rank, "/rows", mark)?.iter().filter_map(|row| row[field].as_u64()).sum())
    }
}

fn mpiexec(prefix: &Path) -> Command {
    let mut command = Command::new(prefix.join("bin/mpiexec"));
    command.args(["-n", "2", "--timeout", "90", "--profile"]).arg(Profile::path(prefix)).stdin(Stdio::null());
    command
}

fn compile(prefix: &Path, compiler: &str, name: &str) -> Result<PathBuf> {
    let (mut compiler, program) = (Command::new(prefix.join("bin").join(compiler)), prefix.join(format!("{name}.out")));
    printed(compiler.args(["-g", "-pthread", "-o"]).arg(&program).arg(source(name)))?;
    Ok(program)
}

pub fn run(table: &mut Table, prefix: &Path) {
    let row = table.row("profiles");
    if !row.has_tools(&["cc", "gfortran", "python3"]) {
        return;
    }
    if let Some(program) = row.record("profiled.c", compile(prefix, "mpicc", "profiled.c")) {
        for flags in ["--transport shm", "--transport tcp", "--check --trace /dev/null"] {
            let run = printed(mpiexec(prefix).args(flags.split(' ')).arg(&program));
            row.record(flags, run.and_then(|_| calls_are_counted(prefix).map(drop)));
        }
        row.record("SIGTERM", a_time_limit_leaves_a_profile(prefix, &program));
    }
    let mut python = mpiexec(prefix);
    python.arg("python3").arg(source("profiled.py")).arg(prefix.join("lib/libmpi_abi.so.1"));
    row.record("Python", lines_are_told_apart(prefix, &mut python, "profiled.py"));
    let with_no_launcher = |program| {
        let mut alone = Command::new(program);
        lines_are_told_apart(prefix, alone.env("RANKWIRE_PROFILE_FILE", Profile::path(prefix)), "profiled.f90")
    };
    row.record("Fortran", compile(prefix, "mpifort", "profiled.f90").and_then(with_no_launcher));
}

fn calls_are_counted(prefix: &Path) -> Result<Profile> {
    let profile = Profile::read(prefix, "profiled.c")?;
    profile.has_row(0, "SHORT", json!({ "operation": "send", "peer": 1, "size": 64, "calls": 50, "bytes": 4425 }))?;
    profile.has_row(0, "LONG", json!({ "peer": 1, "size": 65_536, "calls": 50, "bytes": 5_000_000 }))?;
    profile.has_row(1, "POSTS", json!({ "operation": "receive", "peer": 0, "size": 65_536, "calls": 50 }))?;
    profile.has_row(1, "ASKS", json!({ "calls": 50 }))?;
    profile.has_row(1, "REDUCES", json!({ "operation": "collective", "members": 2, "size": 16, "calls": 1 }))?;
    ensure!(profile.sum(0, "SENDS", "calls")? == 100 && profile.sum(0, "PAUSED", "calls")? == 0, "{}", profile.json);
    ensure!(!profile.json.to_string().contains("MPI_Comm_rank"), "a local query was counted");
    let waits = profile.at(1, "/rows", "WAITS")?;
    let (late, time) = (profile.sum(1, "WAITS", "late_ns")?, profile.sum(1, "WAITS", "time_ns")?);
    ensure!(late > 0 && time >= 250_000_000 && waits.iter().all(|row| row["peer"] == 0), "{}", json!(waits));
    Ok(profile)
}

fn a_time_limit_leaves_a_profile(prefix: &Path, program: &Path) -> Result<()> {
    let mut job = mpiexec(prefix).arg(program).arg("hang").stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    BufReader::new(job.stdout.as_mut().context("no pipe")?).read_line(&mut String::new())?;
    succeed(Command::new("sh").args(["-c", &format!("kill -TERM {}", job.id())]))?;
    ensure!(job.wait()?.code() == Some(143), "the job did not end by SIGTERM");
    let profile = calls_are_counted(prefix)?;
    ensure!(profile.at(1, "/state/unfinished", "HANGS")?.len() == 1, "the last call is missing\n{}", profile.json);
    Ok(())
}

fn lines_are_told_apart(prefix: &Path, job: &mut Command, source: &'static str) -> Result<()> {
    printed(job)?;
    let profile = Profile::read(prefix, source)?;
    ensure!((profile.sum(0, "SELDOM", "calls")?, profile.sum(0, "OFTEN", "calls")?) == (20, 40), "{}", profile.json);
    Ok(())
}
