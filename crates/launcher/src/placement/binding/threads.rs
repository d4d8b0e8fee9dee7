//! Finds a rank that is bound to fewer cores than it will start OpenMP threads.

use crate::placement::binding::{Binding, Policy};
use crate::placement::plan::Plan;
use rankwire_hardware::{Level, Machine};
use std::collections::HashSet;

/// The threads of the outermost parallel region, given the value of `OMP_NUM_THREADS`.
pub fn count(value: &str) -> Option<u32> {
    value.split(',').next()?.trim().parse().ok().filter(|&threads| threads > 0)
}

/// What each thread should have one of. A user who binds by hardware threads means to use them.
fn needed(policy: &Policy) -> Level {
    match &policy.binding {
        Binding::To(parts) if parts.level == Level::Thread => Level::Thread,
        Binding::Listed(_) | Binding::Domains(_) => Level::Thread,
        _ => policy.cpu(),
    }
}

/// One warning for the whole job. `threads` has the count for each of its programs.
pub fn warning(plan: &Plan, machines: &[Machine], threads: &[u32]) -> Option<String> {
    if threads.iter().all(|&threads| threads <= 1) {
        return None;
    }
    let level = needed(&plan.policy);
    let on_host = |(host, ranks): (usize, Vec<u32>)| {
        let (machine, bound) = (&machines[host], plan.processors(host as u32, &machines[host], &ranks).ok()?);
        let part_of = machine.part_of(level);
        ranks.iter().zip(bound).find_map(|(&rank, processors)| {
            let threads = threads[plan.application(rank)] as usize;
            let has = processors.iter().map(|processor| part_of[processor]).collect::<HashSet<_>>().len();
            if has >= threads || [0, part_of.len()].contains(&processors.len()) {
                return None;
            }
            let cores = plan.policy.usable(machine).cores.len();
            let fix = if threads * ranks.len() <= cores && !plan.policy.counts_threads {
                format!("give each rank enough with --map-by slot:PE={threads} --bind-to core, or use --bind-to none")
            } else if processors.len() >= threads {
                "if they are meant to use the hardware threads, say so with --use-hwthread-cpus".to_owned()
            } else {
                "start fewer ranks or threads on each host, or use --bind-to none".to_owned()
            };
            let (name, plural) = (plan.name(rank), if has == 1 { "" } else { "s" });
            let unit = if level == Level::Thread { "hardware thread" } else { "core" };
            Some(format!(
                "{name} has OMP_NUM_THREADS={threads} but is bound to {has} {unit}{plural}, which its threads must \
                 share; {fix}"
            ))
        })
    };
    plan.ranks_by_host().into_iter().enumerate().filter(|(_, ranks)| !ranks.is_empty()).find_map(on_host)
}
