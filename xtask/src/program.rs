//! One multi-rank test program: what its header asks for, compiling it, and judging a run.

use crate::cargo::succeed;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

/// Only a hang should reach these, even in an unoptimised build on a busy host.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const SLOW_TIME_LIMIT: Duration = Duration::from_secs(240);
/// How much of a failed run's output is shown.
const SHOWN_LINES: usize = 20;

/// The compiler wrapper for `source`, if it is C, C++ or Fortran.
pub fn wrapper_for(source: &Path) -> Option<&'static str> {
    match source.extension()?.to_str()? {
        "c" => Some("mpicc"),
        "cc" | "cpp" | "cxx" | "c++" | "C" => Some("mpicxx"),
        "f" | "F" | "for" | "f90" | "F90" | "f95" | "f03" | "f08" => Some("mpifort"),
        _ => None,
    }
}

/// Compiles `source` with the Rankwire installed in `prefix`.
pub fn compile(prefix: &Path, source: &Path, executable: &Path) -> Result<()> {
    let mut wrapper = Command::new(prefix.join("bin").join(wrapper_for(source).context("not a source file")?));
    succeed(wrapper.arg(std::path::absolute(source)?).args(["-O2", "-g", "-pthread", "-lm", "-o"]).arg(executable))
}

/// The lines ` * key: value` of a C file's first comment.
#[derive(Debug, Default, PartialEq)]
pub struct Header {
    /// The only rank count at which it runs.
    pub ranks: Option<u32>,
    /// It runs only once on each transport.
    pub slow: bool,
    /// If not empty, it must fail, with each of these on standard error.
    pub says: Vec<String>,
    /// Options for `mpiexec`. It runs once with each line of them.
    pub flags: Vec<String>,
    /// The lines that are marked `HERE`, which a failure must name.
    pub lines: Vec<usize>,
    /// If there are any, each is a job of its own, as `cases.h` explains.
    pub cases: Vec<(String, Header)>,
}

fn phrases(list: &str) -> impl Iterator<Item = String> {
    list.split(',').map(|text| text.trim().to_lowercase()).filter(|text| !text.is_empty())
}

impl Header {
    pub fn parse(source: &str) -> Result<Self> {
        let mut header = Self::default();
        let comment = source.split("*/").next().unwrap_or_default();
        for (key, value) in comment.lines().filter_map(|line| line.trim_start_matches([' ', '/', '*']).split_once(':'))
        {
            let value = value.trim();
            match key {
                "ranks" => header.ranks = Some(value.parse().with_context(|| format!("bad line 'ranks: {value}'"))?),
                "slow" => header.slow = value == "yes",
                "says" => header.says.extend(phrases(value)),
                "flags" => header.flags.push(value.into()),
                _ => {}
            }
        }
        for (number, line) in (1..).zip(source.lines()) {
            if let Some(arguments) = line.strip_prefix("CASE(") {
                let parts: Vec<&str> = arguments.trim_end_matches("\") {").splitn(3, ", ").collect();
                let [name, ranks, says] = parts[..] else { bail!("bad line '{line}'") };
                let (ranks, says) = (Some(ranks.parse()?), phrases(says.trim_start_matches('"')).collect());
                header.cases.push((name.into(), Self { ranks, says, ..Self::default() }));
            } else if line.ends_with("/* HERE */") {
                header.cases.last_mut().map_or(&mut header.lines, |case| &mut case.1.lines).push(number);
            }
        }
        Ok(header)
    }

    pub fn judge(&self, succeeded: bool, stderr: &str) -> Result<()> {
        ensure!(succeeded || !self.says.is_empty(), "it failed");
        ensure!(!succeeded || self.says.is_empty(), "it should have failed");
        let stderr = stderr.to_lowercase();
        ensure!(!succeeded || !stderr.contains("rankwire:"), "it should have said nothing");
        let places = self.lines.iter().map(|line| format!(".c:{line}"));
        match self.says.iter().cloned().chain(places).find(|text| !stderr.contains(text)) {
            Some(missing) => bail!("it did not say '{missing}'"),
            None => Ok(()),
        }
    }
}

pub struct Program {
    pub name: String,
    pub header: Header,
    pub executable: PathBuf,
}

/// One run of a program.
pub struct Job<'a> {
    pub command: Command,
    pub expected: &'a Header,
    case: Option<&'a str>,
}

