//! `--record`, `--replay` and `--explore`, on the cases of `choices.c`.

use super::reports::{names_lines, source};
use super::table::Table;
use crate::program;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const SOURCE: &str = "choices.c";
/// It changes the timing of the program, and in some cases its calls.
const REVERSED: &str = "-x REVERSED=1";

/// A folder for one test's jobs.
struct Bench {
    prefix: PathBuf,
    folder: PathBuf,
}

impl Bench {
    /// Runs a case that must end with `status` and say each of `words`. Gives its output, and what it has said.
    fn run(&self, flags: &str, case: &str, status: i32, words: &[&str]) -> Result<(String, String)> {
        let mut mpiexec = Command::new(self.prefix.join("bin/mpiexec"));
        mpiexec.args(["-n", "4", "--timeout", "90"]).args(flags.split_whitespace()).current_dir(&self.folder);
        let output = mpiexec.arg(self.prefix.join("choices.out")).arg(case).stdin(Stdio::null()).output()?;
        let [printed, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let is_expected = output.status.code() == Some(status) && words.iter().all(|word| said.contains(word));
        ensure!(is_expected, "{flags} {case}: {}, and it should say {words:?}\n{said}", output.status);
        Ok((printed, said))
    }

    /// Records a case, and replays it under other timing.
    fn repeats(&self, case: &str, status: i32, recording: &str, replaying: &str) -> Result<()> {
        let recorded = self.run(&format!("--record run {recording}"), case, status, &[])?.0;
        let replayed = self.run(&format!("--replay run {REVERSED} {replaying}"), case, status, &[])?.0;
        ensure!(!recorded.is_empty() && recorded == replayed, "recorded:{recorded}\nreplayed:{replayed}");
        Ok(())
    }

    fn record(&self, name: &str) -> Result<String> {
        Ok(std::fs::read_to_string(self.folder.join(name))?)
    }
}

fn every_choice_is_repeated(bench: &Bench) -> Result<()> {
    bench.repeats("everything", 0, "", "--transport tcp --check --record again")?;
    let choices = |name| -> Result<Vec<String>> {
        let mut lines = Vec::from_iter(bench.record(name)?.lines().map(String::from));
        lines.sort();
        Ok(lines)
    };
    ensure!(choices("run")? == choices("again")? && choices("run")?.len() < 80, "{}", bench.record("run")?);
    Ok(())
}

fn records_are_kept_and_checked(bench: &Bench) -> Result<()> {
    bench.run("--record run -wdir missing", "diverges", 126, &[])?;
    bench.run("--record run", "diverges", 0, &[])?;
    let before = bench.record("run")?;
    bench.run("--record run", "diverges", 2, &["run exists already"])?;
    bench.run("--explore 2 --record run", "diverges", 2, &["run exists already"])?;
    bench.run("--replay run --trace ./run", "diverges", 2, &["the trace and the record need a file each"])?;
    bench.run("--record new --profile new", "diverges", 2, &["the profile and the record need a file each"])?;
    ensure!(bench.record("run")? == before, "the record has changed");
    bench.run("--replay run -n 3", "diverges", 2, &["record of 4 ranks, and this job has 3"])?;
    let said = bench.run(&format!("--replay run {REVERSED}"), "diverges", 1, &["diverged", "tag 1", "MPI_ANY_TAG"])?.1;
    names_lines(&said, SOURCE, &["DIVERGES"])
}

fn a_wait_in_vain_is_a_divergence(bench: &Bench) -> Result<()> {
    bench.run("--record run", "other_sender", 0, &[])?;
    names_lines(
        &bench.run(&format!("--replay run {REVERSED}"), "other_sender", 1, &["diverged"])?.1,
        SOURCE,
        &["STARVES"],
    )
}

fn threads_are_refused(bench: &Bench) -> Result<()> {
    bench.run("--record run", "threads", 0, &["cannot be replayed", "threads"])?;
    bench.run("--replay run", "threads", 2, &["cannot replay run", "threads"]).map(drop)
}

fn a_rare_order_is_found(bench: &Bench) -> Result<()> {
    std::fs::write(bench.folder.join("rankwire.record"), "the user's")?;
    bench.run("--explore 12", "rare_order", 1, &["--replay rankwire.2.record"])?;
    ensure!(bench.record("rankwire.record")? == "the user's", "a file has been replaced");
    bench.run("--replay rankwire.2.record", "rare_order", 1, &["count != 321"]).map(drop)
}

fn a_stolen_message_is_found(bench: &Bench) -> Result<()> {
    bench.run("--explore 4 --record run", "stolen_message", 1, &["deadlock", "--replay run"])?;
    let said = bench.run("--replay run", "stolen_message", 1, &["deadlock"])?.1;
    ensure!(!said.contains("diverged"), "{said}");
    names_lines(&said, SOURCE, &["ROBBED"])
}

fn correct_programs_pass(bench: &Bench) -> Result<()> {
    bench.run("--explore 3", "no_race", 0, &["all 3 runs have passed", "matches: 1; no other"])?;
    bench.run("--explore 3", "everything", 0, &["all 3 runs have passed", "more runs"])?;
    ensure!(bench.folder.read_dir()?.next().is_none(), "a record is left");
    Ok(())
}

type Test = fn(&Bench) -> Result<()>;

const TESTS: [(&str, Test); 11] = [
    ("every kind of choice", every_choice_is_repeated),
    ("matches between calls", |bench| bench.repeats("between_calls", 0, "", "--transport tcp")),
    ("a rank that is killed", |bench| bench.repeats("killed", 137, "", "")),
    ("several hosts", |bench| {
        bench.repeats("everything", 0, "--launcher fork --host a:2,b:2", "--launcher fork --host b:1,a:3")
    }),
    ("polling by the clock", |bench| bench.repeats("polls_by_the_clock", 0, "", "")),
    ("files and divergence", records_are_kept_and_checked),
    ("a wait in vain", a_wait_in_vain_is_a_divergence),
    ("threads", threads_are_refused),
    ("a rare order", a_rare_order_is_found),
    ("a stolen message", a_stolen_message_is_found),
    ("correct programs", correct_programs_pass),
];

fn in_own_folder(prefix: &Path, name: &str, test: Test) -> Result<()> {
    let folder = prefix.join("records").join(name);
    std::fs::create_dir_all(&folder)?;
    test(&Bench { prefix: prefix.into(), folder })
}

pub fn run(table: &mut Table, prefix: &Path) {
    let row = table.row("record and replay");
    let compile = || program::compile(prefix, &source(SOURCE), &prefix.join("choices.out"));
    if row.has_tools(&["cc"]) && row.record(SOURCE, compile()).is_some() {
        TESTS.into_iter().for_each(|(name, test)| _ = row.record(name, in_own_folder(prefix, name, test)));
    }
}
