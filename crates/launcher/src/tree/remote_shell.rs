//! The command that starts an agent on another host.

use crate::command_line::options::{Launcher, Options};
use crate::tree::frame::Remote;
use crate::tree::slurm::step::{self, Step};
use crate::tree::slurm::{relay, task};
use anyhow::{Context, Result, ensure};
use rankwire_bootstrap::sealing::Sealer;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

/// As the first argument, it makes any of our commands an agent.
pub const AGENT_FLAG: &str = "--rankwire-agent";
/// Three levels of it reach 4,368 hosts, and a host's handshakes with all its children still overlap.
const FANOUT: u32 = 16;
/// Leaves time to clean up within the 30 seconds in which a job must end.
pub const HOST_TIMEOUT: Duration = Duration::from_secs(20);

const SET_BY_GRID_ENGINE: [&str; 6] =
    ["TMPDIR=", "TMP=", "QUEUE=", "SGE_BINDING=", "SGE_HGR_", "CUDA_VISIBLE_DEVICES="];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shell {
    /// A program, and its first arguments. It is given a host, and a line for the shell there.
    Remote(String, Vec<String>),
    /// None: the agent runs on this host.
    Fork,
    Srun(Step),
    /// Grid Engine's remote shell, at this path.
    Qrsh(String),
}

/// A job's `PATH` need not lead to it.
fn qrsh() -> String {
    let installed = std::env::var("SGE_BINARY_PATH").map(|folder| format!("{folder}/qrsh"));
    installed.ok().filter(|path| Path::new(path).is_file()).unwrap_or_else(|| "qrsh".to_owned())
}

/// How any host of the job reaches another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    shell: Shell,
    /// The executable of the agent.
    agent: String,
    pub fanout: u32,
    pub patience: Duration,
}

impl Route {
    /// `scheduler` is the launcher of a scheduler that has given us all the hosts.
    pub fn choose(options: &Options, scheduler: Option<Launcher>) -> Result<Self> {
        let from_environment = || std::env::var("RANKWIRE_SSH").ok().filter(|line| !line.is_empty());
        let by_default = scheduler.filter(|_| options.remote_shell.is_none()).unwrap_or(Launcher::Ssh);
        let shell = match options.launcher.unwrap_or(by_default) {
            Launcher::Slurm => Shell::Srun(Step::in_this_allocation(options)),
            Launcher::GridEngine => Shell::Qrsh(qrsh()),
            Launcher::Fork => Shell::Fork,
            launcher @ (Launcher::Ssh | Launcher::Rsh) => {
                let named = options.remote_shell.clone().or((launcher == Launcher::Rsh).then(|| "rsh".to_owned()));
                let line = named.or_else(from_environment).unwrap_or_else(|| "ssh".to_owned());
                let mut words = shell_words::split(&line).with_context(|| format!("the remote shell '{line}'"))?;
                ensure!(!words.is_empty(), "the remote shell's command is empty");
                Shell::Remote(words.remove(0), words)
            }
        };
        let agent = match &options.prefix {
            Some(prefix) => prefix.join("bin/mpiexec"),
            None => std::env::current_exe().context("cannot find the path of mpiexec")?,
        };
        let agent = agent.to_str().with_context(|| format!("the path {} is not UTF-8", agent.display()))?.to_owned();
        let (fanout, patience) = (options.fanout.unwrap_or(FANOUT), options.host_timeout.unwrap_or(HOST_TIMEOUT));
        Ok(Self { shell, agent, fanout, patience })
    }

    /// If an agent inherits the environment of `mpiexec`, the variables that are changed on the way.
    pub fn altered_variables(&self) -> Option<Vec<&'static str>> {
        matches!(self.shell, Shell::Srun(_)).then(step::altered_variables)
    }

    /// The beginnings of variables to which the scheduler gives each host's agent its own values.
    pub fn set_on_each_host(&self) -> &'static [&'static str] {
        if matches!(self.shell, Shell::Qrsh(_)) { &SET_BY_GRID_ENGINE } else { &[] }
    }

    /// Whether the agents of `hosts` are yet to be started, all by one step of Slurm.
    pub fn needs_step(&self, hosts: &[Remote]) -> bool {
        matches!(self.shell, Shell::Srun(_)) && hosts[0].port.is_none()
    }

    /// What leads to the agent on `host`.
    pub fn program(&self, host: &Remote) -> &str {
        match &self.shell {
            Shell::Remote(program, _) | Shell::Qrsh(program) => program,
            Shell::Srun(_) if host.port.is_none() => "srun",
            Shell::Fork | Shell::Srun(_) => &self.agent,
        }
    }

    /// A command whose standard input and output become those of an agent on the first of `hosts`, or under Slurm on
    /// one of them.
    pub fn command(&self, hosts: &[Remote], secret: [u8; 32]) -> Result<Command> {
        let (mut command, host) = (Command::new(self.program(&hosts[0])), &*hosts[0].name);
        let line = shell_words::join(["exec", &self.agent, AGENT_FLAG]);
        match &self.shell {
            Shell::Remote(program, arguments) => {
                command.args(arguments);
                if Path::new(program).ends_with("ssh") {
                    // No terminal, which would alter bytes; no prompt, which nobody would see; no lasting master.
                    command.args(["-T", "-x", "-o", "BatchMode=yes", "-o", "ControlMaster=no"]);
                }
                command.args([host, &line])
            }
            Shell::Fork => command.arg(AGENT_FLAG),
            Shell::Qrsh(_) => command.args(["-inherit", host, &line]),
            Shell::Srun(step) if self.needs_step(hosts) => {
                let nodes: Vec<&str> = hosts.iter().map(|host| &*host.name).collect();
                let arguments = task::arguments(Sealer::of_job(secret)?.public(), self.patience);
                step.describe(&nodes, &mut command).arg(&self.agent).args(arguments)
            }
            Shell::Srun(_) => command.arg(relay::FLAG),
        };
        Ok(command)
    }
}
