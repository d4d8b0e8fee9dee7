//! Rankwire's commands: `mpiexec` (also `mpirun`), `mpicc`, `mpicxx`, `mpifort` and `rankwire`.
//!
//! | folder | subject |
//! |---|---|
//! | `command_line` | which command was asked for, and its options |
//! | `placement` | the host, processors and GPUs of each rank |
//! | `tree` | the agents that start the ranks, and carry orders down and reports up |
//! | `processes` | signals, and ending every process of a host |
//! | `stdio` | the ranks' standard streams |
//! | `supervision` | answering the ranks, and deciding when the job is over and why |
//!
//! Invariant: no process of a job outlives `mpiexec`. If either of a host's two processes is killed, the other kills
//! the rest, and so does an agent that loses its parent.
//!
//! ```
//! let status = rankwire_launcher::run("rankwire", ["--version".into()]);
//! assert_eq!(status, std::process::ExitCode::SUCCESS);
//! ```

mod command_line;
#[doc(hidden)]
pub mod parsers;
mod placement;
mod polling;
mod processes;
mod stdio;
mod supervision;
mod tree;

pub use command_line::run;
pub use placement::slurm::compress_nodes;
use std::io::Write;

/// Prints a message of ours, in one write. If standard error is closed, the exit status has to do.
fn complain(message: &str) {
    let _ = std::io::stderr().write_all(format!("rankwire: {message}\n").as_bytes());
}
