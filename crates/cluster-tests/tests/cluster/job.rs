//! A launcher that has been started, and what came of it.

use crate::hosts::eventually;
use std::fs::File;
use std::process::{Child, Command};
use tempfile::NamedTempFile;

pub struct Job {
    child: Child,
    outputs: [NamedTempFile; 2],
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Job {
    pub fn start(command: &mut Command) -> Self {
        let outputs = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let [stdout, stderr] = outputs.each_ref().map(|file| File::options().append(true).open(file).unwrap());
        Self { child: command.stdout(stdout).stderr(stderr).spawn().unwrap(), outputs }
    }

    fn printed(&self) -> [String; 2] {
        self.outputs.each_ref().map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned())
    }

    /// Starts ranks that `work`, and waits until they do.
    pub fn at_work(command: &mut Command) -> Self {
        Self::with_working(1, command.args([crate::RANK, "work"]))
    }

    /// Starts ranks that need 2 s to act on SIGTERM and then print "saved", and waits until all `ranks` are ready.
    pub fn ready_to_save(ranks: usize, command: &mut Command) -> Self {
        let script = "trap 'trap \"\" TERM; sleep 2; echo saved; exit' TERM; echo working; while :; do sleep 0.1; done";
        Self::with_working(ranks, command.args(["sh", "-c", script]))
    }

    fn with_working(lines: usize, command: &mut Command) -> Self {
        let mut job = Self::start(command);
        eventually("the ranks work", || job.printed()[0].matches("working").count() == lines || job.has_ended());
        assert!(!job.has_ended(), "{:?}", job.printed());
        job
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        eventually("the job ends", || self.has_ended());
        let [stdout, stderr] = self.printed();
        Outcome { status: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> Outcome {
    Job::start(command).finish()
}

impl Outcome {
    /// The lines of a job that must have succeeded, in order.
    #[track_caller]
    pub fn lines(&self) -> Vec<&str> {
        assert_eq!(self.status, Some(0), "{self:#?}");
        let mut lines: Vec<&str> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }

    /// Checks that the job failed with one message of ours, which has all of `parts`.
    #[track_caller]
    pub fn assert_failed(&self, status: i32, parts: &[&str]) {
        let messages = self.stderr.lines().filter(|line| line.starts_with("rankwire: ")).count();
        let says_all = parts.iter().all(|part| self.stderr.contains(part));
        assert!(self.status == Some(status) && messages == 1 && says_all, "{self:#?}");
    }
}
