//! Noticing a rank that starts an MPI which was not replaced by ours, and which would make it a world of one.
//!
//! Such an MPI is told that its launcher is at a loopback port of ours. Nothing else has a reason to connect there.

use crate::polling::{Ready, Watch};
use crate::processes::descendants;
use crate::tree::child;
use crate::tree::frame::{RankEvent, Report};
use rustix::process::Pid;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

/// `librankwire_loader.so` reads it too.
const ALLOW: &str = "RANKWIRE_ALLOW_OTHER_MPI";

/// Each with what comes before the address. None of them makes other programs think that there is a PMIx server, as
/// `PMIX_RANK` and `PMIX_NAMESPACE` would.
const LAUNCHER_ADDRESS: [(&str, &str); 3] = [
    // MPICH, Intel MPI and MVAPICH.
    ("PMI_PORT", ""),
    // Open MPI, and others that use PMIx 2 or later.
    ("PMIX_SERVER_URI2", "rankwire.0;tcp4://"),
    // Without this, Open MPI 4 and earlier do not look for a server.
    ("OMPI_MCA_orte_local_daemon_uri", "0.0;tcp://"),
];
/// The other ways to the server of whoever started the launcher. They would outrank ours.
const OUTER_SERVER: [&str; 6] =
    ["PMI_FD", "PMI_ID", "PMIX_SERVER_URI21", "PMIX_SERVER_URI3", "PMIX_SERVER_URI4", "PMIX_SERVER_URI41"];

/// Watches one job's ranks on this host.
pub struct Detector {
    /// Absent for a job of one rank, and on a host with no loopback interface.
    listener: Option<TcpListener>,
    /// It is kept open, so that the other MPI waits to be killed and adds no error of its own.
    caught: Option<TcpStream>,
}

impl Detector {
    pub fn new(job_size: u32) -> Self {
        let listener = (job_size > 1).then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).ok()).flatten();
        Self { listener: listener.filter(|listener| listener.set_nonblocking(true).is_ok()), caught: None }
    }

    pub fn set_variables(&self, rank: &mut Command) {
        for name in LAUNCHER_ADDRESS.map(|(name, _)| name).into_iter().chain(OUTER_SERVER) {
            rank.env_remove(name);
        }
        let is_allowed = child::variable(rank, ALLOW).is_some_and(|value| value == "1");
        if let Some(Ok(address)) = self.listener.as_ref().filter(|_| !is_allowed).map(TcpListener::local_addr) {
            rank.envs(LAUNCHER_ADDRESS.map(|(name, start)| (name, format!("{start}{address}"))));
        }
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.listener.iter().filter(|_| self.caught.is_none()).for_each(|listener| watch.input(listener));
    }

    /// `started` has the process that was started for each rank. Anyone on the host can connect, but only those
    /// processes and their descendants can fail the job.
    pub fn serve(&mut self, ready: &Ready, started: &BTreeMap<u32, Pid>, reports: &mut Vec<Report>) {
        let Some(listener) = self.listener.as_ref().filter(|&listener| ready.has(listener)) else { return };
        let Ok((connection, _)) = listener.accept() else { return };
        let Some(process) = descendant_at_other_end(&connection) else { return };
        let rank_of = |ancestor| started.iter().find_map(|(&rank, &pid)| (pid == ancestor).then_some(rank));
        let Some(rank) = descendants::lineage(process).find_map(rank_of) else { return };
        let program = fs::read_link(format!("/proc/{}/exe", process.as_raw_pid())).unwrap_or("a program".into());
        let message = format!(
            "{} has started an MPI that Rankwire cannot replace, and would run as a world of one\n\
             That MPI is linked statically or has an unknown name, or the program did not get LD_AUDIT. Rebuild it with \
             Rankwire's mpicc, or set {ALLOW}=1 if it is meant to run alone",
            program.display()
        );
        reports.push(Report::Rank(rank, RankEvent::Aborted { status: 1, message }));
        self.caught = Some(connection);
    }
}

/// Nothing can be noticed of a program with no environment, so a `command` that plainly asks for that is warned of.
pub fn warn_of_empty_environment(command: &[OsString]) -> Option<Report> {
    let is_env = |word: &OsString| Path::new(word).ends_with("env");
    let clears = |flag: &OsString| ["-i", "-", "--ignore-environment"].iter().any(|it| flag == it);
    let warning = "'env -i' hides mpiexec from the program. If that uses MPI, each rank will run as a world of one";
    matches!(command, [program, flag, ..] if is_env(program) && clears(flag)).then(|| Report::Note(warning.into()))
}

fn descendant_at_other_end(connection: &TcpStream) -> Option<Pid> {
    let (theirs, ours) =
        (kernel_notation(connection.peer_addr().ok()?)?, kernel_notation(connection.local_addr().ok()?)?);
    // A row has its number, the local and the remote address, and in the tenth column the socket's inode.
    let table = fs::read_to_string("/proc/net/tcp").ok()?;
    let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let row = rows.find(|row| row.get(1..3) == Some(&[&*theirs, &*ours]))?;
    let socket = format!("socket:[{}]", row.get(9)?);
    descendants::list(&[]).into_iter().find(|pid| {
        let mut descriptors = fs::read_dir(format!("/proc/{}/fd", pid.as_raw_pid())).into_iter().flatten().flatten();
        descriptors.any(|descriptor| fs::read_link(descriptor.path()).is_ok_and(|file| file == Path::new(&socket)))
    })
}

fn kernel_notation(address: SocketAddr) -> Option<String> {
    let SocketAddr::V4(address) = address else { return None };
    Some(format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port()))
}
