//! Prints the simulated figures of `docs/performance.md`, and draws its chart.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use lexopt::{Arg, Parser, ValueExt};
use rankwire_simulator::costs::Cluster;
use rankwire_simulator::{Case, Job, Kind, Outcome, chart};

const HELP: &str = "\
Usage: cargo run --release -p rankwire-simulator -- [--hosts N] [--chart FILE] [CASE]...

Times collectives on a simulated cluster, and compares each with the best textbook algorithm and with itself on an
eighth of the hosts.

  --hosts N     how many hosts of 128 ranks: 16, 32, 64 or 128, which is the default
  --chart FILE  also draw the time of bcast, allreduce and gather against ranks, as SVG
  CASE          a collective, such as bcast, or one length of it, such as bcast-32KiB; the default is all";

/// The larger job has this many times the hosts of the smaller.
const GROWTH: usize = 8;

struct Options {
    hosts: usize,
    chart: Option<PathBuf>,
    cases: Vec<Case>,
}

fn options() -> Result<Option<Options>> {
    let all = || Kind::ALL.into_iter().flat_map(Kind::cases);
    let (mut parser, mut options) = (Parser::from_env(), Options { hosts: 128, chart: None, cases: Vec::new() });
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Long("hosts") => options.hosts = parser.value()?.parse().context("--hosts needs a number")?,
            Arg::Long("chart") => options.chart = Some(parser.value()?.into()),
            Arg::Long("help") | Arg::Short('h') => return Ok(None),
            Arg::Value(name) => {
                let (name, before) = (name.string()?, options.cases.len());
                options.cases.extend(all().filter(|case| [case.to_string(), case.kind.to_string()].contains(&name)));
                let known: Vec<String> = all().map(|case| case.to_string()).collect();
                ensure!(options.cases.len() > before, "there is no case '{name}'; there are {}", known.join(", "));
            }
            other => bail!(other.unexpected()),
        }
    }
    ensure!([16, 32, 64, 128].contains(&options.hosts), "--hosts must be 16, 32, 64 or 128");
    if options.cases.is_empty() {
        options.cases = all().collect();
    }
    Ok(Some(options))
}

/// Runs the cases in turn, as they are asked for. Each collective gets a new job, lest the plans and spare buffers of
/// all ranks fill the memory.
fn measure(cluster: Cluster, cases: &[Case]) -> impl Iterator<Item = (Case, Outcome)> {
    cases.chunk_by(|a, b| a.kind == b.kind).flat_map(move |cases| {
        let mut job = Job::new(cluster);
        // The first collective also sets the communicator up.
        Case { kind: Kind::Barrier, bytes: 0 }.run(&mut job);
        cases.iter().map(move |&case| (case, case.run(&mut job)))
    })
}

fn row(case: Case, small: &Outcome, large: &Outcome) -> String {
    let (before, after) = (small.engine, large.engine);
    let microseconds = |nanoseconds: f64| format!("{:.*}", usize::from(nanoseconds < 1e5), nanoseconds / 1e3);
    let cells = [
        case.to_string(),
        microseconds(after.nanoseconds),
        microseconds(large.textbook.nanoseconds),
        large.textbook.algorithm.into(),
        format!("{:.2}", large.slowdown()),
        format!("{}, {}", before.operations, after.operations),
        format!("{}, {}", before.connections, after.connections),
        format!("{}, {}", before.memory >> 10, after.memory >> 10),
        case.misses(small, large).join(", "),
    ];
    format!("| {} |", cells.join(" | "))
}

/// Prints a table, and returns the results on the smaller job and then on the larger.
fn compare(large: Cluster, cases: &[Case]) -> Vec<(Case, Outcome)> {
    if cases.is_empty() {
        return Vec::new();
    }
    let small = Cluster { hosts: large.hosts / GROWTH, ..large };
    println!("\nTimes are in µs on {} hosts of {} ranks.", large.hosts, large.ranks_per_host());
    println!("Pairs are for {} and {} hosts.\n", small.hosts, large.hosts);
    println!("| case | Rankwire | textbook | which | ratio | work | connections | KiB | misses |");
    println!("|---|--:|--:|---|--:|--:|--:|--:|---|");
    let mut results: Vec<_> = measure(small, cases).collect();
    for (index, (case, outcome)) in measure(large, cases).enumerate() {
        println!("{}", row(case, &results[index].1, &outcome));
        results.push((case, outcome));
    }
    results
}

fn main() -> Result<()> {
    let Some(Options { hosts, chart, cases }) = options()? else {
        println!("{HELP}");
        return Ok(());
    };
    let (quadratic, others): (Vec<Case>, Vec<Case>) = cases.into_iter().partition(|case| case.kind.is_quadratic());
    let charted: Vec<Case> = others.iter().copied().filter(|case| chart::KINDS.contains(&case.kind)).collect();
    ensure!(chart.is_none() || !charted.is_empty(), "the chart shows none of these cases");
    let results = compare(Cluster::of(hosts), &others);
    if let Some(path) = chart {
        let smallest = hosts / GROWTH / GROWTH;
        let first = (smallest > 1).then(|| measure(Cluster::of(smallest), &charted)).into_iter().flatten();
        let svg = chart::draw(&first.chain(results).collect::<Vec<_>>());
        std::fs::write(&path, svg).with_context(|| format!("cannot write {}", path.display()))?;
    }
    compare(Cluster { caches: 2, cores: 2, ..Cluster::of(hosts) }, &quadratic);
    Ok(())
}
