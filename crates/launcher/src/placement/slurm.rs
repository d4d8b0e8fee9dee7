//! The hosts of the Slurm allocation that `mpiexec` runs in.

use crate::placement::hostfile::{self, Entry};
use crate::placement::hosts::MAX_RANKS;
use anyhow::{Context, Result, ensure};

/// The most nodes that a list may expand to, so that a damaged one is refused quickly.
const MAX_ITEMS: usize = 100_000;
/// Slurm refuses a range of more nodes than its `MAX_RANGE`, which is no less than this.
const LONGEST_RANGE: usize = 16 << 10;

/// The allocation's nodes, each with its tasks for slots. Empty outside an allocation.
pub fn allocation(lookup: impl Fn(&str) -> Option<String>) -> Result<Vec<Entry>> {
    let job = lookup("SLURM_JOB_ID").or_else(|| lookup("SLURM_JOBID"));
    let Some(list) = job.and_then(|_| lookup("SLURM_JOB_NODELIST").or_else(|| lookup("SLURM_NODELIST"))) else {
        return Ok(Vec::new());
    };
    let names = expand_nodes(&list).with_context(|| format!("cannot read Slurm's list of nodes, '{list}'"))?;
    let mut slots = Vec::new();
    // Inside a step the first describes only the step, which may have fewer nodes.
    for variable in ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"] {
        if let Some(text) = lookup(variable).filter(|_| slots.len() != names.len()) {
            slots = expand_counts(&text).with_context(|| format!("cannot read {variable}={text}"))?;
        }
    }
    Ok(names.into_iter().enumerate().map(|(node, name)| Entry { name, slots: slots.get(node).copied() }).collect())
}

/// Expands a list such as `login,n[01-03,7]-ib,r[1-2]c[1-4]`.
pub fn expand_nodes(list: &str) -> Result<Vec<String>> {
    let mut in_brackets = false;
    let between_items = |letter| {
        in_brackets = (in_brackets || letter == '[') && letter != ']';
        letter == ',' && !in_brackets
    };
    let mut all = Vec::new();
    for mut rest in list.split(between_items) {
        let mut names = vec![String::new()];
        while let Some((before, after)) = rest.split_once('[') {
            let (ranges, after) = after.split_once(']').context("a bracket is not closed")?;
            let numbers = expand_ranges(ranges, (MAX_ITEMS - all.len()) / names.len())?;
            let longer = names.iter().flat_map(|name| numbers.iter().map(move |n| format!("{name}{before}{n}")));
            names = longer.map(|name| hostfile::checked(&name)).collect::<Result<_>>()?;
            rest = after;
        }
        for name in names {
            ensure!(all.len() < MAX_ITEMS, "it has over {MAX_ITEMS} nodes");
            all.push(hostfile::checked(&(name + rest))?);
        }
    }
    Ok(all)
}

/// `names` as a list of Slurm's, such as `n[1-4,7]`. Numbers at their ends become ranges, since the kernel limits an
/// argument to 128 KiB.
pub fn compress_nodes(names: &[&str]) -> String {
    let split = names.iter().map(|name| name.split_at(name.trim_end_matches(|it: char| it.is_ascii_digit()).len()));
    let names: Vec<_> = split.map(|(stem, digits)| (stem, digits, digits.parse::<u32>().ok())).collect();
    type Name<'a> = (&'a str, &'a str, Option<u32>);
    let share_brackets = |one: &Name, next: &Name| one.0 == next.0 && !one.0.is_empty() && one.2.and(next.2).is_some();
    let follows =
        |one: &Name, next: &Name| one.1.len() == next.1.len() && one.2.and_then(|it| it.checked_add(1)) == next.2;
    let range = |run: &[Name]| match run {
        [first, .., last] => format!("{}-{}", first.1, last.1),
        _ => run[0].1.to_owned(),
    };
    let item = |group: &[Name]| match group {
        [(stem, digits, _)] => format!("{stem}{digits}"),
        _ => {
            let runs = group.chunk_by(follows).flat_map(|run| run.chunks(LONGEST_RANGE));
            format!("{}[{}]", group[0].0, Vec::from_iter(runs.map(range)).join(","))
        }
    };
    Vec::from_iter(names.chunk_by(share_brackets).map(item)).join(",")
}

