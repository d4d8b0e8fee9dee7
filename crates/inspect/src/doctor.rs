//! `rankwire doctor`: checks the hosts of a job and the network between them, in a time that does not grow with their number.

mod limits;
mod measuring;
mod outliers;

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use rankwire::Comm;
use rankwire_engine::Access;
use rankwire_launcher::compress_nodes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::limits::Limits;

/// What a rank, or all ranks of a host, have found.
#[derive(Default, Serialize, Deserialize)]
struct Findings {
    host: String,
    networks: Vec<String>,
    problems: Vec<String>,
}

pub fn run(out: &mut dyn Write) -> Result<()> {
    // Comparing types would slow what it measures.
    rankwire::tools::set("RANKWIRE_CHECK_TYPES", "0")?;
    let mpi = rankwire::init()?;
    let world = mpi.world();
    let on_host = world.split_by_host()?;
    // SAFETY: this is the program's only thread, and no call is under way.
    let network = unsafe { Access::acquire() }?.describe_network();
    // Ranks may differ in their adapters, but they inherit the same limits.
    let networks = gather(&on_host, &network)?;
    if let Some(leaders) = world.split_some(networks.is_some().then_some(0), 0)? {
        let mut networks = networks.unwrap_or_default();
        networks.sort();
        networks.dedup();
        let problems = Limits::read()?.problems(&network, world.size(), on_host.size());
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        examine(&leaders, &Findings { host, networks, problems }, world.size(), out)?;
    }
    drop(on_host);
    Ok(mpi.finalize()?)
}

/// Each host's first rank calls this.
fn examine(leaders: &Comm, own: &Findings, ranks: usize, out: &mut dyn Write) -> Result<()> {
    let hosts = gather(leaders, own)?;
    let mut problems = 0;
    // Before measuring, which a broken network may not get through.
    if let Some(hosts) = &hosts {
        problems += write_hosts(hosts, ranks, out)?;
    }
    let measured = gather(leaders, &measuring::measure(leaders)?)?;
    if let (Some(hosts), Some(measured)) = (hosts, measured) {
        let names: Vec<&str> = hosts.iter().map(|it| &*it.host).collect();
        problems += outliers::write(&measured.concat(), &names, out)?;
        match problems {
            0 => writeln!(out, "\nNo problem was found.")?,
            _ => writeln!(out, "\nFound {}.", count(problems, "problem"))?,
        }
    }
    Ok(())
}

/// At rank 0, every rank's `value`.
fn gather<T: Serialize + DeserializeOwned>(comm: &Comm, value: &T) -> Result<Option<Vec<T>>> {
    let all = comm.gather_varying(&serde_json::to_vec(value)?[..], 0)?;
    Ok(all.map(|all| all.blocks().map(serde_json::from_slice).collect()).transpose()?)
}

fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// Says each thing once, with all the hosts that it is true of. Returns how many problems there are.
fn write_hosts(hosts: &[Findings], ranks: usize, out: &mut dyn Write) -> Result<usize> {
    let group = |lines: &dyn Fn(&Findings) -> Vec<String>| {
        let mut groups: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        hosts
            .iter()
            .for_each(|it| lines(it).into_iter().for_each(|line| groups.entry(line).or_default().push(&it.host)));
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, names)| std::cmp::Reverse(names.len()));
        Vec::from_iter(groups.into_iter().map(|(line, names)| format!("  {}: {line}\n", compress_nodes(&names))))
    };
    let (networks, problems) = (group(&|it| vec![it.networks.join(", ")]), group(&|it| it.problems.clone()));
    writeln!(out, "{} on {}\n\nNetwork:\n{}", count(ranks, "rank"), count(hosts.len(), "host"), networks.concat())?;
    write!(
        out,
        "Limits and adapters:\n{}",
        if problems.is_empty() { "  all are in order\n".into() } else { problems.concat() }
    )?;
    out.flush()?;
    Ok(problems.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_of_hosts_take_a_line_for_each_difference() {
        let host = |number| Findings {
            host: format!("n{number:04}"),
            networks: vec![if number == 77 { "tcp on eth0 (1 Gb/s)" } else { "tcp on ib0 (100 Gb/s)" }.into()],
            problems: Vec::from_iter((number > 2990).then(|| "too few files".to_owned())),
        };
        let mut text = Vec::new();
        assert_eq!(write_hosts(&Vec::from_iter((1..=3000).map(host)), 6000, &mut text).unwrap(), 1);
        let expected = "6000 ranks on 3000 hosts\n\nNetwork:\n  n[0001-0076,0078-3000]: tcp on ib0 (100 Gb/s)\n  \
                        n0077: tcp on eth0 (1 Gb/s)\n\nLimits and adapters:\n  n[2991-3000]: too few files\n";
        assert_eq!(String::from_utf8(text).unwrap(), expected);
    }
}
