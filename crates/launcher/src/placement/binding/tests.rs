//! From flags to processors, on described machines. Where a table names a launcher, its expectations are what that
//! launcher does on the same machine, given to it as a description for hwloc.

use crate::command_line::options::tests::parsed;
use crate::placement::allocation::Allocation;
use crate::placement::binding::threads;
use crate::placement::hosts::Hosts;
use crate::placement::plan::{Origin, Plan};
use crate::placement::tests::{described, small};
use anyhow::Result;
use rankwire_hardware::{Machine, number_list};

fn planned(flags: &str, machine: &Machine) -> Result<Plan> {
    let options = parsed(&format!("{flags} x"))?;
    let hosts = Hosts::gather(&options, &Allocation::default(), "h")?;
    Plan::new(&options, &hosts, std::slice::from_ref(machine), Origin::default())
}

fn bound(flags: &str, machine: &Machine) -> Result<Vec<Vec<usize>>> {
    let plan = planned(flags, machine)?;
    plan.processors(0, machine, &plan.ranks_by_host()[0])
}

/// Each rank's processors. Whole cores are written as `c` and their first processors.
fn layout(flags: &str, machine: &Machine) -> String {
    let show = |processors: &Vec<usize>| {
        let (first, second) = processors.split_at(processors.len() / 2);
        match first.iter().map(|it| it + machine.cores.len()).eq(second.iter().copied()) {
            true if first.is_empty() => "-".to_owned(),
            true => format!("c{}", number_list::show(first)),
            false => number_list::show(processors),
        }
    };
    bound(flags, machine).unwrap().iter().map(show).collect::<Vec<_>>().join(" ")
}

fn check(machine: &Machine, table: &[(&str, &str)]) {
    for (flags, expected) in table {
        let flags = flags.replace("PIN_", "-genv I_MPI_PIN_");
        assert_eq!(layout(&flags, machine), *expected, "{flags}");
    }
}

/// Two sockets of twelve L3 caches, each of eight cores with two hardware threads.
fn large() -> Machine {
    described(8, 3, 4)
}

#[test]
fn spare_cores_are_shared_out_and_crowded_ranks_are_bound_only_on_request() {
    let table = [
        ("-n 2", "c0-3 c4-7"),
        ("-n 3 --map-by core", "c0-1 c2-4 c5-7"),
        ("-n 3 --map-by socket", "c0-1 c4-7 c2-3"),
        ("-n 4 --map-by ppr:2:socket", "c0-1 c2-3 c4-5 c6-7"),
        ("-n 9", "- - - - - - - - -"),
        ("-n 9 --bind-to core", "c0 c1 c2 c3 c4 c5 c6 c7 c0"),
        ("-n 2 --map-by socket --bind-to none", "- -"),
        ("-n 2 --map-by core --bind-to socket", "c0-3 c0-3"),
        ("--use-hwthread-cpus", "0 8 1 9 2 10 3 11 4 12 5 13 6 14 7 15"),
    ];
    check(&small(), &table);
    check(&Machine { quota: 2, ..small() }, &[("-n 3", "- - -")]);
}

#[test]
fn ranks_are_bound_as_by_open_mpi() {
    let table = [
        ("-n 4 --map-by l3cache --bind-to core", "c0 c2 c4 c6"),
        ("-n 6 --map-by L3 --bind-to core --rank-by fill", "c0 c1 c2 c3 c4 c6"),
        ("-n 4 --map-by package --bind-to core --rank-by slot", "c0 c4 c1 c5"),
        ("-n 4 --map-by socket --bind-to core --rank-by fill", "c0 c1 c4 c5"),
        ("-n 4 --map-by socket:span --bind-to core", "c0 c4 c1 c5"),
        ("-n 4 --map-by socket:PE=2 --rank-by fill", "c0-1 c2-3 c4-5 c6-7"),
        ("-n 4 --map-by ppr:2:socket --bind-to core --rank-by span", "c0 c4 c1 c5"),
        ("--map-by ppr:1:l3cache", "c0-1 c2-3 c4-5 c6-7"),
        ("--npersocket 2", "c0-3 c0-3 c4-7 c4-7"),
        ("-n 2 --bind-to l3cache", "c0-1 c2-3"),
        ("-n 4 --bind-to socket", "c0-3 c0-3 c4-7 c4-7"),
        ("-n 4 --map-by hwthread", "0 8 1 9"),
        ("-n 2 --map-by slot:PE=3:hwtcpus", "0-1,8 2,9-10"),
        ("-n 2 --map-by slot:PE=2 --bind-to hwthread", "c0 c1"),
        ("-n 2 --cpus-per-proc 2", "c0-1 c2-3"),
        ("-n 2 --map-by pe-list=5,2:ordered", "c5 c2"),
    ];
    check(&small(), &table);
}