/// Expands `01-03,7` to at most `room` numbers, keeping the zeros before them.
fn expand_ranges(ranges: &str, room: usize) -> Result<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, low, high): (_, u32, u32) = (first.len(), first.parse()?, last.parse()?);
        ensure!(low <= high && width <= 20, "{range} is not a range");
        ensure!(((high - low) as usize) < room - numbers.len(), "it has over {MAX_ITEMS} nodes");
        numbers.extend((low..=high).map(|number| format!("{number:0width$}")));
    }
    Ok(numbers)
}

/// Expands `2(x3),1`.
fn expand_counts(text: &str) -> Result<Vec<u32>> {
    let mut counts = Vec::new();
    for item in text.split(',') {
        let (count, times) = item.strip_suffix(')').and_then(|item| item.split_once("(x")).unwrap_or((item, "1"));
        let (count, times): (u32, usize) = (count.parse()?, times.parse()?);
        ensure!(count <= MAX_RANKS && times <= MAX_ITEMS - counts.len(), "{item} is too many");
        counts.extend(std::iter::repeat_n(count, times));
    }
    Ok(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compressed_lists_expand_as_scontrol_shows_them() {
        let names = expand_nodes("login,n[08-10,7]-ib,r[1-2]c[9-10]").unwrap();
        assert_eq!(names.join(" "), "login n08-ib n09-ib n10-ib n7-ib r1c9 r1c10 r2c9 r2c10");
        assert_eq!(expand_counts("2(x3),1").unwrap(), [2, 2, 2, 1]);
    }

    #[test]
    fn a_compressed_list_expands_to_the_same_names_and_a_large_machine_s_is_short() {
        let names = "n3 n1 n2 n9 n10 n11 n012 n013 n r1c1 r1c2 r2c1 a-ib b-ib 7 8 n99999999998 n99999999999";
        let list = compress_nodes(&Vec::from_iter(names.split(' ')));
        assert_eq!(list, "n[3,1-2,9,10-11,012-013],n,r1c[1-2],r2c1,a-ib,b-ib,7,8,n99999999998,n99999999999");
        assert_eq!(expand_nodes(&list).unwrap().join(" "), names);

        let names = Vec::from_iter((0..50_000).filter(|node| node % 20_000 != 7).map(|node| format!("node{node:05}")));
        let list = compress_nodes(&Vec::from_iter(names.iter().map(String::as_str)));
        assert!(list.len() < 100, "{list}");
        assert_eq!(expand_nodes(&list).unwrap(), names);
    }

    #[test]
    fn broken_and_endless_lists_are_refused() {
        for list in ["", "n[1", "n[]", "n[3-1]", "n[0-4000000000]", "a[0-9999]b[0-9999]", "-n1"] {
            assert!(expand_nodes(list).is_err(), "{list}");
        }
        assert!(expand_counts("1(x99999999999)").is_err());
    }

    #[test]
    fn a_step_on_fewer_nodes_does_not_hide_the_allocation() {
        let lookup = |name: &str| match name {
            "SLURM_JOB_ID" | "SLURM_TASKS_PER_NODE" => Some("1".to_owned()),
            "SLURM_JOB_NODELIST" => Some("n[1-2]".to_owned()),
            "SLURM_JOB_CPUS_PER_NODE" => Some("4(x2)".to_owned()),
            _ => None,
        };
        assert_eq!(allocation(lookup).unwrap(), hostfile::parse_list("n1:4,n2:4").unwrap());
    }
}
