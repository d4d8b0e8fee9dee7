//! The reports of stalls, of SIGTERM and of crashes, for C, Python and Fortran.

use super::table::Table;
use crate::cargo::{self, printed, succeed};
use crate::program::{self, Header, Program};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};

const STALL: &str = "rankwire: stall:";
const TERMINATION: &str = "rankwire: the job has been sent SIGTERM";

pub fn source(name: &str) -> PathBuf {
    cargo::root().join("crates/capi/tests/reports").join(name)
}

/// Checks that `report` names each line of the source that has one of `marks`.
pub fn names_lines(report: &str, name: &str, marks: &[&str]) -> Result<()> {
    let text = std::fs::read_to_string(source(name))?;
    for mark in marks {
        let line = 1 + text.lines().position(|line| line.contains(mark)).context("no such mark")?;
        ensure!(report.contains(&format!("{name}:{line}")), "it does not name line {line}\n{report}");
    }
    Ok(())
}

/// Two ranks that never end by themselves.
struct Job {
    mpiexec: Child,
    stderr: BufReader<ChildStderr>,
    said: String,
}

impl Job {
    fn start(prefix: &Path, flags: &str, command: [&Path; 2], last: Option<&Path>) -> Result<Self> {
        let mut mpiexec = Command::new(prefix.join("bin/mpiexec"));
        mpiexec.args(["-n", "2", "--timeout", "90"]).args(flags.split_whitespace()).args(command).args(last);
        let mut mpiexec = mpiexec.stdin(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        Ok(Self { stderr: BufReader::new(mpiexec.stderr.take().context("no pipe")?), mpiexec, said: String::new() })
    }

    fn await_warning(&mut self) {
        while !self.said.contains(STALL) && self.stderr.read_line(&mut self.said).is_ok_and(|bytes| bytes > 0) {}
    }

    /// Both the warning, if the job `stalls`, and the account at SIGTERM must name the marked lines.
    fn terminate(mut self, stalls: bool, name: &str, marks: &[&str]) -> Result<()> {
        succeed(Command::new("sh").args(["-c", &format!("kill -TERM {}", self.mpiexec.id())]))?;
        self.stderr.read_to_string(&mut self.said)?;
        let (status, said) = (self.mpiexec.wait()?, &self.said);
        let (before, account) = said.split_once(TERMINATION).with_context(|| format!("no account\n{said}"))?;
        ensure!(status.code() == Some(143), "{status}\n{said}");
        ensure!(before.matches("rankwire:").count() == usize::from(stalls), "the warnings are wrong\n{said}");
        names_lines(before, name, if stalls { marks } else { &[] })?;
        names_lines(account, name, marks)
    }
}

pub fn run(table: &mut Table, prefix: &Path) {
    let row = table.row("stalls and crashes");
    if !row.has_tools(&["cc", "gfortran", "python3"]) {
        return;
    }
    row.record("crashes.c", crashes_are_explained(prefix));
    row.record("a crash in Fortran", fortran_crash_is_explained(prefix));
    let program = prefix.join("stalls.out");
    let mut mpicc = Command::new(prefix.join("bin/mpicc"));
    if row
        .record("stalls.c", printed(mpicc.args(["-g", "-pthread", "-o"]).arg(&program).arg(source("stalls.c"))))
        .is_none()
    {
        return;
    }
    let c = |behaviour, flags, stalls, marks: &'static [&str]| {
        (behaviour, Job::start(prefix, flags, [&program, Path::new(behaviour)], None), stalls, "stalls.c", marks)
    };
    let (script, library) = (source("idle_thread.py"), prefix.join("lib/libmpi_abi.so.1"));
    // They run side by side. Those that must not be warned start first, and so have had longer than those that are.
    let mut jobs = [
        c("computes", "", false, &["WAITS", "COMPUTES"]),
        c("thread", "", false, &["WAITS"]),
        c("spins", "", true, &["WAITS", "SPINS"]),
        c("naps", "--transport tcp --check", true, &["WAITS", "NAPS"]),
        (
            "Python",
            Job::start(prefix, "", [Path::new("python3"), &script], Some(&library)),
            true,
            "idle_thread.py",
            &["PROBES", "CALLS"],
        ),
    ];
    jobs.iter_mut().filter(|job| job.2).flat_map(|job| &mut job.1).for_each(Job::await_warning);
    for (what, job, stalls, name, marks) in jobs {
        row.record(what, job.and_then(|job| job.terminate(stalls, name, marks)));
    }
}

/// Over RoCE, a thread of the transport's may be the one that touches a bad buffer.
fn crashes_are_explained(prefix: &Path) -> Result<()> {
    let (source, executable) = (source("crashes.c"), prefix.join("crashes.out"));
    program::compile(prefix, &source, &executable)?;
    let crashes =
        Program { name: "crashes".into(), header: Header::parse(&std::fs::read_to_string(source)?)?, executable };
    ["shm", "tcp"].into_iter().try_for_each(|transport| crashes.run(prefix, transport, 2))
}

fn fortran_crash_is_explained(prefix: &Path) -> Result<()> {
    let program = prefix.join("crash.out");
    printed(Command::new(prefix.join("bin/mpifort")).arg("-g").arg(source("crash.f90")).arg("-o").arg(&program))?;
    let output = Command::new(prefix.join("bin/mpiexec")).args(["-n", "1"]).arg(&program).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    let (gfortrans, ours) = said.split_once("rankwire: ").unwrap_or_default();
    let is_whole =
        gfortrans.contains("Program received signal") && ours.contains("MPI_Allreduce at") && ours.contains("buffer");
    ensure!(output.status.code() == Some(139) && is_whole, "{}\n{said}", output.status);
    names_lines(ours, "crash.f90", &["CRASHES"])
}