#[test]
fn ranks_are_bound_as_by_mpich() {
    let table = [
        ("-n 3 -bind-to core:2", "c0-1 c2-3 c4-5"),
        ("-n 4 -bind-to core -map-by socket", "c0 c4 c1 c5"),
        ("-n 4 -bind-to hwthread", "0 8 1 9"),
        ("-n 4 -bind-to hwthread -map-by core", "0 1 2 3"),
        ("-n 3 -bind-to core -map-by core:2", "c0 c2 c4"),
        ("-n 4 -bind-to core:2 -map-by socket", "c0-1 c4-5 c2-3 c6-7"),
        ("-n 3 -bind-to hwthread:4", "c0-1 c2-3 c4-5"),
        ("-n 3 -bind-to l3cache", "c0-1 c2-3 c4-5"),
        ("-n 3 -bind-to rr", "0 1 2"),
        ("-n 3 -bind-to socket -map-by hwthread", "c0-3 c0-3 c0-3"),
        ("-n 5 -bind-to user:0+2,4-6x2,9", "0,2 4-6 4-6 9 -"),
    ];
    check(&small(), &table);
}

#[test]
fn ranks_are_bound_as_by_intel_mpi() {
    let table = [
        ("-n 3 PIN_DOMAIN=auto", "c0-1 c2-3 c4-7"),
        ("-n 3 PIN_DOMAIN=core", "c0 c1 c4"),
        ("-n 4 PIN_DOMAIN=socket", "c0-3 c4-7 c0-3 c4-7"),
        ("-n 2 PIN_DOMAIN=cache3", "c0-1 c4-5"),
        ("-n 2 PIN_DOMAIN=omp", "c0-3 c4-7"),
        ("-n 4 PIN_DOMAIN=omp -genv OMP_NUM_THREADS 2", "c0 c1 c4 c5"),
        ("-n 4 PIN_DOMAIN=2:compact PIN_CELL=core", "0-1 2-3 4-5 6-7"),
        ("-n 4 PIN_DOMAIN=1", "0 8 4 12"),
        ("-n 4 PIN_DOMAIN=3", "0-1,8 2,9-10 4-5,12 6,13-14"),
        ("-n 4 PIN_DOMAIN=core PIN_ORDER=compact", "c0 c1 c2 c3"),
        ("-n 4 PIN_DOMAIN=core PIN_ORDER=scatter", "c0 c4 c2 c6"),
        ("-n 3 PIN_DOMAIN=core PIN_ORDER=spread", "c0 c2 c4"),
        ("-n 4 PIN_DOMAIN=1 PIN_ORDER=scatter", "0 4 2 6"),
        ("-n 2 PIN_DOMAIN=[0x3,0xf0]", "0-1 4-7"),
        ("-n 5 PIN_PROCESSOR_LIST=0,2,5-6", "0 2 5 6 0"),
        ("-n 4 PIN_CELL=core", "0-1 2-3 4-5 6-7"),
        ("-n 2 -genv I_MPI_PIN off PIN_DOMAIN=core", "- -"),
    ];
    check(&small(), &table);
}

#[test]
fn forms_that_only_manuals_describe_do_what_those_say() {
    let table = [
        ("-n 4 --map-by ppr:2:socket --bind-to core --rank-by socket", "c0 c4 c1 c5"),
        ("-n 4 --map-by socket --bind-to socket --rank-by core", "c0-3 c0-3 c4-7 c4-7"),
        ("--cpu-set 2,3,5 --bind-to core", "c2 c3 c5"),
        ("-n 2 --cpu-set 2,3,5 --bind-to none", "c2-3,5 c2-3,5"),
        ("-n 4 --cpu-set 3-6 --map-by socket --bind-to core", "c3 c4 c5 c6"),
        ("-n 2 --cpu-list 5,2 --bind-to cpu-list:ordered", "c5 c2"),
        ("--npersocket 1 --cpus-per-rank 3", "c0-2 c4-6"),
        ("-n 2 PIN_DOMAIN=[55,aa]", "0,2,4,6 1,3,5,7"),
        ("-n 2 PIN_DOMAIN=4:platform PIN_ORDER=range", "0-3 4-7"),
        ("-n 2 PIN_DOMAIN=2:scatter PIN_ORDER=compact", "0,4 2,6"),
        ("-n 3 PIN_PROCESSOR_LIST=allcores", "0 1 2"),
        ("-n 4 PIN_PROCESSOR_LIST=allcores:map=bunch", "0 1 4 5"),
        ("-n 4 PIN_PROCESSOR_LIST=map=scatter", "0 4 2 6"),
        ("-n 4 PIN_PROCESSOR_LIST=allcores:shift=socket", "0 4 1 5"),
        ("-n 6 PIN_PROCESSOR_LIST=allcores:grain=2,shift=2,offset=1", "2 3 6 7 4 5"),
        ("-n 2 PIN_PROCESSOR_LIST=allsocks", "0 4"),
        ("-n 2 PIN_PROCESSOR_LIST=99,3,1", "3 1"),
        ("-n 3 PIN_PROCESSOR_EXCLUDE_LIST=0,1,8,9", "c2-3 c4-5 c6-7"),
        ("-n 2 -binding domain=core;order=compact", "c0 c1"),
        ("-n 2 PIN_DOMAIN=socket --bind-to core", "c0 c1"),
        ("-genv I_MPI_PERHOST 2", "c0-3 c4-7"),
    ];
    check(&small(), &table);
}

