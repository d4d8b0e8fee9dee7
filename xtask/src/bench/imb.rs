//! The Intel MPI Benchmarks. Intel MPI brings their binary, which runs on every MPI that has MPICH's ABI.

use super::results::Times;

/// In Intel MPI's prefix.
pub const PROGRAM: &str = "bin/IMB-MPI1";
/// The file that `-msglen` names.
pub const LENGTHS: &str = "8\n256\n4096\n65536\n1048576\n4194304\n";
/// At most 2,000 repetitions or 100 MB for a length, of all the benchmarks that two ranks can run.
pub const ARGUMENTS: &str = "-iter 2000,100 PingPong PingPing Sendrecv Exchange Allreduce Reduce Reduce_scatter Allgather \
                             Allgatherv Gather Gatherv Scatter Scatterv Alltoall Alltoallv Bcast Barrier";
/// It prints hundredths of a microsecond.
const SHORTEST_TIME: f64 = 0.01;

/// The slowest rank's time for each benchmark and length.
pub fn parse(output: &str) -> Times {
    let (mut benchmark, mut headings, mut times) = ("", Vec::new(), Times::new());
    for line in output.lines() {
        if let Some(name) = line.strip_prefix("# Benchmarking ") {
            benchmark = name.trim();
        } else if line.contains("#repetitions") {
            headings = line.split_whitespace().collect();
        } else if let Ok(row) = line.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>() {
            let under = |heading| row.get(headings.iter().position(|&it| it == heading)?).copied();
            let name = under("#bytes").map_or(benchmark.to_owned(), |bytes| format!("{benchmark}-{bytes}B"));
            times.extend(under("t_max[usec]").or_else(|| under("t[usec]")).map(|time| (name, time.max(SHORTEST_TIME))));
        }
    }
    times
}

#[test]
fn each_kind_of_table_gives_its_slowest_time() {
    let output = "# Benchmarking PingPong \n  #bytes #repetitions t[usec] Mbytes/sec\n  8 2000 0.00 80.1\n\n\
                  # Benchmarking Barrier\n #repetitions t_min[usec] t_max[usec] t_avg[usec]\n 2000 0.25 0.5 0.3\n";
    assert_eq!(parse(output), [("PingPong-8B".to_owned(), 0.01), ("Barrier".to_owned(), 0.5)]);
}