impl Program {
    /// Its runs with the Rankwire installed in `prefix`: one for each case and line of flags.
    pub fn jobs(&self, prefix: &Path, transport: &str, ranks: u32) -> Vec<Job<'_>> {
        let whole = self.header.cases.is_empty().then_some((None, &self.header, ranks));
        let cases =
            self.header.cases.iter().map(|(name, case)| (Some(name.as_str()), case, case.ranks.unwrap_or(ranks)));
        let variants = self.header.flags.iter().map(String::as_str).chain(self.header.flags.is_empty().then_some(""));
        let jobs = cases.chain(whole).flat_map(|case| variants.clone().map(move |flags| (case, flags)));
        let job = |((case, expected, ranks), flags): ((_, _, u32), &str)| {
            let mut command = Command::new(prefix.join("bin/mpiexec"));
            command.args(["-n", &ranks.to_string(), "--transport", transport]).args(flags.split_whitespace());
            command.arg(&self.executable).args(case);
            Job { command, expected, case }
        };
        jobs.map(job).collect()
    }

    /// Runs its jobs. An error's first line says why, and the rest what was printed.
    pub fn run(&self, prefix: &Path, transport: &str, ranks: u32) -> Result<()> {
        // Cases spend their time waiting, so they run side by side.
        std::thread::scope(|threads| {
            let mut running = Vec::new();
            for (index, Job { command, expected, case }) in self.jobs(prefix, transport, ranks).into_iter().enumerate()
            {
                let stdout = prefix.join(format!("stdout-{index}.txt"));
                let explain =
                    move |error| anyhow!("{}{error}", case.map(|name| format!("{name}: ")).unwrap_or_default());
                running.push(threads.spawn(move || self.run_job(command, &stdout, expected).map_err(explain)));
            }
            running.into_iter().try_for_each(|job| job.join().ok().context("a job's thread panicked")?)
        })
    }

    /// Runs one of its jobs, and keeps what that prints in the file `stdout`.
    pub fn run_job(&self, mut command: Command, stdout: &Path, expected: &Header) -> Result<()> {
        let mut job = command
            .env_remove("LD_LIBRARY_PATH")
            .stdin(Stdio::null())
            .stdout(File::create(stdout)?)
            .stderr(Stdio::piped())
            .spawn()?;
        let mut pipe = job.stderr.take().context("no pipe from mpiexec")?;
        let (running, ended) = mpsc::channel::<()>();
        let reader = std::thread::spawn(move || {
            let (_running, mut bytes) = (running, Vec::new());
            pipe.read_to_end(&mut bytes).map(|_| bytes)
        });
        let limit = if self.header.slow { SLOW_TIME_LIMIT } else { TIME_LIMIT };
        let hung = ended.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Timeout);
        if hung {
            job.kill()?;
        }
        let status = job.wait()?;
        let stderr = reader.join().ok().context("cannot read from mpiexec")??;
        let why = match expected.judge(status.success(), &String::from_utf8_lossy(&stderr)) {
            _ if hung => format!("it did not end within {} s", limit.as_secs()),
            Err(error) => format!("{error} ({status})"),
            Ok(()) => return Ok(()),
        };
        let printed = String::from_utf8_lossy(&[fs::read(stdout)?, stderr].concat()).into_owned();
        let lines: Vec<&str> = printed.lines().collect();
        bail!("{why}\n{}", lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_comment_is_the_header() {
        let source = "/* What it is: a test.\n * ranks: 3\n * says: Rank 1, MPI_Recv: bad */\n/*\n * slow: yes */";
        let says = vec!["rank 1".to_owned(), "mpi_recv: bad".to_owned()];
        assert_eq!(Header::parse(source).unwrap(), Header { ranks: Some(3), says, ..Header::default() });
        assert!(Header::parse("/*\n * ranks: two */").is_err());
    }

    #[test]
    fn a_case_must_name_its_own_marked_lines() {
        let header = Header::parse("CASE(a, 2, \"\") {\nCASE(b, 3, \"Deadlock, tag 7\") {\n f(); /* HERE */").unwrap();
        let [(_, correct), (name, faulty)] = &header.cases[..] else { panic!("{header:?}") };
        assert_eq!((name.as_str(), faulty.ranks), ("b", Some(3)));
        assert!(
            faulty.judge(false, "deadlock at x.c:3, tag 7").is_ok() && faulty.judge(false, "deadlock, tag 7").is_err()
        );
        assert!(correct.judge(true, "").is_ok() && correct.judge(true, "rankwire: a warning").is_err());
    }

    #[test]
    fn a_program_that_says_something_must_fail_and_say_all_of_it() {
        let header = Header::parse("/*\n * says: rank 1, SIGSEGV */").unwrap();
        assert!(header.judge(false, "Rank 1 died of sigsegv").is_ok());
        assert!(header.judge(true, "rank 1 died of SIGSEGV").is_err());
        assert!(header.judge(false, "rank 1 died").is_err());
        assert!(Header::default().judge(true, "").is_ok() && Header::default().judge(false, "").is_err());
    }
}
