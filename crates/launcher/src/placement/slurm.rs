//! The hosts of the Slurm allocation that `mpiexec` runs in.

use crate::placement::hostfile::{self, Entry};
use crate::placement::hosts::MAX_RANKS;
use anyhow::{Context, Result, ensure};

/// The most nodes that a list may expand to, so that a damaged one is refused quickly.
const MAX_ITEMS: usize = 100_000;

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
