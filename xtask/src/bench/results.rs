//! From rounds to tables of leads, and the file that keeps them.

use super::contender::OURS;
use super::scene::{BARE, RUST};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

const VERSION: u32 = 1;

/// Cases and their microseconds.
pub type Times = Vec<(String, f64)>;
/// One run of a group by each contender.
pub type Round = Vec<(&'static str, Times)>;

#[derive(Serialize, Deserialize)]
pub struct Results {
    version: u32,
    pub tables: Vec<Table>,
}

#[derive(Serialize, Deserialize)]
pub struct Table {
    pub scene: String,
    pub columns: Vec<String>,
    pub cases: Vec<Case>,
}

#[derive(Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    /// The median of the rounds, by column.
    pub microseconds: BTreeMap<String, f64>,
    /// The median of each round's fastest peer over Rankwire, which is 0 in a round that Rankwire did not finish.
    pub lead: Option<f64>,
}

pub fn is_peer(column: &str) -> bool {
    ![OURS, RUST, BARE].contains(&column)
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

/// Each of `names` once, in order of appearance.
fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    names.filter(|name| seen.insert(*name)).map(str::to_owned).collect()
}

impl Results {
    pub fn new() -> Self {
        Self { version: VERSION, tables: Vec::new() }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_str(text)?;
        ensure!(json["version"] == VERSION, "the results have version {}, not {VERSION}", json["version"]);
        Ok(serde_json::from_value(json)?)
    }
}

impl Table {
    pub fn of(scene: &str, rounds: &[Round]) -> Self {
        let columns = distinct(rounds.iter().flatten().map(|(column, _)| *column));
        let names = distinct(rounds.iter().flatten().flat_map(|(_, times)| times).map(|(name, _)| &**name));
        let case = |name: String| {
            let time = |round: &Round, column: &str| {
                let (_, times) = round.iter().find(|(other, _)| *other == column)?;
                times.iter().find(|(other, _)| *other == name).map(|&(_, time)| time)
            };
            let typical =
                |column: &String| Some((column.clone(), median(rounds.iter().filter_map(|it| time(it, column)))?));
            let lead = median(rounds.iter().filter_map(|round| {
                let peers = columns.iter().filter(|column| is_peer(column)).filter_map(|column| time(round, column));
                Some(peers.reduce(f64::min)? / time(round, OURS).unwrap_or(f64::INFINITY))
            }));
            Case { microseconds: columns.iter().filter_map(typical).collect(), lead, name }
        };
        Self { scene: scene.to_owned(), cases: names.into_iter().map(case).collect(), columns }
    }

    pub fn leads(&self) -> impl Iterator<Item = (&str, f64)> {
        self.cases.iter().filter_map(|case| Some((&*case.name, case.lead?)))
    }

    /// The geometric mean of the leads, and the case with the lowest.
    pub fn summary(&self) -> Option<(f64, (&str, f64))> {
        let mean = self.leads().map(|(_, lead)| lead.ln()).sum::<f64>() / self.leads().count() as f64;
        Some((mean.exp(), self.leads().min_by(|one, other| one.1.total_cmp(&other.1))?))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:26}", format!("{}, µs", self.scene))?;
        self.columns.iter().try_for_each(|column| write!(out, "{column:>12}"))?;
        writeln!(out, "{:>8}", "lead")?;
        for case in &self.cases {
            write!(out, "{:26}", case.name)?;
            for time in self.columns.iter().map(|column| case.microseconds.get(column)) {
                let four_figures =
                    |time: &f64| format!("{time:.*}", (3.0 - time.log10().floor()).clamp(0.0, 4.0) as usize);
                write!(out, "{:>12}", time.map_or("-".into(), four_figures))?;
            }
            writeln!(out, "{:>8}", case.lead.map_or("-".into(), |lead| format!("{lead:.2}")))?;
        }
        self.summary().map_or(Ok(()), |(mean, (case, lowest))| {
            writeln!(out, "{}: the geometric mean lead is {mean:.2}, and the lowest {lowest:.2}, in {case}", self.scene)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lead_is_the_median_over_rounds_of_the_fastest_peer_over_ours() {
        let round = |times: [f64; 4]| -> Round {
            let times = times.map(|time| vec![("case".to_owned(), time)]);
            [OURS, BARE, "mpich", "intel"].into_iter().zip(times).collect()
        };
        let mut rounds = [[1.0, 0.1, 2.0, 9.0], [2.0, 0.1, 9.0, 6.0], [1.0, 0.1, 8.0, 9.0]].map(round);
        let case = &Table::of("shm", &rounds).cases[0];
        assert_eq!((case.lead, case.microseconds["mpich"]), (Some(3.0), 8.0));
        rounds[0][0].1.clear();
        assert_eq!(Table::of("shm", &rounds[..1]).cases[0].lead, Some(0.0));
    }

    #[test]
    fn the_chart_claims_no_lead_over_a_peer_that_never_ran() {
        let timed = || vec![("case".to_owned(), 1.0)];
        let round = vec![(OURS, timed()), ("mpich", timed()), ("intel", Times::new())];
        let results = Results { tables: vec![Table::of("shm", &[round])], ..Results::new() };
        assert!(crate::bench::chart::draw(&results).unwrap().contains("the fastest of mpich<"));
    }

    #[test]
    fn results_of_version_1_open_and_are_drawn() {
        let results = Results::parse(include_str!("results-v1.json")).unwrap();
        assert!(results.tables[0].to_string().contains("mean lead is 4.00, and the lowest 2.00, in first"));
        assert_eq!(crate::bench::chart::draw(&results).unwrap().matches("<circle").count(), 2);
        assert!(Results::parse(r#"{"version": 2, "tables": []}"#).is_err());
    }
}
