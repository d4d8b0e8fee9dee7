//! A host: namespaces for its network, name, processes and `/dev/shm`. Dropping it kills all that runs in it.

use rustix::process::Pid;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";
/// Only a hang takes this long.
pub const FOREVER: Duration = Duration::from_secs(120);

pub struct Host {
    /// `unshare`, whose child lives until its input closes.
    holder: Child,
}

pub struct Process {
    pub pid: Pid,
    pub name: String,
}

/// Whether hosts can be made, and `tools` are there.
pub fn available(tools: &[&str]) -> bool {
    let script = format!("for tool in ip nsenter {}; do command -v $tool || exit; done", tools.join(" "));
    let probe =
        Command::new("unshare").args(["--net", "--pid", "--fork", "sh", "-c", &script]).env("PATH", PATH).output();
    crate::can_run(probe.is_ok_and(|probe| probe.status.success()), &format!("root, ip, {}", tools.join(", ")))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < FOREVER, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Host {
    pub fn new(name: &str) -> Self {
        let script = "mount -t tmpfs none /dev/shm; mount -t tmpfs -o mode=755 none /run; ip link set lo up
                      echo $0 >/proc/sys/kernel/hostname; echo; cat; exit";
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "--uts", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", script, name]);
        let mut holder = unshare.env("PATH", PATH).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(holder.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "");
        Self { holder }
    }

    pub fn pid(&self) -> u32 {
        self.holder.id()
    }

    fn proc(&self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.pid()).into()
    }

    /// `program`, to be run on this host in the root folder with almost no environment.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.pid().to_string(), "--net", "--uts", "--mount"]);
        command.arg(format!("--pid={}", self.proc("ns/pid_for_children").display())).arg(program);
        command.env_clear().env("PATH", PATH).stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn shell(&self, script: &str) {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// The live processes in its network, the oldest first.
    pub fn processes(&self) -> Vec<Process> {
        let network = self.proc("ns/net").read_link().unwrap();
        let process = |entry: std::fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            entry.path().join("ns/net").read_link().ok().filter(|link| *link == network)?;
            Some(Process { pid, name: std::fs::read_to_string(entry.path().join("comm")).ok()?.trim().to_owned() })
        };
        std::fs::read_dir("/proc").unwrap().flatten().filter_map(process).collect()
    }

    #[track_caller]
    pub fn find(&self, name: &str) -> Pid {
        self.processes().into_iter().find(|process| process.name == name).expect(name).pid
    }

    /// Waits until nothing of a job is left: no process, and no file in `/dev/shm`, which is also its `TMPDIR`.
    #[track_caller]
    pub fn assert_clean(&self) {
        let of_a_job = ["cluster-rank", "cluster-rankwir", "rankwire-job", "ssh", "srun", "sleep"];
        eventually("no process is left", || !self.processes().iter().any(|process| of_a_job.contains(&&*process.name)));
        assert_eq!(self.proc("root/dev/shm").read_dir().unwrap().count(), 0);
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // Closes its input first.
        let _ = self.holder.wait();
    }
}
