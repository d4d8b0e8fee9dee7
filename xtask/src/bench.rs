//! `bench`: the programs of `bench/` on Rankwire and on other MPIs, in turn, round after round.

mod chart;
mod contender;
mod imb;
mod results;
mod scene;
mod tensors;

use crate::cargo::{self, Build, Profile, Target, Workspace, succeed};
use crate::install::install;
use anyhow::{Context, Result, bail, ensure};
use contender::{Contender, OURS};
use lexopt::{Arg, Parser, ValueExt};
use results::Results;
use scene::{Programs, SCENES, Scene};
use std::fs;
use std::path::{Path, PathBuf};

const HELP: &str = "\
Usage: cargo xtask bench [OPTIONS]

  --peers LIST     of openmpi, openmpi-ucx, mpich and intel, each as NAME or NAME=PREFIX, or none. Without a prefix,
                   micromamba installs it from conda-forge; intel needs one. By default the first three
  --scenes LIST    of shm, tcp, crowded, startup, shm-sweep, tcp-sweep, shm-patterns, tcp-patterns, crowded-patterns,
                   shm-overlap, tcp-overlap and imb; by default all. imb needs the peer intel
  --groups LIST    of p2p, match, type, coll, rma and thread, in the scenes that have them; by default all
  --rounds N       3 by default
  --batch SECONDS  the length of one of a case's seven batches; 0.015 by default
  --prefix DIR     an installed Rankwire to measure, in place of a release build of this checkout
  --out FILE       where the results go; by default target/xtask/bench/results.json
  --chart FILE     where their chart goes; by default beside them, as .svg
  --from FILE      measure nothing: print and draw earlier results
  --tensors        measure tnmpi's plans and contractions instead, with --rounds and --prefix, and print the tables
  --networks DIR   the same on the JSON files in and under DIR; DIR/plans has the plans to time. By default a lattice
  --criterion      run the crates' own benchmarks instead

Lists are separated by commas.";

struct Options {
    scenes: Vec<&'static Scene>,
    groups: Option<Vec<String>>,
    rounds: usize,
    batch_seconds: f64,
}

fn list(parser: &mut Parser) -> Result<Vec<String>> {
    Ok(parser.value()?.string()?.split(',').map(str::to_owned).collect())
}

pub fn run(parser: &mut Parser) -> Result<()> {
    let mut options = Options { scenes: SCENES.iter().collect(), groups: None, rounds: 3, batch_seconds: 0.015 };
    let mut peers = ["openmpi", "openmpi-ucx", "mpich"].map(String::from).to_vec();
    let [mut prefix, mut out, mut chart, mut from, mut networks] = [const { None::<PathBuf> }; 5];
    let mut wants_tensors = false;
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Long("peers") => peers = list(parser)?.into_iter().filter(|name| name != "none").collect(),
            Arg::Long("scenes") => {
                options.scenes = list(parser)?.iter().map(|name| Scene::named(name)).collect::<Result<_>>()?
            }
            Arg::Long("groups") => options.groups = Some(list(parser)?),
            Arg::Long("rounds") => options.rounds = parser.value()?.parse()?,
            Arg::Long("batch") => options.batch_seconds = parser.value()?.parse()?,
            Arg::Long("prefix") => prefix = Some(std::path::absolute(parser.value()?)?),
            Arg::Long("out") => out = Some(parser.value()?.into()),
            Arg::Long("chart") => chart = Some(parser.value()?.into()),
            Arg::Long("from") => from = Some(parser.value()?.into()),
            Arg::Long("tensors") => wants_tensors = true,
            Arg::Long("networks") => networks = Some(parser.value()?.into()),
            Arg::Long("criterion") => return criterion(),
            Arg::Long("help") | Arg::Short('h') => {
                println!("{HELP}");
                return Ok(());
            }
            other => bail!(other.unexpected()),
        }
    }
    options.check()?;
    if wants_tensors || networks.is_some() {
        return tensors::run(&installed(prefix)?, networks.as_deref(), options.rounds);
    }
    let (results, path) = if let Some(path) = from {
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let results = Results::parse(&text).with_context(|| format!("in {}", path.display()))?;
        results.tables.iter().for_each(|table| println!("{table}"));
        (results, path)
    } else {
        let folder = Workspace::read()?.scratch.join("bench");
        let mut contenders = peers.iter().map(|peer| Contender::peer(peer)).collect::<Result<Vec<_>>>()?;
        contenders.insert(0, Contender::ours(&installed(prefix)?));
        let (results, path) =
            (measure(contenders, &options, &Build::default())?, out.unwrap_or(folder.join("results.json")));
        write(&path, &(serde_json::to_string_pretty(&results)? + "\n"))?;
        (results, path)
    };
    chart::draw(&results).map_or(Ok(()), |svg| write(&chart.unwrap_or(path.with_extension("svg")), &svg))
}

