//! Hosts n1, n2, ... at 10.0.0.1, 10.0.0.2, ..., each with its own `sshd`, on a bridge in the host `head`.

use crate::hosts::{self, Host};
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

pub struct Cluster {
    pub head: Host,
    pub nodes: Vec<Host>,
    folder: TempDir,
}

impl Cluster {
    pub fn new(size: usize) -> Option<Self> {
        if !hosts::available(&["sshd", "ssh", "ssh-keygen"]) {
            return None;
        }
        let (folder, head) = (tempfile::tempdir().unwrap(), Host::new("head"));
        let path = folder.path().display();
        let write = |name, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
        let server = format!(
            "HostKey {path}/key\nAuthorizedKeysFile {path}/key.pub\nStrictModes no\nPermitRootLogin yes\n\
             PasswordAuthentication no\nPidFile none\nSetEnv HOME={path}\n"
        );
        let names: String = (1..=size + 1).map(|node| format!("Host n{node}\nHostName 10.0.0.{node}\n")).collect();
        let client = format!(
            "{names}Host *\nIdentityFile {path}/key\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n\
             KexAlgorithms curve25519-sha256\n"
        );
        write("server", &server);
        write("client", &client);
        write(".bashrc", "echo Welcome; printf 'and no newline'; echo 'module: not found' >&2");
        head.shell(&format!(
            "ssh-keygen -q -t ed25519 -N '' -f {path}/key
             ip link add lan type bridge; ip address add 10.0.0.254/24 dev lan; ip link set lan up"
        ));

        let connect = |node: usize| {
            let host = Host::new(&format!("n{node}"));
            let [here, there] = [&head, &host].map(|host| host.pid().to_string());
            let mut link = Command::new("nsenter");
            link.args(["--target", &here, "--net", "ip", "link", "add", &format!("n{node}"), "up", "master", "lan"]);
            assert!(link.args(["type", "veth", "peer", "name", "eth0", "netns", &there]).status().unwrap().success());
            host.shell(&format!(
                "ip address add 10.0.0.{node}/24 dev eth0; ip link set eth0 up
                 mkdir /run/sshd; $(command -v sshd) -f {path}/server
                 until ss -ltn | grep -q :22; do sleep 0.02; done"
            ));
            host
        };
        let nodes = (1..=size).map(connect).collect();
        Some(Self { head, nodes, folder })
    }

    /// A file that all hosts see.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `mpiexec OPTIONS` on `host`.
    pub fn mpiexec_on(&self, host: &Host, options: &str) -> Command {
        let mut command = host.command(crate::RANKWIRE);
        command.arg("run").args(options.split_whitespace());
        command.env("RANKWIRE_SSH", format!("ssh -F {}", self.path("client").display()));
        command.env("TMPDIR", "/dev/shm").env("STOP_FILE", self.path("stop"));
        command
    }

    pub fn mpiexec(&self, options: &str) -> Command {
        self.mpiexec_on(&self.head, options)
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        for host in self.nodes.iter().chain([&self.head]) {
            host.assert_clean();
        }
    }
}
