//! A Slurm cluster.

use crate::hosts::{self, Host, eventually};
use crate::job::run;
use std::process::Command;
use tempfile::TempDir;

/// Three nodes, n1 to n3, on one host. Each has four GPUs, which are only files.
pub struct Slurm {
    pub host: Host,
    pub folder: TempDir,
}

impl Slurm {
    pub fn new() -> Option<Self> {
        Self::with_plug_in_settings("")
    }

    /// With these lines more in its `slurm.conf`.
    pub fn with_settings(more: &str) -> Option<Self> {
        Self::start(more, "")
    }

    /// With this as its `mpi.conf`.
    pub fn with_plug_in_settings(mpi: &str) -> Option<Self> {
        Self::start("", mpi)
    }

    fn start(more: &str, mpi: &str) -> Option<Self> {
        if !hosts::available(&["slurmctld", "slurmd", "srun"]) {
            return None;
        }
        let slurm = Self { host: Host::new("head"), folder: tempfile::tempdir().unwrap() };
        let node = |node| {
            format!(
                "NodeName=n{node} NodeAddr=127.0.0.1 Port=700{node} CPUs=4 RealMemory=1000 Gres=gpu:4 State=UNKNOWN\n"
            )
        };
        let settings = "ClusterName=test\nSlurmctldHost=head(127.0.0.1)\nAuthType=auth/none\nCredType=cred/none\n\
            ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nSelectType=select/cons_tres\nReturnToService=2\n\
            CommunicationParameters=NoInAddrAny,NoCtldInAddrAny\nSlurmdParameters=config_overrides\n\
            StateSaveLocation=/run/state\nSlurmdSpoolDir=/run/spool-%n\nSlurmdPidFile=/run/%n.pid\nMessageTimeout=60\n\
            TmpFS=/run/spool-%n\n\
            SlurmctldLogFile=/run/slurmctld.log\nSlurmdLogFile=/run/%n.log\nMailProg=/bin/true\nGresTypes=gpu\n";
        let nodes = (1..=3).map(node).collect::<String>() + "PartitionName=all Nodes=ALL Default=YES\n";
        let write = |name, text: &str| std::fs::write(slurm.folder.path().join(name), text).unwrap();
        write("slurm.conf", &format!("{settings}{more}{nodes}"));
        write("cgroup.conf", "CgroupPlugin=cgroup/v1\n");
        write("mpi.conf", mpi);
        write("gres.conf", "Name=gpu File=/run/gpu[0-3]\n");
        write("hosts", "127.0.0.1 localhost head\n");
        let path = slurm.folder.path().display();
        slurm.host.shell(&format!(
            "mount --bind {path}/hosts /etc/hosts; ip address add 127.0.0.2/8 dev lo; export SLURM_CONF={path}/slurm.conf
             for gpu in 0 1 2 3; do mknod /run/gpu$gpu c 1 3; done
             mkdir /run/state; slurmctld; for node in n1 n2 n3; do slurmd -N $node; done"
        ));
        eventually("the nodes are idle", || slurm.is_idle());
        Some(slurm)
    }

    pub fn is_idle(&self) -> bool {
        run(&mut self.command("sinfo -h -o %D%t")).stdout == "3idle\n"
    }

    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = self.host.command(words.next().unwrap());
        command.args(words).env("SLURM_CONF", self.folder.path().join("slurm.conf")).env("TMPDIR", "/dev/shm");
        command
    }
}
