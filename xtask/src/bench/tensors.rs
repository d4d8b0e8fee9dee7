//! `bench --tensors`: the costs of `tnmpi`'s plans, and the times of its contractions.

use super::results::median;
use crate::cargo::printed;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::f64::consts::LOG2_10;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

/// The manual's networks, with log2 of their target sizes. Any other has none.
const TARGETS: [(&str, u32); 10] = [
    ("cubic_6x6x10", 36),
    ("lattice_20x20", 17),
    ("mps_mpo_L100_chi64_D5", 13),
    ("peps_cluster_r2_D10_a", 24),
    ("qucirc_rrzz_n56_d13", 44),
    ("rand_50_5_a", 36),
    ("randreg_150_3", 19),
    ("randreg_200_3_a", 24),
    ("rtree_100_a", 10),
    ("sycamore_n53_m20_s0_e0_pABCDCDAB", 30),
];

/// The folder, among the networks, of the plans to time.
const PLANS: &str = "plans";

/// A closed square lattice with legs of size 2.
fn lattice(side: usize) -> Value {
    let (mut inputs, mut sizes) = (vec![Vec::new(); side * side], BTreeMap::new());
    let across = (0..side * side).filter(|site| site % side + 1 < side).map(|site| [site, site + 1]);
    for (leg, sites) in across.chain((side..side * side).map(|site| [site - side, site])).enumerate() {
        sites.iter().for_each(|&site| inputs[site].push(leg));
        sizes.insert(leg, 2);
    }
    json!({"inputs": inputs, "output": [], "size_dict": sizes})
}

/// The JSON files in a folder and under it, by name, but for the plans.
fn networks_in(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let mut networks = BTreeMap::new();
    for entry in walkdir::WalkDir::new(folder).into_iter().filter_entry(|entry| entry.path() != folder.join(PLANS)) {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".json") {
            networks.insert(name.to_owned(), entry.path().to_owned());
        }
    }
    ensure!(!networks.is_empty(), "{} has no network: no file's name ends in .json", folder.display());
    Ok(networks)
}

fn tnmpi(prefix: &Path, ranks: &str, network: &Path) -> Command {
    let mut command = Command::new(prefix.join("bin/mpiexec"));
    command.args(["-n", ranks]).arg(prefix.join("bin/tnmpi")).args(["--json", "--net"]).arg(network);
    command.env("RAYON_NUM_THREADS", "1");
    command
}

/// These numbers of the command's report.
fn report<const N: usize>(command: &mut Command, fields: [&str; N]) -> Result<[f64; N]> {
    let report: Value = serde_json::from_str(&printed(command)?)?;
    ensure!(fields.iter().all(|&field| report.get(field).is_some()), "tnmpi's report lacks one of {fields:?}");
    Ok(fields.map(|field| report[field].as_f64().unwrap_or(f64::INFINITY)))
}

/// Prints both tables. With no folder, it makes the lattice, and times its own plan for that.
pub fn run(prefix: &Path, given: Option<&Path>, rounds: usize) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    fs::create_dir(scratch.path().join(PLANS))?;
    fs::write(scratch.path().join("lattice_20x20.json"), lattice(20).to_string())?;
    let folder = given.unwrap_or(scratch.path());
    let networks = networks_in(folder)?;
    let plan_in = |folder: &Path, name: &str| folder.join(PLANS).join(format!("{name}.json"));

    println!("| network | target size | log10 of the cost in 10 s | log2 | log10 by default | after seconds |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, network) in &networks {
        let target = TARGETS.iter().find(|(known, _)| known == name).map(|&(_, bits)| bits);
        let plan = |effort: &[&str]| {
            let mut command = tnmpi(prefix, "2", network);
            command.args(["--slices-min", "0", "--plan-out"]).arg(plan_in(scratch.path(), name)).args(effort);
            command.args(target.map(|bits| format!("--target-size={}", 1u64 << bits)));
            report(&mut command, ["log10_cost", "planning_seconds"]).with_context(|| format!("cannot plan {name}"))
        };
        let ([default, seconds], [cost, _]) = (plan(&[])?, plan(&["--plan-time", "10"])?);
        let target = target.map_or("none".into(), |bits| format!("2^{bits}"));
        println!("| {name} | {target} | {cost:.2} | {:.2} | {default:.2} | {seconds:.2} |", cost * LOG2_10);
    }

    println!(
        "\n| network | slices | estimate | `f64` with the launch | 1 rank over 2 | `c128` | `c64` | `c128` over `c64` |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (name, network) in networks.iter().filter(|(name, _)| plan_in(folder, name).exists()) {
        let job = |ranks: &str| {
            let mut command = tnmpi(prefix, ranks, network);
            command.arg("--plan").arg(plan_in(folder, name));
            command
        };
        // The median seconds of the contraction, and of the whole job.
        let time = |ranks: &str, options: &[&str]| -> Result<[f64; 2]> {
            let once = |_| {
                let began = Instant::now();
                let [seconds] = report(job(ranks).arg("--exec").args(options), ["execution_seconds"])?;
                Ok([seconds, began.elapsed().as_secs_f64()])
            };
            let times = (0..rounds).map(once).collect::<Result<Vec<_>>>()?;
            Ok([0, 1].map(|kind| median(times.iter().map(|time| time[kind])).unwrap_or(f64::NAN)))
        };
        let [slices, estimate] = report(&mut job("2"), ["slices", "estimated_seconds"])?;
        let ([_, whole], [one, _], [two, _]) =
            (time("2", &[])?, time("1", &["--scaling-mode"])?, time("2", &["--scaling-mode"])?);
        let ([double, _], [single, _]) = (time("2", &["--dtype", "c128"])?, time("2", &["--dtype", "c64"])?);
        let (scaling, gain) = (one / two, double / single);
        println!(
            "| {name} | {slices} | {estimate:.3} | {whole:.3} | {scaling:.2} | {double:.3} | {single:.3} | {gain:.2} |"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lattice_joins_neighbours() {
        assert_eq!(lattice(2)["inputs"], json!([[0, 2], [0, 3], [1, 2], [1, 3]]));
        assert_eq!(lattice(20)["size_dict"].as_object().unwrap().len(), 2 * 20 * 19);
    }

    #[test]
    fn plans_are_not_taken_for_networks() {
        let folder = tempfile::tempdir().unwrap();
        assert!(networks_in(folder.path()).is_err());
        for file in ["a.json", "notes.md", "more/b.json", "plans/c.json"].map(|name| folder.path().join(name)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        assert_eq!(Vec::from_iter(networks_in(folder.path()).unwrap().into_keys()), ["a", "b"]);
    }
}
