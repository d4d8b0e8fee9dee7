//! The table of what passed, failed and was skipped.

use anyhow::{Result, anyhow, ensure};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

pub struct Row {
    name: String,
    passed: usize,
    failed: usize,
    skipped: usize,
    reasons: BTreeSet<String>,
}

impl Row {
    pub fn record<T>(&mut self, what: &str, outcome: Result<T>) -> Option<T> {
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

    pub fn skip(&mut self, count: usize, reason: &str) {
        self.skipped += count;
        self.reasons.extend((count > 0).then(|| reason.to_owned()));
    }

    /// Skips tests whose tools are missing, which in CI is a failure.
    pub fn lack(&mut self, count: usize, reason: &str) {
        if std::env::var_os("CI").is_some() {
            self.record::<()>("CI is set", Err(anyhow!("{reason}")));
        }
        self.skip(count, reason);
    }

    /// Whether all these commands are installed. If not, the row's tests count as lacking them.
    pub fn has_tools(&mut self, tools: &[&str]) -> bool {
        let missing = tools.iter().find(|tool| std::process::Command::new(tool).arg("--version").output().is_err());
        missing.inspect(|tool| self.lack(1, &format!("no {tool}"))).is_none()
    }
}

pub struct Table {
    rows: Vec<Row>,
    began: Instant,
}

impl Table {
    pub fn new() -> Self {
        Self { rows: Vec::new(), began: Instant::now() }
    }

    fn elapsed(&self) -> Duration {
        Duration::from_secs(self.began.elapsed().as_secs())
    }

    pub fn row(&mut self, name: impl Into<String>) -> &mut Row {
        let name = name.into();
        eprintln!("rankwire: at {:?}: {name}", self.elapsed());
        self.rows.push_mut(Row { name, passed: 0, failed: 0, skipped: 0, reasons: BTreeSet::new() })
    }

    /// Prints it, and fails if anything did.
    pub fn finish(self) -> Result<()> {
        println!("\n{:26} passed failed skipped  why", "");
        for Row { name, passed, failed, skipped, reasons } in &self.rows {
            let reasons = reasons.iter().map(String::as_str).collect::<Vec<_>>().join("; ");
            println!("{}", format!("{name:26} {passed:6} {failed:6} {skipped:7}  {reasons}").trim_end());
        }
        let [passed, failed, skipped] = [|row: &Row| row.passed, |row: &Row| row.failed, |row: &Row| row.skipped]
            .map(|count| self.rows.iter().map(count).sum::<usize>());
        println!("{:26} {passed:6} {failed:6} {skipped:7}  in {:?}", "total", self.elapsed());
        ensure!(failed == 0, "{failed} failed");
        Ok(())
    }
}
