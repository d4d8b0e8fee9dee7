//! The limits of a host that would stop or slow a job like this one.

use anyhow::Result;
use rankwire_transport::{Adapter, active_adapters};
use rankwire_transport_verbs::{Port, PortState, locked_memory_hint, ports};
use rustix::process::{Resource, getrlimit};

const MIB: u64 = 1 << 20;
/// Left for the program's own files.
const SPARE_FILES: u64 = 64;
/// The program's, the progress thread, and those of the transports.
const THREADS_A_RANK: u64 = 4;
/// The most shared memory that a rank maps for each rank of its host.
const SHARED_MEMORY_A_RANK: u64 = 9 * MIB;
/// The size of the file that libfabric's provider shm makes for an endpoint. efa has one of those inside it.
const LIBFABRIC_FILE: u64 = 16 * MIB;

/// `None` is no limit, or one that is not known.
#[derive(Default)]
pub struct Limits {
    locked_memory: Option<u64>,
    /// The hard limit, to which a rank raises its own.
    open_files: Option<u64>,
    processes: Option<u64>,
    address_space: Option<u64>,
    file_size: Option<u64>,
    free_in_dev_shm: Option<u64>,
    ptrace_scope: Option<u64>,
    waiting_connections: Option<u64>,
    adapters: Vec<Adapter>,
    ports: Vec<Port>,
}

impl Limits {
    pub fn read() -> Result<Self> {
        let setting = |name| std::fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().parse().ok();
        Ok(Self {
            locked_memory: getrlimit(Resource::Memlock).current,
            open_files: getrlimit(Resource::Nofile).maximum,
            processes: getrlimit(Resource::Nproc).current,
            address_space: getrlimit(Resource::As).current,
            file_size: getrlimit(Resource::Fsize).current,
            free_in_dev_shm: rustix::fs::statvfs("/dev/shm")
                .ok()
                .filter(|it| it.f_blocks > 0)
                .map(|it| it.f_bavail * it.f_frsize),
            ptrace_scope: setting("kernel/yama/ptrace_scope"),
            waiting_connections: setting("net/core/somaxconn"),
            adapters: active_adapters(),
            ports: ports()?,
        })
    }

    /// For a job of `ranks`, `here` of them on this host, on the `network` that the engine describes.
    pub fn problems(&self, network: &str, ranks: usize, here: usize) -> Vec<String> {
        let (provider, ranks, here) = (network.strip_prefix("ofi with "), ranks as u64, here as u64);
        let peers = if provider.unwrap_or(network).starts_with("tcp") { ranks - here } else { 0 };
        let shared = if here > 1 { here * SHARED_MEMORY_A_RANK } else { 0 };
        let has_files = provider.is_some_and(|it| it.starts_with("efa") || it.starts_with("shm"));
        let libfabric_files = if has_files { here * LIBFABRIC_FILE } else { 0 };
        let needs = [
            ("open files (ulimit -Hn)", self.open_files, 2 * peers + SPARE_FILES, 1),
            ("processes and threads (ulimit -u)", self.processes, here * THREADS_A_RANK, 1),
            ("waiting connections (sysctl net.core.somaxconn)", self.waiting_connections, peers, 1),
            ("MiB in a file (ulimit -f), as shared memory is", self.file_size, shared, MIB),
            ("MiB of address space (ulimit -v) for shared memory alone", self.address_space, shared, MIB),
        ];
        let mut problems = Vec::from_iter(needs.into_iter().filter_map(|(what, limit, needed, unit)| {
            let limit = limit.filter(|&limit| limit < needed)?;
            Some(format!("this job may need {} {what}, but the limit is {}", needed / unit, limit / unit))
        }));
        if self.free_in_dev_shm.is_some_and(|free| free < libfabric_files) {
            let needed = libfabric_files / MIB;
            problems.push(format!("libfabric may need {needed} MiB in /dev/shm, which has less free; make it larger"));
        }
        if let Some(scope @ 2..) = self.ptrace_scope.filter(|_| here > 1) {
            problems.push(format!(
                "kernel.yama.ptrace_scope is {scope}, so ranks cannot read each other's memory, which slows long \
                 messages and windows; 1 is enough"
            ));
        }
        if let Some(adapter) = self.adapters.last() {
            problems.extend(locked_memory_hint(self.locked_memory));
            if peers > 0 {
                problems.push(format!("the RDMA adapter {adapter} is active, but the job uses TCP"));
            }
        }
        // A port with no cable is usual beside one that works, and verbs' advice is not for libfabric's adapters.
        let is_for_verbs =
            |port: &&Port| !self.adapters.iter().any(|it| it.name == port.device && it.needs_libfabric.is_some());
        let matters = |port: &&Port| port.state != PortState::Down || self.adapters.is_empty();
        for port in self.ports.iter().filter(is_for_verbs).filter(matters) {
            problems.extend(port.hints().iter().map(|hint| format!("{port}: {hint}")));
        }
        problems
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_problems(problems: &[String], parts: &[&str]) {
        let is_each_said = problems.iter().zip(parts).all(|(problem, part)| problem.contains(part));
        assert!(problems.len() == parts.len() && is_each_said, "{problems:#?}");
    }

    #[test]
    fn a_limit_is_too_low_only_for_a_job_that_needs_more() {
        let container = Limits {
            locked_memory: Some(64 << 10),
            open_files: Some(4096),
            processes: Some(400),
            file_size: Some(1024 * MIB),
            free_in_dev_shm: Some(64 * MIB),
            waiting_connections: Some(4096),
            ..Limits::default()
        };
        assert_problems(&container.problems("tcp on eth0", 64, 8), &[]);
        let all = ["need 16192 open files", "need 512 processes", "need 8064 waiting", "need 1152 MiB in a file"];
        assert_problems(&container.problems("tcp on eth0", 8192, 128), &all);
        assert_problems(&container.problems("ofi with efa on rdmap0s6-rdm", 8192, 8), &["128 MiB in /dev/shm"]);
        assert_problems(&container.problems("ofi with cxi on cxi0", 8192, 8), &[]);
        assert_problems(&container.problems("ofi with tcp;ofi_rxm on eth0", 8192, 128), &all);
    }

    #[test]
    fn tracing_matters_between_ranks_of_a_host() {
        let with_scope = |scope| Limits { ptrace_scope: Some(scope), ..Limits::default() };
        assert_problems(&with_scope(2).problems("shm", 2, 2), &["ptrace_scope is 2"]);
        assert_problems(&[with_scope(1).problems("shm", 2, 2), with_scope(2).problems("tcp", 2, 1)].concat(), &[]);
    }

    #[test]
    fn an_adapter_needs_locked_memory_and_a_port_that_is_down_matters_only_alone() {
        let mut down = Port::default();
        (down.device, down.number, down.link_layer) =
            ("mlx5_1".into(), 1, rankwire_transport_verbs::LinkLayer::InfiniBand);
        let mut host = Limits { locked_memory: Some(8 * MIB), ports: vec![down], ..Limits::default() };
        assert_problems(&host.problems("tcp on eth0", 2, 1), &["mlx5_1 port 1: it is down"]);
        host.adapters.push(Adapter { name: "mlx5_0".into(), needs_libfabric: None });
        assert_problems(&host.problems("verbs on mlx5_0 port 1", 2, 1), &["ulimit -l"]);
        assert_problems(&host.problems("tcp on eth0", 2, 1), &["ulimit -l", "mlx5_0 is active, but the job uses TCP"]);
    }
}
