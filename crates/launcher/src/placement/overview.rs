//! What `mpiexec` can show of a job's placement before it starts.

use crate::placement::plan::Plan;
use anyhow::Result;
use rankwire_hardware::{Machine, number_list};

/// `slots` has those of each of the plan's hosts.
pub fn allocation(plan: &Plan, slots: &[u32]) -> String {
    let lines = plan.host_names.iter().zip(slots).map(|(name, slots)| format!("\n  {name} slots={slots}"));
    format!("the job's hosts:{}", String::from_iter(lines))
}

/// The ranks of each host, as Intel MPI writes them.
pub fn rank_map(plan: &Plan) -> String {
    let line = |(name, ranks): (&String, Vec<u32>)| {
        format!("\n({name}:{})", ranks.iter().map(u32::to_string).collect::<Vec<_>>().join(","))
    };
    let lines = plan.host_names.iter().zip(plan.ranks_by_host()).filter(|(_, ranks)| !ranks.is_empty()).map(line);
    format!("the ranks of each host:{}", String::from_iter(lines))
}

/// The host, program and processors of each rank.
pub fn map(plan: &Plan, machines: &[Machine]) -> Result<String> {
    let mut text = "the job's map:".to_owned();
    for (host, ranks) in plan.ranks_by_host().iter().enumerate().filter(|(_, ranks)| !ranks.is_empty()) {
        text += &format!("\n  {}", plan.host_names[host]);
        for (&rank, processors) in ranks.iter().zip(plan.processors(host as u32, &machines[host], ranks)?) {
            let program = plan.programs[plan.application(rank)].1.command[0].display();
            text += &format!("\n    rank {rank} ({program}) {}", binding(&processors));
        }
    }
    Ok(text)
}

/// The end of a sentence about a rank with these `processors`.
pub fn binding(processors: &[usize]) -> String {
    match processors {
        [] => "is not bound".to_owned(),
        _ => format!("is bound to processors {}", number_list::show(processors)),
    }
}