#[test]
fn a_large_machine_is_covered_once_by_the_usual_hybrid_jobs() {
    for (flags, ranks) in [
        ("", 192),
        ("--map-by ppr:1:l3cache", 24),
        ("--map-by ppr:2:l3cache:pe=4 --bind-to core", 48),
        ("--map-by ppr:3:numa:PE=8 --rank-by numa", 24),
        ("--map-by l3cache:PE=2", 96),
        ("-n 24 --bind-to l3cache", 24),
        ("-n 64 -bind-to core:3 -map-by socket", 64),
        ("--map-by hwthread", 384),
        ("-n 24 -genv I_MPI_PIN_DOMAIN omp -genv OMP_NUM_THREADS 16 -genv I_MPI_PIN_ORDER scatter", 24),
        ("-n 10 -genv I_MPI_PIN_DOMAIN auto", 10),
    ] {
        let bound = bound(flags, &large()).unwrap();
        let mut all = bound.concat();
        all.sort_unstable();
        assert!(bound.len() == ranks && all.into_iter().eq(0..384), "{flags}");
    }
    let table = [
        ("-n 3 --map-by l3cache:PE=2", "c0-1 c8-9 c16-17"),
        ("-n 4 --map-by socket --bind-to l3cache", "c0-7 c96-103 c8-15 c104-111"),
        ("-n 5 PIN_DOMAIN=cache PIN_ORDER=scatter", "c0-7 c96-103 c24-31 c120-127 c48-55"),
    ];
    check(&large(), &table);
}

#[test]
fn any_mix_of_flags_binds_every_rank_to_usable_processors_of_a_ragged_machine() {
    let mut random = fastrand::Rng::with_seed(1);
    let levels = ["hwthread", "core", "l1cache", "l2cache", "l3cache", "numa", "socket"];
    for _ in 0..500 {
        let kept: Vec<bool> = (0..32).map(|processor| processor == 5 || random.u8(..3) > 0).collect();
        let (machine, ranks) = (described(2, 2, 2).retaining(|processor| kept[processor]), random.usize(1..40));
        let [map, bind, rank] = [(); 3].map(|()| random.choice(levels).unwrap());
        let (count, order) = (random.u8(1..9), random.choice(["bunch", "scatter", "spread", "range"]).unwrap());
        for flags in [
            format!("--map-by {map} --bind-to {bind} --rank-by {rank}"),
            format!("--map-by ppr:{count}:{map}:pe={count} --rank-by {rank}"),
            format!("--map-by {map}:{count} --bind-to {bind}:{count}"),
            format!("-binding domain={count};order={order}"),
            format!("-binding domain={bind};order={order};cell=core"),
            format!("-binding map=all:grain={count},shift={map},offset={bind}"),
        ] {
            let bound = bound(&format!("-n {ranks} {flags}"), &machine).unwrap();
            assert!(bound.len() == ranks && bound.iter().all(|own| !own.is_empty()), "{flags}");
        }
    }
}

#[test]
fn processors_that_the_job_lacks_are_named() {
    for (flags, says) in [
        ("-n 2 -bind-to user:0,16", "cannot bind rank 1 to processor 16: the job may use only 0-15"),
        ("--cpu-set 7-8", "there is no core 8 among the 8"),
        ("-genv I_MPI_PIN_PROCESSOR_LIST 16-31", "none of the processors"),
        ("-genv I_MPI_PIN_PROCESSOR_EXCLUDE_LIST 0-15", "every processor"),
    ] {
        let error = format!("{:#}", bound(flags, &small()).unwrap_err());
        assert!(error.contains(says), "{flags}: {error}");
    }
}

#[test]
fn a_rank_with_more_threads_than_cores_is_told_a_flag_that_helps() {
    let warning = |flags: &str, count| threads::warning(&planned(flags, &small()).unwrap(), &[small()], &[count]);
    for (flags, count, says, fix) in [
        ("-n 2 --bind-to core", 4, "bound to 1 core,", "--map-by slot:PE=4 --bind-to core"),
        ("-n 4", 4, "bound to 2 cores,", "--use-hwthread-cpus"),
        ("-n 8", 4, "bound to 1 core,", "--bind-to none"),
        ("-n 2 -genv I_MPI_PIN_DOMAIN core", 3, "bound to 2 hardware threads,", "--map-by slot:PE=3 --bind-to core"),
    ] {
        let text = warning(flags, count).unwrap();
        assert!(text.starts_with("rank 0 has OMP_NUM_THREADS=") && text.contains(says) && text.contains(fix), "{text}");
        assert_eq!(warning(&format!("{flags} {fix}"), count), None, "{flags} {fix}");
    }
    for (flags, count) in [("-n 2", 4), ("-n 8", 1), ("-n 1", 99), ("-n 9", 2), ("-n 2 -bind-to hwthread:2", 2)] {
        assert_eq!(warning(flags, count), None, "{flags}");
    }
}
