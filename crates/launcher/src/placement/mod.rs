//! Placement: where each rank runs.
//!
//! The `hosts` come from a `hostfile`, a `rankfile` or a scheduler's `allocation`. Inside a host, its hardware
//! decides each rank's `binding` and `gpus`. The result is a `plan`, of which the user can get an `overview`. The
//! `job_table` numbers the ranks of all plans in a row.

pub mod allocation;
pub mod binding;
pub mod gpus;
pub mod hostfile;
pub mod hosts;
pub mod job_table;
pub mod overview;
pub mod plan;
pub mod rankfile;
pub mod slurm;

#[cfg(test)]
pub mod tests {
    use rankwire_hardware::{Machine, Shape};

    /// Two sockets. Of C cores in all, core N has the processors N and N + C.
    pub fn described(cores_in_l3: usize, l3s_in_numa: usize, numas_in_socket: usize) -> Machine {
        Shape { sockets: 2, numas_in_socket, l3s_in_numa, cores_in_l3, threads_in_core: 2 }.machine()
    }

    /// Each socket has two NUMA nodes, each with one L3 cache of two cores.
    pub fn small() -> Machine {
        described(2, 1, 2)
    }
}
