//! Starting one process: a rank, or the shell that leads to an agent.

use crate::placement::plan::Plan;
use crate::processes::signals;
use anyhow::{Result, ensure};
use rustix::process::{self, Pid, Resource, Signal};
use rustix::thread::{CpuSet, sched_setaffinity};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Ends a remote shell, and lets `srun` close its step first.
pub const HANG_UP: Signal = Signal::HUP;
/// For a rank the launcher holds two pipes and a socket, and for an agent three pipes.
const DESCRIPTORS_PER_CHILD: u64 = 3;
/// For the launcher's own use.
const OWN_DESCRIPTORS: u64 = 24;
/// With room for connections that have not yet said who they are, if the limit allows.
const SPARE_DESCRIPTORS: u64 = 64;

/// Makes room for the launcher's descriptors. Ranks inherit the room, and need two sockets for each of their `peers`.
pub fn raise_descriptor_limit(children: u32, kind: &str, peers: u32) -> Result<()> {
    let for_children = DESCRIPTORS_PER_CHILD * u64::from(children);
    let (needed, wanted) = (for_children + OWN_DESCRIPTORS, for_children + SPARE_DESCRIPTORS);
    let mut limit = process::getrlimit(Resource::Nofile);
    let hard = limit.maximum.unwrap_or(u64::MAX);
    ensure!(needed <= hard, "{children} {kind} need {needed} open files, but the limit (ulimit -Hn) is {hard}");
    limit.current = limit.current.map(|soft| soft.saturating_add(wanted.max(2 * u64::from(peers))).min(hard));
    Ok(process::setrlimit(Resource::Nofile, limit)?)
}

/// The program of `rank`, with its arguments, folder and environment.
pub fn rank_command(plan: &Plan, rank: u32, beside_mpiexec: bool) -> io::Result<Command> {
    let program = &plan.programs[plan.application(rank)].1;
    let origin = Path::new(if beside_mpiexec && !plan.is_spawned() { OsStr::new("") } else { &plan.origin.folder });
    let folder = program.folder.as_ref().map_or_else(|| origin.to_owned(), |folder| origin.join(folder));
    let inherited = plan.origin.environment.iter().filter(|_| !beside_mpiexec);
    let variables = inherited.chain(&plan.variables).chain(&program.variables);
    let path = variables.clone().rfind(|(name, _)| name == "PATH").map(|(_, value)| value.clone());
    let path = path.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
    let placed = program.places.iter().map(|place| place.join(&program.command[0])).find(|file| file.is_file());
    let executable = placed.map_or_else(|| locate(&program.command[0], &path, [&folder, origin]), Ok)?;

    let mut command = match plan.debugging.filter(|debugging| debugging.rank == rank) {
        None => Command::new(executable),
        Some(debugging) => {
            if !std::env::split_paths(&path).any(|place| place.join("gdb").is_file()) {
                return Err(io::Error::new(io::ErrorKind::NotFound, "gdb is not on the PATH"));
            }
            let mut gdb = Command::new("gdb");
            gdb.args(["-quiet", "-return-child-result"]);
            if !debugging.interactive {
                gdb.args(["-batch", "-ex", "run", "-ex", "thread apply all backtrace"]);
            }
            gdb.arg("--args").arg(executable);
            gdb
        }
    };
    for name in plan.origin.unset.iter().filter(|_| !beside_mpiexec) {
        command.env_remove(name);
    }
    command.args(&program.command[1..]).envs(variables.map(|(name, value)| (name, value)));
    // Python holds back what it prints to a pipe, and that is lost if the job is killed.
    if variable(&command, "PYTHONUNBUFFERED").is_none() {
        command.env("PYTHONUNBUFFERED", "1");
    }
    if !folder.as_os_str().is_empty() {
        let entered = folder.join(".").metadata().and_then(|_| std::path::absolute(&folder));
        let folder = entered.map_err(|error| io::Error::other(format!("folder {}: {error}", folder.display())))?;
        command.envs(program.folder.is_some().then_some(("PWD", &folder))).current_dir(&folder);
    }
    Ok(command)
}

/// The value that `command` will find in the variable `name`.
pub fn variable(command: &Command, name: &str) -> Option<OsString> {
    let given = command.get_envs().find(|(given, _)| *given == name);
    given.map_or_else(|| std::env::var_os(name), |(_, value)| value.map(OsStr::to_owned))
}

/// What to execute for `name`. A bare name that is not on the `path`, and a relative one, are tried in each of
/// `folders`: the rank's, and then that of `mpiexec`.
fn locate(name: &OsStr, path: &OsStr, folders: [&Path; 2]) -> io::Result<PathBuf> {
    let bare = !name.as_bytes().contains(&b'/');
    if bare && std::env::split_paths(path).any(|place| folders[0].join(place).join(name).is_file()) {
        return Ok(name.into());
    }
    match folders.iter().position(|folder| folder.join(name).is_file()) {
        Some(0) if bare => Ok(Path::new(".").join(name)),
        Some(1) => std::path::absolute(folders[1].join(name)),
        _ => Ok(name.into()),
    }
}

/// Starts a rank on `processors`, or unbound if there are none.
pub fn start_rank(command: Command, processors: &[usize]) -> io::Result<Pid> {
    start(command, processors, &[], Signal::KILL)
}

/// Starts the shell that leads to an agent, and that [`HANG_UP`] ends. A scheduler may signal every process of a job,
/// and the shell must live to carry the output of ranks that act on that.
pub fn start_shell(command: Command) -> io::Result<Pid> {
    start(command, &[], &[Signal::INT, Signal::TERM, Signal::USR1, Signal::USR2], HANG_UP)
}

/// The process gets `at_our_death` if this one dies.
fn start(
    mut command: Command,
    processors: &[usize],
    blocked: &'static [Signal],
    at_our_death: Signal,
) -> io::Result<Pid> {
    let (mut allowed, parent) = (CpuSet::new(), process::getpid());
    processors.iter().for_each(|&processor| allowed.set(processor));
    let prepare = move || {
        signals::block_only(blocked);
        if allowed.count() > 0 {
            // Binding is only for speed: where it is forbidden, the rank runs unbound.
            let _ = sched_setaffinity(None, &allowed);
        }
        process::set_parent_process_death_signal(Some(at_our_death))?;
        if process::getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: `prepare` makes only system calls, which are safe between `fork` and `exec`.
    unsafe { command.pre_exec(prepare) };
    Ok(Pid::from_child(&command.spawn().map_err(name_process_limit)?))
}

/// Explains the error with which the system refuses a new process or thread.
pub fn name_process_limit(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::WouldBlock => {
            io::Error::other("the limit on processes and threads (ulimit -u, or the cgroup's pids.max) is reached")
        }
        _ => error,
    }
}
