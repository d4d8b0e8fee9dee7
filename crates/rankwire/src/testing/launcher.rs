//! A test program as its own `mpiexec`. The launcher needs a process with one thread, and the harness starts a thread
//! for every test, so the launcher takes over before `main`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::parent_id;
use std::process::{self, Command, ExitCode};
use std::{env, fs, io};

use rustix::process::{Signal, set_parent_process_death_signal};

/// Makes this program a launcher, for as long as the process with this id lives.
const PARENT: &str = "RANKWIRE_TEST_PARENT";

/// The command that runs this program on `ranks` ranks of this host, with `arguments`.
pub fn command(ranks: usize, arguments: &[OsString]) -> io::Result<Command> {
    let program = env::current_exe()?;
    let mut command = Command::new(&program);
    // Unbound, since the jobs of tests that run side by side would all start from the first core.
    command.args(["-n", &ranks.to_string(), "--host", "localhost", "-l", "--bind-to", "none"]);
    command.arg(program).args(arguments);
    command.env(PARENT, process::id().to_string());
    Ok(command)
}

// SAFETY: the section holds functions of this type, which the loader calls before `main`.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = take_over;

extern "C" fn take_over() {
    let Ok(parent) = env::var(PARENT) else { return };
    // SAFETY: there is no other thread yet, and no handler is installed. Rust's `main` would ignore SIGPIPE too.
    unsafe {
        env::remove_var(PARENT);
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
    }
    let is_tied = set_parent_process_death_signal(Some(Signal::TERM)).is_ok() && parent == parent_id().to_string();
    // Only glibc has `env::args` ready by now.
    let (true, Ok(line)) = (is_tied, fs::read("/proc/self/cmdline")) else { process::exit(1) };
    let words = line.strip_suffix(&[0]).unwrap_or(&line).split(|&byte| byte == 0);
    let status = rankwire_launcher::run("mpiexec", words.skip(1).map(|word| OsString::from_vec(word.into())));
    process::exit((0..=u8::MAX).find(|&code| ExitCode::from(code) == status).unwrap_or(1).into())
}