/// The prefix that was named, or else one with a release build of this checkout.
fn installed(prefix: Option<PathBuf>) -> Result<PathBuf> {
    if let Some(prefix) = prefix {
        return Ok(prefix);
    }
    let folder = Workspace::read()?.scratch.join("bench");
    install(&folder, &Build::default(), &[])?;
    Ok(folder)
}

impl Options {
    fn groups_of(&self, scene: &Scene) -> Vec<&'static str> {
        let is_wanted = |group: &&str| self.groups.as_ref().is_none_or(|named| named.iter().any(|it| it == group));
        scene.groups.iter().copied().filter(is_wanted).collect()
    }

    fn check(&self) -> Result<()> {
        ensure!(self.rounds > 0, "--rounds must be 1 or more");
        ensure!((0.0..=0.2).contains(&self.batch_seconds), "--batch is {}, not from 0 to 0.2", self.batch_seconds);
        for group in self.groups.iter().flatten() {
            let is_known = self.scenes.iter().any(|scene| scene.groups.contains(&&**group));
            ensure!(is_known, "none of these scenes has a group '{group}'; see bench --help");
        }
        Ok(())
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("rankwire: wrote {}", path.display());
    Ok(())
}

fn criterion() -> Result<()> {
    for target in Workspace::read()?.targets.iter().filter(|target| target.kind == "bench") {
        succeed(cargo::command("bench").args(["--package", &target.package, "--bench", &target.name]))?;
    }
    Ok(())
}

/// Runs the scenes, and prints each one's table. Rankwire is the first of `contenders`.
fn measure(contenders: Vec<Contender>, options: &Options, build: &Build) -> Result<Results> {
    let needs_rust = options.scenes.iter().any(|scene| options.groups_of(scene).contains(&"p2p"));
    let rust = needs_rust.then(|| build.make(&Target::new(cargo::EXAMPLES, "bin", "pingpong"))).transpose()?;
    let (programs, mut results) = (Programs::build(contenders, rust, options.batch_seconds)?, Results::new());
    for scene in &options.scenes {
        let groups = options.groups_of(scene);
        if groups == [scene::IMB] && programs.imb().is_none() {
            eprintln!("rankwire: the scene imb is skipped: its program comes with the peer intel=PREFIX");
        } else if !groups.is_empty() {
            let table = programs.run(scene, &groups, options.rounds)?;
            // A test's figures mean nothing.
            if build.profile == Profile::Release {
                println!("{table}");
            }
            results.tables.push(table);
        }
    }
    Ok(results)
}

/// Every case runs on Rankwire and finds its data right. The times are not looked at.
pub fn benchmark_runs_one_tiny_round(prefix: &Path, build: &Build) -> Result<()> {
    let cases = [
        ("shm", 26),
        ("tcp", 19),
        ("crowded", 8),
        ("startup", 2),
        ("shm-sweep", 53),
        ("tcp-patterns", 15),
        ("crowded-patterns", 15),
        ("shm-overlap", 3),
    ];
    let scenes = cases.iter().map(|(name, _)| Scene::named(name)).collect::<Result<_>>()?;
    let options = Options { scenes, groups: None, rounds: 1, batch_seconds: 0.0 };
    let results = measure(vec![Contender::ours(prefix)], &options, build)?;
    for (table, (scene, count)) in results.tables.iter().zip(cases) {
        let timed = |column: &str| table.cases.iter().filter(|case| case.microseconds.contains_key(column)).count();
        let beside = if ["shm", "tcp"].contains(&scene) { 5 } else { 0 };
        ensure!([OURS, scene::RUST, scene::BARE].map(timed) == [count, beside, beside], "cases are missing\n{table}");
    }
    Ok(())
}
