//! Open MPI's rank files, which give each rank a host and cores: `rank 0=node1 slot=1:0-2`.

use crate::command_line::text_file;
use crate::placement::hostfile;
use anyhow::{Context, Result, bail, ensure};
use rankwire_hardware::{Level, Machine, number_list};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq)]
pub enum RankHost {
    Named(String),
    /// `+nN`: its place among the job's hosts.
    Relative(usize),
}

impl RankHost {
    pub fn name(&self) -> Option<&str> {
        if let Self::Named(name) = self { Some(name) } else { None }
    }
}

/// Numbers of parts. `None` is `*`, all of them.
type Choice = Option<Vec<usize>>;

/// What follows `slot=`. Each path is cores alone, or sockets and the cores in each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slots(Vec<Vec<Choice>>);

/// The host and slots of each rank.
pub fn parse(bytes: &[u8]) -> Result<Vec<(RankHost, Slots)>> {
    let mut lines = text_file::parse_lines(bytes, |line| parse_line(text_file::uncommented(line)))?;
    ensure!(!lines.is_empty(), "it names no rank");
    lines.sort_by_key(|line| line.0);
    for (expected, &(rank, _)) in lines.iter().enumerate() {
        ensure!(rank >= expected, "rank {rank} is given twice");
        ensure!(rank == expected, "rank {expected} is missing");
    }
    Ok(lines.into_iter().map(|line| line.1).collect())
}

fn parse_line(line: &str) -> Result<(usize, (RankHost, Slots))> {
    let spaced = line.replace('=', " = ");
    let words: Vec<&str> = spaced.split_whitespace().collect();
    let is = |word: &str, keyword| word.eq_ignore_ascii_case(keyword);
    let (rank, host, list) = match words[..] {
        [first, rank, "=", host, key, "=", ref list @ ..]
            if is(first, "rank") && (is(key, "slot") || is(key, "slots")) =>
        {
            (rank, host, list.join(" "))
        }
        _ => bail!("'{line:.60}' is not like 'rank 0=HOST slot=0-3'"),
    };
    let rank = rank.parse().ok().with_context(|| format!("'{rank:.40}' is not a rank"))?;
    let host = match host.strip_prefix("+n").or(host.strip_prefix("+N")).and_then(|place| place.parse().ok()) {
        Some(place) => RankHost::Relative(place),
        None => RankHost::Named(hostfile::checked(host)?),
    };
    let choice =
        |text: &str| if text.trim() == "*" { Some(None) } else { number_list::processors(text, ',').map(Some) };
    let path = |text: &str| text.split(':').map(choice).collect::<Option<Vec<_>>>().filter(|path| path.len() <= 2);
    let paths = list.split(';').map(path).collect::<Option<_>>();
    let paths = paths.with_context(|| format!("'{list:.40}' is not a list of cores, such as 0-3 or SOCKET:0-3"))?;
    Ok((rank, (host, Slots(paths))))
}

impl Slots {
    /// `cpu` is what a list with no socket counts: cores, or hardware threads.
    pub fn processors(&self, machine: &Machine, cpu: Level) -> Result<Vec<usize>> {
        let mut processors = Vec::new();
        for path in &self.0 {
            let levels = if path.len() == 1 { &[cpu][..] } else { &[Level::Socket, cpu] };
            let mut chosen = vec![machine.processors().collect::<Vec<_>>()];
            for (choice, &level) in path.iter().zip(levels) {
                let inside = |outer: &Vec<usize>| {
                    let machine = machine.retaining(|processor| outer.contains(&processor));
                    choice
                        .as_ref()
                        .map_or_else(|| Ok(machine.parts(level)), |numbers| numbered(&machine, level, numbers))
                };
                chosen = chosen.iter().map(inside).collect::<Result<Vec<_>>>()?.concat();
            }
            processors.extend(chosen.concat());
        }
        Ok(processors)
    }
}

/// The parts with these `numbers`, which count from 0 among those that the job may use.
pub fn numbered(machine: &Machine, level: Level, numbers: &[usize]) -> Result<Vec<Vec<usize>>> {
    let parts = machine.parts(level);
    let name = match level {
        Level::Socket => "socket",
        Level::Thread => "hardware thread",
        _ => "core",
    };
    let missing = |number| format!("there is no {name} {number} among the {} that the job may use there", parts.len());
    numbers.iter().map(|&number| parts.get(number).cloned().with_context(|| missing(number))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::placement::tests::small;

    #[test]
    fn every_form_of_slots_is_read_however_the_file_was_saved() {
        let text = "\u{feff}# cores\nrank 1=b slot=1:0-1\n\n\tRank 0 = a  SLOT = 2, 5 # two\nrank 2=+n1 slot=0:*\n\
                    rank 3=a slot=0:3;1:0\nrank 4=a slots=1:2";
        for ending in ["\n", "\r\n", "\r"] {
            let (hosts, slots): (Vec<_>, Vec<_>) =
                parse(text.replace('\n', ending).as_bytes()).unwrap().into_iter().unzip();
            assert_eq!(hosts[..3], [RankHost::Named("a".into()), RankHost::Named("b".into()), RankHost::Relative(1)]);
            let bound: Vec<_> = slots.iter().map(|slots| slots.processors(&small(), Level::Core).unwrap()).collect();
            assert_eq!(
                bound,
                [&[2, 10, 5, 13][..], &[4, 12, 5, 13], &[0, 8, 1, 9, 2, 10, 3, 11], &[3, 11, 4, 12], &[6, 14]]
            );
        }
    }

    #[test]
    fn a_bad_file_is_refused_with_the_cause() {
        for (text, says) in [
            ("rank 0=a slot=0\nrank 2=a slot=1", "rank 1 is missing"),
            ("rank 0=a slot=0\nrank 0=a slot=1", "rank 0 is given twice"),
            ("\nrank 0=a", "line 2: 'rank 0=a' is not like"),
            ("rank one=a slot=0", "'one'"),
            ("rank 0=-oProxyCommand slot=0", "not a host's name"),
            ("rank 0=a slot=3-1", "'3-1'"),
            ("rank 0=a slot=1 2", "'1 2'"),
            ("rank 0=a slot=0-9999999999", "not a list of cores"),
            ("rank 0=a slot=1:4", "no core 4 among the 4"),
            ("rank 0=a slot=2:0", "no socket 2 among the 2"),
            ("# nothing", "no rank"),
        ] {
            let bound = parse(text.as_bytes()).and_then(|ranks| ranks[0].1.processors(&small(), Level::Core));
            let error = format!("{:#}", bound.unwrap_err());
            assert!(error.contains(says), "{text}: {error}");
        }
    }
}
