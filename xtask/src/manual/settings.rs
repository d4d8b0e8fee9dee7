//! Checks that docs/settings.md lists exactly the variables that Rankwire has.

use crate::cargo::{self, printed};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

pub fn check(prefix: &Path) -> Result<()> {
    let info: Value =
        serde_json::from_str(&printed(Command::new(prefix.join("bin/rankwire")).args(["info", "--json"]))?)?;
    let settings = info["settings"].as_array().context("rankwire info lists no settings")?;

    // The launcher and the compiler wrappers have no table of variables, so their string literals are searched.
    let mut grep = Command::new("grep");
    grep.args(["-rhoE", "--include=*.rs", "--exclude-dir=tests", "--exclude-dir=examples"]);
    let literals = printed(grep.args([r#""(RANKWIRE|MPIEXEC)(_[A-Z]+)+""#, "crates"]).current_dir(cargo::root()))?;
    let literals = literals.lines().map(|name| name.trim_matches('"'));

    let names = settings.iter().filter_map(|setting| setting["name"].as_str()).chain(literals);
    let names = names.filter(|name| !name.starts_with("RANKWIRE_TEST_")).collect();
    compare(&names, &std::fs::read_to_string(cargo::root().join("docs/settings.md"))?)
}

fn compare(names: &BTreeSet<&str>, page: &str) -> Result<()> {
    let rows = page.lines().filter(|line| line.starts_with('|'));
    let is_ours = |word: &&str| word.starts_with("RANKWIRE_") || word.starts_with("MPIEXEC_");
    let listed: BTreeSet<&str> = rows.flat_map(|row| row.split(['`', '='])).filter(is_ours).collect();
    let (missing, unknown) = (names - &listed, &listed - names);
    ensure!(missing.is_empty(), "no table lists {missing:?}");
    ensure!(unknown.is_empty(), "a table lists {unknown:?}, which no code reads or sets");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::compare;

    #[test]
    fn each_variable_needs_a_row_and_each_row_a_variable() {
        let page = "`RANKWIRE_B` is only mentioned.\n| `RANKWIRE_A=1` | `MPIEXEC_C` |\n";
        let outcome = |names: &[&str]| compare(&names.iter().copied().collect(), page).map_err(|it| it.to_string());
        assert_eq!(outcome(&["RANKWIRE_A", "MPIEXEC_C"]), Ok(()));
        assert!(outcome(&["RANKWIRE_A", "RANKWIRE_B", "MPIEXEC_C"]).unwrap_err().contains("RANKWIRE_B"));
        assert!(outcome(&["RANKWIRE_A"]).unwrap_err().contains("MPIEXEC_C"));
    }
}
