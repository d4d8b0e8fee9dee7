//! What `srun` starts on each host. It waits for its parent, and then is an agent like any other.

use crate::processes::guard;
use crate::tree::agent;
use crate::tree::slurm::announcement::{Announcement, SealedPort};
use anyhow::{Context, Result, bail, ensure};
use rankwire_bootstrap::port::Port;
use rankwire_transport::interfaces;
use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, TcpStream, UdpSocket};
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// As the first argument, it makes any of our commands such a task. The others are those of [`arguments`].
pub const FLAG: &str = "--rankwire-task";
/// The settings that apply to a task's port, as to those of ranks.
pub const PORT_SETTINGS: [&str; 2] = ["RANKWIRE_INTERFACE", "RANKWIRE_PORT_RANGE"];

/// `job_key` is public.
pub fn arguments(job_key: [u8; 32], patience: Duration) -> [String; 3] {
    [FLAG.into(), hex::encode(job_key), patience.as_millis().to_string()]
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub fn run(arguments: &[OsString]) -> Result<ExitCode> {
    let [_, key, patience] = arguments else { bail!("{FLAG} is for mpiexec to give") };
    let job_key = hex::FromHex::from_hex(key.as_encoded_bytes())?;
    let patience = Duration::from_millis(patience.to_string_lossy().parse()?);
    if variable("SLURM_PROCID").as_deref() == Some("0") {
        announce(None)?;
        // Frames must not mix with the others' announcements, so `mpiexec` says when it has them all.
        ensure!(rustix::io::read(io::stdin(), &mut [0])? == 1, "the agent has lost mpiexec");
        return guard::run("the agent", agent::run);
    }
    // The slowest task may take that long to start, and the tree as long again to come this far.
    let socket = await_parent(job_key, 2 * patience)?;
    rustix::stdio::dup2_stdin(&socket)?;
    rustix::stdio::dup2_stdout(&socket)?;
    guard::run("the agent", |signals| {
        if agent::run_reporting_failure(signals)? {
            await_closing(&socket, patience);
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn announce(port: Option<SealedPort>) -> Result<()> {
    let names = [variable("SLURMD_NODENAME").unwrap_or_default(), rankwire_bootstrap::wire::host_name()];
    Ok(io::stdout().write_all(Announcement { names, port }.line()?.as_bytes())?)
}

/// The port closes once one caller has proved its secret.
fn await_parent(job_key: [u8; 32], timeout: Duration) -> Result<TcpStream> {
    let [interface, port_range] = PORT_SETTINGS.map(variable);
    let addresses = interfaces::addresses(interface.as_deref(), address_towards_srun())?;
    let ports = port_range.as_deref().map(interfaces::port_range).transpose()?;
    let port = Port::open(addresses, ports).context("the agent cannot open a port")?;
    announce(Some(SealedPort::new(port.address(), job_key)?))?;
    let start = Instant::now();
    while let Some(left) = timeout.checked_sub(start.elapsed()) {
        if let Some(mut handshake) = port.next_caller(left)? {
            let outcome =
                std::iter::repeat_with(|| handshake.advance(Duration::from_secs(1))).find_map(Result::transpose);
            if matches!(outcome, Some(Ok(()))) {
                return Ok(handshake.into_socket());
            }
        }
    }
    bail!("no parent has called the agent within {} s", timeout.as_secs_f64())
}

/// This host's address on the network that Slurm uses. Connecting a UDP socket finds the route, and sends nothing.
fn address_towards_srun() -> Option<IpAddr> {
    let srun: IpAddr = variable("SLURM_LAUNCH_NODE_IPADDR")?.parse().ok()?;
    let any: IpAddr = if srun.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((srun, 1)).and_then(|()| socket.local_addr()).ok().map(|address| address.ip())
}

/// A beat that came to a closed socket would reset it, and drop the output that has not left yet.
fn await_closing(mut socket: &TcpStream, patience: Duration) {
    let prepared = socket.set_nonblocking(false).and(socket.set_read_timeout(Some(patience)));
    if prepared.and(socket.shutdown(Shutdown::Write)).is_ok() {
        let _ = io::copy(&mut socket, &mut io::sink());
    }
}
